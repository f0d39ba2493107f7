"""One file per property: its settings, its Maker and its result."""
