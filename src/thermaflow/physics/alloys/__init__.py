"""Crystals with shared sites, from their ordered parents, supercells and point defects."""
