"""An alloy's relaxation: its mean lattice and mixing energy, and its quasirandom supercells."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from thermaflow.documents import Document, plain_of
from thermaflow.material import PlainStructure, mean_atoms, occupants
from thermaflow.physics.alloys.mixing import separation_temperature
from thermaflow.physics.alloys.sites import VACANCY, Parent
from thermaflow.physics.cell import Cell
from thermaflow.physics.elasticity import density
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.properties.alloys import Cells, blend

ROOM_TEMPERATURE = 300.0
# eV per site. A stronger attraction than this makes ordered compounds, with other bonds.
STRONG_ATTRACTION = -0.3
MANY_DEFECTS = 0.1


def dopant_parents(cells: Cells) -> list[Parent]:
    """The compounds that dopants would separate into."""
    return [
        swap.end
        for swap, fraction, _ in cells.mixtures.values()
        if fraction < 0.5 and swap.guest not in cells.alloy.sublattices[swap.sublattice].native
    ]


def mean_cells(cells: Cells, inputs: Mapping[str, Document]) -> dict[str, PlainStructure]:
    """The relaxed primitive cell of each parent, and the mean one of each supercell."""
    parents = {name: plain_of(inputs[name].structure) for name in cells.parents}
    return parents | {name: inputs[name].details["mean_cell"] for name in cells.mixtures}


def mean_geometry(
    cells: Cells, weights: Mapping[str, float], structures: Mapping[str, Any]
) -> Cell:
    aligned = [cells.alignment(name, structures[name]).cell() for name in weights]
    frame, shares = cells.alloy.frame, list(weights.values())
    lattice = np.tensordot(shares, [each.lattice for each in aligned], 1)
    stretch = cells.alloy.symmetry.average(np.linalg.solve(frame.lattice, lattice))
    volume = np.dot(shares, [each.volume for each in aligned])
    stretch *= np.cbrt(volume / frame.volume / np.linalg.det(stretch))
    # A supercell's mean cell has its parents' positions.
    own = cells.parent_weights
    positions = sum(
        own.get(k, 0) * each.positions for k, each in zip(weights, aligned, strict=True)
    )
    return frame.reshaped(frame.lattice @ stretch, np.asarray(positions))


def alloy_values(cells: Cells, inputs: Mapping[str, Document], mean: PlainStructure) -> dict:
    alloy, atoms = cells.alloy, mean_atoms(mean)
    count = sum(sum(occupants(each).values()) for each in mean["species"])
    values = blend(
        cells.atom_weights, {k: dict(inputs[k].values, structure=None) for k in cells.weights}
    )
    return values | {
        "space_group": alloy.symmetry.symbol,
        "space_group_number": alloy.symmetry.number,
        "primitive_atoms": len(atoms),
        "volume_per_atom": atoms.get_volume() / count,
        "nearest_neighbor_distance": nearest_neighbor_distance(atoms),
        "density": density(atoms) / 1000,
        **_mixing(cells, inputs, count),
    }


def _mixing(cells: Cells, inputs: Mapping[str, Document], atoms: float) -> dict[str, Any]:
    """Of a regular solution on each sublattice. Vacancies and antisites take no part."""
    alloy, energy, temperatures, warnings = cells.alloy, 0.0, [0.0], []
    pairs: dict[tuple[int, str, str], float] = defaultdict(float)  # Ω, eV per site
    for name, (swap, fraction, _) in cells.mixtures.items():
        own, host = alloy.sublattices[swap.sublattice], swap.host[swap.sublattice]
        if swap.guest not in own.native:
            mixed, start, end = (
                inputs[each].values["enthalpy_per_atom"]
                for each in (name, cells.name(swap.host), cells.name(swap.end))
            )
            excess = (mixed - start - fraction * (end - start)) * alloy.counts.sum()
            background = alloy.parents[swap.host] / own.main[host] / alloy.counts[swap.sublattice]
            pairs[swap.sublattice, host, swap.guest] += (
                background * excess / (fraction - fraction**2)
            )
    for index, own in enumerate(alloy.sublattices):
        symbols = [each for each in own.shares if each not in own.native]
        fractions = np.array([own.shares[each] for each in symbols])
        matrix = np.array([[pairs.get((index, a, b), 0.0) for b in symbols] for a in symbols])
        energy += alloy.counts[index] * fractions @ matrix @ fractions / atoms
        if len(symbols) > 1:
            temperatures.append(
                separation_temperature(fractions / fractions.sum(), matrix + matrix.T)
            )
        if (share := sum(own.shares.get(each, 0) for each in own.native)) > MANY_DEFECTS:
            kinds = "vacancies" if VACANCY in own.shares else "antisites"
            warnings.append(
                f"With {share:.0%} of {kinds} on a sublattice, they interact and may order. Its "
                "phonons are those of the perfect crystal, with independent defects."
            )
    if max(temperatures) > ROOM_TEMPERATURE:
        warnings.append(
            "It is likely to separate below its separation temperature, if its atoms can diffuse. "
            "The results are for the random alloy."
        )
    warnings += [
        f"{host} and {guest} attract strongly, so they may order, and their bonds in the alloy "
        "are not the mean of their parents'."
        for (index, host, guest), each in pairs.items()
        if each < STRONG_ATTRACTION and guest in alloy.sublattices[index].main
    ]
    return {
        "mixing_energy": energy,
        "separation_temperature": max(temperatures),
        "alloy_warnings": warnings,
    }
