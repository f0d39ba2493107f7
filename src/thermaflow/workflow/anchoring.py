"""A campaign's `anchoring:` key."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from thermaflow.engines.anchored import AnchoredEngine
from thermaflow.engines.base import Engine
from thermaflow.engines.registry import as_engine
from thermaflow.errors import InputError
from thermaflow.material import Material, to_atoms
from thermaflow.physics.anchoring.coverage import covering_order
from thermaflow.physics.relaxation import Convergence
from thermaflow.properties.alloy_lattice import dopant_parents
from thermaflow.properties.alloys import Cells
from thermaflow.settings import check_keys, from_mapping

KEYS = ("dft", "scope", "cell_atoms", "max_cells", "target")
FAMILY_CELLS = 60


def read_anchoring(
    given: Any, engine: Engine, materials: Sequence[Material], folder: Path
) -> AnchoredEngine:
    """The campaign's engine, anchored as `given` says: `true`, or a mapping of KEYS."""
    settings = {} if given is True or given is None else given
    if not isinstance(settings, Mapping):
        raise InputError(f"anchoring must be true or a mapping of settings, not {given!r}")
    settings = dict(settings)
    check_keys(settings, KEYS, "anchoring setting")
    scope = settings.pop("scope", "family" if any(m.is_alloy for m in materials) else "compound")
    check_keys([scope], ("compound", "family"), "anchoring scope")
    by_default = {
        "name": "gpaw-quick",
        "functional": getattr(engine, "functional", None) or "PBEsol",
    }
    settings["dft"] = as_engine(settings.get("dft", by_default), folder)
    if scope == "family":
        settings.setdefault("max_cells", FAMILY_CELLS)
    anchored = from_mapping(AnchoredEngine, settings, "anchoring", start=engine)
    for material in materials:
        if material.structure is not None:
            try:
                anchored.check_elements(material.elements)
            except InputError as error:
                raise InputError(f"{material.name}: {error}") from None
        elif scope == "family":
            raise InputError(
                f"anchoring a family needs its structures, and {material.name} is a bare formula"
            )
    if scope == "compound":
        return anchored
    # Sorted, so that the order in which they were listed changes nothing.
    ordered = {each.structure_key: each.found for m in materials for each in _ordered(m)}
    structures = [each for _, each in sorted(ordered.items())]
    count = min(anchored.max_cells, len(structures))
    order = covering_order([to_atoms(each) for each in structures], count)
    return dataclasses.replace(anchored, family=[dict(structures[index]) for index in order])


def _ordered(material: Material) -> list[Material]:
    """The crystal itself, or an alloy's parents with those of its dopants."""
    if not material.is_alloy:
        return [material]
    cells = Cells(material, Convergence.symmetry_tolerance)
    return list(map(cells.parent, [*cells.alloy.parents, *dopant_parents(cells)]))
