"""Finding and checking weights, and Nequix on the kernels."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from ase.build import bulk

from thermaflow import api
from thermaflow.engines import weights
from thermaflow.engines.calculator import EmtEngine
from thermaflow.engines.potential import NequixEngine, PotentialEngine
from thermaflow.engines.weights import Nequix
from thermaflow.errors import InputError
from thermaflow.physics.anchoring.cells import displaced_cell
from thermaflow.physics.anchoring.errors import errors
from thermaflow.properties.relaxation import RelaxationMaker

CONTENT = b"stands in for the weights"
CAMPAIGN = {"materials": ["fcc:Al"], "properties": "relaxation"}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The path of the one file that a loopback server offers in place of Nequix's."""
    path = tmp_path / "served" / Nequix.NAME
    path.parent.mkdir()
    path.write_bytes(CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(Nequix, "URL", f"http://127.0.0.1:{server.server_port}/{Nequix.NAME}")
    monkeypatch.setattr(Nequix, "SHA256", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr(Nequix, "_received", {})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("THERMAFLOW_MODELS", raising=False)
    yield path
    server.shutdown()
    server.server_close()


@pytest.fixture
def nequix(shared_data, monkeypatch):
    monkeypatch.setenv("THERMAFLOW_MODELS", str(shared_data / "potentials"))


def test_weights_are_downloaded_once(served, tmp_path):
    Nequix().require()
    served.unlink()
    Nequix().require()
    assert (tmp_path / "cache" / "thermaflow" / Nequix.NAME).read_bytes() == CONTENT


@pytest.mark.parametrize(("content", "cause"), [(None, "failed"), (CONTENT[:5], "gave another")])
def test_a_bad_download_stops_the_run_and_is_not_kept(served, tmp_path, content, cause):
    served.write_bytes(content) if content else served.unlink()
    with pytest.raises(InputError, match=f"download {cause}.*Get it from .*THERMAFLOW_MODELS"):
        api.run(CAMPAIGN | {"engine": "nequix"}, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert not list((tmp_path / "cache").rglob("*.nqx"))


@pytest.mark.parametrize("content", [b"", CONTENT[:5], CONTENT.upper()])
def test_a_damaged_file_in_the_folder_is_named(served, tmp_path, monkeypatch, content):
    monkeypatch.setenv("THERMAFLOW_MODELS", str(tmp_path))
    (tmp_path / Nequix.NAME).write_bytes(content)
    with pytest.raises(InputError, match=f"{tmp_path}.* truncated or altered.*Get it from"):
        RelaxationMaker(engine="nequix").make("fcc:Al")


@pytest.mark.parametrize("name", ["thermaflow-1.npz", "pbesol.npz"])
def test_a_damaged_installation_is_named(tmp_path, monkeypatch, name):
    folder = shutil.copytree(weights.SHIPPED, tmp_path / "potential")
    monkeypatch.setattr(weights, "SHIPPED", folder)
    (folder / name).write_bytes((folder / name).read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{name} is truncated or altered.*install"):
        api.run(CAMPAIGN, tmp_path / "out")
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"{name} is missing.*install"):
        api.run(CAMPAIGN, tmp_path / "out")


def test_sevenns_models_name_the_extra_that_they_need(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_find_sevenn", lambda: None)
    with pytest.raises(InputError, match=r"pip install .*\[sevenn\]"):
        api.run(CAMPAIGN | {"engine": {"model": "7net-l3i5"}}, tmp_path)


def test_each_model_and_functional_has_its_own_id():
    engines = [
        kind(functional=functional)
        for kind in (PotentialEngine, NequixEngine, partial(PotentialEngine, "7net-l3i5"))
        for functional in ("PBE", "PBEsol")
    ]
    assert len({each.id for each in engines}) == len({each.label for each in engines}) == 6
    assert PotentialEngine().id == engines[1].id
    assert PotentialEngine("7net-l3i5").id == engines[4].id


def test_nequix_gives_what_its_own_code_gives(nequix):
    """The expected values are those of the nequix package, on JAX."""
    cell = bulk("NaCl", "rocksalt", a=5.3).repeat((2, 1, 1))
    cell.numbers = [40, 8, 3, 52]
    cell.positions += 0.2 * np.sin(np.arange(12.0) ** 2).reshape(4, 3)
    [found] = NequixEngine(functional="PBE").evaluate([cell])
    assert found.energy == pytest.approx(-21.872871, abs=2e-5)
    forces = [[2.740779, -7.281674, -2.972434], [-1.168803, 1.059263, 1.737987]]
    np.testing.assert_allclose(found.forces[:2], forces, atol=5e-5)
    np.testing.assert_allclose(found.stress[1], [0.005543, -0.163597, -0.020048], atol=3e-6)


def test_nequix_can_be_anchored(nequix):
    cells = EmtEngine().evaluate([displaced_cell(bulk("Au", a=4.06), n, atoms=6) for n in range(4)])
    before, after = (
        errors(engine.evaluate([cells[3].atoms]), cells[3:]).force
        for engine in (NequixEngine(), NequixEngine().tuned(cells[:3]))
    )
    assert after < before / 2
