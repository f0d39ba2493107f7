"""Force constants, phonons and lattice thermal conductivity."""
