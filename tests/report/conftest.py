import copy
import lzma
from pathlib import Path

import pytest

import thermaflow as tf
from thermaflow.cli.main import main

NAME = '</script><img src=x onerror="document.title=1"> @@data@@ ../\\%}{$_&\'\x1b[2J κ'


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """By format: eight metals with EMT. Al has a conductivity, and one Cu is unstable."""
    folder, stores = tmp_path_factory.mktemp("released"), {}
    for version in (1, 2):
        packed = Path(__file__).parents[1] / "released" / f"format{version}.sqlite.xz"
        stores[version] = folder / f"format{version}.sqlite"
        stores[version].write_bytes(lzma.decompress(packed.read_bytes()))
    return stores


@pytest.fixture(scope="session")
def aluminium(released):
    return tf.results(released[2], {"name": "Al"})[0]


@pytest.fixture(scope="session")
def heated(tmp_path_factory):
    """A run with every property at temperature, under pressure. 4000 K fails alone."""
    folder = tmp_path_factory.mktemp("heated")
    words = "compute fcc:Al --engine emt --properties phonons,thermal_expansion,conductivity"
    words += " --temperature 4000 100 300 600 --pressure 1 --set conductivity.mesh=7 --workers 1"
    words += (
        " --set conductivity.sampling.supercell=32 --set conductivity.sampling.error_target=null"
    )
    assert main([*words.split(), "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def odd_name():
    return NAME


@pytest.fixture(scope="session")
def varied(released, aluminium, tmp_path_factory):
    """The same with every status, an odd name, an anisotropic crystal, and two pages of rows."""
    folder = tmp_path_factory.mktemp("varied")
    tf.copy_results(released[2], folder)

    def like(name, **changes):
        row = copy.deepcopy(aluminium) | {"name": name, "material_id": f"id{len(rows)}"} | changes
        del row["properties"]["predicted_bulk_modulus"]
        rows.append(row)
        return row

    rows = []
    like(NAME, source=NAME, campaign=NAME)
    like("=1+1")
    like("layered")["kappa_tensor"][0][2][2] /= 2
    reasons = {
        "pending": None,
        "failed": f"ValueError: {NAME}",
        "unconverged": "not converged after 500 steps: force",
    }
    for status, reason in reasons.items():
        row = like(status, status=status, reason=reason, completed_at=None)
        fields = list(row)
        row |= dict.fromkeys(fields[fields.index("space_group") : fields.index("properties")])
        for each in row["properties"].values():
            each.update(status=status, reason=reason, blocked_by="relaxation")
        del row["properties"]["relaxation"]["blocked_by"]
    for number in range(50):
        like(f"Zz{number}", bulk_modulus=1000.0 + number, elements=["Zn"])
    tf.open_store(folder).put("materials", rows)
    return folder
