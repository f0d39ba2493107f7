"""The campaign's `structure_search:` settings, and the jobs for a bare formula."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ase import Atoms
from jobflow import Flow, OutputReference, Response, job
from monty.json import MSONable
from pymatgen.core import Composition

from thermaflow.errors import InputError
from thermaflow.formats.structures import is_structure_file
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.material import Material, digest, structure_digest, to_plain
from thermaflow.properties.base import PropertyMaker, Record
from thermaflow.properties.outcomes import job_config
from thermaflow.properties.plan import Plan
from thermaflow.properties.polymorph import PolymorphMaker
from thermaflow.settings import check_fields, from_mapping
from thermaflow.storage.results import ResultStore
from thermaflow.structures import servers
from thermaflow.structures.library import reduced_counts
from thermaflow.structures.reader import StructureReader
from thermaflow.workflow.half_heuslers import site_choices


@dataclass
class StructureSearch(MSONable):
    """Where candidates come from. All the sources given are pooled."""

    folder: str | None = None
    materials_project: bool | str = False  # true, or the address of the API
    optimade: str | None = None  # a server's base address
    prototypes: bool | None = None  # by default, only when there is no other source
    half_heusler: bool = False  # for a 1:1:1 formula, its three half-Heuslers and no prototypes
    # The folder's crystals by composition. They travel with the jobs, as a worker may not see it.
    supplied: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_fields(self, skip=("supplied",))
        if self.materials_project is True:
            self.materials_project = servers.MATERIALS_PROJECT
        others = self.folder or self.materials_project or self.optimade
        if self.prototypes is None:
            self.prototypes = not others
        if not (others or self.prototypes or self.half_heusler):
            raise InputError("give a source: folder, materials_project, optimade or prototypes")
        for url in filter(None, (self.materials_project, self.optimade)):
            servers.check_address(str(url))

    def material(self, formula: str) -> Material:
        """The formula without a structure yet. Its row keeps its id once one is found."""
        sources = self._sources(formula)
        sources["supplied"] = [structure_digest(each["structure"]) for each in sources["supplied"]]
        return Material(formula, None, origin=digest(sources))

    def plan(self, plan: Plan, material: Material, makers: Sequence[PropertyMaker]) -> None:
        """Plan the search, unless it is stored, and then `makers` on the crystal that it finds."""
        chooser = PolymorphMaker(
            engine=makers[0].engine,
            convergence=makers[0].convergence,
            sources=self._sources(material.name),
        )
        _forget_server_errors(plan, chooser, material)
        choice = plan.add(chooser, material)
        if isinstance(choice, str) and plan.store is not None:
            record = plan.store.get("records", choice)
            if record and record["status"] == "ok":
                plan.add_all(makers, _found(material, record))
                return
            row = plan.store.get("materials", material.row_id(chooser.engine.id))
            if row and all(maker.kind in row["properties"] for maker in makers):
                return
        for maker in makers:
            plan.expect(maker, material)
        following = compute_found(choice, material, list(makers), _shared(plan, material, makers))
        following.name = f"{material.name} properties"
        plan.append(following)

    def _sources(self, formula: str) -> dict[str, Any]:
        counts = _counts(formula)
        ternary = self.half_heusler and list(counts.values()) == [1, 1, 1]
        sites = site_choices(*counts) if ternary else []
        return {
            "counts": counts,
            "supplied": self.supplied.get(digest(counts), []) + sites,
            "materials_project": self.materials_project or None,
            "optimade": self.optimade,
            "prototypes": self.prototypes and not ternary,
        }


def read_search(spec: Any, folder: Path, reader: StructureReader) -> StructureSearch:
    """Check what the user wrote, and read their folder of candidates, subfolders included."""
    search = from_mapping(StructureSearch, spec, "structure_search", supplied={})
    if search.materials_project and not os.environ.get(servers.KEY_VARIABLE):
        raise InputError(f"the Materials Project needs an API key; set {servers.KEY_VARIABLE}")
    if search.folder:
        root = folder / Path(search.folder).expanduser()
        paths = sorted(p for p in root.rglob("*") if p.is_file() and is_structure_file(p))
        if not paths:
            raise InputError(f"structure_search: {root} is not a folder of structure files")
        reader.prepare(paths)
        for path in paths:
            for each in reader.read(path):
                name = (path.parent.relative_to(root) / each.name).as_posix()
                group = search.supplied.setdefault(
                    digest(reduced_counts(each.found["species"])), []
                )
                if any(name == other["name"] for other in group):
                    name += path.suffix
                group.append({"name": name, "structure": each.found})
    return search


@job(config=job_config())
def compute_found(
    choice: Record | str | None, material: Material, makers: list[PropertyMaker], shared: list[Any]
) -> Response | None:
    """Replace itself with the chosen crystal's jobs, or pass the search's failure on to them."""
    store = ResultStore.current()
    record = store.get("records", choice) if isinstance(choice, str) else choice
    if record is None or record["status"] != "ok":
        reason = record["reason"] if record else "the search for its structure did not finish"
        for maker in makers:
            maker.publish_loss(store, material, reason, blocked_by=PolymorphMaker.kind)
        return None
    plan = Plan(store)
    plan.add_all(makers, _found(material, record))
    jobs = plan.take_jobs()
    plan.announce()
    return Response(replace=Flow([*jobs], output=[each.output for each in jobs])) if jobs else None


def _found(material: Material, record: Record) -> Material:
    return Material(material.name, record["details"]["structure"], material.origin)


def _counts(formula: str) -> dict[str, int]:
    atomic_fractions(formula)  # names a formula that cannot be read
    amounts = Composition(formula).get_el_amt_dict()
    if not all(amount.is_integer() for amount in amounts.values()):
        raise InputError(f"{formula}: a structure search needs whole numbers of atoms")
    divisor = math.gcd(*map(int, amounts.values()))
    return {symbol: int(amounts[symbol]) // divisor for symbol in sorted(amounts)}


def _shared(plan: Plan, material: Material, makers: Sequence[PropertyMaker]) -> list[Any]:
    """Plan now what depends on the elements alone, so that each isolated atom runs once."""
    elements = list(_counts(material.name))
    positions = [[3.0 * i, 0, 0] for i in range(len(elements))]
    stand_in = Material("", to_plain(Atoms(elements, positions, cell=[3.0 * len(elements)] * 3)))
    steps = [step for maker in makers for step in maker.upstream(stand_in).values()]
    outputs = [plan.add(*step) for step in steps if step.material is not stand_in]
    return [each for each in outputs if isinstance(each, OutputReference)]


def _forget_server_errors(plan: Plan, chooser: PolymorphMaker, material: Material) -> None:
    if plan.store and (chooser.sources["materials_project"] or chooser.sources["optimade"]):
        key = chooser.upstream(material)["screening"].maker.key(material, [])
        record = plan.store.get("records", key)
        if record and record["details"].get("transient"):
            plan.forget([key, chooser.key(material, [key])])
