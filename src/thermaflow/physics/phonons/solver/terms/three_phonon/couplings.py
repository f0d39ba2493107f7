"""Third-order constants, laid out for the kernel in `processes`."""

from typing import NamedTuple

import numpy as np

from thermaflow.kernels.complex_lanes import Pattern, pattern_of
from thermaflow.kernels.simd import WIDTH
from thermaflow.physics.phonons.force_constants import Tensors


class Couplings(NamedTuple):
    """Φ(0a, R′b, R″c), sorted so that each level below is a run of the next.

    A pair (c, b) has terms, one for each R′ − R″. A term has links, one for each atom a.
    A link has clusters, one for each R″.
    """

    shifts: np.ndarray  # (shifts, 3), every lattice vector that gives a phase
    pairs: Pattern
    term_shifts: np.ndarray  # (terms,), R′ − R″ as an index into `shifts`
    term_starts: np.ndarray  # (terms + 1,)
    link_atoms: np.ndarray  # (links,)
    link_starts: np.ndarray  # (links + 1,)
    cluster_shifts: np.ndarray  # (clusters,), −R″ as an index into `shifts`
    blocks: np.ndarray  # (clusters, 3, 16), eV/Å³; the last two directions fill nine lanes


def arrange_couplings(triplets: Tensors, atom_count: int) -> Couplings:
    triplets = triplets.nonzero()
    atoms, (_, second, third) = triplets.atoms, triplets.shifts.transpose(1, 0, 2)
    vectors = np.concatenate([second - third, -third])
    _, found, which = np.unique(
        vectors @ [1 << 40, 1 << 20, 1], return_index=True, return_inverse=True
    )
    between, back = which.reshape(2, -1)
    term = (atoms[:, 2] * atom_count + atoms[:, 1]) * len(found) + between
    link = term * atom_count + atoms[:, 0]
    order = np.argsort(link, kind="stable")
    links, link_starts = np.unique(link[order], return_index=True)
    terms, term_starts = np.unique(links // atom_count, return_index=True)
    blocks = np.zeros((len(order), 3, WIDTH), dtype=np.float32)
    blocks[..., :9] = triplets.blocks[order].reshape(-1, 3, 9)
    return Couplings(
        np.ascontiguousarray(vectors[found], dtype=np.int64),
        pattern_of(terms // len(found), atom_count),
        terms % len(found),
        np.append(term_starts, len(links)),
        links % atom_count,
        np.append(link_starts, len(order)),
        back[order],
        blocks,
    )
