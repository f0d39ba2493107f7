"""Add training pairs of layered and molecular crystals, each beside the cells it drifts to.

Little holds such a crystal together, and small displacements do not show it. So the shipped model
relaxes each one, and the teachers label where it went. Run it between two runs of train.py.
"""

import argparse
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress

import ase.io
import numpy as np
from ase import Atoms
from sources import DATA, WORK, training_crystals
from training_cells import labelled

from thermaflow.engines.potential import PotentialEngine
from thermaflow.errors import ThermaflowError
from thermaflow.physics.elasticity import strained
from thermaflow.physics.relaxation import Convergence, relax_together
from thermaflow.physics.vacuum import connected_dimensions, is_bulk
from thermaflow.records import Evaluation

PARTS = 2  # this many go once through the crystals
FROM_TABLES = 130  # crystals in a part, beside the polymorphs
BONDED = -0.55  # Å between van der Waals spheres


def is_loose(crystal: Atoms) -> bool:
    return connected_dimensions(crystal, BONDED) < 3 and is_bulk(crystal)


def drifting(crystal: Atoms, rng: np.random.Generator) -> Iterator[list[Atoms]]:
    """A stretched start lets the bonds close again and leaves the gaps open."""
    path: list[Evaluation] = []

    def evaluate(cells: Sequence[Atoms]) -> list[Evaluation]:
        path.extend(PotentialEngine(functional="PBE").evaluate(cells))
        return path[-1:]

    start = strained(crystal, rng.uniform(0.03, 0.1) * np.eye(3))
    with suppress(ThermaflowError):
        relax_together([start], evaluate, "cell", Convergence(max_steps=12))
    for each in path[4::4]:
        yield [each.atoms, crystal]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", type=int)
    part = parser.parse_args().part
    rng, share = np.random.default_rng(1000 + part), slice(part % PARTS, None, PARTS)
    files = sorted((DATA / "melting/structures").iterdir())[share]
    chosen = [each for each in map(ase.io.read, files) if len(each) <= 40 and is_loose(each)]
    known = [each for each in training_crystals()[share] if len(each) <= 20]
    loose = (known[index] for index in rng.permutation(len(known)) if is_loose(known[index]))
    chosen += [each for each, _ in zip(loose, range(FROM_TABLES), strict=False)]
    pairs = [labels for each in chosen for labels in labelled(list(drifting(each, rng)))]
    (WORK / f"cells-opened-{part:03d}.pickle").write_bytes(pickle.dumps(pairs))
    print(f"{len(chosen)} crystals, {len(pairs)} pairs")


if __name__ == "__main__":
    main()
