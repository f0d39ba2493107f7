"""How much anchoring gains on six half-Heuslers, each by itself, from six_cells.extxyz.

The last displaced cell is held back. --dft first makes the cells again, by running
flows/anchoring.yaml, which needs GPAW.
"""

import argparse

import ase.io
import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from family import DEVELOPMENT, HERE

from thermaflow import api
from thermaflow.engines.registry import as_engine
from thermaflow.material import digest, to_atoms
from thermaflow.physics.anchoring.errors import errors
from thermaflow.records import Evaluation

CELLS = HERE / "six_cells.extxyz"


def stored_cells(run: api.Run, row: dict) -> list[Atoms]:
    dft, cells = run.campaign.engine.dft, []
    for record in run.store.find("records", {"property": "calculation", "status": "ok"}):
        values = record["values"]
        cell = to_atoms(values["structure"])
        if digest(record["engine"]) == dft.id and set(cell.symbols) == set(row["elements"]):
            cell.info = {"name": row["name"], "engine": dft.label, "seconds": record["seconds"]}
            results = {name: values[name] for name in ("energy", "forces", "stress")}
            cell.calc = SinglePointCalculator(cell, **results)
            cells.append(cell)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="sevennet")
    parser.add_argument("--dft", action="store_true")
    args = parser.parse_args()
    if args.dft:
        run = api.run(HERE.parents[1] / "flows" / "anchoring.yaml")
        ase.io.write(CELLS, [cell for row in run.rows for cell in stored_cells(run, row)])
    cells = [
        Evaluation(each, each.get_potential_energy(), each.get_forces(), each.get_stress(False))
        for each in ase.io.read(CELLS, ":")
    ]
    start, table = as_engine(args.engine), []
    print("| Compound | Force error before | After | Pressure error before (GPa) | After |")
    print("|---|--:|--:|--:|--:|")
    for name in DEVELOPMENT:
        own = [each for each in cells if each.atoms.info["name"] == name]
        own.sort(key=lambda each: len(each.atoms))
        found = [
            errors(e.evaluate([own[-1].atoms]), own[-1:]) for e in (start, start.tuned(own[:-1]))
        ]
        table.append(np.transpose(found).ravel())
        print("| {} | {:.1%} | {:.1%} | {:.2f} | {:.2f} |".format(name, *table[-1]), flush=True)
    print("| Mean | {:.1%} | {:.1%} | {:.2f} | {:.2f} |".format(*np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
