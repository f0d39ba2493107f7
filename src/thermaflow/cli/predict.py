"""`thermaflow predict`: the shipped models."""

import argparse
from collections.abc import Sequence
from typing import Any

from thermaflow.cli.arguments import add_run_options
from thermaflow.cli.output import print_json, print_table, printable
from thermaflow.cli.reproduce import add_json
from thermaflow.cli.run import run_with_progress


def configure(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(dest="model", required=True, metavar="MODEL")
    melting = models.add_parser("melting", help="melting temperature, with an interval")
    conductivity = models.add_parser("conductivity", help="lattice conductivity, with an interval")
    conductivity.add_argument(
        "--tdep", action="store_true", help="also compute it; a half-Heusler's model uses that"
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
    from thermaflow.studies.predictions import predict

    def compute(campaign: dict[str, Any]) -> list[dict[str, Any]]:
        return run_with_progress(campaign, args).rows

    rows = predict(args.model, args.inputs, args.level, getattr(args, "tdep", False), compute)
    if args.json:
        print_json(rows)
    else:
        (_print_melting if args.model == "melting" else _print_conductivity)(rows, args.level)
    return int(all(row["status"] != "ok" for row in rows))


def _print_conductivity(rows: Sequence[dict[str, Any]], level: float) -> None:
    optional = {
        "computed_kappa_500K": "computed, 500 K",
        "published_kappa_500K": "published, 500 K",
    }
    optional = {name: text for name, text in optional.items() if any(row[name] for row in rows)}

    def cells(row: dict[str, Any]) -> list[Any]:
        kappa = row["kappa"]
        values = [kappa[0], *row["kappa_interval"][0], kappa[1]] if kappa else [None] * 4
        values += [row[name] for name in optional]
        crystal = (
            f"half-Heusler {name}" if (name := row["half_heusler"]) else row.get("space_group")
        )
        return [row["name"], crystal, *(x and float(f"{x:.3g}") for x in values)]

    headers = ["name", "crystal", "predicted κ, 300 K", f"{level:.0%} from", "to", "500 K"]
    print_table([*headers, *optional.values()], map(cells, rows))
    print("\nκ is the lattice's, in W/(m K).")
    _print_notes(rows, "published", "kappa_500K")


def _print_melting(rows: Sequence[dict[str, Any]], level: float) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        interval = row["melting_temperature_interval"] or [None, None]
        kelvins = [row["melting_temperature"], *interval, row["measured_melting_temperature"]]
        return [row["name"], row.get("space_group"), *(each and round(each) for each in kelvins)]

    headers = ["name", "group", "predicted T_m (K)", f"{level:.0%} from", "to", "measured"]
    print_table(headers, map(cells, rows))
    _print_notes(rows, "measured", "melting_temperature")


def _print_notes(rows: Sequence[dict[str, Any]], source: str, target: str) -> None:
    notes = []
    for row in rows:
        if row["reason"]:
            notes.append(f"{row['name']} has no prediction: {row['reason']}")
        elif row["extrapolation"]:
            notes.append(f"{row['name']} is an extrapolation: {row['extrapolation']}")
        notes += [f"{row['name']}: {each}" for each in row.get("warnings", ())]
    if any(row[f"{source}_{target}"] for row in rows):
        notes.append(f"The model was trained on the {source} values shown.")
    if notes:
        print("", *map(printable, notes), sep="\n")
