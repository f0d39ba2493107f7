"""Cross-validate a shipped model's whole recipe, with each chemical system on one side.

    python scripts/predictors/validate.py conductivity|melting [--seed 0] [--cache DIR]
    python scripts/predictors/validate.py melting --paper 30      # the paper's splits
    python scripts/predictors/validate.py melting --formulas 60   # from the formula alone

With --formulas, random compounds, half of them with three or more elements, get the structure that
the offline search finds with no template of their own composition.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from fit import LABELS
from scipy.stats import spearmanr
from tabulate_features import CACHE, with_features
from training import DESIGNS, Design, fit, folds

from thermaflow.learning.base import rms
from thermaflow.learning.formulas import composition_key
from thermaflow.learning.validation import random_splits
from thermaflow.studies.melting.predictor import melting_dataset


def held_out(table: pd.DataFrame, design: Design, seed: int, more: pd.DataFrame) -> pd.DataFrame:
    """The rows of both tables, each predicted by the model that lacks its chemical system."""
    parts = []
    for training, fold in folds(table, seed=seed):
        model = fit(table.iloc[training], design)
        rows = pd.concat([table.iloc[fold], more[more.system.isin(table.system.iloc[fold])]])
        (value, low, high), distances = model.predict(rows[model.names].to_numpy(float))
        parts.append(rows.assign(out_of_fold=value, low=low, high=high, far=distances > model.far))
    return pd.concat(parts, ignore_index=True)


def report(name: str, rows: pd.DataFrame, label: str = "label") -> None:
    rows = rows.dropna(subset=label)
    found, true = rows.out_of_fold.to_numpy(), rows[label].to_numpy()
    figures = [
        f"RMS {rms(found - true):.0f}, median {np.median(np.abs(found - true)):.3g}",
        f"{np.median(np.abs(found / true - 1)):.1%}",
        f"{spearmanr(found, true).statistic:.3f}",
        f"{np.mean((rows.low < true) & (true < rows.high)):.1%}",
        f"{np.median(rows.high - rows.low):.3g}, or a factor {np.median(rows.high / rows.low):.2f}",
    ]
    print(f"| {name} | {len(rows)} | {' | '.join(figures)} |")


def paper_splits(table: pd.DataFrame, design: Design, count: int) -> None:
    """The test compounds of `thermaflow reproduce melting`, whose systems are all left out."""
    keys = np.array([composition_key(each.name) for each in melting_dataset("full").samples])
    errors = []
    for _, test in random_splits(len(keys))[:count]:
        rows = table[table.formula.map(composition_key).isin(keys[test])]
        model = fit(table[~table.system.isin(rows.system)], design)
        errors.append(rms(model.predict(rows[model.names].to_numpy())[0][0] - rows.paper))
    print(f"The paper's splits: a mean RMS error of {np.mean(errors):.0f} K over {count}")


def from_formulas(table: pd.DataFrame, count: int, cache: Path) -> pd.DataFrame:
    elements = table.system.str.count("-") + 1
    given = table.loc[~table.crystal.str.startswith("search:"), :"system"]
    kinds = given[elements[given.index] == 2], given[elements[given.index] > 2]
    chosen = pd.concat(each.sample(frac=1, random_state=0).head(count // 2) for each in kinds)
    found = with_features(chosen.assign(crystal=None), cache)
    print("No credible structure:", *sorted(set(chosen.formula) - set(found.formula)))
    return found.assign(searched=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=LABELS)
    for name in ("--seed", "--paper", "--formulas"):
        parser.add_argument(name, type=int, default=0)
    parser.add_argument("--cache", type=Path, default=CACHE)
    args = parser.parse_args()
    labels, design = LABELS[args.model](), DESIGNS[args.model]
    table = with_features(labels, args.cache).assign(searched=False)
    print("No features:", *sorted(set(labels.formula) - set(table.formula)), flush=True)
    if args.paper:
        return paper_splits(table, design, args.paper)
    more = from_formulas(table, args.formulas, args.cache) if args.formulas else table[:0]
    rows = held_out(table, design, args.seed, more)
    rows.to_csv(args.cache / f"{args.model}_held_out.csv", index=False)
    searched, rows = rows[rows.searched], rows[~rows.searched]
    print("| Set | Count | Error | Median share | Spearman | In the interval | Median width |")
    report("All", rows)
    report("Three or more elements", rows[rows.system.str.count("-") > 1])
    report("Unlike the training crystals", rows[rows.far])
    if args.model == "melting":
        report("The open table", rows, "open")
        report("The same, undisputed", rows[~rows.disputed], "open")
        report("The paper's table", rows, "paper")
    else:
        report("Outside Nequix's phonon data", rows[rows.nequix_pft_split.isna()])
        report("Called unstable", rows[rows.probe_log_imaginary_share > np.log(0.05)])
        atoms = np.exp(rows.probe_log_atoms).round()
        seconds = rows.seconds[atoms.between(18, 22)]
        print(f"18 to 22 atoms: a median of {seconds.median():.2f} s, at most {seconds.max():.2f}")
    if args.formulas:
        report("From the formula alone", searched)
        report("The same, from their crystals", rows.merge(searched[["formula", "label"]]))
    return None


if __name__ == "__main__":
    main()
