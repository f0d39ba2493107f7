"""phono3py, set up with exactly our force constants."""

import numpy as np
from ase.data import atomic_masses
from phono3py import Phono3py
from phonopy.structure.atoms import PhonopyAtoms

from thermaflow.physics.phonons.dipole import dipole_supercell_constants
from thermaflow.physics.phonons.force_constants import Cell
from thermaflow.units import COULOMB_EV_A


def phono3py_with(
    constants, mesh, smearing=None, supercell=None, harmonic_supercell=None, masses=None
):
    """By default each supercell is the smallest in which no cluster meets its own image."""
    cell, born = constants.cell, constants.born
    unit = PhonopyAtoms(
        numbers=cell.numbers,
        cell=cell.lattice,
        scaled_positions=cell.positions,
        masses=atomic_masses[cell.numbers] if masses is None else masses,
    )
    peer = Phono3py(
        unit,
        _holding(cell, constants.triplets) if supercell is None else supercell,
        primitive_matrix="P",
        use_grg=np.ndim(mesh) == 2,
        phonon_supercell_matrix=harmonic_supercell or _holding(cell, constants.pairs),
    )
    second = _folded(cell, constants.pairs, peer.phonon_supercell, peer.phonon_primitive)
    if born is not None:
        big = peer.phonon_supercell
        whole = Cell(big.cell, big.scaled_positions, big.numbers)
        second += dipole_supercell_constants(cell, born, whole)[peer.phonon_primitive.p2s_map]
        peer.nac_params = {
            "born": born.charges,
            "dielectric": born.dielectric,
            "factor": COULOMB_EV_A,
        }
    peer.fc2 = second
    peer.fc3 = _folded(cell, constants.triplets, peer.supercell, peer.primitive)
    peer.mesh_numbers = mesh if np.ndim(mesh) else [mesh] * 3
    peer.sigmas = [smearing]
    peer.init_phph_interaction(exclude_gamma_acoustic=True)
    return peer


def peer_conductivity(constants, mesh, smearing=None, temperatures=(300,), setup=None, **options):
    peer = phono3py_with(constants, mesh, smearing, **(setup or {}))
    peer.run_thermal_conductivity(temperatures=temperatures, **options)
    return peer.thermal_conductivity


def tensors(voigt):
    """(temperatures, 3, 3) from phono3py's (1, temperatures, 6)."""
    return voigt[0][:, [[0, 5, 4], [5, 1, 3], [4, 3, 2]]]


def _offsets(cell, clusters):
    shifts = clusters.shifts[:, 1:]
    return cell.positions[clusters.atoms[:, 1:]] + shifts - cell.positions[clusters.atoms[:, :1]]


def _holding(cell, clusters):
    bonds = np.unique(_offsets(cell, clusters).reshape(-1, 3).round(6), axis=0) @ cell.lattice
    steps = np.delete(np.indices((3, 3, 3)).reshape(3, -1).T - 1, 13, axis=0)
    for size in sorted(np.indices((8, 8, 8)).reshape(3, -1).T + 1, key=np.prod):
        lengths = size * np.linalg.norm(cell.lattice, axis=1)
        images = (steps * size) @ cell.lattice
        even = all(size[np.isclose(lengths / size, edge)].std() == 0 for edge in lengths / size)
        if even and np.all(2 * bonds @ images.T < np.sum(images**2, axis=1) - 1e-3):
            return size.tolist()
    raise ValueError("the clusters are too long")


def _folded(cell, clusters, supercell, primitive):
    origins = supercell.positions[primitive.p2s_map][clusters.atoms[:, :1]]
    ends = (origins + _offsets(cell, clusters) @ cell.lattice) @ np.linalg.inv(supercell.cell)
    gaps = ends[:, :, None] - supercell.scaled_positions
    others = np.abs(gaps - np.rint(gaps)).sum(axis=3).argmin(axis=2)
    shape = (len(cell.numbers), *[len(supercell)] * others.shape[1], *clusters.blocks.shape[1:])
    folded = np.zeros(shape)
    np.add.at(folded, (clusters.atoms[:, 0], *others.T), clusters.blocks)
    return folded
