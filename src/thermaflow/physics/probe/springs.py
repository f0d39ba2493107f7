"""A spring on each bond, with a cubic term, fitted to a probe's forces.

With Δ the relative displacement of a bond's atoms, s its part along the bond and t the rest,
a bond's energy is Δ·K·Δ/2 + a s³/6 + b s t²/2.
"""

from dataclasses import dataclass

import numpy as np
from ase import Atoms
from scipy.sparse import coo_array
from scipy.sparse.linalg import lsqr

from thermaflow.kernels.neighbours import Bonds, find_bonds
from thermaflow.physics.probe.response import Response
from thermaflow.physics.symmetry import UNIT_STRAINS, Symmetry, find_symmetry

REACH, CUBIC_REACH = 2.05, 1.6  # in mean spacings of the atoms: about 35 and 17 neighbours
SHORTEST_REACH = 3.8  # Å
# The sizes expected of K along the bond, across it and in its other four parts; and of a and b.
HARMONIC_PRIOR = np.array([1.0, 0.25, 0.12, 0.12, 0.12, 0.12])
CUBIC_PRIOR = np.array([4.0, 0.5])  # 1/Å
MISFIT, CUBIC_MISFIT = 0.12, 0.4  # the share of the forces that springs are not expected to give
_SPAN = 64  # lattice vectors, more than any bond crosses


