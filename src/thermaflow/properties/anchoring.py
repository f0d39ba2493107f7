"""Anchoring: run DFT on small cells, tune the potential, check it, and add cells as needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ase import Atoms

from thermaflow.documents import Document, Values, quantity
from thermaflow.engines.anchored import FEWEST_CELLS, AnchoredEngine
from thermaflow.engines.base import Calculations, Engine
from thermaflow.errors import CalculationError, InputError
from thermaflow.material import (
    Material,
    digest,
    has_shared_sites,
    structure_digest,
    to_atoms,
    to_plain,
)
from thermaflow.physics.anchoring.cells import (
    displaced_cell,
    scaled,
    unstressed_scale,
)
from thermaflow.physics.anchoring.errors import Errors, errors
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.symmetry import standard_primitive
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.fan_out import Suspended
from thermaflow.properties.steps import Step
from thermaflow.records import Evaluation

GROWTH = 1.5  # of the number of cells, from one round to the next
HARM = 1.25  # a smaller rise of the held-back error is within the scatter of so few cells
HELD_BACK = 0.2  # of the cells: the last ones
# A lone crystal is also computed undisplaced at these sizes, which gives its volume and modulus.
SCALES = (0.99, 1.01)


class Anchoring(Values):
    """What an anchored engine adds to a row."""

    anchor_cells: int
    anchor_cells_left_out: list[str]
    anchor_force_error: float = quantity("1", "On the held-back cells, as a share of the forces")
    anchor_force_error_untuned: float = quantity("1", "The same before tuning")
    anchor_pressure_error: float = quantity("GPa", "On the held-back cells")
    anchor_target_met: bool


class AnchoringDocument(Document[Anchoring]):
    """Its `arrays` are the changes to the weights, and its `details` list the elements seen."""


@dataclass(kw_only=True)
class TuningMaker(PropertyMaker):
    """Makes the weights of `anchored`. Its own `engine` is the DFT engine."""

    name: str = "anchoring"
    anchored: Any = None  # an AnchoredEngine

    kind: ClassVar[str] = "anchoring"
    document: ClassVar[type[Document]] = AnchoringDocument
    in_row: ClassVar[bool] = False

    def settings(self) -> dict[str, Any]:
        return self.anchored.identity()

    def compute(self, context: Context) -> Result:
        anchored: AnchoredEngine = self.anchored
        structures: list[Any] = [*anchored.family] or [context.material.found]
        count = min(max(FEWEST_CELLS, _covering_count(structures) + 1), anchored.max_cells)
        while True:
            designs = self._designs(context, structures, count)
            found, failed = _run_dft(context.calculations, designs)
            cells = list(found.values())
            displaced = len(found.keys() & list(designs)[-count:])
            enough = displaced >= FEWEST_CELLS
            check = self._check(context, cells, displaced) if enough else None
            if count == anchored.max_cells or (check and check[1].force <= anchored.target):
                break
            count = min(round(count * GROWTH + 0.1), anchored.max_cells)

        left_out = [f"{name}: {error}" for name, error in failed.items()]
        elements = sorted({symbol for cell in cells for symbol in cell.atoms.symbols})
        details = {"left_out": left_out, "elements": elements}
        if check is None:
            raise CalculationError(
                f"only {displaced} of {count} displaced DFT cells succeeded; {left_out[0]}", details
            )
        before, after = check
        if not after.force <= max(HARM * before.force, anchored.target):
            raise CalculationError(
                f"tuning is refused: it raised the held-back force error from {before.force:.1%} "
                f"to {after.force:.1%}",
                details,
            )
        return Result(
            Anchoring(
                anchor_cells=displaced,
                anchor_cells_left_out=left_out,
                anchor_force_error=after.force,
                anchor_force_error_untuned=before.force,
                anchor_pressure_error=after.pressure,
                anchor_target_met=after.force <= anchored.target,
            ),
            details,
            {"npz": anchored.start.tuned(cells).changes},
        )

    def _designs(self, context: Context, structures: Sequence[Any], count: int) -> dict[str, Atoms]:
        """The cells of a round, by a name for reports: the undisplaced ones first."""
        crystals = [self._crystal(context, each) for each in structures[:count]]
        designs = {}
        if not self.anchored.family:
            designs = {f"the crystal scaled by {s}": scaled(crystals[0], s) for s in SCALES}
            found, failed = _run_dft(context.calculations, designs)
            if not failed:
                scale = unstressed_scale(SCALES, [each.stress for each in found.values()])
                crystals = [scaled(crystals[0], scale)]
                if not SCALES[0] <= scale <= SCALES[1]:
                    designs[f"the crystal scaled by {scale}"] = crystals[0]
        for number in range(count):
            crystal = crystals[number % len(crystals)]
            name = f"cell {number + 1} ({crystal.get_chemical_formula()})"
            designs[name] = displaced_cell(crystal, number, self.anchored.cell_atoms)
        return designs

    def _crystal(self, context: Context, structure: Any) -> Atoms:
        untuned, convergence = self.anchored.start, Convergence()

        def relax() -> Any:
            start = standard_primitive(to_atoms(structure), convergence.symmetry_tolerance)
            return to_plain(untuned.relax([start], "cell", convergence)[0].atoms)

        # Stored, or another machine's rounding would make new cells and repeat their DFT.
        key = digest("crystal to anchor", untuned.id, structure_digest(structure))
        return to_atoms(context.remember(key, relax))

    def _check(
        self, context: Context, cells: list[Evaluation], displaced: int
    ) -> tuple[Errors, Errors]:
        """The errors on the held-back cells, before and after tuning on the others."""
        split = len(cells) - max(1, round(HELD_BACK * displaced))
        held_back = cells[split:]

        def measure() -> Any:
            engines = self.anchored.start, self.anchored.start.tuned(cells[:split])
            atoms = [cell.atoms for cell in held_back]
            return [list(errors(engine.evaluate(atoms), held_back)) for engine in engines]

        # Stored, because the job starts again from the top after every round of DFT.
        contents = [structure_digest(to_plain(cell.atoms)) for cell in cells]
        key = digest("held back", self.anchored.start.id, self.engine.id, split, contents)
        before, after = context.remember(key, measure)
        return Errors(*before), Errors(*after)


def _run_dft(
    dft: Calculations, designs: dict[str, Atoms]
) -> tuple[dict[str, Evaluation], dict[str, CalculationError]]:
    """The cells that succeeded, and those that did not."""
    found, failed, jobs = {}, {}, []
    for name, cell in designs.items():
        try:
            [found[name]] = dft.evaluate([cell])
        except Suspended as waiting:  # gathered, so that a round's cells run side by side
            jobs += waiting.jobs
        except CalculationError as error:
            failed[name] = error
    if jobs:
        raise Suspended(jobs)
    return found, failed


def anchoring_steps(engine: Engine, material: Material) -> dict[str, Step]:
    """What must run before `engine` can relax the material."""
    if not isinstance(engine, AnchoredEngine):
        return {}
    if not engine.family and has_shared_sites(material.found):
        raise InputError(f"{material.name} is an alloy, whose anchoring needs `scope: family`")
    subject = Material("family", engine.family[0]) if engine.family else material  # type: ignore[arg-type]
    return {"anchoring": Step(TuningMaker(engine=engine.dft, anchored=engine).resolved(), subject)}


def anchoring_fields(context: Context) -> dict[str, Any]:
    """What the tuning step found, for the material's row."""
    if "anchoring" not in context.inputs:
        return {}
    values, seen = (
        dict(context.inputs["anchoring"].values),
        context.inputs["anchoring"].details["elements"],
    )
    if missing := [each for each in context.material.elements if each not in seen]:
        note = f"No DFT cell held {', '.join(missing)}; raise anchoring's max_cells."
        values |= {"fidelity": "unanchored", "fidelity_note": note}
    return values


def _covering_count(structures: Sequence[Any]) -> int:
    """How many of the first structures hold all the elements."""
    first: dict[str, int] = {}
    for count, structure in enumerate(structures, 1):
        for element in structure["species"]:
            first.setdefault(element, count)
    return max(first.values())
