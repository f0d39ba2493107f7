"""Compute the features of every labelled crystal, and regenerate data/predictors/learned.npy.

    python scripts/predictors/tabulate_features.py [--cache DIR]

It takes about 20 core-minutes, and resumes. A compound without a crystal gets the one that the
offline search finds, if that is credible.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from ase import Atoms
from ase.formula import Formula
from sklearn.decomposition import PCA
from sources import ROOT, conductivities, crystals, melting_points

from thermaflow.errors import CalculationError
from thermaflow.properties.features import ENGINE, Features, features_of
from thermaflow.structures.credibility import excess_over_known_phases, is_credible
from thermaflow.structures.library import SYMMETRY_TOLERANCE, decorated, reduced_counts
from thermaflow.structures.screening import screen
from thermaflow.studies.estimates import PROJECTION

CACHE = ROOT / "runs" / "predictors"
COMPONENTS = 100


def searched(formula: str) -> Atoms:
    """As a campaign finds it, but with no template of this very composition."""
    counts, evaluate = reduced_counts(list(Formula(formula))), ENGINE.for_energies.evaluate
    if not ENGINE.potential.elements >= counts.keys():
        raise CalculationError("the potential lacks one of its elements")
    finalists, _ = screen(decorated(counts, held_out=True), evaluate, SYMMETRY_TOLERANCE)
    if not finalists:
        raise CalculationError("no candidate")
    excess = excess_over_known_phases(counts, finalists[0].energy, evaluate)
    if not is_credible(counts, excess):
        raise CalculationError(f"{excess:.2f} eV per atom above other phases")
    return finalists[0].atoms


def tabulate(names: list[str], cache: Path) -> dict[str, dict]:
    """A name is that of one of `crystals`, or search:FORMULA. Each gets a line in the cache."""
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "features.jsonl").open("a+", encoding="utf-8") as file:
        file.seek(0)
        lines = {line["name"]: line for line in map(json.loads, file)}
        for name in (name for name in dict.fromkeys(names) if name not in lines):
            source, _, formula = name.partition(":")
            given = None if source == "search" else crystals()[name]
            started = time.process_time()
            try:
                line = features_of(given or searched(formula))._asdict()
                line["pooled"] = [round(each, 5) for each in line["pooled"].tolist()]
            except CalculationError as error:
                line = {"failure": str(error)}
            lines[name] = line | {"name": name, "seconds": time.process_time() - started}
            print(json.dumps(lines[name]), file=file, flush=True)
    return {name: lines[name] for name in names}


def with_features(table: pd.DataFrame, cache: Path) -> pd.DataFrame:
    """The rows that have features, with those and their `seconds`."""
    table = table.assign(crystal=table.crystal.fillna("search:" + table.formula))
    projection = np.load(PROJECTION).astype(float)
    rows = {
        name: Features(line["formula"], line["probe"], np.array(line["pooled"])).named(projection)
        | {"seconds": line["seconds"]}
        for name, line in tabulate(list(table.crystal), cache).items()
        if "failure" not in line
    }
    features = pd.DataFrame.from_dict(rows, orient="index")
    return table.join(features, on="crystal", how="inner").reset_index(drop=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=CACHE)
    cache = parser.parse_args().cache
    names = [*conductivities().crystal, *melting_points().crystal.dropna()]
    pooled = np.array([e["pooled"] for e in tabulate(names, cache).values() if "pooled" in e])
    # No label enters the projection. Each component is scaled alike, so distances are kept.
    mean, deviation = pooled.mean(axis=0), pooled.std(axis=0) + 1e-6
    found = PCA(COMPONENTS, svd_solver="covariance_eigh").fit((pooled - mean) / deviation)
    axes = found.components_.T / deviation[:, None] / np.sqrt(found.explained_variance_[0])
    np.save(PROJECTION, np.vstack([-mean @ axes, axes]).astype(np.float32))
    with_features(melting_points(), cache)


if __name__ == "__main__":
    main()
