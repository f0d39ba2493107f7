"""The half-Heusler study for people: sections that both the terminal and the report can show."""

from collections.abc import Mapping
from typing import Any

from thermaflow.learning.summaries import Summary, left_out_summary, table
from thermaflow.report.figures import Figure, bars, figure, series

Study = Mapping[str, Any]
AXIS = "κ at 500 K (W/(m K))"
LABELS = {
    "baseline": "forests, baseline",
    "control": "forests, three random picks",
    "active": "forests, active sampling",
    "active_tier0": "forests, active, tier 0",
    "best_without_tdep": "our best, without TDEP",
    "best": "our best, with our TDEP",
}


def sections(study: Study) -> list[dict[str, Any]]:
    """Each has a `name`, a `summary`, and the data of its figures. Those show the first seed."""
    run = study["runs"][0]
    names, distances = ([pick[key] for pick in run["farthest"]] for key in ("name", "distance"))
    farthest = bars("Farthest first", "Distance from the nearest known compound", names, distances)
    compared = [_comparison(run, model) for model in ("baseline", "active", "active_tier0", "best")]
    return [
        {"name": "Models", "summary": _scores(study), "figures": compared},
        {
            "name": "Active sampling",
            "summary": _sampling(study),
            "pca": study["pca"],
            "picks": run["farthest"][: len(run["picked"])],
            "figures": [farthest],
        },
        {
            "name": "Feature selection",
            "summary": _selection(study),
            "selection_frequencies": study["selection_frequencies"]["active"],
        },
        {"name": "Discovery loop", "summary": _replay(study)},
    ]


def _comparison(run: Study, model: str) -> Figure:
    points = series(
        "points", run["published"], run["models"][model]["predicted"], labels=run["test"]
    )
    x, y = ({"label": f"{source} {AXIS}", "log": True} for source in ("Published", "Predicted"))
    return figure(LABELS[model], x, y, points, diagonal=True)


def _rounded(value: float | None, digits: int = 2) -> float | None:
    return None if value is None else round(value, digits)


def _scores(study: Study) -> Summary:
    settings, paper = study["settings"], study["published"]
    headers = ["model", "Spearman", "±1σ", "paper", "R²", "RMSE", "low κ", "features", "paper"]
    rows = (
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
    )
    return [
        f"κ at 500 K of {study['compounds']} half-Heuslers; features by {study['engine_label']}.",
        f"Seeds: {settings['seeds']}. Trees in the search: {settings['trees']}.",
        "",
        table(headers, rows),
        "",
        "All are scored on the same test compounds. R² and RMSE are of ln κ; `low κ` is the RMSE",
        "on those of the five lowest that no model was given.",
        f"The baseline on all 35, as the paper scores it: {study['baseline_on_all_test']:.3f}.",
        f"Our computed κ against all the published ones: {study['spearman']['direct']:.3f}.",
        *left_out_summary(study["left_out"]),
    ]


def _sampling(study: Study) -> Summary:
    paper = study["published"]
    rows = (
        [seed, run["picked"], run["picked_tier0"], run["rule_stops_after"]]
        for seed, run in enumerate(study["runs"])
    )
    return [
        f"Two principal components explain {study['explained_variance']:.1%} of the variance.",
        f"The paper has {paper['explained_variance']:.1%}, and picks {', '.join(paper['picked'])}.",
        "",
        table(["seed", "picked", "picked with tier 0", "picks by the stopping rule"], rows),
    ]


def _selection(study: Study) -> Summary:
    shares = {
        model: {term["predictor"]: _rounded(term["frequency"]) for term in terms}
        for model, terms in study["selection_frequencies"].items()
    }
    rows = ([name, *(share.get(name) for share in shares.values())] for name in shares["baseline"])
    title = "How often the exhaustive search selects each feature:"
    return [title, "", table(["feature", *shares], rows)]


def _replay(study: Study) -> Summary:
    replay = study["replay"]
    return [
        f"Observations until the five lowest are found, the {replay['start']} random ones "
        f"included, over {study['settings']['trials']} trials:",
        f"{replay['mean_observations']:.1f} for the discovery loop, {replay['kriging_alone']:.1f} "
        f"for kriging alone, {replay['random']:.0f} at random.",
    ]
