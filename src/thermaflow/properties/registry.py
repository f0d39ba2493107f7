"""Properties by name."""

import pkgutil

from thermaflow.properties.base import PropertyMaker

PROPERTIES = {
    "relaxation": "thermaflow.properties.relaxation:RelaxationMaker",
    "bulk_modulus": "thermaflow.properties.bulk_modulus:BulkModulusMaker",
    "cohesive_energy": "thermaflow.properties.cohesive_energy:CohesiveEnergyMaker",
    "elasticity": "thermaflow.properties.elasticity:ElasticityMaker",
    "conductivity": "thermaflow.properties.conductivity:ConductivityMaker",
}


def maker_class(name: str) -> type[PropertyMaker]:
    return pkgutil.resolve_name(PROPERTIES[name])
