"""Force constants, and the forces behind them, as a blob."""

import dataclasses
from itertools import repeat
from typing import Any

import numpy as np

from thermaflow.errors import InputError
from thermaflow.formats.force_folders import Loaded
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants, Tensors
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.thermal.crystal import Expansion, ThermalCrystal
from thermaflow.physics.thermal.lattice import Lattice
from thermaflow.storage.arrays import from_text, to_text
from thermaflow.storage.results import ResultStore


def pack(crystal: ThermalCrystal, force_sets: list[ForceSet] | None) -> dict[str, Any]:
    """The coolest station, with the others under `warmer`. They share its fourth order.

    An alloy's virtual crystal has no forces.
    """
    first, *others = crystal.stations
    stations = [first, *(dataclasses.replace(each, quartets=None) for each in others)]
    coolest, *warmer = map(
        _pack_station, stations, crystal.temperatures, force_sets or repeat(None)
    )
    shared: dict[str, Any] = {"spectrum": crystal.spectrum}
    if (expansion := crystal.expansion) is not None:
        shared |= (
            _named({"rest": expansion.lattice.rest}) | vars(expansion) | vars(expansion.lattice)
        )
        del shared["rest"], shared["lattice"]
    return coolest | {"warmer": warmer, "shared": to_text(shared)}


def unpack(blob: dict[str, Any]) -> list[Loaded]:
    """Each station, from the coolest."""
    coolest, *warmer = map(_unpack_station, [blob, *blob.get("warmer", ())])
    return [coolest, *(each.changed(quartets=coolest.constants.quartets) for each in warmer)]


def unpack_crystal(blob: dict[str, Any]) -> ThermalCrystal:
    stations, shared, expansion = unpack(blob), from_text(blob["shared"]), None
    if rest := _part(shared, "rest"):
        lattice = Lattice(Cell(**rest), *(shared[k] for k in ("strains", "modes", "compliance")))
        expansion = Expansion(lattice, shared["shifts"], shared["energies"])
    temperatures = np.array([each["temperature"] for each in (blob, *blob["warmer"])])
    constants = [each.constants for each in stations]
    return ThermalCrystal(constants, temperatures, shared["spectrum"], expansion)


def stored_force_constants(
    store: ResultStore, row: dict[str, Any], temperature: float | None = None
) -> tuple[Loaded, float]:
    """Those behind a row's conductivity and their temperature: the coolest, or the nearest."""
    entry = row["properties"]["conductivity"]
    record = store.get("records", entry["key"]) if entry["key"] else None
    blob = record and store.get_blob(record["inputs"]["force_constants"])
    if blob is None:
        raise InputError(f"{row['name']} has no force constants: {entry['reason'] or 'pending'}")
    sampled = [each["temperature"] for each in (blob, *blob.get("warmer", ()))]
    nearest = int(np.abs(np.subtract(sampled, temperature or 0)).argmin())
    return unpack(blob)[nearest], sampled[nearest]


def _pack_station(
    constants: ForceConstants, temperature: float, forces: ForceSet | None
) -> dict[str, Any]:
    parts = {"cell": constants.cell, **constants.orders, "born": constants.born}
    arrays = _named(parts | {"supercell": forces and forces.supercell})
    if forces is not None:
        arrays |= {"displacements": forces.displacements, "forces": forces.forces}
    return {"npz": to_text(arrays), "temperature": temperature}


def _unpack_station(blob: dict[str, Any]) -> Loaded:
    arrays = from_text(blob["npz"])
    cell = Cell(**_part(arrays, "cell"))
    pairs, triplets, quartets = (
        Tensors(**fields) if (fields := _part(arrays, name)) else None
        for name in ("pairs", "triplets", "quartets")
    )
    assert pairs is not None and triplets is not None
    born = BornCharges(**fields) if (fields := _part(arrays, "born")) else None
    constants = ForceConstants(cell, pairs, triplets, born, quartets)
    if "forces" not in arrays:
        return Loaded(constants)
    supercell, samples = (
        Cell(**_part(arrays, "supercell")),
        (arrays["displacements"], arrays["forces"]),
    )
    return Loaded(constants, supercell, ForceSet(cell, supercell, *samples, blob["temperature"]))


def _named(parts: dict[str, Any]) -> dict[str, Any]:
    return {
        f"{name}.{key}": value
        for name, part in parts.items()
        if part is not None
        for key, value in dataclasses.asdict(part).items()
        if value is not None
    }


def _part(arrays: dict[str, np.ndarray], name: str) -> dict[str, Any]:
    return {k.split(".")[1]: each[()] for k, each in arrays.items() if k.startswith(f"{name}.")}
