"""Rows and learning results as tables for people."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from thermaflow.cli.output import print_table, print_text
from thermaflow.report.advice import by_advice
from thermaflow.report.blocks import Row, listed, number, percent

MOST_NAMES = 10  # in a note


def print_rows(rows: Sequence[Row]) -> None:
    """A line for each material, then one for each of its temperatures, then the notes."""
    from thermaflow.properties.registry import table_columns
    from thermaflow.report.heat import CALIBRATED, GUESSED
    from thermaflow.storage.queries import problems

    if not rows:
        print("No materials.")
        return
    columns = table_columns(rows)
    if any(row.get("pressure") for row in rows):
        columns = {"name": "name", "pressure": "P (GPa)"} | columns
    series = {field for field in columns if any(isinstance(row.get(field), list) for row in rows)}
    single = {field: heading for field, heading in columns.items() if field not in series}
    print_table(list(single.values()), ([row.get(field) for field in single] for row in rows))
    if lines := [line for row in rows for line in _by_temperature(row, columns)]:
        if any(GUESSED in line for line in lines):  # as an alloy's is, beside its parents'
            lines = [{GUESSED if k == CALIBRATED else k: v for k, v in e.items()} for e in lines]
        headers = list(dict.fromkeys(heading for line in lines for heading in line))
        print()
        print_table(headers, ([line.get(heading) for heading in headers] for line in lines))
    print_sizes(rows)
    print_text("", *_notes(rows, columns))
    print_problems([each for row in rows for each in problems(row)])


def print_sizes(rows: Sequence[Row]) -> None:
    from thermaflow.report.samples import by_size

    lines = [
        {"name": row.get("name"), "shape": shape, "size (µm)": f"{size:g}"}
        | {
            f"κ at {kelvin:g} K": each
            for kelvin, each in zip(row["temperatures"], values, strict=True)
        }
        for row in rows
        for shape, size, values in by_size(row)
    ]
    if headers := list(
        dict.fromkeys(k for line in lines for k, v in line.items() if v is not None)
    ):
        print()
        print_table(headers, ([line.get(heading) for heading in headers] for line in lines))


def _by_temperature(row: Row, columns: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    from thermaflow.report.heat import interval
    from thermaflow.report.quantities import diagonal, readable

    names = {columns[k]: row.get(k) for k in ("name", "engine_label", "source") if k in columns}
    series = {k: v for k in columns if isinstance(v := row.get(k), list) and k != "kappa_interval"}
    for place in range(len(row.get("temperatures") or ())):
        line = names | dict(readable(columns[k], values[place]) for k, values in series.items())
        if row.get("kappa") and (along_axes := diagonal(row["kappa_tensor"][place])):
            name, ends = interval(row)
            line[name] = "–".join(number(end, 2) for end in ends[place])
            line |= zip(("κxx", "κyy", "κzz"), along_axes, strict=True)
        yield line


def _notes(rows: Sequence[Row], columns: Mapping[str, str]) -> Iterator[str]:
    from thermaflow.report.trust import cautions, engine_sentence

    for note in (engine_sentence, _functionals, lambda row: _typical_errors(row, columns)):
        yield from sorted({note(row) for row in rows} - {""})
    references = {row.get("cohesive_energy_reference") or "" for row in rows} - {""}
    yield from (f"Atoms for E_coh: {reference}." for reference in sorted(references))
    if any(row.get("kappa") for row in rows):
        yield "κ leaves out electrons and more; `thermaflow report` says what."
    warned: dict[str, list[str]] = {}
    for row in rows:
        for text in cautions(row).values():
            warned.setdefault(text, []).append(row["name"])
    for text, names in warned.items():
        more = [f"{len(names) - MOST_NAMES} more"] * (len(names) > MOST_NAMES)
        yield f"Warning for {listed(names[:MOST_NAMES] + more)}: {text}"


def print_problems(problems: Sequence[Mapping[str, str]]) -> None:
    for advice, group in by_advice(problems).items():
        lines = (f"{e['name']} ({e['status']}) {e['property']}: {e['reason']}" for e in group)
        print_text("", *lines, f"What to try: {advice}")


def _functionals(row: Row) -> str:
    main, energies = row.get("functional"), row.get("energy_functional")
    if main == energies or not (main and energies) or "cohesive_energy" not in row:
        return ""
    return f"E_coh is of {energies}, and the rest of {main}."


def _typical_errors(row: Row, columns: Mapping[str, str]) -> str:
    errors = [
        f"{heading.partition(' (')[0]} {percent(error)}"
        for field, heading in columns.items()
        if (error := row.get(f"{field}_typical_error")) is not None
    ]
    text = f"Typical errors against DFT ({row.get('fidelity')}): {', '.join(errors)}."
    return f"{text} {row.get('fidelity_note') or ''}".strip() if errors else ""


def print_learning(documents: Sequence[Row]) -> None:
    """Each document carries its own `summary`: lines of text, and tables as headers with rows."""
    for document in documents:
        print()
        for part in document["summary"]:
            if isinstance(part, str):
                print_text(part)
            else:
                print_table(part["headers"], part["rows"])
        if "engine_id" in document:  # a campaign's step
            from thermaflow.report.learning_figures import learning_notes

            print_text(*learning_notes(document))
