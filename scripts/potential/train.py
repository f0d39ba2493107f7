"""Train the embedded model on the cells of training_cells.py and on our DFT cells.

The rate runs in a straight line between the two given. A run goes on from --start, which is a
state that this script wrote, or a model's .npz file. --ship puts the result in the package.
"""

import argparse
import pickle
import time
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from loss import Pair, misses, slopes
from sources import HERE, WORK, composition, dft_cells, record_in_card, ship
from student import WAVES, radial_waves, starting_arrays
from training_cells import mean_label

from thermaflow.engines.sevennet.potential import Potential
from thermaflow.engines.weights import CORRECTION, EMBEDDED
from thermaflow.physics.anchoring.errors import errors
from thermaflow.potentials.correction import PairCorrection
from thermaflow.potentials.gradients import Slopes, loss_gradient
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.network import Arrays, CompiledNetwork
from thermaflow.potentials.optimiser import Soap
from thermaflow.records import Evaluation

BATCH_ATOMS = 90
FAMILY_COPIES, ELASTIC_COPIES = 8, 200  # of each DFT pair in an epoch
OPENED_COPIES = 8
VALIDATION_PAIRS = 500
FAMILY = HERE.parent / "half_heusler"


def read_pairs() -> tuple[list[Pair], list[Pair]]:
    """For training, and those of one compound in a hundred for validation."""
    split: tuple[list[Pair], list[Pair]] = [], []
    by_dft = {composition(pair[0].atoms) for pair in elastic_pairs()}
    for path in sorted(WORK.glob("cells-*.pickle")):
        for teachers in pickle.loads(path.read_bytes()):
            pair = [mean_label(*each) for each in zip(*teachers, strict=True)]
            counts = composition(pair[0].atoms)
            if counts in by_dft:
                trusted = np.nan if counts in ((("Rb", 1),), (("Cs", 1),)) else 1
                pair = [
                    replace(c, forces=c.forces * trusted, stress=c.stress * np.nan) for c in pair
                ]
            split[len(counts) > 1 and zlib.crc32(repr(counts).encode()) % 100 == 0].extend(
                [pair] * (OPENED_COPIES if "opened" in path.name else 1)
            )
    return split


def elastic_pairs() -> list[Pair]:
    """Without energies, since GPAW's have another zero."""
    cells = {
        (composition(each.atoms), each.atoms.info["name"]): replace(each, energy=np.nan)
        for each in dft_cells(HERE / "elastic_cells.extxyz")
    }
    names = [("squeezed", "stretched"), ("tall", "flat"), ("sheared", "rest"), ("displaced",) * 2]
    return [
        [cells[counts, first], cells[counts, second]]
        for counts, name in cells
        for first, second in names
        if name == first
    ]


def family_pairs() -> list[Pair]:
    """Each PBEsol cell less the correction, paired with itself."""
    correction, pairs = PairCorrection(CORRECTION.arrays()), []
    for cell in dft_cells(FAMILY / "dft_cells" / "*.extxyz"):
        graph = Graph.of(cell.atoms, correction.radii)
        [added] = graph.evaluations(*correction(graph))
        forces, stress = cell.forces - added.forces, cell.stress - added.stress
        pairs.append([Evaluation(cell.atoms, np.nan, forces, stress)] * 2)
    return pairs


def scores(arrays: Arrays, pairs: Sequence[Pair]) -> dict[str, float]:
    """Median errors against the teachers, then root mean squares on held-back DFT cells."""
    network = CompiledNetwork(arrays)
    evaluate = Potential(network).evaluate
    table = pd.DataFrame(misses(evaluate([each.atoms for each in pair]), pair) for pair in pairs)
    cells = dft_cells(FAMILY / "six_cells.extxyz")
    cells = [each for each in cells if np.abs(each.forces).max() > 0.1]
    corrected = Potential(network, PairCorrection(CORRECTION.arrays()))
    force, pressure = errors(corrected.evaluate([each.atoms for each in cells]), cells)
    found = table.median().to_dict() | {"dft_forces": 100 * force, "dft_pressure": pressure}
    return {name: round(each, 2) for name, each in found.items()}


