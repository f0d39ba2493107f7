"""From named rows to the arrays that a model takes, with a reason for each row left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from thermaflow.errors import InputError
from thermaflow.learning.chemistry import COMPOSITION, composition_predictors
from thermaflow.learning.formulas import atomic_fractions, composition_key
from thermaflow.learning.predictors import COMPUTED, ELEMENTAL, FULL, elemental_predictors

# Names that stand for several predictors.
PREDICTOR_SETS = {
    "computed": COMPUTED,
    "elemental": ELEMENTAL,
    "full": FULL,
    "composition": COMPOSITION,
}
FROM_FORMULA: dict[tuple[str, ...], Callable[[str], dict[str, float]]] = {
    ELEMENTAL: elemental_predictors,
    COMPOSITION: composition_predictors,
}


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
        """A number per row, shared by repeated measurements: equal composition and predictors."""
        seen: dict[tuple[str | None, bytes], int] = {}
        return [
            seen.setdefault((s.formula and composition_key(s.formula), x.tobytes()), len(seen))
            for s, x in zip(self.samples, self.X, strict=True)
        ]


def expand_predictors(names: Sequence[str]) -> tuple[str, ...]:
    """Replace each set's name by its members, and drop repeats."""
    return tuple(dict.fromkeys(each for n in names for each in PREDICTOR_SETS.get(n, (n,))))


def needs_formula(name: str) -> bool:
    return any(name in names for names in FROM_FORMULA)


def formula_set(formulas: Sequence[str | None]) -> str:
    """The paper's predictors if they are defined for every formula, or else the general ones."""
    binary = all(len(atomic_fractions(formula)) <= 2 for formula in formulas if formula)
    return "elemental" if binary else "composition"


def build_dataset(samples: Sequence[Sample], target: str, predictors: Sequence[str]) -> Dataset:
    names = expand_predictors(predictors)
    if not names:
        raise InputError(f"there is nothing to predict {target} from")
    if target in names:
        raise InputError(f"{target} cannot be both the target and a predictor")
    kept, rows, left_out = [], [], []
    seen = set()
    for sample in samples:
        try:
            row = _predictor_row(sample, names)
        except InputError as error:
            left_out.append({"name": sample.name, "reason": str(error)})
            continue
        content = (sample.formula and composition_key(sample.formula), row, sample.label)
        if sample.label is not None and content in seen:
            left_out.append({"name": sample.name, "reason": "it repeats an earlier row"})
            continue
        seen.add(content)
        kept.append(sample)
        rows.append(row)
    X = np.array(rows, dtype=float).reshape(len(kept), len(names))
    y = np.array([sample.label for sample in kept], dtype=float)
    return Dataset(target, names, kept, X, y, left_out)


def _predictor_row(sample: Sample, names: Sequence[str]) -> tuple[float | None, ...]:
    values = dict(sample.values)
    lacking = {name for name in names if name not in values}
    for provided, function in FROM_FORMULA.items():
        if sample.formula and not lacking.isdisjoint(provided):
            values = function(sample.formula) | values
    if missing := [name for name in names if values.get(name) is None]:
        raise InputError(f"it has no {'formula' if needs_formula(missing[0]) else missing[0]}")
    return tuple(values[name] for name in names)
