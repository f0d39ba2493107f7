import json

import numpy as np
import pytest
from ase.io import write
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from thermaflow.cli.main import main
from thermaflow.structures.prototypes import build_prototype
from thermaflow.studies.half_heusler.predictor import (
    best_features,
    paper_dataset,
    published_rows,
)
from thermaflow.studies.half_heusler.protocol import Split
from thermaflow.studies.half_heusler.site_model import SiteModel


@pytest.fixture(scope="module")
def rows():
    return published_rows()[0]


def command(capsys, *words):
    status = main([*map(str, words), "--json"])
    out, err = capsys.readouterr()
    return status, json.loads(out or "null"), err


@pytest.mark.parametrize("seed", range(3))
def test_no_model_is_scored_on_what_any_was_trained_on(rows, seed):
    data = {tier: paper_dataset(rows, tier) for tier in ("tier1", "tier0")}
    y = data["tier1"].y
    split = Split.draw({tier: each.X for tier, each in data.items()}, y, seed)
    assert sorted([*split.pool, *split.test]) == list(range(len(y))) and len(split.test) == 35
    assert y[split.pool].min() > np.sort(y)[4]
    assert len({tuple(each) for each in split.sets}) == 10
    for sampling, size in [(None, 40), ("tier1", 43), ("tier0", 43), ("random", 43)]:
        for training in split.sets_with(sampling):
            assert len(set(training)) == size and not set(training) & set(split.scored)


def test_reproduce_gives_the_papers_findings(rows, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    words = ["--trees", 3, "--out", tmp_path, "--report", tmp_path / "study.html"]
    status, study, err = command(capsys, "reproduce", "half-heusler", *words)
    assert status == 0 and "81,915 forests of 3 trees" in err
    assert len({"BaBiK", "CdPNa", "LaPtSb"} & set(study["picked"])) >= 2
    shares = PCA(2).fit(scale(paper_dataset(rows, "tier1").X)).explained_variance_ratio_
    assert study["explained_variance"] == pytest.approx(shares.sum())
    assert study["low_rmse"]["active"] < study["low_rmse"]["baseline"]
    assert min(study["spearman"].values()) > 0.7
    assert study["replay"]["mean_observations"] < 25
    [run] = study["runs"]
    expected = spearmanr(run["models"]["best"]["predicted"], run["published"]).statistic
    assert study["spearman"]["best"] == pytest.approx(expected)
    assert "Principal components" in (tmp_path / "study.html").read_text("utf-8")


def test_intervals_hold_for_compounds_left_out(rows):
    X, y = best_features(rows, False), paper_dataset(rows, "tier1").y
    inside, errors = [], []
    for fold in np.array_split(np.random.default_rng(1).permutation(len(y)), 6):
        model = SiteModel().fit(np.delete(X, fold, axis=0), np.delete(y, fold))
        low, high = model.predict_interval(X[fold], 0.9)
        inside += ((low < y[fold]) & (y[fold] < high)).tolist()
        errors += np.abs(model.predict(X[fold]) / y[fold] - 1).tolist()
    assert np.median(errors) < 0.08
    assert 0.82 < np.mean(inside) < 0.97


def test_predict_takes_names_formulas_and_files(tmp_path, capsys):
    write(tmp_path / "cell.cif", build_prototype("half-heusler:SnNiZr")[1].repeat((2, 1, 1)))
    inputs = ["half-heusler:ZrNiSn", tmp_path / "cell.cif", "NiSnZr", "half-heusler:MgAgSb"]
    inputs += ["diamond:Si"]
    words = ["--out", tmp_path / "run", "--workers", 1]
    status, found, _ = command(capsys, "predict", "conductivity", *inputs, *words)
    shipped, from_file, from_formula, unfamiliar, silicon = found
    assert status == 0 and shipped["temperatures"] == [300, 500, 700]
    assert shipped["kappa"][1] == pytest.approx(shipped["published_kappa_500K"], rel=0.15)
    assert shipped["trusted"] and shipped["kappa_source"] == "predicted"
    # These were computed afresh, so the shipped features are the default engine's.
    for row in (from_file, from_formula):
        assert row["half_heusler"] == "ZrNiSn"
        assert row["kappa"] == pytest.approx(shipped["kappa"], rel=0.03)
    assert [row["kappa_model"] for row in found] == [*["half-Heusler"] * 3, "general", "general"]
    assert unfamiliar["half_heusler"] == "MgAgSb" and silicon["half_heusler"] is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["predict", "conductivity", "half-heusler:ZrNi"], "ZrNiSn"),
        (["predict", "conductivity", "half-heusler:ZrNiSn", "--level", 90], "between 0 and 1"),
        (["reproduce", "half-heusler", "--trees", 0], "1 to 10,000 trees"),
        (["reproduce", "half-heusler", "--seeds", 0], "--seeds"),
    ],
)
def test_bad_input_is_named(capsys, words, message):
    status, _, err = command(capsys, *words)
    assert status == 2 and message in err
