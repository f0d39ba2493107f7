"""Compute strained cells of simple crystals whose elasticity the teachers get wrong, with GPAW.

The heavy alkali metals' second neighbours lie at the end of the teachers' range, and the rest owe
their shear moduli to details of their bands. Crystals that are in the file are skipped, and
names on the command line choose among the rest.
"""

import sys

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from sources import HERE, composition

from thermaflow.engines.quick_gpaw import QuickGpawEngine
from thermaflow.physics.elasticity import strained

CELLS = HERE / "elastic_cells.extxyz"
# Lattice constant in Å, near PBE's; plane-wave cutoff in eV; divisions of the k-point mesh.
CRYSTALS = {
    "C": (3.57, 550, 8),
    "Si": (5.47, 300, 8),
    "Ge": (5.76, 300, 10),
    "BAs": (4.82, 400, 8),
    "GaSb": (6.22, 300, 10),
    "InP": (5.96, 340, 8),
    "Cs": (6.16, 240, 12),
    "Rb": (5.67, 240, 12),
    "K": (5.28, 280, 12),
    "Ba": (5.03, 340, 16),
    "Mo": (3.16, 400, 18),
    "W": (3.18, 400, 14),
}
STRAINS = {
    "rest": np.zeros((3, 3)),
    "squeezed": -0.02 * np.eye(3),
    "stretched": 0.02 * np.eye(3),
    "tall": 0.012 * np.diag([-1, -1, 2]),
    "flat": -0.012 * np.diag([-1, -1, 2]),
    "sheared": 0.008 * (1 - np.eye(3)),
}
ALSO_DISPLACED = ("Rb", "Cs")


def computed(cell: Atoms, name: str, cutoff: float, divisions: int) -> Atoms:
    engine = QuickGpawEngine(
        functional="PBE", cutoff=cutoff, kpoints=(divisions,) * 3, smearing=0.1
    )
    [found] = engine.evaluate([cell])
    cell.info = {"name": name, "engine": engine.label}
    cell.calc = SinglePointCalculator(
        cell, energy=found.energy, forces=found.forces, stress=found.stress
    )
    return cell


def main() -> None:
    done = {composition(each) for each in ase.io.read(CELLS, ":")} if CELLS.exists() else set()
    for formula in sys.argv[1:] or CRYSTALS:
        size, cutoff, divisions = CRYSTALS[formula]
        crystal = bulk(formula, "zincblende" if len(formula) > 2 else None, a=size)
        if composition(crystal) in done:
            continue
        cells = [
            computed(strained(crystal, strain), name, cutoff, divisions)
            for name, strain in STRAINS.items()
        ]
        if formula in ALSO_DISPLACED:
            cube = bulk(formula, a=size, cubic=True)
            cube.positions[0, 2] += 0.4
            cells.append(computed(cube, "displaced", cutoff, divisions // 2))
        ase.io.write(CELLS, cells, append=True)
        print(formula, flush=True)


if __name__ == "__main__":
    main()
