"""Build the graph of a campaign."""
