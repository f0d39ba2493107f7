"""Count the observations that a search needs to reach the top 1% of a pool.

python scripts/benchmarks/kriging.py [--pools design] [--searches thermaflow,botorch,physbo]
python scripts/benchmarks/kriging.py --round 100000

The peers need `pip install botorch physbo`.
"""

import argparse
import contextlib
import csv
import gzip
import io
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import ase.io
import numpy as np
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.learning.chemistry import composition_predictors
from thermaflow.learning.formulas import composition_key
from thermaflow.learning.kriging import Kriging
from thermaflow.studies.half_heusler.predictor import paper_dataset, published_rows
from thermaflow.studies.melting.predictor import melting_dataset

REFERENCE_DATA = Path(os.environ.get("THERMAFLOW_REFERENCE_DATA", "../shared/data"))
START, MOST, POOL = 5, 100, 1000  # random observations first; the most in all; rows in a trial

Pool = tuple[str, np.ndarray, np.ndarray]  # its name, predictors, and the values to maximise
Search = Callable[[np.ndarray, np.ndarray, list[int], int], Iterator[int]]


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def by_formula(rows: list[dict], *more: str) -> tuple[np.ndarray, Callable[[str], np.ndarray]]:
    """The `composition` predictors and these columns, and a reader of any other column."""
    kept, X = [], []
    for row in rows:
        with contextlib.suppress(InputError):  # a noble gas has no electronegativity
            X.append([*composition_predictors(row["formula"]).values(), *(row[k] for k in more)])
            kept.append(row)
    return np.array(X, float), lambda name: np.array([row[name] for row in kept], float)


def both_ends(name: str, X: np.ndarray, y: np.ndarray) -> list[Pool]:
    return [(f"{name}, highest", X, y), (f"{name}, lowest", X, -y)]


def design_pools(data: Path) -> Iterator[Pool]:
    """The method was chosen on these."""
    full, plain = melting_dataset("full"), melting_dataset("composition")
    yield "Seko's melting, the paper's predictors, highest", full.X, full.y
    yield from both_ends("Seko's melting", plain.X, plain.y)
    for name in ("bulk_modulus", "cohesive_energy"):
        yield f"Seko's {name}, highest", plain.X, np.array([s.values[name] for s in plain.samples])
    heuslers = paper_dataset(published_rows()[0], "tier1")
    yield from both_ends("Half-Heusler κ, tier1", heuslers.X, heuslers.y)
    X, column = by_formula(table(data / "melting/pbe_elastic.csv"))
    yield "Binaries' shear modulus, highest", X, column("G_VRH_GPa")
    X, column = by_formula(table(data / "dft_references/pbesol_highest_frequency.csv"))
    yield from both_ends("Highest frequency", X, column("max_freq_thz"))
    text = gzip.decompress((data / "crystals/materials_project.extxyz.gz").read_bytes()).decode()
    crystals = [
        {
            "formula": atoms.get_chemical_formula(),
            "volume": (volume := atoms.get_volume() / len(atoms)),
            "density": atoms.get_masses().mean() / volume,
            "packing": np.mean(ase.data.covalent_radii[atoms.numbers] ** 3) / volume,
        }
        for atoms in ase.io.read(io.StringIO(text), ":", "extxyz")
    ]
    X, column = by_formula(crystals)
    for name in ("volume", "density", "packing"):
        yield from both_ends(f"Crystals' {name}", X, column(name))
    yield from harder_pools(X, column("density"), column("packing"))


def harder_pools(X: np.ndarray, density: np.ndarray, packing: np.ndarray) -> Iterator[Pool]:
    """Made-up targets: scatter, long tails, useless predictors, and a peak inside the pool."""
    generator = np.random.default_rng(0)
    scatter = np.exp(generator.normal(size=len(X)))
    yield from both_ends("Density² with scatter", X, density**2 * scatter**0.6)
    yield from both_ends("Packing³ with scatter", X, packing**3 * scatter)
    yield "Log packing with scatter", X, np.log(packing * scatter**0.3)
    cube = generator.uniform(-1, 1, size=(POOL, 12))
    hill = np.square(cube[:, :4] - [0.6, -0.5, 0.2, 0]) @ [1, 1, 0.5, 0.5]
    yield "A hill in 4 predictors", cube[:, :4], np.exp(-hill)
    yield "A hill in 4 of 12 predictors", cube, 1 - hill
    yield "A valley in 4 of 12 predictors", cube, -hill
    yield "Waves in 3 predictors", cube[:, :3], np.sin(4 * cube[:, :3] + 1).sum(1) + cube[:, 0]


def held_out_pools(data: Path) -> Iterator[Pool]:
    """No value in these was looked at before the method was fixed."""
    references = data / "dft_references"
    X, column = by_formula(table(references / "pbe_moduli.csv"))
    yield from both_ends("Bulk modulus", X, column("k_vrh"))
    yield from both_ends("Shear modulus", X, column("g_vrh"))
    X, column = by_formula(table(references / "pbesol_heat_capacity.csv"))
    yield from both_ends("Entropy at 305 K", X, column("S_305"))
    yield "Heat capacity at 25 K, highest", X, column("Cv_25")
    yield "Heat capacity at 305 K, lowest", X, -column("Cv_305")
    X, column = by_formula(table(references / "phonix_kappa_300K.csv"), "natoms_primitive")
    yield from both_ends("Phonix κ", X, column("kappa_300K"))
    rows = table(references / "phonondb_kappa_300K.csv")
    rows = [row | {"formula": row["name"].split("-")[0]} for row in rows]
    X, column = by_formula(rows, "volume_per_atom")
    yield from both_ends("PhononDB κ", X, column("kappa_nonpolar"))
    seen = {composition_key(each.formula) for each in melting_dataset("full").samples}
    rows = table(data / "melting/open_melting_points.csv")
    unseen = {key: row for row in rows if (key := composition_key(row["formula"])) not in seen}
    X, column = by_formula(list(unseen.values()))
    yield from both_ends("Melting, outside Seko's table", X, column("Tm_K"))


