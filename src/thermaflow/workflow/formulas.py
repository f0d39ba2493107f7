"""The campaign's `structure_search:` settings, and the jobs for a bare formula."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ase import Atoms
from jobflow import Flow, OutputReference, Response, job
from monty.json import MSONable
from pymatgen.core import Composition

from thermaflow.documents import Record
from thermaflow.errors import InputError
from thermaflow.extensions import CANDIDATE_FAMILIES
from thermaflow.formats.structures import is_structure_file
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.material import Material, as_plain, digest, structure_digest, to_plain
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.outcomes import as_record, job_config
from thermaflow.properties.plan import Output, Plan
from thermaflow.properties.polymorph import PolymorphMaker
from thermaflow.settings import check_fields, check_keys, from_mapping
from thermaflow.storage.cache import JobCache
from thermaflow.storage.rows import Request
from thermaflow.structures import servers
from thermaflow.structures.library import reduced_counts
from thermaflow.structures.reader import StructureReader

SOURCES = ("folder", "materials_project", "optimade", "prototypes")


@dataclass
class StructureSearch(MSONable):
    """Where candidates come from. All the sources given are pooled."""

    folder: str | None = None
    materials_project: bool | str = False  # true, or the address of the API
    optimade: str | None = None  # a server's base address
    prototypes: bool | None = None  # by default, only when there is no other source
    # Switches of CANDIDATE_FAMILIES. A formula that fits one gets its crystals and no prototypes.
    families: dict[str, bool] = field(default_factory=dict)
    # The folder's crystals by composition. They travel with the jobs, as a worker may not see it.
    supplied: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_fields(self, skip=("supplied",))
        if self.materials_project is True:
            self.materials_project = servers.MATERIALS_PROJECT
        others = self.folder or self.materials_project or self.optimade
        if self.prototypes is None:
            self.prototypes = not others
        if not (others or self.prototypes or any(self.families.values())):
            raise InputError("give a source: folder, materials_project, optimade or prototypes")
        for url in filter(None, (self.materials_project, self.optimade)):
            servers.check_address(str(url))

    def material(self, formula: str) -> Material:
        """The formula without a structure yet. Its row keeps its id once one is found."""
        sources = self._sources(formula)
        sources["supplied"] = [structure_digest(each["structure"]) for each in sources["supplied"]]
        return Material(formula, None, digest(sources), "structure search")

    def plan(self, plan: Plan, material: Material, makers: Sequence[PropertyMaker]) -> None:
        """Plan the search, unless it is cached, and then `makers` on the crystal that it finds."""
        first = makers[0]
        sources = self._sources(material.name)
        chooser = PolymorphMaker(
            engine=first.engine, convergence=first.convergence, sources=sources
        )
        choice = plan.output(chooser, material, **plan.request_for(makers))
        if not isinstance(choice, OutputReference):
            _plan_found(plan, choice, material, makers)
            return
        for maker in makers:
            plan.expect(maker, material)
        atoms = _shared(plan, material, makers)
        following = compute_found(choice, material, plan.request, atoms, *makers)
        following.name = f"{material.name} properties"
        plan.jobs.append(following)
        plan.outputs.append(following.output)

    def _sources(self, formula: str) -> dict[str, Any]:
        counts = _counts(formula)
        families = (CANDIDATE_FAMILIES[name] for name, is_on in self.families.items() if is_on)
        members = [each for family in families for each in resolve_name(family)(counts)]
        return {
            "counts": counts,
            "supplied": self.supplied.get(digest(counts), []) + members,
            "materials_project": self.materials_project or None,
            "optimade": self.optimade,
            "prototypes": self.prototypes and not members,
        }


def read_search(spec: Any, folder: Path, reader: StructureReader) -> StructureSearch:
    """Check what the user wrote, and read their folder of candidates, subfolders included."""
    families = {}
    if isinstance(spec, Mapping):
        check_keys(spec, [*SOURCES, *CANDIDATE_FAMILIES], "structure_search setting")
        families = {name: spec[name] for name in CANDIDATE_FAMILIES if name in spec}
        spec = {name: spec[name] for name in SOURCES if name in spec}
    search = from_mapping(StructureSearch, spec, "structure_search", families=families, supplied={})
    if search.materials_project and not os.environ.get(servers.KEY_VARIABLE):
        raise InputError(f"the Materials Project needs an API key; set {servers.KEY_VARIABLE}")
    if search.folder:
        root = folder / Path(search.folder).expanduser()
        paths = sorted(p for p in root.rglob("*") if p.is_file() and is_structure_file(p))
        if not paths:
            raise InputError(f"structure_search: {root} is not a folder of structure files")
        reader.prepare(paths)
        for path in paths:
            for each in (each for each in reader.read(path) if not each.is_alloy):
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
    choice: Any, material: Material, request: Request, atoms: list[Any], *makers: PropertyMaker
) -> Record | Response:
    """Replace itself with the chosen crystal's jobs, or pass the search's failure on to them."""
    cache = JobCache()
    plan = Plan(request, cache.store, [as_record(each) for each in atoms if each])
    _plan_found(plan, choice and as_record(choice), material, makers)
    declared = cache.file({}, {"entries": list(plan.entries.values())})
    if not plan.jobs:
        return declared
    return Response(declared, replace=Flow(plan.jobs, output=[declared, *plan.outputs]))


def _plan_found(
    plan: Plan, choice: Record | None, material: Material, makers: Sequence[PropertyMaker]
) -> None:
    if choice is not None and choice["status"] == "ok":
        plan.ask(makers, replace(material, structure=as_plain(choice["structure"])))
        return
    choice = choice or {"status": "failed", "reason": "the search for its structure did not finish"}
    blocked = {name: choice.get(name) for name in ("status", "reason", "completed_at")}
    for maker in makers:
        plan.expect(maker, material, blocked | {"blocked_by": PolymorphMaker.kind})


@cache
def _counts(formula: str) -> dict[str, int]:
    atomic_fractions(formula)  # names a formula that cannot be read
    amounts = Composition(formula).get_el_amt_dict()
    if not all(amount.is_integer() for amount in amounts.values()):
        raise InputError(f"{formula}: a structure search needs whole numbers of atoms")
    divisor = math.gcd(*map(int, amounts.values()))
    return {symbol: int(amounts[symbol]) // divisor for symbol in sorted(amounts)}


def _shared(plan: Plan, material: Material, makers: Sequence[PropertyMaker]) -> list[Output]:
    """Plan now what depends on the elements alone, so that each isolated atom runs once."""
    elements = list(_counts(material.name))
    positions = [[3.0 * i, 0, 0] for i in range(len(elements))]
    stand_in = Material("", to_plain(Atoms(elements, positions, cell=[3.0 * len(elements)] * 3)))
    return plan.shared(makers, stand_in)
