"""What the source imports and what pyproject.toml declares are the same."""

import ast
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
# By module, where the names differ.
PACKAGES = {"sklearn": "scikit-learn", "vl_convert": "vl-convert-python", "yaml": "pyyaml"}
OPTIONAL = ("gpaw", "sevenn")


def imported():
    modules = set()
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    names = {each.partition(".")[0] for each in modules} - sys.stdlib_module_names - {"thermaflow"}
    return {PACKAGES.get(name, name.replace("_", "-")) for name in names}


def test_every_import_is_declared_with_a_lower_bound_and_nothing_else_is():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [each for name in OPTIONAL for each in project["optional-dependencies"][name]]
    declared = [Requirement(each) for each in project["dependencies"] + extras]
    assert {each.name for each in declared} == imported()
    assert [each.name for each in declared if ">=" not in str(each.specifier)] == []


def test_no_modules_import_each_other():
    modules = grimp.build_graph("thermaflow", cache_dir=None)
    imports = {each: modules.find_modules_directly_imported_by(each) for each in modules.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
