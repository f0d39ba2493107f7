"""Find the crystal structure of a formula: gather candidates, screen them, keep the lowest."""

from thermaflow.workflow.polymorphs.search import StructureSearch, read_search

__all__ = ["StructureSearch", "read_search"]
