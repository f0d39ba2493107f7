"""The crystal at temperature: its lattice, its constants, and what follows from them."""
