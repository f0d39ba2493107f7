"""Time each model beside the usual scikit-learn recipe, and `learn` on a large table.

python scripts/benchmarks/learning.py [--rows 10000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from thermaflow.learning.base import rms
from thermaflow.learning.models import make_model
from thermaflow.learning.svr import GRID
from thermaflow.learning.validation import random_splits
from thermaflow.studies.melting.predictor import melting_dataset

SEARCH = {"cv": KFold(10, shuffle=True, random_state=0), "scoring": "neg_mean_squared_error"}


def peer(name: str, X: np.ndarray, y: np.ndarray) -> object:
    """Tuned, validated in ten folds and fitted, as one `fit` is here."""
    if name == "pls":
        grid = {"n_components": range(1, X.shape[1] + 1)}
        return GridSearchCV(PLSRegression(), grid, **SEARCH).fit(X, y)
    if name == "svr":
        search = GridSearchCV(SVR(), {"gamma": GRID, "C": GRID}, **SEARCH)
        scaled = TransformedTargetRegressor(search, transformer=StandardScaler())
        return make_pipeline(StandardScaler(), scaled).fit(X, y)
    kernel = 1.0 * kernels.RBF(5.0) + kernels.WhiteKernel(0.05)
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    fitted = make_pipeline(StandardScaler(), process).fit(X, y)
    fixed = GaussianProcessRegressor(process.kernel_, normalize_y=True, optimizer=None)
    cross_val_predict(make_pipeline(StandardScaler(), fixed), X, y, cv=SEARCH["cv"])
    return fitted


def compare_models() -> None:
    data = melting_dataset("full")
    print("| Model | thermaflow | scikit-learn | Ratio | Test RMSE, each |\n|---|---|---|---|---|")
    for name in ("pls", "svr", "gpr"):
        make_model(name).fit(data.X[:20], data.y[:20])
        figures = []
        for fit in (lambda name, X, y: make_model(name).fit(X, y), peer):
            started, errors = time.process_time(), []
            for train, test in random_splits(len(data.y), 3):
                model = fit(name, data.X[train], data.y[train])
                errors.append(rms(model.predict(data.X[test]) - data.y[test]))
            figures += [(time.process_time() - started) / 3, np.mean(errors)]
        ours, our_error, theirs, their_error = figures
        print(
            f"| {name} | {1000 * ours:.0f} ms | {1000 * theirs:.0f} ms | {theirs / ours:.0f} "
            f"| {our_error:.0f} and {their_error:.0f} K |"
        )


def time_learn(rows: int) -> None:
    generator = np.random.default_rng(0)
    X = generator.normal(size=(rows, 23))
    y = 3 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + 0.3 * generator.normal(size=rows)
    print(f"\n| `learn`, {rows:,} rows | Wall time | CPU time | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        table, header = Path(folder) / "table.csv", ",".join([*(f"x{i}" for i in range(23)), "y"])
        np.savetxt(table, np.column_stack([X, y]), "%.5g", ",", header=header, comments="")
        command = [Path(sys.executable).with_name("thermaflow"), "learn", table, "--target", "y"]
        for name in ("ols", "svr", "best"):
            started = time.perf_counter()
            child = subprocess.Popen([*command, "--model", name], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                raise SystemExit(f"learn --model {name} failed")
            wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
            print(f"| {name} | {wall:.1f} s | {cpu:.1f} s | {usage.ru_maxrss / 1e6:.2f} GB |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        compare_models()
    time_learn(arguments.rows)
