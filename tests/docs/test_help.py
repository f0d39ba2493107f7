"""`help()` on the documented API describes every parameter, and gives each number its unit."""

import dataclasses
import inspect
import pydoc
import re
from pkgutil import resolve_name

import pytest

import thermaflow
from thermaflow.engines.registry import ENGINES
from thermaflow.learning.models import MODELS
from thermaflow.properties.registry import PROPERTIES

PUBLIC = {
    *(f"thermaflow:{name}" for name in thermaflow.__all__ if name != "InputError"),
    *PROPERTIES.values(),
    *ENGINES.values(),
    *(f"thermaflow.learning.{each}" for each in MODELS.values()),
    "thermaflow.engines.sevennet.calculator:sevennet_calculator",
    "thermaflow.engines.sevennet.potential:load_potential",
    "thermaflow.formats.tdep:read_force_constants",
    "thermaflow.learning.models:make_model",
    "thermaflow.physics.phonons.conductivity:SolverSettings",
    "thermaflow.physics.phonons.conductivity:solve_conductivity",
    "thermaflow.physics.tdep.settings:SamplingSettings",
    "thermaflow.properties.force_constants:ForceConstantsMaker",
    "thermaflow:BulkModulusMaker.make",
    "thermaflow:Campaign.from_dict",
    "thermaflow:Campaign.from_file",
}
UNIT = re.compile(r"\b(K|eV|GPa|THz|[nµ]m|Å|fractions?|relative|times|standard deviations?)\b")


def parameters(public):
    """Their annotations, as text."""
    if dataclasses.is_dataclass(public):
        return {each.name: str(each.type) for each in dataclasses.fields(public) if each.repr}
    given = inspect.signature(public).parameters.values()
    return {p.name: str(p.annotation) for p in given if p.name not in ("self", "kwargs")}


def descriptions(public):
    """From lines such as `name: text` or `one, other: text`, which go on when indented."""
    lines = re.findall(r"^([\w, ]+): (.+(?:\n    .+)*)", pydoc.getdoc(public), re.MULTILINE)
    return {name: text for names, text in lines for name in names.split(", ")}


@pytest.mark.parametrize("path", sorted(PUBLIC))
def test_every_parameter_is_described_with_its_unit(path):
    public = resolve_name(path)
    wanted, described = parameters(public), descriptions(public)
    assert pydoc.getdoc(public)
    assert [name for name in wanted if name not in described] == []
    numbers = [name for name, kind in wanted.items() if "float" in kind]
    assert [name for name in numbers if not UNIT.search(described[name])] == []


def test_help_has_inherited_and_borrowed_fields():
    text = pydoc.render_doc(thermaflow.ConductivityMaker, renderer=pydoc.plaintext)
    assert "smearing: the standard deviation of one Gaussian, in THz" in text
    assert "convergence: " in text