class Trainer:
    """Holds the weights, their running mean and the optimiser's state."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = {name: each.copy() for name, each in arrays.items()}
        self.waves = radial_waves(arrays["knots"])
        self.sizes: dict[str, np.ndarray] = {}
        self.optimisers = {}
        for name, each in arrays.items():
            if name.endswith("radial"):
                strength = np.sqrt(np.mean(each[12:] ** 2, axis=0))
                self.sizes[name] = 0.25 * (0.3 + 0.7 * strength / strength.mean())
                self.optimisers[name] = Soap((WAVES, each.shape[1]))
            elif each.size and (
                name in ("embedding", "readout", "shift")
                or any(part in name for part in ("keep", "send", "receive"))
            ):
                self.sizes[name] = np.float32(0.05 if name == "shift" else each.std())
                self.optimisers[name] = Soap(each.reshape(len(each), -1).shape)
        self.mean = {name: self.arrays[name].copy() for name in self.sizes}
        self.typical_size = 0.0  # of a batch's gradient
        self.runs: list[dict[str, object]] = []

    def step(
        self, batches: Sequence[Sequence[Pair]], rate: float, static: float, pool: Executor
    ) -> None:
        network = CompiledNetwork(self.arrays)

        def gradient(pairs: Sequence[Pair]) -> Arrays:
            def of_batch(found: list[Evaluation]) -> list[Slopes]:
                answers = zip(found[::2], found[1::2], strict=True)
                return [
                    each
                    for both in zip(answers, pairs, strict=True)
                    for each in slopes(*both, static)
                ]

            graphs = [Graph.of(cell.atoms, network.radii) for pair in pairs for cell in pair]
            return loss_gradient(network, Graph.join(graphs), of_batch)

        gradients = []
        for each in pool.map(gradient, batches):
            # One cell in a steep corner must not outweigh the rest.
            if np.isfinite(size := float(np.linalg.norm(each["embedding"]))):
                self.typical_size = self.typical_size or size
                limit = min(size, 2 * self.typical_size)
                gradients.append((np.float32(limit / size), each))
                self.typical_size += 0.02 * (limit - self.typical_size)

        def update(name: str) -> None:
            total = sum(factor * each[name] for factor, each in gradients)
            weights, size = self.arrays[name], self.sizes[name]
            if name.endswith("radial"):
                change = self.waves @ self.optimisers[name].step(self.waves.T @ total * size)
            else:
                change = self.optimisers[name].step(total.reshape(len(total), -1))
            weights -= np.float32(rate) * size * change.reshape(weights.shape)
            self.mean[name] += np.float32(0.01) * (weights - self.mean[name])

        list(pool.map(update, sorted(self.sizes, key=lambda name: -self.arrays[name].size)))


def batches_of(pairs: Sequence[Pair], seed: int) -> Iterator[list[Pair]]:
    rng, batch = np.random.default_rng(seed), []
    while True:
        for index in rng.permutation(len(pairs)):
            batch.append(pairs[index])
            if sum(2 * len(pair[0].atoms) for pair in batch) >= BATCH_ATOMS:
                yield batch
                batch = []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--rates", type=float, nargs=2, required=True)
    parser.add_argument("--static", type=float, default=1.0, help="see loss.slopes")
    parser.add_argument("--batches", type=int, default=4, help="in a step")
    parser.add_argument("--start", type=Path)
    parser.add_argument("--out", type=Path, default=WORK / "state.pickle")
    parser.add_argument("--every", type=int, default=1000, help="steps between checkpoints")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--ship", action="store_true")
    args = parser.parse_args()
    pairs, validation = read_pairs()
    validation = validation[:: len(validation) // VALIDATION_PAIRS + 1]
    if resumed := args.start and args.start.suffix != ".npz":
        trainer = pickle.loads(args.start.read_bytes())
    else:
        trainer = Trainer(dict(np.load(args.start)) if args.start else starting_arrays())
    dft = FAMILY_COPIES * family_pairs() + ELASTIC_COPIES * elastic_pairs()
    batches = batches_of(pairs + dft, len(trainer.runs))
    trainer.runs.append({})
    started = time.process_time()
    with ThreadPoolExecutor(args.threads) as pool:
        for step in range(1, args.steps + 1):
            rate = np.interp(step, [0, args.steps], args.rates) * min(1, resumed or step / 50)
            trainer.step([next(batches) for _ in range(args.batches)], rate, args.static, pool)
            if step % args.every and step < args.steps:
                continue
            model = trainer.arrays | trainer.mean
            trainer.runs[-1] = {
                "steps": step,
                "rates": [args.rates[0], round(float(rate), 6)],
                "static": args.static,
                "batches": args.batches,
                "pairs": len(pairs),
                "core_minutes": round((time.process_time() - started) / 60, 1),
            }
            args.out.write_bytes(pickle.dumps(trainer))
            np.savez(args.out.with_suffix(".npz"), **model)
            found = scores(model, validation)
            print(time.strftime("%X"), trainer.runs[-1], found, flush=True)
    if args.ship:
        ship(f"{EMBEDDED}.npz", model)
        record_in_card("training", {"runs": trainer.runs, "validation": found})


if __name__ == "__main__":
    main()