@dataclass(frozen=True)
class Springs:
    """Each bond is listed from both ends. Units are eV and Å."""

    crystal: Atoms
    bonds: Bonds
    orbits: np.ndarray  # (bonds,), equal for those that symmetry relates
    stiffness: np.ndarray  # (bonds, 3, 3), K
    cubic: np.ndarray  # (bonds, 2), a and b
    misfit: float  # the share of the odd forces that is left
    cubic_misfit: float  # and of the even ones

    def hessian(self, wavevectors: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """(wavevectors, 3 atoms, 3 atoms), without the on-site part, with a weight on each bond."""
        count, (first, second, vectors, _) = len(self.crystal), self.bonds
        places = (3 * first[:, None, None] + np.arange(3)[:, None]) * 3 * count
        places = places + 3 * second[:, None, None] + np.arange(3)
        scatter = coo_array(
            (-self.stiffness.ravel(), (places.ravel(), np.arange(len(first)).repeat(9))),
            shape=(9 * count**2, len(first)),
        )
        phases = weights * np.exp(1j * wavevectors @ vectors.T)
        return (scatter @ phases.T).T.reshape(-1, 3 * count, 3 * count)

    def on_site(self) -> np.ndarray:
        """(atoms, 3, 3), which holds an atom while all the others stay."""
        blocks = np.zeros((len(self.crystal), 3, 3))
        np.add.at(blocks, self.bonds.first, self.stiffness)
        return blocks


def fit_springs(response: Response) -> Springs:
    crystal = response.rest.atoms
    spacing = (crystal.get_volume() / len(crystal)) ** (1 / 3)
    bonds = find_bonds(crystal, max(REACH * spacing, SHORTEST_REACH))
    scaled = crystal.get_scaled_positions(wrap=False)
    offsets = bonds.vectors @ np.linalg.inv(crystal.cell.array)
    cells = np.rint(offsets - scaled[bonds.second] + scaled[bonds.first]).astype(int)
    symmetry = find_symmetry(crystal)
    orbits, shapes = _symmetric_shapes(bonds, cells, symmetry)

    repeats, count = response.repeats, len(crystal)
    origins = np.indices(tuple(repeats)).reshape(3, -1).T
    beyond = np.ravel_multi_index(tuple((origins[:, None] + cells).T), repeats, mode="wrap").T
    starts = count * np.arange(len(origins))[:, None] + bonds.first
    moves = response.displacements
    relative = moves[:, count * beyond + bonds.second] - moves[:, starts]
    atoms = moves.shape[1] * np.arange(len(moves))[:, None, None] + starts
    sites = np.tile(symmetry.images.min(axis=0), len(moves) * len(origins))
    expected = 150 / np.maximum(bonds.lengths, 1.3) ** 4 * (bonds.lengths.min() / bonds.lengths)
    expected = expected[:, None]

    pulls = np.einsum("bkij,pcbj->pcbik", shapes, relative, optimize=True)
    prior = expected * HARMONIC_PRIOR
    parts, misfit = _ridge(pulls, atoms, orbits, prior, response.odd, sites, MISFIT)

    near = bonds.lengths < max(CUBIC_REACH * spacing, 1.2 * bonds.lengths.min())
    unit, relative = (bonds.vectors / bonds.lengths[:, None])[near], relative[:, :, near]
    along = (relative * unit).sum(axis=-1, keepdims=True)
    across = relative - along * unit
    bending = (across**2).sum(axis=-1, keepdims=True) / 2 * unit + along * across
    pulls = np.stack([along**2 / 2 * unit, bending], axis=-1)
    # A stiff bond is also an anharmonic one.
    prior = (np.abs(parts[near, :1]) + 0.1 * expected[near]) * CUBIC_PRIOR
    cubic = np.zeros((len(orbits), 2))
    cubic[near], cubic_misfit = _ridge(
        pulls, atoms[:, :, near], orbits[near], prior, response.even, sites, CUBIC_MISFIT
    )
    stiffness = np.einsum("bk,bkij->bij", parts, shapes)
    return Springs(crystal, bonds, orbits, stiffness, cubic, misfit, cubic_misfit)


def _symmetric_shapes(
    bonds: Bonds, cells: np.ndarray, symmetry: Symmetry
) -> tuple[np.ndarray, np.ndarray]:
    """Each bond's orbit, and six tensors (bonds, 6, 3, 3) that turn with it through the orbit."""
    sizes = (*symmetry.images.shape[1:] * 2, _SPAN, _SPAN, _SPAN)

    def keys(first: np.ndarray, second: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """The same from either end of a bond."""
        ends = (
            (first, second, *np.moveaxis(cell, -1, 0)),
            (second, first, *np.moveaxis(-cell, -1, 0)),
        )
        return np.minimum(*(np.ravel_multi_index(each, sizes, mode="wrap") for each in ends))

    images, shifts = symmetry.images, symmetry.shifts
    turned = cells @ symmetry.turns.mT + shifts[:, bonds.second] - shifts[:, bonds.first]
    reached = keys(images[:, bonds.first], images[:, bonds.second], turned)
    leads = reached == reached.min(axis=0)  # the operations that take it to its orbit's first
    _, members, orbits = np.unique(reached.min(axis=0), return_index=True, return_inverse=True)

    rotations = symmetry.rotations
    axes = np.matvec(rotations[leads[:, members].argmax(axis=0)], bonds.vectors[members])
    frames = np.linalg.svd(axes[:, None])[2]  # the first row of each lies along its bond
    local = np.array(
        [np.diag([1, 0, 0]), np.diag([0, 1, 1]), np.diag([0, 1, -1]), *UNIT_STRAINS[3:]]
    )
    local[1:3] *= np.sqrt(0.5)
    shapes = frames.mT[:, None] @ local @ frames[:, None]
    back = np.einsum("oia,ojb->oijab", rotations, rotations).reshape(-1, 81)
    mean_back = ((leads / leads.sum(axis=0)).T @ back).reshape(-1, 9, 9)
    return orbits, (shapes.reshape(-1, 6, 9)[orbits] @ mean_back).reshape(-1, 6, 3, 3)


def _ridge(
    pulls: np.ndarray,
    atoms: np.ndarray,
    orbits: np.ndarray,
    prior: np.ndarray,
    forces: np.ndarray,
    sites: np.ndarray,
    noise: float,
) -> tuple[np.ndarray, float]:
    """Each bond's coefficients, and the misfit. `pulls` is (pairs, cells, bonds, 3, coefficients).

    An atom's force counts relative to the usual one on its site, so soft sites are fitted too.
    """
    forces, size = forces.reshape(-1, 3), prior.shape[1]
    usual = np.bincount(sites, (forces**2).mean(axis=1))[sites] / np.bincount(sites)[sites]
    usual = np.sqrt(usual + 0.05 * usual.mean() + 1e-12)
    rows = 3 * atoms[..., None, None] + np.arange(3)[:, None]
    columns = size * orbits[:, None, None] + np.arange(size)
    values = pulls * prior[:, None] / usual[atoms][..., None, None]
    places = (np.broadcast_to(each, values.shape).ravel() for each in (rows, columns))
    design = coo_array((values.ravel(), tuple(places)), (forces.size, size * (orbits.max() + 1)))
    target = (forces / usual[:, None]).ravel()
    found, _, _, left, *_ = lsqr(design.tocsr(), target, noise, 1e-4, 1e-4, iter_lim=150)
    return found.reshape(-1, size)[orbits] * prior, float(left / np.sqrt(len(target)))
