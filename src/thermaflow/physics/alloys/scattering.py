"""Elastic scattering by an alloy's masses and bonds together.

    1/τ = π² ν² g(ν) Σ_sites Σ_occupants x ⟨|M|²⟩ / ν⁴,     M = a′† (T + Ψ·u) a

The mean is over pairs of modes with nearly one frequency, and g is the density of states. T is the
T-matrix of the occupant's core, V (1 + G V)⁻¹ with V = δΦ − ω² δm, so it holds for vacancies too.
Beyond the core, the strain field u changes the bonds through the third order Ψ. That field falls as
1/r², and in a misfitting alloy scatters long waves more than the core does. So it is continued past
the supercell, from the forces that would make it in the perfect crystal (Kanzaki's).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from thermaflow.physics.alloys.defects import Defect, balanced
from thermaflow.physics.phonons.disorder import DisorderRates
from thermaflow.physics.phonons.force_constants import ForceConstants, Tensors
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.lattices import (
    diagonal_form,
    hemisphere,
    reciprocal_basis,
    reduced_basis,
    shortest_images,
)
from thermaflow.physics.tdep.supercell import Supercell
from thermaflow.units import SQRT_EIGENVALUE_TO_THZ

MODES, FEWEST_POINTS = 9000, 400  # over the whole zone
CENTRAL_POINTS = 600  # more near Γ, evenly in ln |q|
CENTRAL_RADII = (0.015, 0.5)  # of the zone's
BINS = 32
PAIRS = 96  # for each bin and kind of band
# Of the host's stiffness, what any motion of a core keeps. At none, T has a pole at rest.
LEAST_STIFFNESS = 0.1
THERMAL_POINTS, SOUND_DIRECTIONS = 150, 8
LONG_WAVE = 1e-3  # 1/Å
_SPREAD = 1.2207440846 ** -np.arange(1, 4)  # steps that fill a cube evenly


class Occupant(NamedTuple):
    """One kind of atom on a site, as it differs from the virtual crystal."""

    fraction: float
    mass: float  # amu; 0 for a vacancy
    displacements: np.ndarray  # as in Defect
    stiffening: np.ndarray


class Site(NamedTuple):
    copies: int  # of the sites like it in the primitive cell
    geometry: Defect  # for its supercell and its core
    occupants: list[Occupant]


def disorder_rates(
    constants: ForceConstants, masses: np.ndarray, sites: Sequence[Site], seed: int = 0
) -> DisorderRates:
    waves = _Waves(constants, masses, np.random.default_rng(seed))
    squares, of_masses = np.zeros((2, len(waves.first)))
    for site in sites:
        near = _Core(waves, site.geometry)
        fields = _far_fields(waves, site.geometry, [each.displacements for each in site.occupants])
        for occupant, far in zip(site.occupants, fields, strict=True):
            extra_mass = occupant.mass - masses[site.geometry.core_atoms[0]]
            by_mass = -extra_mass * near.overlap
            by_bonds = (near.elements(occupant, extra_mass) + far) / waves.eigenvalues
            squares += site.copies * occupant.fraction * np.abs(by_mass + by_bonds) ** 2
            of_masses += (
                site.copies * occupant.fraction * (occupant.mass > 0) * np.abs(by_mass) ** 2
            )
    whole, part = (each.reshape(-1, PAIRS).mean(axis=1) for each in (squares, of_masses))
    kinds, bins = waves.groups.T
    added = np.pi**2 * waves.density[bins] * np.maximum(whole - part, 0)
    kept = np.divide(whole, part, out=np.ones_like(whole), where=part > whole)

    def table(values: np.ndarray) -> np.ndarray:
        rows = [kinds == kind if kind in kinds else kinds == 2 for kind in range(4)]
        return np.array([np.interp(np.arange(BINS), bins[each], values[each]) for each in rows])

    means = np.bincount(bins, waves.group_weights * whole, BINS) / np.bincount(
        bins, waves.group_weights, BINS
    ).clip(1e-300)
    elastic = np.pi**2 * waves.centres**4 * waves.density * means
    return DisorderRates(waves.centres, table(added), table(kept), elastic, _sound_couplings(waves))


def _sound_couplings(waves: "_Waves") -> np.ndarray:
    """How unequally a sound wave's strain shifts the modes of each bin, over its directions."""
    constants, matrix = waves.constants, waves.matrix
    cell, triplets, roots = constants.cell, constants.triplets, np.sqrt(matrix.masses)[:, None]
    points = waves.points[:THERMAL_POINTS]
    squares, vectors = np.linalg.eigh(matrix.matrices(points)[:, 0])
    bins = np.searchsorted(waves.edges[1:-1], np.sqrt(np.abs(squares))).ravel()
    counts, couplings = np.bincount(bins, minlength=BINS), np.zeros((3, BINS))
    for direction in hemisphere(SOUND_DIRECTIONS):
        own, sounds = np.linalg.eigh(matrix.matrices(LONG_WAVE * direction[None])[0, 0])
        phases = np.exp(1j * LONG_WAVE * triplets.shifts[:, 2] @ cell.lattice @ direction)
        for band in range(3):
            moves = sounds[:, band].reshape(-1, 3) / roots
            # A quarter of a period from the rigid shift, the wave is all strain.
            moves *= np.exp(-0.5j * np.angle(np.sum((matrix.masses @ moves) ** 2)))
            strain = (moves[triplets.atoms[:, 2]] * phases[:, None]).imag
            blocks = np.vecdot(triplets.blocks, strain[:, None, None])
            pairs = Tensors(triplets.atoms[:, :2], triplets.shifts[:, :2], blocks)
            change = DynamicalMatrix(cell, pairs, None, matrix.masses).matrices(points)[:, 0]
            shifts = (np.vecdot(vectors.mT, (change @ vectors).mT).real / (2 * squares)).ravel()
            shifts -= (np.bincount(bins, shifts, BINS) / counts.clip(1))[bins]
            couplings[band] += np.bincount(bins, shifts**2, BINS) / abs(own[band])
    return couplings / (len(points) * SOUND_DIRECTIONS)


