"""Learning as jobs of the campaign's graph: one step that fits, and one that searches."""