def thermaflow(X: np.ndarray, y: np.ndarray, seen: list[int], seed: int) -> Iterator[int]:
    while True:
        known = np.full(len(y), np.nan)
        known[seen] = y[seen]
        yield Kriging().suggest(X, known)[0].row


def botorch(X: np.ndarray, y: np.ndarray, seen: list[int], seed: int) -> Iterator[int]:
    """Its getting-started recipe: SingleTaskGP on the unit cube, and LogExpectedImprovement."""
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    unit = torch.tensor((X - X.min(axis=0)) / np.ptp(X, axis=0))
    while True:
        model = SingleTaskGP(unit[seen], torch.tensor(y[seen, None]))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        with torch.no_grad():
            scores = LogExpectedImprovement(model, y[seen].max())(unit[:, None])
        scores[seen] = -math.inf
        yield int(scores.argmax())


def physbo(X: np.ndarray, y: np.ndarray, seen: list[int], seed: int) -> Iterator[int]:
    """`bayes_search` with no options, on centred predictors as in its tutorial."""
    from physbo.misc import centering
    from physbo.search.discrete import Policy

    def draw(mean: np.ndarray, covariance: np.ndarray, count: int) -> np.ndarray:
        """The same distribution as from NumPy's default, an SVD, in a twentieth of the time."""
        jitter = 1e-8 * max(covariance.diagonal().max(), y.var()) * np.eye(len(mean))
        return generator.multivariate_normal(mean, covariance + jitter, count, method="cholesky")

    generator = np.random.default_rng(seed)
    policy = Policy(centering(X), initial_data=(np.array(seen), y[seen]))
    policy.set_seed(seed)
    while True:
        # One call tunes the kernel at its first step only.
        interval = 0 if len(seen) == START else -1
        with (
            mock.patch("numpy.random.multivariate_normal", draw),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            [row] = policy.bayes_search(max_num_probes=1, interval=interval, is_disp=False)
        yield int(row)
        policy.write(np.array([row]), y[[row]])


def at_random(X: np.ndarray, y: np.ndarray, seen: list[int], seed: int) -> Iterator[int]:
    yield from np.random.default_rng(seed).permutation(np.setdiff1d(range(len(y)), seen)).tolist()


SEARCHES = {each.__name__: each for each in (thermaflow, botorch, physbo, at_random)}


def observations(search: Search, X: np.ndarray, y: np.ndarray, seed: int) -> int:
    """Every search gets the same rows and the same start, which holds none of the top 1%."""
    rows = np.random.default_rng(seed).permutation(len(y))[:POOL]
    X, y = X[rows], y[rows]
    top = y >= np.sort(y)[-math.ceil(len(y) / 100)]
    seen = np.flatnonzero(~top)[:START].tolist()
    picks = search(X[:, np.ptp(X, axis=0) > 0], y, seen, seed)
    while not top[seen].any() and len(seen) < MOST:
        seen.append(next(picks))
    return len(seen)


def compare(pools: list[Pool], names: list[str], trials: int) -> None:
    print(f"| Pool | Rows | {' | '.join(names)} |\n|---|{'--:|' * (len(names) + 1)}")
    counts = np.zeros((len(pools), len(names), trials))
    for (title, X, y), found in zip(pools, counts, strict=True):
        found[:] = [[observations(SEARCHES[n], X, y, s) for s in range(trials)] for n in names]
        means = " | ".join(f"{mean:.1f}" for mean in found.mean(axis=1))
        print(f"| {title} | {min(len(y), POOL)} | {means} |", flush=True)
    errors = np.sqrt(counts.var(axis=2, ddof=1).sum(axis=0) / trials) / len(pools)
    means = zip(counts.mean(axis=(0, 2)), errors, strict=True)
    print(f"| Mean | | {' | '.join(f'{mean:.1f} ± {error:.1f}' for mean, error in means)} |")


def time_round(rows: int) -> None:
    generator = np.random.default_rng(0)
    X = generator.normal(size=(rows, 23))
    y = 3 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + 0.3 * generator.normal(size=rows)
    print("| Observed | Batch | CPU time |\n|--:|--:|--:|")
    for observed, batch in ((20, 1), (100, 1), (100, 10), (300, 3), (1000, 3)):
        started = time.process_time()
        Kriging(batch=batch).suggest(X, np.where(np.arange(rows) < observed, y, np.nan))
        print(f"| {observed} | {batch} | {time.process_time() - started:.1f} s |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=REFERENCE_DATA)
    parser.add_argument("--pools", choices=("design", "held-out"), default="held-out")
    parser.add_argument("--searches", default=",".join(SEARCHES))
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--round", type=int, metavar="ROWS", help="time one round instead")
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        if arguments.round:
            time_round(arguments.round)
        else:
            source = design_pools if arguments.pools == "design" else held_out_pools
            compare(list(source(arguments.data)), arguments.searches.split(","), arguments.trials)
