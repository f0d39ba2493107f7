"""Put a model that train.py wrote into the package, with its record and its error on DFT cells."""

import argparse
import json
from pathlib import Path

import numpy as np
from batches import FAMILY
from sources import dft_cells, record_in_card, ship

from thermaflow.engines.sevennet.potential import Potential
from thermaflow.engines.weights import CORRECTION, EMBEDDED
from thermaflow.physics.anchoring.errors import errors
from thermaflow.potentials.correction import PairCorrection
from thermaflow.potentials.network import Arrays, CompiledNetwork


def against_dft(arrays: Arrays) -> dict[str, float]:
    """Root mean squares on half-Heusler cells that training has not seen: percent, and GPa."""
    cells = dft_cells(FAMILY / "six_cells.extxyz")
    cells = [each for each in cells if np.abs(each.forces).max() > 0.1]
    potential = Potential(CompiledNetwork(arrays), PairCorrection(CORRECTION.arrays()))
    force, pressure = errors(potential.evaluate([each.atoms for each in cells]), cells)
    return {"dft_forces": round(100 * force, 2), "dft_pressure": round(pressure, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    path = parser.parse_args().model
    arrays, record = dict(np.load(path)), json.loads(path.with_suffix(".json").read_text("utf-8"))
    record["validation"] |= against_dft(arrays)
    ship(f"{EMBEDDED}.npz", arrays)
    record_in_card("training", record)
    print(record["validation"])


if __name__ == "__main__":
    main()
