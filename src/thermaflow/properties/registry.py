"""Properties by name."""

import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from thermaflow.properties.base import PropertyMaker

PROPERTIES = {
    "relaxation": "thermaflow.properties.relaxation:RelaxationMaker",
    "bulk_modulus": "thermaflow.properties.bulk_modulus:BulkModulusMaker",
    "clamped_modulus": "thermaflow.properties.clamped_modulus:ClampedModulusMaker",
    "cohesive_energy": "thermaflow.properties.cohesive_energy:CohesiveEnergyMaker",
    "elasticity": "thermaflow.properties.elasticity:ElasticityMaker",
    "phonons": "thermaflow.properties.phonons:PhononsMaker",
    "thermal_expansion": "thermaflow.properties.thermal_expansion:ThermalExpansionMaker",
    "conductivity": "thermaflow.properties.conductivity:ConductivityMaker",
    "estimates": "thermaflow.studies.estimates:EstimatesMaker",
}


def maker_class(name: str) -> type[PropertyMaker]:
    return pkgutil.resolve_name(PROPERTIES[name])


def table_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The fields that a table of these rows shows, with their headings."""
    columns = {"name": "name"}
    for field, heading in {"engine_label": "engine", "fidelity": "fidelity"}.items():
        if len({row.get(field) for row in rows}) > 1:
            columns[field] = heading
    for field, heading in {"source": "from", "completed_at": "computed (UTC)"}.items():
        if len({tuple(row.get(each) for each in columns) for row in rows}) < len(rows):
            columns[field] = heading  # these rows could not be told apart
    present = {name for row in rows for name in row["properties"]}
    for name in (name for name in PROPERTIES if name in present):
        fields = maker_class(name).document.values_class().model_fields
        for field, each in maker_class(name).described().items():
            is_optional = field in fields and not fields[field].is_required()
            if each.heading and (not is_optional or any(r.get(field) is not None for r in rows)):
                columns[field] = each.heading
    return columns | {"status": "status"}
