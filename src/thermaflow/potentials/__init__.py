"""Interatomic potentials on compiled kernels: arrays in, energies, forces and stresses out."""
