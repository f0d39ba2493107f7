"""Plan the properties of a campaign's materials, whether they are crystals or bare formulas."""

from collections.abc import Sequence
from typing import Any

from thermaflow.material import Material
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.plan import Plan


def plan_materials(
    plan: Plan, materials: Sequence[Material], makers: Sequence[PropertyMaker], search: Any
) -> None:
    engine_id = plan.resolved(makers[0]).engine_id
    plan.look_up(material.row_id(engine_id) for material in materials)
    # Ordered crystals go first, so that alloys find their parents' jobs.
    for material in sorted(materials, key=lambda each: each.is_alloy):
        if material.structure is None:
            search.plan(plan, material, wanted_makers(makers, material))
        else:
            plan.ask(wanted_makers(makers, material), material)


def wanted_makers(makers: Sequence[PropertyMaker], material: Material) -> list[PropertyMaker]:
    return [maker for maker in makers if not maker.only or material.name in maker.only]