class _Waves:
    """A weighted sample of the modes, in bins of frequency, and pairs of them from each bin."""

    def __init__(self, constants: ForceConstants, masses: np.ndarray, random: np.random.Generator):
        self.constants, cell = constants, constants.cell
        self.matrix = matrix = DynamicalMatrix(cell, constants.pairs, constants.born, masses)
        points, weights = _wavevectors(
            cell.lattice, max(MODES // matrix.bands, FEWEST_POINTS), random
        )
        solved = [np.linalg.eigh(matrix.matrices(q)[:, 0]) for q in matrix.chunks(points)]
        squares, vectors = map(np.concatenate, zip(*solved, strict=True))
        frequencies = np.sqrt(np.abs(squares))
        self.points, radii = points, np.linalg.norm(points, axis=1)
        inner = np.argsort(radii)[: CENTRAL_POINTS // 10]
        lowest = radii.min() * (frequencies[inner, 2] / radii[inner]).max()
        # Bins are even in ln ν where the waves are long, and in ν above the acoustic bands.
        grid = np.geomspace(lowest, 1.001 * frequencies.max(), 500)
        ladder = np.log(grid) + 3 * np.sqrt(grid / frequencies[:, 2].max())
        self.edges = np.interp(np.linspace(ladder[0], ladder[-1], BINS + 1), ladder, grid)
        self.centres = np.sqrt(self.edges[1:] * self.edges[:-1])

        order = np.argsort(frequencies, axis=None)
        order = order[frequencies.flat[order] > lowest]
        point, band = np.divmod(order, matrix.bands)
        self.wavevectors, self.weights, own = points[point], weights[point], frequencies.flat[order]
        self.moves = vectors[point, :, band].reshape(len(order), -1, 3) / np.sqrt(masses)[:, None]
        self.starts = np.searchsorted(own, self.edges)
        bins = np.searchsorted(self.edges, own) - 1
        self.density = np.bincount(bins, self.weights, BINS) * 3 / np.diff(self.edges**3)  # g/ν²

        def draw(members: np.ndarray) -> np.ndarray:
            ladder = self.weights[members].cumsum()
            rungs = (np.arange(PAIRS) + random.random()) / PAIRS * ladder[-1]
            return members[np.searchsorted(ladder, rungs)]

        kinds = np.minimum(band, 3)
        self.groups = np.column_stack(np.divmod(np.unique(kinds * BINS + bins), BINS))
        self.group_weights = np.bincount(kinds * BINS + bins, self.weights)[self.groups @ [BINS, 1]]
        firsts = [draw(np.flatnonzero((kinds == k) & (bins == b))) for k, b in self.groups]
        seconds = [draw(np.flatnonzero(bins == b)) for _, b in self.groups]
        self.first = np.concatenate(firsts)
        self.second = random.permuted(seconds, axis=1).ravel()
        self.eigenvalues = own[self.first] * own[self.second] / SQRT_EIGENVALUE_TO_THZ**2
        self.transfers = self.wavevectors[self.second] - self.wavevectors[self.first]

    def amplitudes(
        self, modes: np.ndarray | slice, atoms: np.ndarray, shifts: np.ndarray
    ) -> np.ndarray:
        """(modes, sites, 3)."""
        angles = self.wavevectors[modes] @ (shifts @ self.constants.cell.lattice).T
        return self.moves[modes].astype(np.complex64)[:, atoms] * _phases(angles)[..., None]

    @cached_property
    def compliant_loads(self) -> np.ndarray:
        """(pairs, 3 atoms): the element that a unit wave of force on each atom gives each pair."""
        loads, roots = self._loads(), np.repeat(np.sqrt(self.matrix.masses), 3)
        pieces = []
        for chunk in self.matrix.chunks(np.arange(len(loads))):
            matrices = self.matrix.matrices(self.transfers[chunk])[:, 0] + 1e-9 * np.eye(len(roots))
            pieces.append(np.linalg.solve(matrices.mT, (loads[chunk] / roots)[..., None])[..., 0])
        return np.concatenate(pieces) / roots * SQRT_EIGENVALUE_TO_THZ**2

    def _loads(self) -> np.ndarray:
        """The same for a unit wave of displacement: Ψ contracted with the two modes."""
        triplets, loads = self.constants.triplets, []
        for atom in range(len(self.matrix.masses)):
            own = triplets[triplets.atoms[:, 0] == atom]
            members = np.dstack([own.atoms, own.shifts]).reshape(-1, 4)
            sites, places = np.unique(members, axis=0, return_inverse=True)
            home, left, right = places.reshape(-1, 3).T
            dense = np.zeros((len(sites), 3, 3, len(sites), 3), dtype=np.float32)
            dense[right, :, :, left] = own.blocks.transpose(0, 3, 1, 2)
            table = dense.reshape(3 * len(sites), -1)
            # The sum rules allow moves relative to this atom, which keeps long waves precise.
            first, second = (
                (moves - moves[:, home[:1]]).reshape(len(moves), -1)
                for modes in (self.first, self.second)
                for moves in [self.amplitudes(modes, sites[:, 0], sites[:, 1:])]
            )
            parts = np.stack([first.real, first.imag], axis=1).reshape(2 * len(first), -1) @ table
            sums = parts.reshape(len(first), 6, -1) @ second.view(np.float32).reshape(
                len(first), -1, 2
            )
            real, imaginary = sums[:, :3], sums[:, 3:]
            loads.append(real[..., 0] + imaginary[..., 1] + 1j * (imaginary[..., 0] - real[..., 1]))
        return np.hstack(loads)


class _Core:
    def __init__(self, waves: _Waves, geometry: Defect) -> None:
        self._waves, self._geometry = waves, geometry
        size = len(geometry.stiffening)
        moves = waves.amplitudes(slice(None), geometry.core_atoms, geometry.core_shifts)
        moves = moves.reshape(-1, size)
        self._first, self._second = moves[waves.first], moves[waves.second]
        self.overlap = np.vecdot(self._second[:, :3], self._first[:, :3])
        scaled = np.split(
            moves * np.sqrt(waves.weights, dtype=np.float32)[:, None], waves.starts[1:-1]
        )
        spectra = np.array([(each.conj().T @ each).real for each in scaled], dtype=float)
        edges, self._squares = (
            np.square(f / SQRT_EIGENVALUE_TO_THZ) for f in (waves.edges, waves.centres)
        )
        kernel = np.diff(np.log(edges - self._squares[:, None] - 1e-30j)) / np.diff(edges)
        self._green = np.tensordot(kernel, spectra, 1)
        at_rest = np.tensordot(1 / self._squares, spectra, 1)
        self._root = np.linalg.cholesky(at_rest + 1e-9 * np.eye(size))

    def elements(self, occupant: Occupant, extra_mass: float) -> np.ndarray:
        """Of T without its first order in the mass, less what Ψ·u has inside the core."""
        values, axes = np.linalg.eigh(self._root.T @ occupant.stiffening @ self._root)
        axes = np.linalg.solve(self._root.T, axes)
        bonds = (axes * np.maximum(values, LEAST_STIFFNESS - 1)) @ axes.T
        inertia = self._squares[:, None, None] * np.diag(extra_mass * (np.arange(len(bonds)) < 3))
        change = bonds - inertia
        matrices = np.linalg.solve(np.eye(len(bonds)) + change @ self._green, change)
        matrices += inertia - self._strained(occupant.displacements)
        first = self._first.reshape(-1, PAIRS, len(bonds))
        scattered = first @ matrices[self._waves.groups[:, 1]].mT
        return np.vecdot(self._second, scattered.reshape(self._second.shape))

    def _strained(self, displacements: np.ndarray) -> np.ndarray:
        geometry, constants = self._geometry, self._waves.constants
        sites, triplets = Supercell.from_matrix(constants.cell, geometry.matrix), constants.triplets
        members = np.column_stack([geometry.core_atoms, geometry.core_shifts])
        first, rows = np.nonzero(geometry.core_atoms[:, None] == triplets.atoms[:, 0])
        atoms, shifts = (
            triplets.atoms[rows],
            triplets.shifts[rows] + geometry.core_shifts[first, None, :],
        )
        partners = np.column_stack([atoms[:, 1], shifts[:, 1]])
        inside, second = np.nonzero((partners[:, None] == members).all(axis=2))
        moves = displacements[sites.index(atoms[inside, 2], shifts[inside, 2])]
        change = np.zeros((len(members), len(members), 3, 3))
        np.add.at(
            change,
            (first[inside], second),
            np.vecdot(triplets.blocks[rows[inside]], moves[:, None, None]),
        )
        return balanced(change.transpose(0, 2, 1, 3).reshape(3 * len(members), -1))


def _far_fields(waves: _Waves, geometry: Defect, displacements: list[np.ndarray]) -> np.ndarray:
    """The elements of Ψ·u over the whole crystal, (occupants, pairs)."""
    cell, matrix = waves.constants.cell, waves.matrix
    sites = Supercell.from_matrix(cell, geometry.matrix)
    divisions, mixing = diagonal_form(geometry.matrix)
    points = np.indices(divisions.tolist()).reshape(3, -1).T @ reciprocal_basis(
        mixing @ sites.cell.lattice
    )
    phases = np.exp(1j * points @ (sites.cell_shifts @ cell.lattice).T)
    roots = np.repeat(np.sqrt(matrix.masses), 3) / SQRT_EIGENVALUE_TO_THZ
    stiffness = matrix.matrices(points)[:, 0] * np.outer(roots, roots)
    by_cell = sites.index(np.arange(len(cell.numbers)), sites.cell_shifts[:, None])
    moves = np.array(displacements)[:, by_cell].reshape(len(displacements), sites.size, -1)
    forces = (phases.T @ (stiffness @ (phases.conj() @ moves)[..., None])[..., 0]).real / sites.size
    forces = forces.reshape(len(displacements), sites.size, -1, 3)
    elements = np.zeros((len(displacements), len(waves.transfers)), dtype=complex)
    for atom, loads in enumerate(np.split(waves.compliant_loads, len(cell.numbers), axis=1)):
        offset = (cell.positions[atom] - cell.positions[geometry.core_atoms[0]]) @ cell.lattice
        whose, images = sites.nearest_images(sites.cell_shifts @ cell.lattice + offset)
        shared = forces[:, whose, atom] / np.bincount(whose)[whose, None]
        elements += np.sum(_phases(-waves.transfers @ (images - offset).T) @ shared * loads, axis=2)
    return elements


def _wavevectors(lattice: np.ndarray, count: int, random: np.random.Generator) -> tuple:
    """Points of the first zone, and the share of it that each stands for."""
    reciprocal = reciprocal_basis(lattice)
    volume = abs(np.linalg.det(reciprocal))
    cube = (random.random(3) + np.arange(max(count, CENTRAL_POINTS))[:, None] * _SPREAD) % 1
    low, high = np.cbrt(3 * volume / (4 * np.pi)) * np.array(CENTRAL_RADII)
    high = min(high, np.linalg.norm(reduced_basis(reciprocal)[0]) / 2)
    radius, height, turn = cube[:CENTRAL_POINTS].T
    polar, azimuth = np.arccos(2 * height - 1), 2 * np.pi * turn
    directions = [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    central = (low * (high / low) ** radius * np.array(directions)).T
    points = np.vstack([shortest_images(cube[:count] @ reciprocal, reciprocal), central])
    points = points[np.linalg.norm(points, axis=1) >= low]
    radii = np.linalg.norm(points, axis=1)
    crowding = CENTRAL_POINTS * volume / (4 * np.pi * radii**3 * np.log(high / low))
    return points, 1 / (count + (radii <= high) * crowding)


def _phases(angles: np.ndarray) -> np.ndarray:
    """NumPy's sines are vectorised in single precision, where its complex exponential is not."""
    single, phases = angles.astype(np.float32), np.empty(angles.shape, dtype=np.complex64)
    phases.real, phases.imag = np.cos(single), np.sin(single)
    return phases
