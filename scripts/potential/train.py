"""Train the embedded model on disturbed crystals, which the teachers label as it goes.

It runs on a CUDA GPU if torch finds one, and else on the processor. The rate runs in a straight
line between the two given. A run goes on from --start, a model's .npz file, and writes --out with
its record beside it; ship.py puts that in the package.
"""

import argparse
import json
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from batches import Stream, batches
from loss import answers, evaluate, label, loss, misses
from sources import TEACHERS, WORK, teacher_arrays
from stacked_soap import StackedSoap
from student import WAVES, radial_waves, starting_arrays
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torch_network import Tensors, TorchNetwork

from thermaflow.potentials.network import Arrays

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NUDGE = 1e-3  # Å; see thermaflow.potentials.gradients
REFRESH, WARM_UP = 40, 300  # steps
REMEMBERED = 2000  # batches, from which the repeats are drawn
VALIDATION_ATOMS = 32768


class Trainer:
    """Works on the tensors of `batch`, which the caller refills."""

    def __init__(self, arrays: Arrays, batch: Tensors) -> None:
        self.start, self.batch = arrays, batch
        self.network = TorchNetwork(arrays, len(batch["numbers"]), DEVICE)
        tensors = self.network.tensors
        self.waves = tensors["shift"].new_tensor(radial_waves(arrays["knots"]))
        self.rate, self.typical_size = torch.zeros(2, device=DEVICE)
        self.sizes: dict[str, Tensor] = {}
        by_shape = defaultdict(list)
        for name, each in tensors.items():
            if name.endswith("radial"):
                strength = each[12:].square().mean(0).sqrt()
                self.sizes[name] = 0.25 * (0.3 + 0.7 * strength / strength.mean())
                by_shape[WAVES, each.shape[1]].append(name)
            elif each.numel() and (
                name in ("embedding", "readout", "shift")
                or any(part in name for part in ("keep", "send", "receive"))
            ):
                self.sizes[name] = each.new_tensor(0.05) if name == "shift" else each.std()
                by_shape[len(each), each.numel() // len(each)].append(name)
        self.weights = {name: tensors[name].requires_grad_() for name in self.sizes}
        self.groups = [(n, StackedSoap((len(n), *shape), DEVICE)) for shape, n in by_shape.items()]
        self._pool = ThreadPoolExecutor(1)
        self._axes: Future | None = None

    def arrays(self) -> Arrays:
        return self.start | {name: x.detach().cpu().numpy() for name, x in self.weights.items()}

    def gradients(self) -> Tensors:
        batch, weights = self.batch, list(self.weights.values())
        factors = batch["weights"][batch["owners"]].repeat(2)
        vectors = batch["vectors"].detach().requires_grad_()
        energies = self.network(batch, vectors)
        d_vectors, *before = torch.autograd.grad(energies, [vectors, *weights], factors)
        found = energies.detach().requires_grad_(), d_vectors.requires_grad_()
        d_energies, uphill = torch.autograd.grad(loss(answers(batch, *found), batch), found)
        step = NUDGE / (uphill.square().mean().sqrt() + 1e-12)
        nudged = self.network(batch, batch["vectors"] + step * uphill)
        after = torch.autograd.grad(nudged, weights, factors + step * d_energies)
        return {n: (a - b) / step for n, a, b in zip(self.weights, after, before, strict=True)}

    def step(self) -> None:
        gradients = self.gradients()
        size = gradients["embedding"].norm().nan_to_num(torch.inf)
        typical = torch.where(self.typical_size > 0, self.typical_size, size)
        limit = torch.minimum(size, 1.5 * typical)
        self.typical_size.copy_(typical.lerp(limit, 0.02))
        for name in gradients:
            if name.endswith("radial"):
                gradients[name] = self.waves.T @ gradients[name] * self.sizes[name]
        with torch.no_grad():
            for names, optimiser in self.groups:
                stack = torch.stack([gradients[n].reshape(len(gradients[n]), -1) for n in names])
                changes = self.rate * optimiser.step((stack * (limit / size)).nan_to_num(0, 0, 0))
                for name, change in zip(names, changes, strict=True):
                    change = self.waves @ change if name.endswith("radial") else change
                    weights = self.weights[name]
                    weights.addcmul_(change.view(weights.shape), self.sizes[name], value=-1)

    def refresh(self) -> None:
        """Take up the eigenvectors that the processor has found meanwhile, and ask for the next."""
        if self._axes:
            for (_, optimiser), axes in zip(self.groups, self._axes.result(), strict=True):
                optimiser.turn(axes)
        moments = [[m.to("cpu", copy=True) for m in each.moments] for _, each in self.groups]
        self._axes = self._pool.submit(
            lambda: [[torch.from_numpy(np.linalg.eigh(m.numpy())[1]) for m in ms] for ms in moments]
        )

    def scores(self, validation: list[Tensors]) -> dict[str, float]:
        """Median errors against the teachers."""
        found = [misses(evaluate(self.network, each), each) for each in validation]
        medians = {name: torch.cat([each[name] for each in found]).nanmedian() for name in found[0]}
        return {name: round(each.item(), 2) for name, each in medians.items()}


class Fresh(IterableDataset):
    def __init__(self, stream: Stream, atoms: int, seed: int) -> None:
        self.stream, self.atoms, self.seed = stream, atoms, seed

    def __iter__(self) -> Iterator[Arrays]:
        worker = get_worker_info()
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        return batches(self.stream.pairs(rng), self.atoms)


def replayable(work: Callable[[], None]) -> Callable[[], None]:
    """On a GPU, `work` as a CUDA graph: it has thousands of small kernels."""
    if DEVICE == "cpu":
        return work
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        work()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="relaxed"):
        work()
    return graph.replay


