"""Effective force constants from the forces on thermally displaced supercells."""
