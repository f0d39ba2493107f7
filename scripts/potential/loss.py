"""What training minimises, where its labels come from, and how a model is scored against them.

A pair is a centre plus a disturbance, and the centre less it. Its odd part holds the harmonic and
elastic response, and its even part the cubic one.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_network import Tensors, TorchNetwork

FORCE_WEIGHTS, VIRIAL_WEIGHTS = (1.0, 1.0), (0.65, 0.3)  # odd and even
ENERGY_WEIGHT, BINDING_WEIGHT = 0.75, 6.0  # per eV/atom
OPENED = 0.12  # in the logarithm of the volume
FLOOR = 0.12  # eV/Å and eV; a smaller response counts as this large
STEEPEST = 40  # eV/Å


class Answers(NamedTuple):
    energies: Tensor  # (2, pairs), per atom
    forces: Tensor  # (2, atoms, 3)
    virials: Tensor  # (2, pairs, 9), per atom


def mean_by_pair(values: Tensor, batch: Tensors) -> Tensor:
    """From (sides, atoms, n) to (sides, pairs, n)."""
    sums = values.new_zeros(len(values), len(batch["sizes"]), values.shape[2])
    return sums.index_add(1, batch["owners"], values) / batch["sizes"][:, None]


def answers(batch: Tensors, energies: Tensor, d_vectors: Tensor) -> Answers:
    """From atomic energies, and their sum's gradient along the edges."""
    count, receivers = len(energies), batch["receivers"]
    forces = energies.new_zeros(count, 3).index_add(0, receivers, d_vectors)
    forces = forces.index_add(0, batch["senders"], -d_vectors)
    outer = (batch["vectors"][:, :, None] * d_vectors[:, None]).flatten(1)
    virials = energies.new_zeros(count, 9).index_add(0, receivers, outer)
    virials = mean_by_pair(virials.view(2, -1, 9), batch).unflatten(2, (3, 3))
    return Answers(
        mean_by_pair(energies.view(2, -1, 1), batch)[..., 0],
        forces.view(2, -1, 3),
        (virials + virials.mT).flatten(2) / 2,
    )


def evaluate(network: TorchNetwork, batch: Tensors) -> Answers:
    vectors = batch["vectors"].detach().requires_grad_()
    energies = network(batch, vectors)
    return answers(batch, energies.detach(), *torch.autograd.grad(energies.sum(), vectors))


def label(teachers: list[TorchNetwork], share: float, batch: Tensors) -> None:
    """Fill in what DFT has not given. `share` is the first teacher's."""
    first, second = (evaluate(each, batch) for each in teachers)
    owners, other = batch["owners"], torch.where(batch["disputed"], 0, 1 - share)
    # The first teacher's energies share the Materials Project's zero.
    energies = second.energies - (second.energies - first.energies).mean(0)
    taught, forces_taught, stress_taught = batch["taught"]
    for name, wanted, value in (
        ("energies", taught, first.energies.lerp(energies, other)),
        (
            "forces",
            forces_taught[owners, None],
            first.forces.lerp(second.forces, other[owners, None]),
        ),
        ("virials", stress_taught[:, None], first.virials.lerp(second.virials, other[:, None])),
    ):
        batch[name].copy_(torch.where(wanted, value, batch[name]))
    gap, size = (
        mean_by_pair(each.abs(), batch).mean((0, 2))
        for each in (first.forces - second.forces, first.forces)
    )
    steep = mean_by_pair((first.forces.abs() > STEEPEST).float(), batch).sum((0, 2)) > 0
    batch["weights"] *= ~taught | ((gap < 0.02 + 0.5 * size) & ~steep)


def odd_and_even(values: Tensor) -> Tensor:
    return torch.stack([values[0] - values[1], values[0] + values[1]]) / 2


def compared(found: Answers, batch: Tensors) -> tuple[Answers, Answers]:
    """The odd and even parts of the errors and of the labels. A label that is NaN is left out."""
    wanted = [
        torch.where(batch[name].isnan(), each.detach(), batch[name])
        for name, each in found._asdict().items()
    ]
    errors = (odd_and_even(a - b) for a, b in zip(found, wanted, strict=True))
    return Answers(*errors), Answers(*map(odd_and_even, wanted))


def loss(found: Answers, batch: Tensors) -> Tensor:
    """Linear in each error, relative to the size of the response."""
    errors, wanted = compared(found, batch)

    def length(values: Tensor, size: Tensor) -> Tensor:
        return (values.square().sum(-1) + (0.01 * size) ** 2).sqrt() / size**0.8

    force_size = mean_by_pair(wanted.forces.square(), batch).sum((0, 2)).sqrt() + FLOOR
    forces = mean_by_pair(length(errors.forces, force_size[batch["owners"]])[..., None], batch)
    odd, even = wanted.virials.norm(dim=2)
    virials = length(errors.virials, odd + 0.2 * even + FLOOR)
    total = ENERGY_WEIGHT * (errors.energies[1] ** 2 + 0.01**2).sqrt()
    for part in (0, 1):
        total = (
            total + FORCE_WEIGHTS[part] * forces[part, :, 0] + VIRIAL_WEIGHTS[part] * virials[part]
        )
    # Between cells of very different volumes, the energy holds what binds layers and molecules.
    gap = ((2 * errors.energies[0]) ** 2 + 0.003**2).sqrt()
    total = total + BINDING_WEIGHT * (batch["opening"] > OPENED) * gap
    # One cell in a steep corner must not outweigh the rest.
    return (batch["weights"] * (batch["sizes"] / 10).sqrt() * total.log1p()).sum()


def misses(found: Answers, batch: Tensors) -> Tensors:
    """By pair. Forces and the odd virial are in percent, and the rest in meV per atom."""
    errors, wanted = compared(found, batch)
    wrong, right = (mean_by_pair(x.forces.square(), batch).sum(2).sqrt() for x in (errors, wanted))
    forces = torch.where(right[0] > 0.15, 100 * wrong / right, torch.nan)
    table = {
        "odd_forces": forces[0],
        "even_forces": forces[1],
        "odd_virial": 100 * errors.virials[0].norm(dim=1) / wanted.virials[0].norm(dim=1),
        "even_virial": 1000 * errors.virials[1].norm(dim=1),
        "energy": 1000 * errors.energies[1].abs(),
    }
    return {name: each[batch["weights"] > 0] for name, each in table.items()}
