import json
import shutil

import numpy as np
import pytest

import thermaflow
from thermaflow.cli.main import main
from thermaflow.errors import InputError
from thermaflow.learning.predictors import LEARNED, VIBRATIONS
from thermaflow.structures.prototypes import build_prototype
from thermaflow.studies.estimates import SHIPPED, EstimatesMaker, estimates_of
from thermaflow.studies.melting.caution import near_melting


def crystal(name):
    return build_prototype(name)[1]


def test_compounds_in_no_training_table_melt_where_handbooks_say():
    for name, kelvin in {"rocksalt:HfC": 4200, "cesium-chloride:NiAl": 1911}.items():
        found = estimates_of(crystal(name))
        assert found["estimated_melting_temperature"] == pytest.approx(kelvin, rel=0.2)


def test_conductivities_are_near_those_of_dft_and_intervals_grow_with_the_level():
    # The single-mode values of phono3py's examples.
    for name, kappa in {"diamond:Si": 124.4, "rocksalt:NaCl": 7.8, "wurtzite:AlN": 237}.items():
        wide, narrow = (estimates_of(crystal(name), level) for level in (0.9, 0.5))
        assert wide["estimated_kappa"] == pytest.approx(kappa, rel=0.25)
        (low, high), (lower, higher) = (e["estimated_kappa_interval"] for e in (narrow, wide))
        assert lower < low < wide["estimated_kappa"] < high < higher


def test_an_unstable_crystal_is_doubted():
    assert "imaginary modes" in estimates_of(crystal("bcc:Si"))["estimated_kappa_doubt"]


def test_predict_flags_what_it_cannot_know(tmp_path, capsys):
    inputs = ["rocksalt:MgO", "OMg", "hcp:Ru", "NaAr7Cl11"]
    assert main(["predict", "melting", *inputs, "--json", "--workers=1", f"--out={tmp_path}"]) == 0
    given, searched, unknown, unreal = json.loads(capsys.readouterr().out)
    assert given["melting_temperature"] == pytest.approx(searched["melting_temperature"], abs=20)
    assert (searched["name"], searched["measured_melting_temperature"]) == ("OMg", 3098.15)
    assert given["trusted"] and given["melting_temperature_source"] == "predicted"
    for row, cause in ((unknown, "no training compound contains Ru"), (unreal, "no candidate")):
        assert row["melting_temperature"] is None and cause in row["reason"]
        assert row["status"] == "failed" and not row["trusted"]
    [row] = thermaflow.predict("conductivity", "rocksalt:MgO", out=tmp_path, workers=1)
    assert row["kappa_source"] == "predicted"
    assert row["kappa"][0] / row["kappa"][2] == pytest.approx(700 / 300, rel=0.02)


def test_a_campaign_learns_from_the_features_whatever_its_engine(tmp_path):
    metals = [f"fcc:{each}" for each in ("Al", "Cu", "Ag", "Au", "Ni", "Pd", "Pt")]
    step = {"target": "volume_per_atom", "predictors": ["vibrations", "learned", "elements"]}
    campaign = {"materials": metals, "engine": "emt", "properties": ["estimates"]}
    done = thermaflow.run(campaign | {"learning": [step]}, tmp_path, workers=1)
    assert done.learning[0]["status"] == "ok"
    copper = done.rows[1]
    assert np.isfinite([copper[name] for name in (*VIBRATIONS, *LEARNED)]).all()
    assert copper["probe_cohesive_energy"] == pytest.approx(3.49, abs=0.1)
    alone = estimates_of(crystal("fcc:Cu"))["estimated_melting_temperature"]
    assert copper["estimated_melting_temperature"] == pytest.approx(alone, rel=0.02)


def test_another_model_changes_the_key_and_a_damaged_one_is_named(tmp_path):
    with pytest.raises(InputError, match="holds neither"):
        EstimatesMaker(models=str(tmp_path))
    shutil.copy(SHIPPED / "melting.npz", tmp_path)
    shipped = EstimatesMaker().resolved().method_key
    assert EstimatesMaker(models=str(tmp_path)).resolved().method_key == shipped
    arrays = dict(np.load(SHIPPED / "conductivity.npz"))
    arrays["weights"][0] += np.log(2)
    np.savez(tmp_path / "conductivity.npz", **arrays)
    assert EstimatesMaker(models=str(tmp_path)).resolved().method_key != shipped
    doubled, usual = (estimates_of(crystal("diamond:Si"), models=m) for m in (str(tmp_path), None))
    assert doubled["estimated_kappa"] == pytest.approx(2 * usual["estimated_kappa"], rel=1e-4)
    (tmp_path / "melting.npz").write_bytes((SHIPPED / "melting.npz").read_bytes()[:999])
    with pytest.raises(InputError, match="is not a model"):
        EstimatesMaker(models=str(tmp_path))


def test_the_melting_warning_asks_the_model():
    state = {"temperature": 1000, "lindemann_ratio": 0.1, "is_metal": False}
    assert list(near_melting([state])) == []
    [warning] = near_melting([state], crystal("rocksalt:NaCl"))  # which melts at 1074 K
    assert "a model predicts" in warning
