"""Screen crystals for thermal properties."""
