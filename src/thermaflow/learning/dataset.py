"""From named rows to the arrays that a model takes, with a reason for each row left out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from ase.data import atomic_masses, atomic_numbers

from thermaflow.errors import InputError
from thermaflow.extensions import DEFAULT_FORMULA_SETS
from thermaflow.learning.formulas import atomic_fractions, composition_key
from thermaflow.learning.predictors import named_predictors

# Models but `best` need about this many labels before 19 more predictors do them any good.
ROWS_FOR_FORMULA_PREDICTORS = 60
# The set whose members depend on the pool: each element's atomic fraction, and the mass variance.
FRACTIONS = "fractions"


@dataclass(frozen=True)
class Sample:
    """One row. Without a label it is predicted, not trained on."""

    name: str
    formula: str | None
    values: Mapping[str, float | None]
    label: float | None


@dataclass(frozen=True)
class Dataset:
    target: str
    predictors: tuple[str, ...]
    samples: list[Sample]
    X: np.ndarray  # (samples, predictors)
    y: np.ndarray  # (samples,), NaN without a label
    left_out: list[dict[str, str]] = field(default_factory=list)  # each a name and a reason

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.y))

    def identities(self) -> list[int]:
        """A number per labelled row, shared by repeats: equal composition and predictors."""
        seen: dict[tuple[str | None, bytes], int] = {}
        return [
            seen.setdefault((s.formula and composition_key(s.formula), x.tobytes()), len(seen))
            for s, x in ((self.samples[row], self.X[row]) for row in self.labelled)
        ]


def expand_predictors(names: Iterable[str]) -> tuple[str, ...]:
    """Replace each set's name by its members, and drop repeats."""
    sets = named_predictors().sets
    return tuple(dict.fromkeys(member for name in names for member in sets.get(name, (name,))))


def source_columns(names: Iterable[str]) -> list[str]:
    """The columns that these predictors or sets are worked out from; one may be `formula`."""
    named = named_predictors()
    sources: list[str] = []
    for name in expand_predictors(names):
        if name in named.from_formula or name == FRACTIONS:
            sources.append("formula")
        else:
            sources += named.derived[name][1] if name in named.derived else [name]
    return list(dict.fromkeys(sources))


def default_predictors(
    columns: Sequence[str], formulas: Sequence[str | None], model: str, labels: int
) -> list[str]:
    """The numeric columns, and the predictors from the formulas that suit the model."""
    if not any(formulas) or (model != "best" and columns and labels < ROWS_FOR_FORMULA_PREDICTORS):
        return list(columns)
    elements = max(len(atomic_fractions(formula)) for formula in formulas if formula)
    suited = (name for name, most in DEFAULT_FORMULA_SETS.items() if elements <= most)
    return [*columns, "composition" if model == "best" else next(suited, "composition")]


def build_dataset(samples: Sequence[Sample], target: str, predictors: Sequence[str]) -> Dataset:
    names = expand_predictors(predictors)
    if FRACTIONS in names and not any(FRACTIONS in sample.values for sample in samples):
        samples, members = _with_fractions(samples)
        names = tuple(dict.fromkeys([*(name for name in names if name != FRACTIONS), *members]))
    if not names:
        raise InputError(f"there is nothing to predict {target} from")
    kept, rows, left_out = [], [], []
    seen = set()
    for sample in samples:
        try:
            row = predictor_row(sample, names)
        except InputError as error:
            left_out.append({"name": sample.name, "reason": str(error)})
            continue
        if sample.label is not None:
            content = (sample.formula and composition_key(sample.formula), row, sample.label)
            if content in seen:
                left_out.append({"name": sample.name, "reason": "it repeats an earlier row"})
                continue
            seen.add(content)
        kept.append(sample)
        rows.append(row)
    X = np.array(rows, dtype=float).reshape(len(kept), len(names))
    y = np.array([sample.label for sample in kept], dtype=float)
    return Dataset(target, names, kept, X, y, left_out)


def _with_fractions(samples: Sequence[Sample]) -> tuple[list[Sample], list[str]]:
    """The samples with the set's values, and its members."""
    shares = {s.formula: dict(atomic_fractions(s.formula)) for s in samples if s.formula}
    elements = sorted({symbol for each in shares.values() for symbol in each})
    fractions = np.array([[each.get(symbol, 0) for symbol in elements] for each in shares.values()])
    masses = atomic_masses[[atomic_numbers[symbol] for symbol in elements]]
    variances = fractions @ masses**2 / (fractions @ masses) ** 2 - 1
    members = [*(f"fraction_{symbol}" for symbol in elements), "mass_variance"]
    rows = dict(
        zip(shares, np.column_stack([fractions, variances.round(12)]).tolist(), strict=True)
    )
    return [
        replace(s, values={**dict(zip(members, rows[s.formula], strict=True)), **s.values})
        if s.formula
        else s
        for s in samples
    ], members


def predictor_row(sample: Sample, names: Sequence[str]) -> tuple[float, ...]:
    """A value that the sample has is used as it is; the others are worked out."""
    named = named_predictors()
    values: dict[str, Any] = {"formula": sample.formula, **sample.values}

    def value(name: str) -> Any:
        if name not in values and name in named.derived:
            function, arguments = named.derived[name]
            given = [value(argument) for argument in arguments]
            try:
                values[name] = function(*given)
            except ValueError as error:
                raise InputError(f"it has no {name}: {error}") from None
        elif name not in values and name in named.from_formula:
            values.update(named.from_formula[name](value("formula")) | values)
        if values.get(name) is None:
            raise InputError(f"it has no {name}")
        return values[name]

    return tuple(value(name) if (given := values.get(name)) is None else given for name in names)
