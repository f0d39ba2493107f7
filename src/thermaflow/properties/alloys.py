"""An alloy's steps are those of its ordered cells, and its values their weighted sum."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from thermaflow.documents import Document
from thermaflow.errors import UnstableError
from thermaflow.material import Material, to_atoms
from thermaflow.physics.alloys.frames import Alignment, align
from thermaflow.physics.alloys.sites import MOST_DEFECTS, VACANCY, Alloy, Mixture, Parent
from thermaflow.physics.cell import as_cell
from thermaflow.properties.steps import Step, StepMaker


class Cells:
    """The ordered cells of one alloy, by the names that their steps have as its inputs."""

    def __init__(self, material: Material, tolerance: float) -> None:
        self.alloy = alloy = Alloy(material.found, tolerance)
        self.parents = {self.name(parent): parent for parent in alloy.parents}
        self.parent_weights = {self.name(parent): each for parent, each in alloy.parents.items()}
        self.mixtures = {self._mixture_name(each): each for each in alloy.mixtures()}
        self._materials: dict[Parent, Material] = {}

    @classmethod
    def of(cls, material: Material, maker: StepMaker) -> "Cells":
        made = vars(material).setdefault("_cells", {})
        if (tolerance := maker.convergence.symmetry_tolerance) not in made:
            made[tolerance] = cls(material, tolerance)
        return made[tolerance]

    def name(self, parent: Parent) -> str:
        return f"parent {self.alloy.formula(parent)}"

    def parent(self, parent: Parent) -> Material:
        if parent not in self._materials:
            self._materials[parent] = Material(
                self.alloy.formula(parent), self.alloy.structure(parent)
            )
        return self._materials[parent]

    def parent_steps(self, maker: StepMaker, optional: bool = False) -> dict[str, Step]:
        return {k: Step(maker, self.parent(each), optional) for k, each in self.parents.items()}

    def steps(self, maker: StepMaker, optional: bool = False) -> dict[str, Step]:
        supercells = {k: Step(maker, each, optional) for k, each in self._supercells.items()}
        return self.parent_steps(maker, optional) | supercells

    @cached_property
    def weights(self) -> dict[str, float]:
        """Of values that are for one cell of the frame."""
        weights = dict(self.parent_weights)
        for name, (swap, fraction, weight) in self.mixtures.items():
            weights[name] = weight
            for parent in (swap.host, swap.end if fraction == 0.5 else swap.host):
                weights[self.name(parent)] -= weight / 2
        return weights

    @cached_property
    def atom_weights(self) -> dict[str, float]:
        """Of values that are for one atom, of which a cell with vacancies has fewer."""
        weights, counts = dict(self.weights), self.alloy.counts
        for name, (swap, fraction, _) in self.mixtures.items():
            if swap.guest == VACANCY:
                weights[name] *= 1 - fraction * counts[swap.sublattice] / counts.sum()
        return {name: each / sum(weights.values()) for name, each in weights.items()}

    def stable_parents(self, inputs: Mapping[str, Document]) -> tuple[dict[str, float], list[str]]:
        """The weights of those that have values, and a warning for each minor one that has none."""
        weights = self.parent_weights
        lost = sorted((k for k in weights if inputs[k].status != "ok"), key=weights.__getitem__)
        if (missing := sum(weights[name] for name in lost)) > MOST_DEFECTS + 1e-9:
            raise UnstableError(
                f"its {lost[-1]} has no phonons in this structure, and is too much of the alloy to "
                f"be left out ({inputs[lost[-1]].reason})"
            )
        warnings = [
            f"Its {name} has no phonons in this structure, so those atoms count only as defects of "
            "the other parents, and the alloy may be softer than this."
            for name in lost
        ]
        return {k: each / (1 - missing) for k, each in weights.items() if k not in lost}, warnings

    def alignment(self, name: str, structure: Any) -> Alignment:
        """Of a parent's relaxed cell, or of a supercell's mean one."""
        parent = self.parents.get(name) or self.mixtures[name].swap.host
        try:
            return align(self.alloy.cell(parent), as_cell(to_atoms(structure)))
        except UnstableError as error:
            raise UnstableError(f"{name}: {error}") from None

    @cached_property
    def _supercells(self) -> dict[str, Material]:
        return {k: Material(k, self.alloy.supercell(each)) for k, each in self.mixtures.items()}

    def _mixture_name(self, mixture: Mixture) -> str:
        host, sublattice, guest = mixture.swap
        hosts = round(1 / mixture.fraction) - 1
        shared = f"({host[sublattice]}{hosts if hosts > 1 else ''},{guest})"
        return f"supercell {self.alloy.formula(mixture.swap._replace(guest=shared).end)}"


def blend(weights: Mapping[str, float], values: Mapping[str, Any]) -> Any:
    """Numbers are summed with the weights, in lists and mappings too. The rest is the leader's."""
    return _blend(np.array(list(weights.values())), [values[name] for name in weights])


def _blend(weights: np.ndarray, values: Sequence[Any]) -> Any:
    leading = values[int(weights.argmax())]
    if any(each is None for each in values):
        return None
    if all(each == leading for each in values):
        return leading
    if isinstance(leading, float):
        return float(weights @ values)
    if isinstance(leading, dict):
        return {key: _blend(weights, [each.get(key) for each in values]) for key in leading}
    if isinstance(leading, list) and all(len(each) == len(leading) for each in values):
        return [_blend(weights, each) for each in zip(*values, strict=True)]
    return leading
