"""Crystals from what users write: files, prototypes, formulas and servers."""
