"""A user's table as a dataset, or as labels to join to computed results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from thermaflow.errors import InputError
from thermaflow.extensions import LABEL_TABLES
from thermaflow.formats.tables import Table, read_table
from thermaflow.learning.dataset import (
    Dataset,
    Sample,
    build_dataset,
    default_predictors,
    expand_predictors,
    source_columns,
)
from thermaflow.learning.formula_text import plain_formula
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.learning.leakage import is_named_after, is_transform
from thermaflow.learning.predictors import named_predictors

FORMULA_COLUMNS = ("formula", "chemical_formula", "formula_pretty", "pretty_formula")
# These hold formulas if their cells read as such, and otherwise only name the rows.
NAME_COLUMNS = ("name", "compound", "composition", "material", "sample", "id")
ROW_NUMBERS = ("", "#", "id", "no", "no.", "nr", "index", "row", "unnamed:_0")


@dataclass(frozen=True)
class TableDataset:
    data: Dataset
    notes: list[str]  # how the table was read


def read_dataset(
    path: Path, target: str, predictors: Sequence[str] | None = None, model: str = "best"
) -> TableDataset:
    """By default, predict from every other numeric column and from the formulas, if any."""
    table = read_table(path, target)
    target_column = table.require(target)
    if not table.lines:
        raise InputError(f"{path.name} has no rows under its header")
    notes: list[str] = []
    names, formulas = _names_and_formulas(table, notes)
    labels = table.numbers(target_column)
    if predictors is None:
        columns = _numeric_columns(table, target_column, notes)
        _drop_transforms(table, target_column, columns, any(formulas), notes)
        count = sum(label is not None for label in labels)
        predictors = default_predictors(list(columns), formulas, model, count)
    else:
        wanted = expand_predictors(predictors)
        given = [name for name in wanted if table.find(name) is not None]
        sources = source_columns(name for name in wanted if name not in given)
        if "formula" in sources and not any(formulas):
            raise InputError(f"these predictors need a column of formulas; {path.name} has none")
        columns = {name: table.require(name) for name in (*given, *sources) if name != "formula"}
        if target_column in columns.values():
            raise InputError(f"{target} is the target, so the predictors cannot use it")
        notes += [_suspicion(name) for name in _transforms(table, target_column, columns)]
    values = {name: table.numbers(column) for name, column in columns.items()}
    samples = [
        Sample(names[i], formulas[i], {name: cells[i] for name, cells in values.items()}, label)
        for i, label in enumerate(labels)
    ]
    headings = [table.headings[column] for column in (target_column, *columns.values())]
    notes += [f"{heading.text} was converted to K" for heading in headings if heading.to_kelvin]
    return TableDataset(build_dataset(samples, target, predictors), notes)


def labels_path(name_or_path: str, folder: Path) -> Path:
    """The shipped table of this name, or else the user's file, relative to `folder`."""
    return LABEL_TABLES.get(name_or_path) or folder / Path(name_or_path).expanduser()


def read_labels(path: Path, column: str) -> list[tuple[str, float]]:
    """(formula, value) for each row that has both."""
    table = read_table(path, column)
    _, formulas = _names_and_formulas(table, [])
    if not any(formulas):
        raise InputError(f"{path.name} needs a column of formulas, headed 'formula'")
    pairs = zip(formulas, table.numbers(table.require(column)), strict=True)
    return [(formula, value) for formula, value in pairs if formula and value is not None]


