"""Constants (CODATA 2018). Inside the package lengths are Å, energies eV and masses amu."""

import math

ELECTRON_VOLT = 1.602176634e-19  # J
AMU = 1.66053906660e-27  # kg
ANGSTROM = 1e-10  # m
BOLTZMANN = 1.380649e-23  # J/K
PLANCK = 6.62607015e-34  # J s
HBAR = PLANCK / (2 * math.pi)
VACUUM_PERMITTIVITY = 8.8541878128e-12  # F/m

BOLTZMANN_EV = BOLTZMANN / ELECTRON_VOLT  # eV/K
EV_TO_J_PER_MOL = ELECTRON_VOLT * 6.02214076e23
THZ_TO_EV = PLANCK * 1e12 / ELECTRON_VOLT
EV_PER_A3_TO_GPA = ELECTRON_VOLT / ANGSTROM**3 / 1e9
# From the square root of a dynamical-matrix eigenvalue, in eV/(Å² amu), to THz.
SQRT_EIGENVALUE_TO_THZ = math.sqrt(ELECTRON_VOLT / AMU) / ANGSTROM / (2e12 * math.pi)
COULOMB_EV_A = ELECTRON_VOLT / (4 * math.pi * VACUUM_PERMITTIVITY * ANGSTROM)  # e²/4πε₀
BOHR = 0.529177210903  # Å
HARTREE = COULOMB_EV_A / BOHR  # eV


def kelvins(temperatures: list[float]) -> str:
    *others, last = (f"{each:g}" for each in temperatures)
    return f"{', '.join(others)} and {last} K" if others else f"{last} K"
