"""`thermaflow predict`: the shipped models."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thermaflow.cli.arguments import add_run_options
from thermaflow.cli.output import print_json, print_table, printable, progress_bar
from thermaflow.cli.reproduce import add_json


def configure(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(dest="model", required=True, metavar="MODEL")
    melting = models.add_parser("melting", help="melting temperature, with an interval")
    melting.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a formula, structure file, folder or prototype"
    )
    melting.add_argument("--level", type=float, default=0.9, help="of the interval (default 0.9)")
    add_run_options(melting)
    add_json(melting)
    melting.set_defaults(run_model=run_melting)


def run(args: argparse.Namespace) -> int:
    return args.run_model(args)


def run_melting(args: argparse.Namespace) -> int:
    from thermaflow.workflow.learning.melting_model import MeltingModel, training_row

    model = MeltingModel(args.level)
    # The descriptors of the training compounds are shipped, so those formulas need no engine.
    shipped = {text: training_row(text) for text in args.inputs if not Path(text).exists()}
    rows = [{**row, "name": text} for text, row in shipped.items() if row]
    if others := [text for text in args.inputs if not shipped.get(text)]:
        rows += _computed_rows(others, ["bulk_modulus", "cohesive_energy"], args)
    places = {Path(text).stem.rpartition(":")[2]: i for i, text in enumerate(args.inputs)}
    rows = model.predict(sorted(rows, key=lambda row: places.get(row["name"], len(args.inputs))))
    if args.json:
        print_json(rows)
    else:
        _print_melting(rows, args.level)
    return int(all(row["melting_temperature"] is None for row in rows))


def _computed_rows(
    inputs: list[str], properties: list[str], args: argparse.Namespace
) -> list[dict[str, Any]]:
    """With the default engine and settings, which are what the shipped models were trained on."""
    from thermaflow import api

    campaign = {"name": "predict", "materials": inputs, "properties": properties}
    with progress_bar("jobs") as show:
        return api.run(campaign, args.out, args.store, args.workers, args.retry_failed, show).rows


def _print_melting(rows: Sequence[dict[str, Any]], level: float) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        interval = row["melting_temperature_interval"] or [None, None]
        kelvins = [row["melting_temperature"], *interval, row["measured_melting_temperature"]]
        descriptors = [row.get(name) for name in ("space_group", "cohesive_energy", "bulk_modulus")]
        return [row["name"], *descriptors, *(value and round(value) for value in kelvins)]

    headers = ["name", "group", "E_coh (eV)", "B (GPa)", "predicted T_m (K)"]
    print_table([*headers, f"{level:.0%} from", "to", "measured"], map(cells, rows))
    notes = [
        f"{r['name']} is an extrapolation: {r['extrapolation']}" for r in rows if r["extrapolation"]
    ]
    notes += [f"{r['name']} is {r['status']}: {r['reason']}" for r in rows if r["reason"]]
    if any(row["measured_melting_temperature"] for row in rows):
        notes.append("The model was trained on the measured values shown.")
    if notes:
        print("", *map(printable, notes), sep="\n")