def _names_and_formulas(table: Table, notes: list[str]) -> tuple[list[str], list[str | None]]:
    titled = {
        name: table.texts(column)
        for name in (*NAME_COLUMNS, *FORMULA_COLUMNS)
        if (column := table.find(name)) is not None
    }
    blank = [""] * len(table.lines)
    texts = next((titled[name] for name in FORMULA_COLUMNS if name in titled), None)
    if texts is None:
        general = (titled[name] for name in NAME_COLUMNS[:4] if name in titled)
        texts = next((each for each in general if _mostly_formulas(each)), blank)
    for line, text in zip(table.lines, texts, strict=True):
        try:
            if text:
                atomic_fractions(text)
        except InputError as error:
            raise InputError(f"{table.path.name}, line {line}: {error}") from None
    given = titled.get("name") or (texts if any(texts) else next(iter(titled.values()), blank))
    names = [name or f"line {line}" for name, line in zip(given, table.lines, strict=True)]
    formulas = [plain_formula(text) if text else None for text in texts]
    changed = {t: f for t, f in zip(texts, formulas, strict=True) if f and f != t.replace(" ", "")}
    if changed:
        shown = ", ".join(f"{text} as {plain}" for text, plain in list(changed.items())[:5])
        notes.append(f"read {shown}" + f", and {len(changed) - 5} more" * (len(changed) > 5))
    return names, formulas


def _mostly_formulas(texts: Sequence[str]) -> bool:
    systems, failures = set(), 0
    for text in filter(None, texts[:200]):
        try:
            systems.add(tuple(symbol for symbol, _ in atomic_fractions(text)))
        except InputError:
            failures += 1
    # S1, S2, S3 are sample codes, not sulfur.
    return len(systems) > max(1, 4 * failures)


def _numeric_columns(table: Table, target: int, notes: list[str]) -> dict[str, int]:
    labelled = [value is not None for value in table.numbers(target)]
    columns: dict[str, int] = {}
    for column, heading in enumerate(table.headings):
        if column == target or heading.name in (*FORMULA_COLUMNS, *NAME_COLUMNS, *ROW_NUMBERS):
            continue
        problem: str | None
        if heading.name == table.headings[target].name:
            problem = "it is the target in another unit"
        elif not table.is_numeric(column):
            problem = "it holds no numbers"
        else:
            problem = _gaps([value is not None for value in table.numbers(column)], labelled)
        if problem:
            notes.append(f"the column {heading.text} is not used: {problem}")
        elif heading.text in columns or heading.text in named_predictors().sets:
            raise InputError(f"{table.path.name}: the name {heading.text!r} is taken; rename it")
        else:
            columns[heading.text] = column
    return columns


def _transforms(table: Table, target: int, columns: dict[str, int]) -> dict[str, bool]:
    """The columns that follow from the target, and whether each is known where that is not."""
    labels, transforms = np.array(table.numbers(target), dtype=float), {}
    for name, column in columns.items():
        values = np.array(table.numbers(column), dtype=float)
        if is_transform(table.headings[column].text, values, table.headings[target].name, labels):
            transforms[name] = bool(np.isfinite(values[np.isnan(labels)]).any())
    return transforms


def _drop_transforms(
    table: Table, target: int, columns: dict[str, int], has_formulas: bool, notes: list[str]
) -> None:
    """One that has values in the rows to predict, or is all there is, may be a law of nature."""
    transforms = _transforms(table, target, columns)
    others = has_formulas or len(columns) > len(transforms)
    for name, known_without_target in transforms.items():
        named = is_named_after(table.headings[columns[name]].text, table.headings[target].name)
        if named or (others and not known_without_target):
            del columns[name]
            notes.append(f"the column {name} is not used: it is a transform of the target")
        else:
            notes.append(_suspicion(name))


def _suspicion(name: str) -> str:
    return (
        f"the column {name} is an exact transform of the target; "
        "if it was worked out from the target, leave it out with --predictors"
    )


def _gaps(filled: Sequence[bool], labelled: Sequence[bool]) -> str | None:
    """Why a column with empty cells would cost more rows than it is worth."""
    for kind, rows in ((True, "labelled rows"), (False, "rows to predict")):
        cells = [has for has, label in zip(filled, labelled, strict=True) if label == kind]
        if 2 * sum(cells) < len(cells) and (kind or len(cells) > 1):
            return f"it is empty in most {rows}"
    return None
