"""The kinds of scattering, one term of the collision operator each."""
