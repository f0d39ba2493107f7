"""Energies, forces and stresses from a SevenNet model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from ase import Atoms
from ase.data import chemical_symbols
from ase.stress import voigt_6_to_full_3x3_stress

from thermaflow.engines.sevennet.weights import DEFAULT_MODEL, checkpoint_path
from thermaflow.errors import InputError
from thermaflow.records import Evaluation


class Potential:
    """A SevenNet model, ready to evaluate cells."""

    def __init__(self, model: Any) -> None:
        from sevenn.calculator import SevenNetCalculator

        self._calculator = SevenNetCalculator(model, file_type="model_instance")
        self.elements = frozenset(chemical_symbols[number] for number in model.type_map)

    def evaluate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        """Energy, forces and stress of each cell, in order."""
        evaluations = []
        for cell in cells:
            if unknown := set(cell.symbols) - self.elements:
                raise InputError(f"SevenNet was not trained on {', '.join(sorted(unknown))}")
            self._calculator.calculate(cell)
            found = self._calculator.results
            stress = voigt_6_to_full_3x3_stress(found["stress"]).astype(float)
            evaluations.append(
                Evaluation(cell, found["energy"], found["forces"].astype(float), stress)
            )
        return evaluations


@cache
def load_potential(model: str = DEFAULT_MODEL) -> Potential:
    """The potential of a bundled model's name or a checkpoint's path, loaded once per process."""
    from sevenn.util import load_checkpoint

    return Potential(load_checkpoint(checkpoint_path(model)).build_model())
