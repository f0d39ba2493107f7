"""Rows and learning results as tables for people."""

from collections.abc import Sequence
from typing import Any

from thermaflow.cli.output import print_table, printable


def print_rows(rows: Sequence[dict[str, Any]]) -> None:
    from thermaflow.properties.registry import table_columns

    if not rows:
        print("No materials.")
        return
    engines = sorted({row["engine_label"] for row in rows})
    columns = table_columns(rows)
    print_table(list(columns.values()), ([row.get(field) for field in columns] for row in rows))

    notes = [f"Engine: {', '.join(engines)}."]
    notes += sorted({_functionals(row) for row in rows} - {""})
    notes += sorted({note for row in rows if (note := row.get("fidelity_note"))})
    notes += sorted({_typical_errors(row, columns) for row in rows} - {""})
    references = {row.get("cohesive_energy_reference") for row in rows} - {None}
    notes += [f"Atoms for E_coh: {reference}." for reference in sorted(references)]  # type: ignore[type-var]
    notes += [f"{row['name']} ({row['status']}) {row['reason']}" for row in rows if row["reason"]]
    print("", *map(printable, notes), sep="\n")


def _functionals(row: dict[str, Any]) -> str:
    main, energies = row.get("functional"), row.get("energy_functional")
    if main == energies or not (main and energies) or "cohesive_energy" not in row:
        return ""
    return f"E_coh is of {energies}, and the rest of {main}."


def _typical_errors(row: dict[str, Any], columns: dict[str, str]) -> str:
    errors = [
        f"{heading.partition(' (')[0]} {error:.{0 if error >= 0.02 else 1}%}"
        for field, heading in columns.items()
        if (error := row.get(f"{field}_typical_error")) is not None
    ]
    return f"Typical errors against DFT ({row['fidelity']}): {', '.join(errors)}." if errors else ""


def print_learning(documents: Sequence[dict[str, Any]]) -> None:
    """Each document carries its own `summary`: lines of text, and tables as headers with rows."""
    for document in documents:
        print()
        for part in document["summary"]:
            if isinstance(part, str):
                print(printable(part))
            else:
                print_table(part["headers"], part["rows"])
