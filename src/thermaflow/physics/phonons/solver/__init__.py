"""The parts of the Boltzmann solver. `phonons.conductivity` is its interface."""
