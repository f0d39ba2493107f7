"""`thermaflow reproduce half-heusler`."""

import argparse
from typing import Any

from thermaflow.cli.output import note, print_json, print_table, progress_bar
from thermaflow.cli.select import add_search_options, checkpoint_folder
from thermaflow.errors import InputError

FULL_SEEDS = 10
LABELS = {
    "baseline": "forests, baseline",
    "control": "forests, three random picks",
    "active": "forests, active sampling",
    "active_tier0": "forests, active, tier 0",
    "best_without_tdep": "our best, without TDEP",
    "best": "our best, with our TDEP",
}


def configure(parser: argparse.ArgumentParser) -> None:
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--seeds", type=int, default=1, help="random splits (default 1)")
    extent.add_argument(
        "--full", dest="seeds", action="store_const", const=FULL_SEEDS, help=f"{FULL_SEEDS} seeds"
    )
    add_search_options(parser)


def run(args: argparse.Namespace) -> int:
    from thermaflow.workflow.learning.half_heusler_study import Settings, reproduce

    if not 1 <= args.seeds <= 1000:
        raise InputError(f"--seeds must be from 1 to 1000, not {args.seeds}")
    settings = Settings(args.seeds, args.trees)
    note(settings.describe())
    with checkpoint_folder(args) as folder, progress_bar("parts") as show:
        study = reproduce(settings, folder, show)
    if args.json:
        print_json(study)
    else:
        _print_scores(study)
        _print_sampling(study)
    return 0


def _rounded(value: float | None, digits: int = 2) -> float | None:
    return None if value is None else round(value, digits)


def _print_scores(study: dict[str, Any]) -> None:
    settings, paper = study["settings"], study["published"]
    print(
        f"κ at 500 K of {study['compounds']} half-Heuslers.\n"
        f"Features from {study['engine_label']}.\n"
        f"Seeds: {settings['seeds']}. Trees in the search: {settings['trees']}. All models are "
        "scored on the same test compounds; errors are in ln κ.\n"
    )
    print_table(
        ["model", "Spearman", "±1σ", "paper", "R²", "RMSE", "RMSE, low κ", "features", "paper"],
        (
            [
                label,
                _rounded(study["spearman"][model], 3),
                _rounded(study["spearman_spread"][model], 3) or None,
                paper["spearman"].get(model),
                *(_rounded(study[name][model]) for name in ("r2", "rmse", "low_rmse")),
                _rounded(study["features_selected"][model], 1),
                paper["features_selected"].get(model),
            ]
            for model, label in LABELS.items()
        ),
    )
    print(
        f"\nThe baseline on all 35 test compounds, as the paper scores it: "
        f"{study['baseline_on_all_test']:.3f}.\n"
        f"Our computed κ against the published, with no model: {study['spearman']['direct']:.3f}."
    )
    for each in study["left_out"]:
        print(f"{each['name']} is left out: {each['reason']}")


def _print_sampling(study: dict[str, Any]) -> None:
    paper, replay = study["published"], study["replay"]
    print(
        f"\nTwo principal components explain {study['explained_variance']:.1%} of the variance "
        f"(paper: {paper['explained_variance']:.1%}). The paper picks "
        f"{', '.join(paper['picked'])}.\n"
    )
    print_table(
        ["seed", "picked", "picked with tier 0", "the stopping rule would pick"],
        (
            [seed, run["picked"], run["picked_tier0"], run["rule_stops_after"]]
            for seed, run in enumerate(study["runs"])
        ),
    )
    shares = {
        model: {each["predictor"]: _rounded(each["frequency"]) for each in found}
        for model, found in study["selection_frequencies"].items()
    }
    print("\nHow often the exhaustive search selects each feature:\n")
    print_table(
        ["feature", *shares],
        ([name, *(each.get(name) for each in shares.values())] for name in shares["baseline"]),
    )
    print(
        f"\nObservations until the five lowest are found, the {replay['start']} random ones "
        f"included, over {study['settings']['trials']} trials:\n"
        f"{replay['mean_observations']:.1f} for the discovery loop, {replay['kriging_alone']:.1f} "
        f"for kriging alone, {replay['random']:.0f} at random."
    )
