"""The package's network in torch, for batches of one fixed size."""

from itertools import product
from math import factorial

import numpy as np
import torch
from scipy.interpolate import BSpline
from torch import Tensor
from torch_convolution import Convolve, Edges, OnGpu, OnProcessor

from thermaflow.potentials.kernels.edges import HARMONICS, POWERS, SPLINES
from thermaflow.potentials.network import Arrays

Tensors = dict[str, Tensor]


class TorchNetwork:
    def __init__(self, arrays: Arrays, atoms: int, device: str) -> None:
        self.gain = float(arrays["gain"])
        breaks, pieces = _spline_pieces(arrays["knots"])
        derived = {"breaks": breaks, "pieces": pieces, "products": _products(arrays["polynomials"])}
        derived["radii"] = arrays.get("radii", np.full(len(arrays["shift"]), 1e3))
        self.tensors = {
            name: torch.tensor(each, dtype=torch.float32, device=device)
            for name, each in (arrays | derived).items()
        }
        self.layers, channels = [], [arrays["embedding"].shape[1]]
        kind = OnGpu if device == "cuda" else OnProcessor
        for index in range(arrays["layers"]):
            paths = kind(channels, arrays[f"{index}.paths"], arrays[f"{index}.couplings"], atoms)
            channels = arrays[f"{index}.channels"].tolist()
            self.layers.append((paths, channels))

    def __call__(self, batch: Tensors, vectors: Tensor) -> Tensor:
        """Atomic energies in eV."""
        own = self.tensors
        by_element = torch.zeros(len(batch["numbers"]), len(own["shift"]), device=vectors.device)
        by_element.scatter_(1, batch["numbers"][:, None].long(), 1.0)
        geometry, edges = self._describe(batch, vectors)
        features = [(by_element @ own["embedding"])[:, None]]
        for index in range(len(self.layers)):
            features = self._layer(index, features, geometry, edges)
        return (by_element @ own["readout"] * features[0][:, 0]).sum(1) + by_element @ own["shift"]

    def _layer(self, index: int, features: list[Tensor], geometry: Tensor, edges: Edges) -> list:
        own, (paths, channels) = self.tensors, self.layers[index]
        sent = torch.cat([(x @ own[f"{index}.send.{d}"]).flatten() for d, x in enumerate(features)])
        gathered = Convolve.apply(paths, edges, geometry, sent, own[f"{index}.radial"])
        raw = []
        for d, part in enumerate(gathered.split(paths.sizes(paths.results))):
            raw.append(part.view(paths.atoms, 2 * d + 1, -1) @ own[f"{index}.receive.{d}"])
            if d < len(features):
                raw[d] = raw[d] + features[d] @ own[f"{index}.keep.{d}"]
        if (norm := own.get(f"{index}.norm")) is not None:
            rows = torch.cat([each.flatten(1) for each in raw], 1)
            rows = rows * norm[1] * (rows.square() @ norm[0] + 1e-12).rsqrt()[:, None]
            parts = rows.split([each[0].numel() for each in raw], 1)
            raw = [part.reshape(each.shape) for part, each in zip(parts, raw, strict=True)]
        scalars, *gates = (self.gain * torch.nn.functional.silu(raw[0])).split(channels, 2)
        return [scalars.contiguous(), *(x * gate for x, gate in zip(raw[1:], gates, strict=True))]

    def _describe(self, batch: Tensors, vectors: Tensor) -> tuple[Tensor, Edges]:
        own = self.tensors
        lengths = vectors.norm(dim=1, keepdim=True)
        unit = vectors / lengths
        second = (unit[:, :, None] * unit[:, None]).flatten(1)
        third = (second[:, :, None] * unit[:, None]).flatten(1)
        harmonics = torch.cat([second, third], 1) @ own["products"]
        with torch.no_grad():
            radii = own["radii"][batch["numbers"]]
            reaches = (radii[batch["receivers"]] + radii[batch["senders"]])[:, None]
            near = lengths < torch.minimum(reaches, own["cutoff"])
            spans = torch.bucketize(lengths[:, 0], own["breaks"][1:-1], right=True)
            offsets, pieces = lengths - own["breaks"][spans][:, None], own["pieces"][:, spans]
            splines = pieces[-1]
            for order in reversed(range(SPLINES - 1)):
                splines = torch.addcmul(pieces[order], splines, offsets)
            values, slopes = (splines * near).chunk(2, 1)
            power = (lengths / reaches).clamp(max=1) ** 12
            fade, d_fade = (1 - power) ** 4, -48 * (1 - power) ** 3 * power / lengths
            rows = torch.cat([harmonics, values * fade, slopes * fade + values * d_fade], 1)
            first = torch.where(near[:, 0], spans, -1).int()
        geometry = torch.cat([lengths, harmonics[:, 1:]], 1)
        return geometry, Edges(batch["bounds"], batch["senders"], rows, first)


def _spline_pieces(knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The breaks, and Taylor coefficients (orders, spans, B-splines then slopes) at each."""
    breaks = np.unique(knots)
    basis = BSpline(knots, np.eye(len(knots) - SPLINES), SPLINES - 1)
    spans = np.arange(len(breaks) - 1)[:, None]
    slopes = [basis(breaks[:-1], n)[spans, spans + np.arange(SPLINES)] for n in range(SPLINES + 1)]
    return breaks, np.array([np.hstack(slopes[n : n + 2]) / factorial(n) for n in range(SPLINES)])


def _products(polynomials: np.ndarray) -> np.ndarray:
    """The harmonics in terms of u⊗u and u⊗u⊗u."""
    factors = [*product(range(3), repeat=2), *product(range(3), repeat=3)]
    found = np.zeros((len(factors), HARMONICS))
    for powers, row in zip(POWERS, polynomials, strict=True):
        found[factors.index(tuple(np.repeat(range(3), powers)))] = row
    return found
