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
    notes += sorted({note for row in rows if (note := row.get("fidelity_note"))})
    references = {row.get("cohesive_energy_reference") for row in rows} - {None}
    notes += [f"Atoms for E_coh: {reference}." for reference in sorted(references)]  # type: ignore[type-var]
    notes += [f"{row['name']} ({row['status']}) {row['reason']}" for row in rows if row["reason"]]
    print("", *map(printable, notes), sep="\n")


def print_learning(documents: Sequence[dict[str, Any]]) -> None:
    """Each document carries its own `summary`: lines of text, and tables as headers with rows."""
    for document in documents:
        print()
        for part in document["summary"]:
            if isinstance(part, str):
                print(printable(part))
            else:
                print_table(part["headers"], part["rows"])
