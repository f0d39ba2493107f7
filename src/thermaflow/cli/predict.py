"""`thermaflow predict`: the shipped models."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermaflow.cli.arguments import add_run_options
from thermaflow.cli.output import print_json, print_table, printable
from thermaflow.cli.reproduce import add_json
from thermaflow.cli.run import run_with_progress

if TYPE_CHECKING:
    from thermaflow.studies.shipped import ShippedModel


def configure(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(dest="model", required=True, metavar="MODEL")
    melting = models.add_parser("melting", help="melting temperature, with an interval")
    conductivity = models.add_parser("conductivity", help="a half-Heusler's lattice conductivity")
    conductivity.add_argument(
        "--tdep", action="store_true", help="also compute it, as a feature: slower, more accurate"
    )
    for model in (melting, conductivity):
        model.add_argument(
            "inputs",
            nargs="+",
            metavar="INPUT",
            help="a formula, structure file, folder or prototype",
        )
        model.add_argument("--level", type=float, default=0.9, help="of the interval (default 0.9)")
        add_run_options(model)
        add_json(model)


def run(args: argparse.Namespace) -> int:
    if args.model == "melting":
        from thermaflow.studies.melting.predictor import MeltingModel

        rows, target = _predict(MeltingModel(args.level), args), "melting_temperature"
    else:
        from thermaflow.studies.half_heusler.predictor import ConductivityModel

        rows, target = _predict(ConductivityModel(args.level, args.tdep), args), "kappa"
    if args.json:
        print_json(rows)
    else:
        (_print_melting if args.model == "melting" else _print_conductivity)(rows, args.level)
    return int(all(row[target] is None for row in rows))


def _predict(model: "ShippedModel", args: argparse.Namespace) -> list[dict[str, Any]]:
    """The inputs' rows, in order. Any that the model does not ship is computed."""
    shipped = {text: row for text in args.inputs if (row := model.shipped_row(text))}
    rows = list(shipped.values())
    if others := [text for text in args.inputs if text not in shipped]:
        campaign = {"name": "predict", "materials": others, **model.campaign}
        rows += run_with_progress(campaign, args).rows
    places = {Path(text).stem.rpartition(":")[2]: i for i, text in enumerate(args.inputs)}
    return model.predict(sorted(rows, key=lambda row: places.get(row["name"], len(args.inputs))))


def _print_conductivity(rows: Sequence[dict[str, Any]], level: float) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        at = row["temperatures"].index(500)
        kappas = [row["kappa"][at], *row["kappa_interval"][at]] if row["kappa"] else [None] * 3
        values = [*kappas, row["computed_kappa_500K"], row["published_kappa_500K"]]
        return [row["name"], row["half_heusler"], *(x and float(f"{x:.3g}") for x in values)]

    headers = ["name", "sites", "predicted κ", f"{level:.0%} from", "to", "our TDEP", "published"]
    print_table(headers, map(cells, rows))
    print("\nκ is at 500 K, in W/(m K). The middle element of `sites` is on 4c.")
    _print_notes(rows, "published", "kappa_500K")


def _print_melting(rows: Sequence[dict[str, Any]], level: float) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        interval = row["melting_temperature_interval"] or [None, None]
        kelvins = [row["melting_temperature"], *interval, row["measured_melting_temperature"]]
        descriptors = [row.get(name) for name in ("space_group", "cohesive_energy", "bulk_modulus")]
        return [row["name"], *descriptors, *(value and round(value) for value in kelvins)]

    headers = ["name", "group", "E_coh (eV)", "B (GPa)", "predicted T_m (K)"]
    print_table([*headers, f"{level:.0%} from", "to", "measured"], map(cells, rows))
    _print_notes(rows, "measured", "melting_temperature")


def _print_notes(rows: Sequence[dict[str, Any]], source: str, target: str) -> None:
    notes = [
        f"{r['name']} is an extrapolation: {r['extrapolation']}" for r in rows if r["extrapolation"]
    ]
    notes += [f"{r['name']} is {r['status']}: {r['reason']}" for r in rows if r["reason"]]
    if any(row[f"{source}_{target}"] for row in rows):
        notes.append(f"The model was trained on the {source} values shown.")
    if notes:
        print("", *map(printable, notes), sep="\n")
