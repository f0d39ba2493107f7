"""From a Nequix file (Koker et al., arXiv:2508.16067) to the arrays of the compiled network.

The file is one line of JSON, then each weight as a .npy array, in the order that is read here.
"""

import io
import json
import re
from collections.abc import Iterator
from itertools import count, product
from typing import Any

import numpy as np
from ase.data import chemical_symbols
from scipy.special import expit, ndtri

from thermaflow.potentials import harmonics
from thermaflow.potentials.kernels.edges import MAX_DEGREE
from thermaflow.potentials.kernels.linear import CHANNEL_MULTIPLE
from thermaflow.potentials.network import Arrays
from thermaflow.potentials.splines import clamped_knots, fit_splines

_DEGREES = range(MAX_DEGREE + 1)


def nequix_arrays(content: bytes) -> Arrays:
    file = io.BytesIO(content)
    config = json.loads(file.readline())
    weights = (np.load(file).astype(float) for _ in count())
    numbers = np.array(config["atomic_numbers"])
    shift = np.zeros(len(chemical_symbols))
    shift[numbers] = next(weights) + config["shift"]
    embedding = np.zeros((len(shift), _padded(len(numbers))), np.float32)
    embedding[numbers, np.arange(len(numbers))] = 1
    # e3nn scales an activation by its mean square over this many quantiles of a normal variable.
    quantiles = ndtri(np.linspace(0, 1, 1_000_003)[1:-1])
    arrays = {
        "cutoff": np.array(config["cutoff"]),
        "layers": np.array(config["n_layers"]),
        "gain": np.array(np.mean(_silu(quantiles) ** 2) ** -0.5),
        "knots": clamped_knots(config["cutoff"]),
        "polynomials": harmonics.polynomials(),
        "numbers": numbers,
        "embedding": embedding,
        "shift": shift,
    }
    hidden = [int(each) for each in re.findall(r"(\d+)x", config["hidden_irreps"])]
    channels = [[len(numbers)], *[hidden] * (config["n_layers"] - 1), hidden[:1]]
    for index in range(config["n_layers"]):
        layer = _layer(weights, config, arrays["knots"], channels[index], channels[index + 1])
        arrays |= {f"{index}.{name}": each for name, each in layer.items()}
    readout = _linear(next(weights)).ravel() * config["scale"]
    return arrays | {"readout": np.tile(readout, (len(shift), 1))}


def _layer(
    weights: Iterator[np.ndarray],
    config: dict[str, Any],
    knots: np.ndarray,
    inputs: list[int],
    outputs: list[int],
) -> Arrays:
    paths = [
        (first, second, result)
        for result, first, second in product(range(len(outputs)), range(len(inputs)), _DEGREES)
        if abs(first - second) <= result <= first + second and (first + second + result) % 2 == 0
    ]
    radial_network = [next(weights) for _ in range(config["radial_mlp_layers"] + 1)]
    send = [_linear(next(weights)) for _ in inputs]
    receive = [_linear(next(weights)) for _ in outputs]
    keep = [_linear(next(weights)) for _ in range(min(len(inputs), len(outputs)))]
    gains = [np.tile(next(weights), 2 * degree + 1) for degree in range(len(outputs))]
    shares = [
        np.full(len(each), 1 / ((2 * degree + 1) ** 2 * len(gains)))
        for degree, each in enumerate(gains)
    ]
    radial = fit_splines(lambda lengths: _radial(lengths, radial_network, config), knots)

    if spare := _padded(inputs[0]) - inputs[0]:  # the first layer has a channel for each element
        send = [np.pad(send[0], (0, spare))]
        keep, receive = (
            [np.pad(each, [(0, spare), (0, 0)]) for each in maps] for maps in (keep, receive)
        )
        by_path = radial.reshape(len(radial), len(paths), -1)
        radial = np.pad(by_path, [(0, 0), (0, 0), (0, spare)]).reshape(len(radial), -1)
    keep += [np.zeros((len(each), 0)) for each in send[len(keep) :]]
    keep += [np.zeros((0, each.shape[1])) for each in receive[len(keep) :]]

    couplings = np.array([harmonics.coupling(*path) for path in paths])
    arrays = {
        "channels": np.array(outputs),
        "paths": np.array(paths),
        "couplings": couplings / np.sqrt(config["avg_n_neighbors"]),
        "radial": radial,
        "norm": np.array([np.concatenate(shares), np.concatenate(gains)], np.float32),
    }
    for name, maps in {"keep": keep, "send": send, "receive": receive}.items():
        for degree in _DEGREES:
            matrix = maps[degree] if degree < len(maps) else np.zeros((0, 0))
            arrays[f"{name}.{degree}"] = matrix.astype(np.float32)
    return arrays


def _radial(lengths: np.ndarray, network: list[np.ndarray], config: dict[str, Any]) -> np.ndarray:
    """Bessel functions under a polynomial envelope, through a small network."""
    cutoff, p = config["cutoff"], config["radial_polynomial_p"]
    x = lengths[:, None] / cutoff
    envelope = 1 - x**p * (1 + p * (1 - x) + p * (p + 1) / 2 * (1 - x) ** 2)
    values = 2 / cutoff**2 * np.sin(np.pi * x * np.arange(1, len(network[0]) + 1)) / x * envelope
    for matrix in network[:-1]:
        values = _silu(values @ matrix)
    return values @ network[-1]


def _linear(weights: np.ndarray) -> np.ndarray:
    return weights / np.sqrt(len(weights))


def _silu(values: np.ndarray) -> np.ndarray:
    return values * expit(values)


def _padded(channels: int) -> int:
    return channels + -channels % CHANNEL_MULTIPLE
