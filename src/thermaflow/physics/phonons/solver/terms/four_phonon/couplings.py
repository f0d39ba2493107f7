"""Fourth-order constants, laid out for the kernel in `processes`."""

from typing import NamedTuple

import numpy as np

from thermaflow.kernels.complex_lanes import Pattern, pattern_of
from thermaflow.physics.phonons.force_constants import Tensors


class Couplings(NamedTuple):
    """Φ(0a, R₁b, R₂c, R₃d), sorted so that each level below is a run of the next.

    A pair (a, d) has links, one for each R₃. A link has clusters, one for each two sites R₁b and
    R₂c. Only one order of those is kept, since Φ is the same for the other.
    """

    shifts: np.ndarray  # (shifts, 3), every lattice vector that gives a phase
    sites: np.ndarray  # (sites, 2), an index into `shifts`, and an atom
    pairs: Pattern
    link_shifts: np.ndarray  # (links,), R₃ as an index into `shifts`
    link_starts: np.ndarray  # (links + 1,)
    cluster_sites: np.ndarray  # (clusters, 2)
    blocks: np.ndarray  # (clusters, 3, 3, 3, 3), eV/Å⁴, by the directions of b, c, d and a


def arrange_couplings(quartets: Tensors, atom_count: int) -> Couplings:
    quartets = quartets.nonzero()
    atoms, vectors = quartets.atoms, quartets.shifts.reshape(-1, 3)
    _, found, cells = np.unique(vectors @ [1 << 40, 1 << 20, 1], True, True)
    cells = cells.reshape(-1, 4)
    sites, middles = np.unique((cells * atom_count + atoms)[:, 1:3].ravel(), return_inverse=True)
    middles = middles.reshape(-1, 2)
    shares = (1 + np.sign(middles[:, 1] - middles[:, 0])) / 2
    link = (atoms[:, 0] * atom_count + atoms[:, 3]) * len(found) + cells[:, 3]
    order = np.flatnonzero(shares)[np.argsort(link[shares > 0], kind="stable")]
    links, link_starts = np.unique(link[order], return_index=True)
    blocks = np.einsum("n,nabcd->nbcda", shares[order], quartets.blocks[order])
    return Couplings(
        np.ascontiguousarray(vectors[found], dtype=np.int64),
        np.column_stack(np.divmod(sites, atom_count)),
        pattern_of(links // len(found), atom_count),
        links % len(found),
        np.append(link_starts, len(order)),
        middles[order],
        np.ascontiguousarray(blocks, dtype=np.float32),
    )
