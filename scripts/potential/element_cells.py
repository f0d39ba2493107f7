"""Compute strained cells of the elements whose elasticity the teachers get wrong, with GPAW's PBE.

The heavy alkali metals' second neighbours lie at the end of the teachers' range, and the rest owe
their shear moduli to details of their bands. Elements that are in the file are skipped.
"""

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from sources import HERE

from thermaflow.engines.quick_gpaw import QuickGpawEngine
from thermaflow.physics.elasticity import strained

CELLS = HERE / "element_cells.extxyz"
# Lattice constant in Å, near PBE's; plane-wave cutoff in eV; divisions of the k-point mesh.
ELEMENTS = {
    "C": (3.57, 550, 8),
    "Si": (5.47, 300, 8),
    "Cs": (6.16, 240, 12),
    "Rb": (5.67, 240, 12),
    "K": (5.28, 280, 12),
    "Ba": (5.03, 340, 16),
    "Mo": (3.16, 400, 14),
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
    done = {each[0].symbol for each in ase.io.read(CELLS, ":")} if CELLS.exists() else set()
    for symbol, (size, cutoff, divisions) in ELEMENTS.items():
        if symbol in done:
            continue
        cells = [
            computed(strained(bulk(symbol, a=size), strain), name, cutoff, divisions)
            for name, strain in STRAINS.items()
        ]
        if symbol in ALSO_DISPLACED:
            cube = bulk(symbol, a=size, cubic=True)
            cube.positions[0, 2] += 0.4
            cells.append(computed(cube, "displaced", cutoff, divisions // 2))
        ase.io.write(CELLS, cells, append=True)
        print(symbol, flush=True)


if __name__ == "__main__":
    main()
