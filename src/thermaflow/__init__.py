"""Screen crystals for thermal properties."""

import importlib
from typing import Any

from thermaflow import studies as studies  # registers them, in every process

# Imported on first use, so that commands start quickly.
_EXPORTS = {
    "run": "api",
    "predict": "api",
    "dry_run": "api",
    "write_report": "report.page",
    "export_results": "report.export",
    "curves": "report.export",
    "submit": "api",
    "results": "storage.queries",
    "results_table": "storage.queries",
    "learning_results": "storage.queries",
    "status": "storage.queries",
    "copy_results": "storage.transfer",
    "collect": "storage.transfer",
    "remove": "storage.transfer",
    "task_documents": "storage.queries",
    "open_store": "storage.config",
    "SQLiteStore": "storage.sqlite",
    "Campaign": "workflow.campaign",
    "build_flow": "workflow.graph",
    "run_flow": "runners.local",
    "as_engine": "engines.registry",
    "Convergence": "physics.relaxation",
    "RelaxationMaker": "properties.relaxation",
    "BulkModulusMaker": "properties.bulk_modulus",
    "CohesiveEnergyMaker": "properties.cohesive_energy",
    "ElasticityMaker": "properties.elasticity",
    "PhononsMaker": "properties.phonons",
    "ThermalExpansionMaker": "properties.thermal_expansion",
    "ConductivityMaker": "properties.conductivity",
    "EstimatesMaker": "studies.estimates",
    "InputError": "errors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'thermaflow' has no attribute {name!r}")
    return getattr(importlib.import_module(f"thermaflow.{_EXPORTS[name]}"), name)
