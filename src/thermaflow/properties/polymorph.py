"""The two steps that choose a formula's crystal: a cheap screening, then a tight relaxation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ase import Atoms

from thermaflow.documents import Document, Values
from thermaflow.engines.registry import DEFAULT_ENGINE, as_engine
from thermaflow.errors import CalculationError
from thermaflow.material import Material, digest, structure_digest, to_atoms, to_plain
from thermaflow.physics.symmetry import standard_primitive
from thermaflow.physics.vacuum import is_bulk
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.steps import Step
from thermaflow.records import Evaluation
from thermaflow.structures import library, servers
from thermaflow.structures.credibility import excess_over_known_phases, is_credible
from thermaflow.structures.screening import Screened, screen

MAX_CANDIDATE_ATOMS = 500


@dataclass(kw_only=True)
class ScreeningMaker(PropertyMaker):
    """Gather the candidates for one composition, and keep the few that could be the lowest."""

    name: str = "screening"
    counts: dict[str, int]  # the reduced composition
    supplied: list[dict[str, Any]] = field(default_factory=list)  # each a name and a structure
    materials_project: str | None = None
    optimade: str | None = None
    prototypes: bool = False

    kind: ClassVar[str] = "screening"
    revision: ClassVar[int] = 3
    in_row: ClassVar[bool] = False

    def settings(self) -> dict[str, Any]:
        supplied = [(each["name"], structure_digest(each["structure"])) for each in self.supplied]
        return super().settings() | {"supplied": digest(supplied)}

    def compute(self, context: Context) -> Result:
        known = self._known()
        # A crystal from a database is better evidence than a lower energy from a potential.
        shipped = [each for each in library.ground_states() if each.counts == self.counts]
        made_up: dict[str, Atoms] = {}
        if self.prototypes and shipped:
            known = {each.name: to_atoms(each.structure) for each in shipped} | known
        if self.prototypes and (self.convergence.pressure or not shipped):
            made_up = library.decorated(self.counts)
        if not (known or made_up):
            raise CalculationError(f"no candidate structure: {self._where_looked()}")

        def evaluate(cells: Sequence[Atoms]) -> list[Evaluation]:
            return list(map(self.convergence.loaded, self.engine.evaluate(cells)))

        finalists, energies = screen(
            known | made_up, evaluate, self.convergence.symmetry_tolerance, known
        )
        details = {"candidates": [{"name": k, "energy_per_atom": v} for k, v in energies.items()]}
        if not finalists:
            raise CalculationError(f"all {len(energies)} candidate structures fell apart", details)
        if not (known or self.convergence.pressure):  # the rivals are known only without it
            excess = excess_over_known_phases(
                self.counts, finalists[0].energy, self.engine.evaluate
            )
            if not is_credible(self.counts, excess):
                raise CalculationError(
                    f"no credible structure: the best of {len(energies)} prototypes lies "
                    f"{excess:.2g} eV per atom above the phases it would decompose to. "
                    "Give a structure file",
                    details,
                )
        chosen = [{"name": each.name, "structure": to_plain(each.atoms)} for each in finalists]
        return Result({"finalists": chosen, "candidates": len(energies)}, details)

    def _known(self) -> dict[str, Atoms]:
        found = {each["name"]: each["structure"] for each in self.supplied}
        if self.materials_project:
            found |= servers.from_materials_project(self.materials_project, self.counts)
        if self.optimade:
            found |= servers.from_optimade(self.optimade, self.counts)
        return {
            name: to_atoms(structure)
            for name, structure in sorted(found.items())
            if library.reduced_counts(structure["species"]) == self.counts
            and len(structure["species"]) <= MAX_CANDIDATE_ATOMS
        }

    def _where_looked(self) -> str:
        if self.prototypes:
            return "no prototype has this stoichiometry. Give a structure file"
        sources = " or ".join(filter(None, [self.materials_project, self.optimade])) or "the folder"
        limit = f"at most {MAX_CANDIDATE_ATOMS} atoms"
        return f"{sources} has no ordered crystal of this composition with {limit}"


class Polymorph(Values):
    polymorph: str
    polymorph_candidates: int


class PolymorphDocument(Document[Polymorph]):
    """Its structure is the chosen crystal, which the relaxation starts from."""


@dataclass(kw_only=True)
class PolymorphMaker(PropertyMaker):
    """Relax the finalists with the campaign's engine, and choose the lowest in energy."""

    name: str = "polymorph"
    sources: dict[str, Any]  # the settings of ScreeningMaker

    kind: ClassVar[str] = "polymorph"
    document: ClassVar[type[Document]] = PolymorphDocument

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name != "sources"}

    def upstream(self, material: Material) -> dict[str, Step]:
        # DFT is too slow for dozens of candidates, so the embedded potential screens for it.
        engine = as_engine(DEFAULT_ENGINE if self.engine.fidelity == "dft" else self.engine)
        screening = ScreeningMaker(
            engine=engine.for_energies, convergence=self.convergence, **self.sources
        )
        return {"screening": Step(screening.resolved(), material)}

    def compute(self, context: Context) -> Result:
        screened = context.inputs["screening"]["values"]
        tolerance = self.convergence.symmetry_tolerance
        cells = {
            each["name"]: standard_primitive(to_atoms(each["structure"]), tolerance)
            for each in screened["finalists"]
        }
        relaxed = []
        for name, cell in cells.items() if len(cells) > 1 else ():
            with suppress(CalculationError):
                [found] = context.calculations.relax([cell], "cell", self.convergence)
                energy = self.convergence.loaded(found).energy / len(found.atoms)
                relaxed.append(
                    Screened(name, found.atoms if is_bulk(found.atoms) else cell, energy)
                )
        # A lone finalist is left to the relaxation step, which also reports if none converges.
        name, cell = next(iter(cells.items()))
        if relaxed:
            name, cell, _ = min(relaxed, key=lambda each: each.rank)
        return Result(
            Polymorph(polymorph=name, polymorph_candidates=screened["candidates"]),
            {"finalists": [{"name": e.name, "energy_per_atom": e.energy} for e in relaxed]},
            structure=cell,
        )
