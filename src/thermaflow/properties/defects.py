"""The point defects from which an alloy's bond disorder comes. A whole series shares them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from thermaflow.documents import Document, Values, quantity
from thermaflow.errors import UnstableError
from thermaflow.physics.alloys.defects import Defect, measure_defect
from thermaflow.physics.alloys.frames import align
from thermaflow.physics.alloys.scattering import Occupant, Site
from thermaflow.physics.alloys.sites import NUMBERS, VACANCY, Swap
from thermaflow.physics.cell import Cell, as_cell
from thermaflow.physics.phonons.masses import Isotopes, element_mass
from thermaflow.properties.alloys import Cells
from thermaflow.properties.base import Context, Result
from thermaflow.properties.relaxation import RelaxedPropertyMaker, relaxed_atoms
from thermaflow.properties.steps import Step
from thermaflow.storage.arrays import from_text, to_text


class PointDefect(Values):
    largest_displacement: float = quantity("Å", "Of any atom around it")


class PointDefectDocument(Document[PointDefect]):
    """Its `arrays` are a `physics.alloys.defects.Defect`."""


@dataclass(kw_only=True)
class PointDefectMaker(RelaxedPropertyMaker):
    """One `guest` on a `site` of the alloy's `frame`, in the parent that is its material."""

    name: str = "point defect"
    frame: dict[str, Any]  # a Cell's lattice, positions and sublattices, and the parent's numbers
    site: int
    guest: str

    kind: ClassVar[str] = "point_defect"
    document: ClassVar[type[Document]] = PointDefectDocument
    in_row: ClassVar[bool] = False

    def compute(self, context: Context) -> Result:
        lattice, positions, sublattices, numbers = (
            np.array(self.frame[each])
            for each in ("lattice", "positions", "sublattices", "numbers")
        )
        relaxed = as_cell(relaxed_atoms(context))
        alignment = align(Cell(lattice, positions, numbers), relaxed)
        moments = None if relaxed.moments is None else relaxed.moments[alignment.atoms]
        calculations = context.calculations
        defect = measure_defect(
            Cell(lattice, positions, sublattices),
            dataclasses.replace(alignment.cell(), moments=moments),
            self.site,
            NUMBERS[self.guest],
            partial(calculations.relax, freedom="ions", convergence=self.convergence),
            calculations.evaluate,
        )
        largest = np.linalg.norm(defect.displacements, axis=1).max()
        return Result(
            PointDefect(largest_displacement=largest), arrays={"npz": to_text(vars(defect))}
        )


def defect_steps(cells: Cells, forces: RelaxedPropertyMaker) -> dict[str, Step]:
    """`forces` is the resolved Maker whose engine and relaxation they share."""
    alloy, steps = cells.alloy, {}
    frame = {
        "lattice": alloy.frame.lattice.round(7).tolist(),
        "positions": alloy.frame.positions.round(7).tolist(),
        "sublattices": alloy.frame.numbers.tolist(),
    }
    for swap in alloy.swaps():
        numbers = [NUMBERS[swap.host[each - 1]] for each in alloy.frame.numbers]
        for site in alloy.orbits(swap.sublattice):
            maker = PointDefectMaker(
                frame=frame | {"numbers": numbers},
                site=site,
                guest=swap.guest,
                relaxation_maker=forces.relaxation_maker,
            ).resolved(forces)
            steps[_name(cells, swap, site)] = Step(maker, cells.parent(swap.host), optional=True)
    return steps


def disordered_sites(
    cells: Cells, context: Context, weights: Mapping[str, float], isotopes: bool | Isotopes
) -> tuple[list[Site], list[str]]:
    """With a warning for each parent of the `weights` that is left out since a defect failed."""
    alloy, failures = cells.alloy, {}
    for swap in alloy.swaps():
        for name in (_name(cells, swap, site) for site in alloy.orbits(swap.sublattice)):
            if context.inputs[name].status != "ok" and cells.name(swap.host) in weights:
                failures[swap.host] = f"{name}: {context.inputs[name].reason}"
    hosts = {
        cells.parents[k]: each for k, each in weights.items() if cells.parents[k] not in failures
    }
    if not hosts:
        raise UnstableError(next(iter(failures.values())))
    sites = []
    for index, sublattice in enumerate(alloy.sublattices):
        symbols, fractions = list(sublattice.shares), np.array(list(sublattice.shares.values()))
        for site, count in alloy.orbits(index).items() if len(symbols) > 1 else ():
            defects = [
                (
                    symbols.index(guest),
                    weight / sum(hosts.values()),
                    Defect(**from_text(arrays["npz"])),
                )
                for host, weight in hosts.items()
                for guest in symbols
                if guest != host[index]
                for arrays in [context.arrays(_name(cells, Swap(host, index, guest), site))]
            ]
            changes = [
                _from_the_mean(defects, field, fractions * (np.array(symbols) != VACANCY))
                for field in ("displacements", "stiffening")
            ]
            masses = [0 if k == VACANCY else element_mass(NUMBERS[k], isotopes)[0] for k in symbols]
            sites.append(
                Site(count, defects[0][2], list(map(Occupant, fractions, masses, *changes)))
            )
    return sites, [
        f"The bond disorder comes from the other parents alone ({each})."
        for each in failures.values()
    ]


def _from_the_mean(
    defects: list[tuple[int, float, Defect]], field: str, shares: np.ndarray
) -> np.ndarray:
    """For each occupant, what it changes in the hosts, less the atoms' mean."""
    changes = np.zeros((len(shares), *getattr(defects[0][2], field).shape))
    for guest, weight, defect in defects:
        changes[guest] += weight * getattr(defect, field)
    changes[shares > 0] -= np.average(changes, axis=0, weights=shares)
    return changes


def _name(cells: Cells, swap: Swap, site: int) -> str:
    guest = "a vacancy" if swap.guest == VACANCY else swap.guest
    return f"{guest} on site {site + 1} of {cells.alloy.formula(swap.host)}"
