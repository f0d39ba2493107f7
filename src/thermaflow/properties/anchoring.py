"""Anchoring: run DFT on small cells, tune the potential, check it, and add cells as needed."""

import base64
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ase import Atoms

from thermaflow.engines.anchored import FEWEST_CELLS, AnchoredEngine
from thermaflow.engines.base import Engine
from thermaflow.errors import CalculationError
from thermaflow.material import Material, digest, structure_digest, to_atoms, to_plain
from thermaflow.physics.anchoring.cells import displaced_cell, near_dft_volume
from thermaflow.physics.anchoring.errors import Errors, errors
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.symmetry import standard_primitive
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.fan_out import Suspended
from thermaflow.properties.plan import Step
from thermaflow.records import Evaluation
from thermaflow.storage.results import ResultStore

GROWTH = 1.5  # of the number of cells, from one round to the next
HELD_BACK = 0.2  # of the cells: the last ones
# A crystal's later cells are stretched by these factors in turn, which pins its bulk modulus.
SCALES = (1.0, 1.012, 0.988, 1.0)


@dataclass(kw_only=True)
class TuningMaker(PropertyMaker):
    """Makes the weights of `anchored`. Its own `engine` is the DFT engine."""

    name: str = "anchoring"
    anchored: Any = None  # an AnchoredEngine

    kind: ClassVar[str] = "anchoring"
    in_row: ClassVar[bool] = False

    def settings(self) -> dict[str, Any]:
        return self.anchored.identity()

    def key(self, material: Material, upstream_keys: Iterable[str]) -> str:
        return self.anchored.weights_key(material.found)

    def compute(self, context: Context) -> Result:
        from thermaflow.engines.tuning import tuned_engine

        anchored: AnchoredEngine = self.anchored
        structures: list[Any] = anchored.family or [context.material.found]
        count = min(max(FEWEST_CELLS, _covering_count(structures) + 1), anchored.max_cells)
        while True:
            cells, left_out, failed = self._dft_cells(context, structures, count)
            check = self._check(context.store, cells) if len(cells) >= FEWEST_CELLS else None
            if count == anchored.max_cells or (check and check[1].force <= anchored.target):
                break
            count = min(round(count * GROWTH + 0.1), anchored.max_cells)

        details = {"left_out": left_out, "failed_calculations": failed}
        if check is None:
            raise CalculationError(
                f"only {len(cells)} of {count} DFT cells succeeded; {left_out[0]}", details
            )
        before, after = check
        if not after.force <= before.force:
            raise CalculationError(
                f"tuning is refused: it raised the held-back force error from {before.force:.1%} "
                f"to {after.force:.1%}",
                details,
            )
        return Result(
            {
                "anchor_cells": len(cells),
                "anchor_cells_left_out": left_out,
                "anchor_elements": sorted({s for cell in cells for s in cell.atoms.symbols}),
                "anchor_force_error": after.force,
                "anchor_force_error_untuned": before.force,
                "anchor_pressure_error": after.pressure,
                "anchor_target_met": after.force <= anchored.target,
            },
            details,
            {"npz": base64.b64encode(tuned_engine(anchored.model, cells).changes).decode()},
        )

    def _dft_cells(
        self, context: Context, structures: Sequence[Any], count: int
    ) -> tuple[list[Evaluation], list[str], list[str]]:
        """The first `count` cells: those that succeeded, why others did not, and their keys."""
        cells, left_out, failed, jobs = [], [], [], []
        for number in range(count):
            turn, index = divmod(number, len(structures))
            structure, scale = structures[index], SCALES[turn % len(SCALES)]
            try:
                cells.append(self._dft_cell(context, structure, number, scale))
            except Suspended as waiting:  # gathered, so that a round's cells run side by side
                jobs += waiting.jobs
            except CalculationError as error:
                formula = to_atoms(structure).get_chemical_formula(empirical=True)
                left_out.append(f"cell {number + 1} ({formula}): {error}")
                failed += error.details.get("failed_calculations", [])
        if jobs:
            raise Suspended(jobs)
        return cells, left_out, failed

    def _dft_cell(self, context: Context, structure: Any, number: int, scale: float) -> Evaluation:
        untuned, atoms = self.anchored.untuned, self.anchored.cell_atoms
        functional = getattr(self.engine, "functional", None)

        def design() -> Any:
            convergence = Convergence()
            start: Atoms = standard_primitive(to_atoms(structure), convergence.symmetry_tolerance)
            [relaxed] = untuned.relax([start], "cell", convergence)
            crystal = near_dft_volume(relaxed.atoms, functional)
            crystal.set_cell(crystal.cell.array * scale, scale_atoms=True)
            return to_plain(displaced_cell(crystal, number, atoms))

        # Stored, or another machine's rounding would make a new cell and repeat its DFT.
        key = digest(
            "cell", untuned.id, functional, structure_digest(structure), number, scale, atoms
        )
        return context.calculations.evaluate([to_atoms(_remembered(context.store, key, design))])[0]

    def _check(self, store: ResultStore, cells: list[Evaluation]) -> tuple[Errors, Errors]:
        """The errors on the held-back cells, before and after tuning on the others."""
        from thermaflow.engines.tuning import tuned_engine

        split = len(cells) - max(1, round(HELD_BACK * len(cells)))
        held_back = cells[split:]

        def measure() -> Any:
            engines = self.anchored.untuned, tuned_engine(self.anchored.model, cells[:split])
            atoms = [cell.atoms for cell in held_back]
            return [list(errors(engine.evaluate(atoms), held_back)) for engine in engines]

        # Stored, because the job starts again from the top after every round of DFT.
        contents = [structure_digest(to_plain(cell.atoms)) for cell in cells]
        key = digest("held back", self.anchored.untuned.id, self.engine.id, contents)
        before, after = _remembered(store, key, measure)
        return Errors(*before), Errors(*after)


def anchoring_steps(engine: Engine, material: Material) -> dict[str, Step]:
    """What must run before `engine` can relax the material."""
    if not isinstance(engine, AnchoredEngine):
        return {}
    subject = Material("family", engine.family[0]) if engine.family else material  # type: ignore[arg-type]
    return {"anchoring": Step(TuningMaker(engine=engine.dft, anchored=engine), subject)}


def anchoring_fields(context: Context) -> dict[str, Any]:
    """What the tuning step found, for the material's row."""
    if "anchoring" not in context.inputs:
        return {}
    values = dict(context.inputs["anchoring"]["values"])
    seen = values.pop("anchor_elements")
    if missing := [each for each in context.material.elements if each not in seen]:
        note = f"No DFT cell held {', '.join(missing)}; raise anchoring's max_cells."
        values |= {"fidelity": "unanchored", "fidelity_note": note, "kappa_typical_error": None}
    return values


def _covering_count(structures: Sequence[Any]) -> int:
    """How many of the first structures hold all the elements."""
    first: dict[str, int] = {}
    for count, structure in enumerate(structures, 1):
        for element in structure["species"]:
            first.setdefault(element, count)
    return max(first.values())


def _remembered(store: ResultStore, key: str, make: Callable[[], Any]) -> Any:
    if store.get_blob(key) is None:
        store.put_blob(key, {"value": make()})
    return store.get_blob(key)["value"]
