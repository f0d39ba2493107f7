"""Where energies, forces and stresses come from."""
