"""A campaign: which materials, which properties, and what to learn from them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from thermaflow.engines.base import Engine
from thermaflow.engines.registry import DEFAULT_ENGINE, as_engine
from thermaflow.errors import InputError
from thermaflow.extensions import CAMPAIGN_KEYS
from thermaflow.formats.yaml_files import read_yaml
from thermaflow.helptext import with_fields
from thermaflow.material import Material, digest
from thermaflow.physics.relaxation import Convergence
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.registry import PROPERTIES, maker_class
from thermaflow.settings import check_keys, from_mapping
from thermaflow.structures.inputs import read_inputs
from thermaflow.structures.reader import StructureReader
from thermaflow.workflow.anchoring import read_anchoring

KEYS = (
    "name",
    "materials",
    "engine",
    "anchoring",
    "properties",
    "settings",
    "structure_search",
    "learning",
)

METHODS = {
    "regression": "thermaflow.workflow.learning.fit:RegressionStep",
    "kriging": "thermaflow.workflow.learning.search:KrigingStep",
    "forests": "thermaflow.workflow.learning.forest_committee:CommitteeStep",
    "discovery": "thermaflow.workflow.learning.discovery:DiscoveryStep",
}


@with_fields()
@dataclass(frozen=True)
class Campaign:
    """What to compute. Make one with `from_file` or `from_dict`.

    Everything in it has been checked, so bad input is named before anything is computed.
    """

    name: str  # for rows and FireWorks workflows
    engine: Engine  # where forces come from
    makers: tuple[PropertyMaker, ...]  # one for each property, relaxation first
    materials: tuple[Material, ...]  # the crystals and bare formulas
    search: Any = None  # how bare formulas get their structures, if there are any
    learning: tuple[Any, ...] = ()  # its learning steps
    file: str | None = None  # that it was read from, if any

    @classmethod
    def from_file(cls, path: str | Path, reader: StructureReader | None = None) -> "Campaign":
        """Read and check a campaign file.

        path: of the YAML file, to which its own paths are relative.
        reader: of structure files, if they are to be cached or read in parallel.
        """
        path = Path(path)
        content = read_yaml(path)
        if not isinstance(content, Mapping):
            raise InputError(f"{path} is not a campaign: it needs `materials:` and `properties:`")
        campaign = cls.from_dict({"name": path.stem, **content}, path.parent, reader)
        return dataclasses.replace(campaign, file=str(path.resolve()))

    @classmethod
    def from_dict(
        cls,
        content: Mapping[str, Any],
        folder: Path = Path(),
        reader: StructureReader | None = None,
    ) -> "Campaign":
        """Check a campaign that is given as a dict.

        content: the keys of a campaign file. Materials may also be Structure or Atoms objects.
        folder: to which its paths are relative.
        reader: as for `from_file`.
        """
        check_keys(content, [*KEYS, *CAMPAIGN_KEYS], "campaign key")
        reader = reader or StructureReader()
        for key in CAMPAIGN_KEYS.keys() & content.keys():
            content = resolve_name(CAMPAIGN_KEYS[key])(dict(content))
        for key in ("materials", "properties"):
            if not content.get(key):
                raise InputError(f"the campaign needs `{key}`")
        engine = as_engine(content.get("engine") or DEFAULT_ENGINE, folder)
        properties, settings = _as_list(content["properties"]), content.get("settings") or {}
        makers = _makers(properties, settings, engine)  # first, since reading files takes longer
        materials = read_inputs(
            _as_list(content["materials"]), folder, engine.check_elements, reader
        )
        if content.get("anchoring", False) is not False:
            engine = read_anchoring(content["anchoring"], engine, materials, folder)
            makers = _makers(properties, settings, engine)
        names = dict.fromkeys(material.name for material in materials)
        for maker in makers:
            check_keys(maker.only, names, f"material under {maker.kind}'s `only`:")
        search = None
        if "structure_search" in content or any(m.structure is None for m in materials):
            from thermaflow.workflow.formulas import read_search

            search = read_search(content.get("structure_search"), folder, reader)
            materials = [m if m.structure else search.material(m.name) for m in materials]
        name = str(content.get("name", "campaign"))
        campaign = cls(name, engine, makers, tuple(materials), search)
        if content.get("learning"):
            steps = _steps(_as_list(content["learning"]), folder, campaign)
            campaign = dataclasses.replace(campaign, learning=tuple(steps))
        return campaign

    @cached_property
    def owner(self) -> str:
        """The same after an edit, so that a run can take back what the one before asked for."""
        return digest(self.name, self.file)

    @cached_property
    def engine_id(self) -> str:
        return self.engine.id

    @cached_property
    def material_ids(self) -> list[str]:
        return [material.row_id(self.engine_id) for material in self.materials]

    def key(self) -> str:
        """Equal for campaigns that ask for the same work."""
        makers = sorted((maker.kind, digest(maker.recipe(), maker.only)) for maker in self.makers)
        return digest(sorted(self.material_ids), makers, [s.key([], None) for s in self.learning])

    def upfront_makers(self) -> list[PropertyMaker]:
        """Those for every material: all, unless a learning step chooses what to compute."""
        choosing = [step.cheap(self.makers) for step in self.learning if step.chooses_materials]
        return [m for m in self.makers if not choosing or any(m.kind in each for each in choosing)]


def _steps(specs: list[Any], folder: Path, campaign: Campaign) -> list[Any]:
    """Check the campaign's `learning:` list, and read the tables that it names."""
    steps: list[Any] = []
    for spec in specs:
        if not isinstance(spec, Mapping):
            raise InputError(f"a learning step must be a mapping with a `target`, not {spec!r}")
        settings = dict(spec)
        method = settings.pop("method", "regression")
        check_keys([method], METHODS, "learning method")
        step = resolve_name(METHODS[method]).read(settings, folder, campaign)
        if any(step.name == other.name for other in steps):
            raise InputError(f"two learning steps are named {step.name!r}; give each a `name`")
        steps.append(step)
    return steps


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _makers(properties: list[Any], settings: Any, engine: Engine) -> tuple[PropertyMaker, ...]:
    words = [word.strip() for each in properties for word in str(each).split(",")]
    names = [word.lower().replace("-", "_").replace(" ", "_") for word in words if word]
    check_keys(names, PROPERTIES, "property")
    if not isinstance(settings, Mapping):
        raise InputError("`settings` must map each property's name to its settings")
    check_keys(settings, PROPERTIES, "property under `settings`:")
    convergence = from_mapping(Convergence, settings.get("relaxation"), "relaxation")

    def maker(name: str) -> PropertyMaker:
        cls = maker_class(name)
        # Where one property serves another, both follow the campaign's settings for it.
        upstream = {
            each.name: maker(kind)
            if kind in settings and kind != "relaxation"
            else each.default_factory()  # type: ignore[operator]
            for each in dataclasses.fields(cls)
            if (kind := getattr(each.default_factory, "kind", None))
        }
        given = None if name == "relaxation" else settings.get(name)
        if shared := {key: _shared(key, settings) for key in cls.shared_settings}:
            common = {key: value for key, value in shared.items() if value is not None}
            given = {**common, **(given or {})} if isinstance(given, Mapping | None) else given
        fixed = {"name": name, "engine": engine, "convergence": convergence, **upstream}
        return from_mapping(cls, given, name, **fixed)

    makers = {name: maker(name) for name in dict.fromkeys(["relaxation", *names, *settings])}
    asked = {name: makers[name] for name in dict.fromkeys(["relaxation", *names])}
    return tuple(each.beside(asked) for each in asked.values())


def _shared(key: str, settings: Mapping[str, Any]) -> Any:
    """A row has one field of that name, so what is given for one property holds for the others."""
    given = {
        name: each[key]
        for name, each in settings.items()
        if isinstance(each, Mapping) and key in each and key in maker_class(name).shared_settings
    }
    if any(_as_list(one) != _as_list(other) for one, other in pairwise(given.values())):
        raise InputError(f"{' and '.join(given)} have different {key}; give them once, for all")
    return next(iter(given.values()), None)