def on_device(batch: Arrays) -> Tensors:
    return {name: torch.tensor(each, device=DEVICE) for name, each in batch.items()}


def train(args: argparse.Namespace, stream: Stream) -> None:
    record = args.start and args.start.with_suffix(".json")
    runs = json.loads(record.read_text("utf-8"))["runs"] if record and record.exists() else []
    data = Fresh(stream, args.atoms, len(runs))
    fresh = iter(DataLoader(data, None, num_workers=args.workers, collate_fn=dict))
    teachers = [TorchNetwork(teacher_arrays(name), args.atoms, DEVICE) for name in TEACHERS]
    kept_back = batches(stream.pairs(np.random.default_rng(0), validation=True), args.atoms)
    validation = list(map(on_device, islice(kept_back, VALIDATION_ATOMS // args.atoms)))
    for each in validation:
        label(teachers, args.share, each)
    batch = on_device(next(fresh))
    trainer = Trainer(dict(np.load(args.start)) if args.start else starting_arrays(), batch)
    print("start", trainer.scores(validation), flush=True)
    teach = replayable(partial(label, teachers, args.share, batch))
    teach()
    learn = replayable(trainer.step)
    seen: deque[Tensors] = deque(maxlen=REMEMBERED)
    rng, started = np.random.default_rng(len(runs)), time.monotonic()
    for step in range(1, args.steps + 1):
        is_new = (step - 1) % args.repeats == 0
        source = on_device(next(fresh)) if is_new else seen[rng.integers(len(seen))]
        for name, each in source.items():
            batch[name].copy_(each)
        if is_new:
            teach()
            seen.append({name: each.clone() for name, each in batch.items()})
        rate = float(np.interp(step, [0, args.steps], args.rates))
        trainer.rate.fill_(rate * min(1, step / WARM_UP) ** 2)
        learn()
        if step % REFRESH == 0 or step in (4, 8):
            trainer.refresh()
        if step % args.every == 0 or step == args.steps:
            run = {"steps": step, "rates": [args.rates[0], round(rate, 6)]}
            run |= {name: getattr(args, name) for name in ("atoms", "repeats", "share")}
            run |= {
                "crystals": len(stream.crystals),
                "minutes": round((time.monotonic() - started) / 60, 2),
            }
            run["on"] = torch.cuda.get_device_name() if DEVICE == "cuda" else "a processor"
            found = {"runs": [*runs, run], "validation": trainer.scores(validation)}
            np.savez(args.out, **trainer.arrays())
            args.out.with_suffix(".json").write_text(json.dumps(found, indent=1) + "\n", "utf-8")
            print(step, run["minutes"], found["validation"], flush=True)


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--rates", type=float, nargs=2, required=True)
    parser.add_argument("--atoms", type=int, default=4096, help="in a step; a multiple of 16")
    parser.add_argument("--repeats", type=int, default=2, help="steps for each new batch")
    parser.add_argument("--share", type=float, default=0.65, help="of the first teacher")
    parser.add_argument("--start", type=Path)
    parser.add_argument("--out", type=Path, default=WORK / "model.npz")
    parser.add_argument("--every", type=int, default=2000, help="steps between checkpoints")
    parser.add_argument("--workers", type=int, default=1, help="that make the batches")
    return parser


if __name__ == "__main__":
    torch.autograd.set_multithreading_enabled(False)  # numba launches from one thread
    train(arguments().parse_args(), Stream())
