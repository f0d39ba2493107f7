"""The elastic tensor from stresses, and what follows from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from ase import Atoms

from thermaflow import units
from thermaflow.physics.symmetry import UNIT_STRAINS, Symmetry, find_symmetry, strain_rotations
from thermaflow.records import Evaluation

Relax = Callable[[Sequence[Atoms]], list[Evaluation]]

# Voigt's engineering shear is √2 times the component along a unit strain.
_TO_VOIGT = np.array([1, 1, 1, *[np.sqrt(0.5)] * 3])


def strained(atoms: Atoms, strain: np.ndarray) -> Atoms:
    result = atoms.copy()
    result.set_cell(atoms.cell.array @ (np.eye(3) + strain), scale_atoms=True)
    return result


def relax_both_ways(
    atoms: Atoms, strains: Sequence[np.ndarray], opposites: Sequence[np.ndarray], relax: Relax
) -> tuple[list[Evaluation], list[Evaluation]]:
    """Relax under each strain, then under its opposite, starting from the mirrored response."""
    starts = [strained(atoms, strain) for strain in strains]
    forward = relax(starts)
    guesses = []
    for start, found, opposite in zip(starts, forward, opposites, strict=True):
        guess = strained(atoms, opposite)
        shift = found.atoms.get_scaled_positions(wrap=False) - atoms.get_scaled_positions(
            wrap=False
        )
        guess.positions -= (shift - shift.round()) @ guess.cell.array
        undo_shape = np.linalg.solve(found.atoms.cell.array, start.cell.array)
        guesses.append(strained(guess, undo_shape - np.eye(3)))
    return forward, relax(guesses)


def independent_strains(symmetry: Symmetry) -> list[int]:
    """The fewest Voigt strains whose symmetry images span all six."""
    rotations = strain_rotations(symmetry.rotations)
    chosen: list[int] = []
    rank = 0
    for index in range(6):
        images = rotations[:, :, [*chosen, index]].swapaxes(1, 2).reshape(-1, 6)
        if (spanned := np.linalg.matrix_rank(images, tol=1e-3)) > rank:
            chosen.append(index)
            rank = spanned
    return chosen


def elastic_tensor(atoms: Atoms, strain: float, relax_ions: Relax) -> np.ndarray:
    """The relaxed-ion tensor (6, 6) in Voigt notation and GPa, by central differences."""
    symmetry = find_symmetry(atoms)
    chosen = independent_strains(symmetry)
    amounts = strain * _TO_VOIGT[chosen]
    strains = list(amounts[:, None, None] * UNIT_STRAINS[chosen])
    forward, backward = relax_both_ways(atoms, strains, [-each for each in strains], relax_ions)
    slopes = [
        np.tensordot(UNIT_STRAINS, plus.stress - minus.stress) / (2 * amount)
        for plus, minus, amount in zip(forward, backward, amounts, strict=True)
    ]
    rotations = strain_rotations(symmetry.rotations)
    all_strains = rotations[:, :, chosen].swapaxes(1, 2).reshape(-1, 6)
    all_slopes = (np.array(slopes) @ rotations.swapaxes(1, 2)).reshape(-1, 6)
    tensor = np.linalg.lstsq(all_strains, all_slopes)[0]
    return (tensor + tensor.T) / 2 * np.outer(_TO_VOIGT, _TO_VOIGT) * units.EV_PER_A3_TO_GPA


@dataclass(frozen=True)
class Moduli:
    """Bulk and shear moduli of a polycrystal, in GPa."""

    bulk: float
    shear: float

    @classmethod
    def voigt(cls, tensor: np.ndarray) -> "Moduli":
        axial, lateral, shear = _invariants(tensor)
        return cls((axial + 2 * lateral) / 9, (axial - lateral + 3 * shear) / 15)

    @classmethod
    def reuss(cls, tensor: np.ndarray) -> "Moduli":
        axial, lateral, shear = _invariants(np.linalg.inv(tensor))
        return cls(1 / (axial + 2 * lateral), 15 / (4 * axial - 4 * lateral + 3 * shear))

    @classmethod
    def hill(cls, tensor: np.ndarray) -> "Moduli":
        upper, lower = cls.voigt(tensor), cls.reuss(tensor)
        return cls((upper.bulk + lower.bulk) / 2, (upper.shear + lower.shear) / 2)

    @property
    def young(self) -> float:
        return 9 * self.bulk * self.shear / (3 * self.bulk + self.shear)

    @property
    def poisson_ratio(self) -> float:
        return self.young / (2 * self.shear) - 1

    @property
    def gruneisen(self) -> float:
        """Belomestnykh and Tesleva's estimate from Poisson's ratio."""
        return 1.5 * (1 + self.poisson_ratio) / (2 - 3 * self.poisson_ratio)


def _invariants(matrix: np.ndarray) -> tuple[float, float, float]:
    return (
        float(np.trace(matrix[:3, :3])),
        float(np.triu(matrix[:3, :3], 1).sum()),
        float(np.trace(matrix[3:, 3:])),
    )


def density(atoms: Atoms) -> float:
    """In kg/m³."""
    return float(atoms.get_masses().sum() * units.AMU / (atoms.get_volume() * units.ANGSTROM**3))


def turned_tensor(tensor: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """The mean of an elastic tensor's images under a stack of Cartesian rotations."""
    turns, scale = strain_rotations(rotations), np.outer(_TO_VOIGT, _TO_VOIGT)
    return (turns @ (tensor / scale) @ turns.mT).mean(axis=0) * scale


def debye_temperature(atoms: Atoms, moduli: Moduli) -> float:
    """Anderson's θ = (ħ/k)(6π²N/V)^⅓ v_m, in K."""
    transverse = np.sqrt(moduli.shear * 1e9 / density(atoms))
    longitudinal = np.sqrt((moduli.bulk + 4 * moduli.shear / 3) * 1e9 / density(atoms))
    mean_speed = ((2 / transverse**3 + 1 / longitudinal**3) / 3) ** (-1 / 3)
    wavenumber = (6 * np.pi**2 * len(atoms) / atoms.get_volume()) ** (1 / 3) / units.ANGSTROM
    return float(units.HBAR / units.BOLTZMANN * wavenumber * mean_speed)


def slack_conductivity(primitive: Atoms, moduli: Moduli, temperature: float) -> float:
    """Slack's κ = A M θ³ δ / (γ² n^⅔ T), in W/(m K)."""
    gamma, count = moduli.gruneisen, len(primitive)
    prefactor = 2.43e-6 / (1 - 0.514 / gamma + 0.228 / gamma**2)
    spacing = (primitive.get_volume() / count) ** (1 / 3)
    stiffness = primitive.get_masses().mean() * debye_temperature(primitive, moduli) ** 3
    return float(prefactor * stiffness * spacing / (gamma**2 * count ** (2 / 3) * temperature))
