import hashlib
import os
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from ase.build import bulk
from ase.data import chemical_symbols
from sevenn.model_build import build_E3_equivariant_model
from sevenn.util import load_checkpoint, pretrained_name_to_path

from thermaflow.engines.potential import PotentialEngine
from thermaflow.engines.sevennet.potential import Potential, load_potential
from thermaflow.engines.weights import Checkpoint
from thermaflow.errors import InputError
from thermaflow.potentials.network import CompiledNetwork
from thermaflow.potentials.sevenn_network import SevennNetwork


@pytest.fixture
def cell():
    cell = bulk("GaAs", "zincblende", a=5.6)
    cell.rattle(0.1, seed=0)
    return cell


@pytest.mark.parametrize("name", ["7net-l3i5", "7net-0"])
def test_quick_facts_agree_with_sevenn(name, stock_model):
    assert Checkpoint(name).elements == {chemical_symbols[z] for z in stock_model(name).type_map}
    content = Path(pretrained_name_to_path(name)).read_bytes()
    assert Checkpoint(name).digest == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("model", ["thermaflow-1", "7net-l3i5"])
def test_a_later_process_needs_neither_torch_nor_compilation(model, cell):
    load_potential(model).evaluate([cell])
    script = f"""
import sys
from ase.build import bulk
from thermaflow.engines.potential import PotentialEngine
engine = PotentialEngine("{model}")
engine.supported_elements(), engine.id, engine.check_installed()
assert "numba" not in sys.modules
from thermaflow.potentials.kernels import convolution
engine.evaluate([bulk("Si")])
assert not {{"torch", "sevenn", "e3nn"}} & set(sys.modules)
assert convolution._scatter.stats.cache_hits
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_torchs_thread_limit_is_obeyed_and_kept():
    script = """
import torch
from thermaflow.potentials.network import _allowed_threads
torch.set_num_threads(1)
assert _allowed_threads() == torch.get_num_threads() == 1
"""
    generous = {"NUMBA_NUM_THREADS": "4", "OMP_NUM_THREADS": "4"}
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | generous)


def test_tuned_weights_take_the_fast_path(stock_model, assert_matches_sevenn, cell):
    tuned = deepcopy(stock_model("7net-l3i5"))
    rng = np.random.default_rng(0)
    weights = {
        name: value.detach().numpy() * rng.normal(1, 0.02, value.shape).astype(np.float32)
        for name, value in tuned.named_parameters()
    }
    tuned.load_state_dict({name: torch.tensor(w) for name, w in weights.items()}, strict=False)
    fast = Potential.from_state_dict(weights)
    assert isinstance(fast.network, CompiledNetwork)
    (found,) = fast.evaluate([cell])
    assert_matches_sevenn(found, tuned)
    assert (
        np.abs(found.forces - load_potential("7net-l3i5").evaluate([cell])[0].forces).max() > 0.01
    )
    with pytest.raises(InputError, match="no_such_layer"):
        Potential.from_state_dict({"no_such_layer": np.zeros(3)}, "7net-0")


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"irreps_manual": ["32x0e", "64x0e+32x1e", "32x0e"], "lmax": 1}, CompiledNetwork),
        ({"irreps_manual": False, "channel": 32, "lmax": 1, "is_parity": True}, SevennNetwork),
        ({"irreps_manual": False, "channel": 8, "lmax": 1}, SevennNetwork),
    ],
)
def test_checkpoints_of_other_architectures(
    changes, kind, tmp_path, monkeypatch, assert_matches_sevenn, cell
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    config = load_checkpoint("7net-0").config | changes
    config |= {"version": "0.13.0", "num_convolution_layer": 2, "conv_denominator": 3.0}
    path = tmp_path / "model.pth"
    for seed in (0, 1):  # the second replaces the first under the same name
        torch.manual_seed(seed)
        model = build_E3_equivariant_model(config)
        torch.save({"config": config, "model_state_dict": model.state_dict()}, path)
        loaded = load_potential(str(path))
        assert isinstance(loaded.network, kind)
        assert_matches_sevenn(loaded.evaluate([cell])[0], model)
    assert PotentialEngine(str(path)).supported_elements() == Checkpoint("7net-0").elements
    assert PotentialEngine(str(path)).accuracy()["functional"] is None


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_bad_checkpoints_are_refused(tmp_path):
    path = tmp_path / "model.pth"
    with pytest.raises(
        InputError, match=r"neither a SevenNet checkpoint file nor one of .*7net-l3i5"
    ):
        load_potential(str(path))
    torch.save({"weights": torch.ones(3)}, path)
    with pytest.raises(InputError, match="not a SevenNet checkpoint"):
        load_potential(str(path))
    for content in (path.read_bytes()[:200], b"", b"<html>Not found</html>"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load_potential(str(path))
    torch.save({"config": MakesFolder(tmp_path / "made"), "model_state_dict": {}}, path)
    with pytest.raises(InputError, match="more than weights"):
        load_potential(str(path))
    assert not (tmp_path / "made").exists()


def test_a_damaged_or_unwritable_cache_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    weights = Checkpoint("7net-0")
    expected = weights.arrays()["readout"]
    (kept,) = (tmp_path / "thermaflow").iterdir()
    kept.write_bytes(kept.read_bytes()[:100])
    np.testing.assert_array_equal(weights.arrays()["readout"], expected)
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept))  # a file, so no folder can be made in it
    np.testing.assert_array_equal(weights.arrays()["readout"], expected)
