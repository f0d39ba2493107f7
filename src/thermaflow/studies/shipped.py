"""What the models behind `thermaflow predict` share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.learning.base import Regressor, checked_level
from thermaflow.learning.dataset import Dataset
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.learning.study import Prediction, predict_rows

Row = dict[str, Any]


class ShippedModel(ABC):
    """Fitted to all of a paper's compounds. That takes a moment, so no fit is shipped."""

    campaign: dict[str, Any]  # the keys that compute a crystal as the training rows were

    def __init__(self, estimator: Regressor, data: Dataset, level: float) -> None:
        self.level, self.data = checked_level(level), data
        with threadpool_limits(1):
            self.estimator = estimator.fit(data.X, data.y)
        self.elements = {e for sample in data.samples for e, _ in atomic_fractions(sample.name)}

    @abstractmethod
    def shipped_row(self, text: str) -> Row | None:
        """The row of an input that the paper has, which then needs no engine."""

    @abstractmethod
    def blank(self, row: Row) -> Row:
        """A copy of the row, with null in each field of the prediction."""

    @abstractmethod
    def features(self, row: Row) -> Sequence[float]:
        """In the order of `data.predictors`. Raises InputError if the row has none."""

    @abstractmethod
    def fields(self, row: Row, prediction: Prediction) -> Row:
        """The prediction under this model's names for it."""

    def predict(self, rows: Sequence[Row]) -> list[Row]:
        """Add the prediction to shipped rows, or to result rows of `campaign`."""
        results, usable, X = [self.blank(row) for row in rows], [], []
        for row in (row for row in results if row["status"] == "ok"):
            try:
                X.append(self.features(row))
                usable.append(row)
            except InputError as error:
                row.update(status="failed", reason=f"prediction: {error}")
        if usable:
            training, names = self.data.X, self.data.predictors
            predictions = predict_rows(self.estimator, training, np.array(X), names, self.level)
            for row, prediction in zip(usable, predictions, strict=True):
                row.update(self.fields(row, prediction))
        return results

    def new_elements(self, symbols: Iterable[str]) -> str | None:
        new = [symbol for symbol in symbols if symbol not in self.elements]
        return f"no training compound contains {' or '.join(new)}" if new else None
