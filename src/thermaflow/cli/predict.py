"""`thermaflow predict`: the shipped models."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thermaflow.cli.arguments import add_run_options
from thermaflow.cli.output import print_json, print_table, printable
from thermaflow.cli.reproduce import add_json
from thermaflow.cli.run import run_with_progress


def configure(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(dest="model", required=True, metavar="MODEL")
    melting = models.add_parser("melting", help="melting temperature, with an interval")
    melting.set_defaults(run_model=run_melting)
    conductivity = models.add_parser("conductivity", help="a half-Heusler's lattice conductivity")
    conductivity.add_argument(
        "--tdep", action="store_true", help="also compute it, as a feature: slower, more accurate"
    )
    conductivity.set_defaults(run_model=run_conductivity)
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
    return args.run_model(args)


def run_melting(args: argparse.Namespace) -> int:
    from thermaflow.workflow.learning.melting_model import ENGINE, MeltingModel, training_row

    model = MeltingModel(args.level)
    # The descriptors of the training compounds are shipped, so those formulas need no engine.
    shipped = {text: training_row(text) for text in args.inputs if not Path(text).exists()}
    known = {text: {**row, "name": text} for text, row in shipped.items() if row}
    campaign = {"properties": ["bulk_modulus", "cohesive_energy"], "engine": ENGINE}
    rows = model.predict(_rows(known, campaign, args))
    if args.json:
        print_json(rows)
    else:
        _print_melting(rows, args.level)
    return int(all(row["melting_temperature"] is None for row in rows))


def run_conductivity(args: argparse.Namespace) -> int:
    from thermaflow.workflow.learning.half_heusler_model import ConductivityModel

    model = ConductivityModel(args.level, args.tdep)
    known = {text: row for text in args.inputs if (row := model.shipped_row(text))}
    properties = ["elasticity", "conductivity"] if args.tdep else ["elasticity"]
    campaign = {"properties": properties, "structure_search": {"half_heusler": True}}
    rows = model.predict(_rows(known, campaign, args))
    if args.json:
        print_json(rows)
    else:
        _print_conductivity(rows, args.level)
    return int(all(row["kappa"] is None for row in rows))


def _rows(
    known: dict[str, dict[str, Any]], campaign: dict[str, Any], args: argparse.Namespace
) -> list[dict[str, Any]]:
    """The inputs' rows, in order. Any that is not `known` is computed as the shipped
    model's training rows were."""
    rows = list(known.values())
    if others := [text for text in args.inputs if text not in known]:
        rows += run_with_progress({"name": "predict", "materials": others, **campaign}, args).rows
    places = {Path(text).stem.rpartition(":")[2]: i for i, text in enumerate(args.inputs)}
    return sorted(rows, key=lambda row: places.get(row["name"], len(args.inputs)))


def _print_conductivity(rows: Sequence[dict[str, Any]], level: float) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        at = row["temperatures"].index(500)
        found = [row["kappa"][at], *row["kappa_interval"][at]] if row["kappa"] else [None] * 3
        values = [*found, row["computed_kappa_500K"], row["published_kappa_500K"]]
        return [row["name"], row["half_heusler"], *(x and float(f"{x:.3g}") for x in values)]

    headers = ["name", "sites", "predicted κ", f"{level:.0%} from", "to", "our TDEP", "published"]
    print_table(headers, map(cells, rows))
    print("\nκ is at 500 K, in W/(m K). The middle element of `sites` is on 4c.")
    _print_notes(rows, "published" if any(row["published_kappa_500K"] for row in rows) else None)


def _print_melting(rows: Sequence[dict[str, Any]], level: float) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        interval = row["melting_temperature_interval"] or [None, None]
        kelvins = [row["melting_temperature"], *interval, row["measured_melting_temperature"]]
        descriptors = [row.get(name) for name in ("space_group", "cohesive_energy", "bulk_modulus")]
        return [row["name"], *descriptors, *(value and round(value) for value in kelvins)]

    headers = ["name", "group", "E_coh (eV)", "B (GPa)", "predicted T_m (K)"]
    print_table([*headers, f"{level:.0%} from", "to", "measured"], map(cells, rows))
    measured = any(row["measured_melting_temperature"] for row in rows)
    _print_notes(rows, "measured" if measured else None)


def _print_notes(rows: Sequence[dict[str, Any]], labels_shown: str | None) -> None:
    notes = [
        f"{r['name']} is an extrapolation: {r['extrapolation']}" for r in rows if r["extrapolation"]
    ]
    notes += [f"{r['name']} is {r['status']}: {r['reason']}" for r in rows if r["reason"]]
    if labels_shown:
        notes.append(f"The model was trained on the {labels_shown} values shown.")
    if notes:
        print("", *map(printable, notes), sep="\n")
