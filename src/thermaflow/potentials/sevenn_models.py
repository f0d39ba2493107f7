"""From a sevenn model to the plain arrays that the compiled network runs on.

Radial functions and harmonics are sampled from sevenn's own modules, in float64.
"""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from ase.data import chemical_symbols
from e3nn.o3 import wigner_3j
from sevenn.nn.convolution import IrrepsConvolution
from sevenn.nn.self_connection import SelfConnectionLinearIntro

from thermaflow.potentials.harmonics import monomials
from thermaflow.potentials.kernels.convolution import MAX_COMPONENTS
from thermaflow.potentials.kernels.edges import HARMONICS, MAX_DEGREE
from thermaflow.potentials.kernels.linear import CHANNEL_MULTIPLE
from thermaflow.potentials.splines import clamped_knots, fit_splines

_LAYER_MODULES = (
    *("self_connection_intro", "self_interaction_1", "convolution"),
    *("self_interaction_2", "self_connection_outro", "equivariant_gate"),
)


def is_convertible(model: Any) -> bool:
    """Whether the model is built like 7net-0 and 7net-l3i5, at any width and depth."""
    layers = _layers(model)
    expected = [
        *("edge_embedding", "onehot_idx_to_onehot", "onehot_to_feature_x"),
        *(f"{index}_{name}" for index in range(len(layers)) for name in _LAYER_MODULES),
        *("reduce_input_to_hidden", "reduce_hidden_to_energy", "rescale_atomic_energy"),
        *("reduce_total_enegy", "force_output"),
    ]
    spherical = model.edge_embedding.spherical
    return (
        list(model._modules) == expected
        and spherical.lmax <= MAX_DEGREE
        and spherical.sph.normalize
        and not any(value.numel() for key, value in model.state_dict().items() if "bias" in key)
        and all(_is_convertible_layer(layer) for layer in layers)
    )


def _is_convertible_layer(layer: dict[str, Any]) -> bool:
    gate = layer["equivariant_gate"].gate
    return (
        type(layer["convolution"]) is IrrepsConvolution
        and type(layer["self_connection_intro"]) is SelfConnectionLinearIntro
        and all(
            irrep == (degree, 1) and degree <= MAX_DEGREE and count % CHANNEL_MULTIPLE == 0
            for irreps in (layer["self_interaction_1"].irreps_in, gate.irreps_out)
            for degree, (count, irrep) in enumerate(irreps)
        )
        and all(
            act.f is torch.nn.functional.silu
            for act in (*gate.act_scalars.acts, *gate.act_gates.acts)
        )
    )


def _layers(model: Any) -> list[dict[str, Any]]:
    count = sum(name.endswith("_convolution") for name in model._modules)
    return [
        {name: model._modules.get(f"{index}_{name}") for name in _LAYER_MODULES}
        for index in range(count)
    ]


@torch.no_grad()
def network_arrays(model: Any) -> dict[str, np.ndarray]:
    """The arrays of a model that `is_convertible`. Those per element go by atomic number."""
    layers = _layers(model)
    # An XPLOR envelope's curvature jumps where it sets in.
    onset = getattr(model.edge_embedding.cutoff_function, "r_on", None)
    knots = clamped_knots(model.cutoff, kink=onset)
    arrays = {
        "cutoff": np.array(model.cutoff),
        "layers": np.array(len(layers)),
        "gain": np.array(layers[0]["equivariant_gate"].gate.act_scalars.acts[0].cst),
        "knots": knots,
        "polynomials": _harmonic_polynomials(model.edge_embedding.spherical),
        **_element_arrays(model),
    }
    for index, layer in enumerate(layers):
        convolution, gate = layer["convolution"], layer["equivariant_gate"].gate
        arrays[f"{index}.channels"] = np.array([count for count, _ in gate.irreps_out])
        arrays[f"{index}.paths"], arrays[f"{index}.couplings"] = _paths(convolution)
        arrays[f"{index}.radial"] = _radial_splines(model.edge_embedding, convolution, knots)
        for name, module in [
            ("keep", "self_connection_intro"),
            ("send", "self_interaction_1"),
            ("receive", "self_interaction_2"),
        ]:
            for degree in range(MAX_DEGREE + 1):
                arrays[f"{index}.{name}.{degree}"] = _matrix(layer[module], degree).astype("f4")
    return arrays


def _in_float64(module: Any) -> Any:
    return deepcopy(module).to("cpu", torch.float64)


def _matrix(module: Any, degree: int) -> np.ndarray:
    """The (input channels, output channels) matrix of one degree of a linear module."""
    linear = module.linear
    rows, columns = (
        np.cumsum([0, *(count * (irrep.l == degree) for count, irrep in irreps)])
        for irreps in (linear.irreps_in, linear.irreps_out)
    )
    matrix = np.zeros((rows[-1], columns[-1]))
    for _, block, weight in linear.weight_views(yield_instruction=True):
        if linear.irreps_in[block.i_in].ir.l == degree:
            i, j = block.i_in, block.i_out
            matrix[rows[i] : rows[i + 1], columns[j] : columns[j + 1]] = (
                block.path_weight * weight.detach().cpu().double().numpy()
            )
    return matrix


def _element_arrays(model: Any) -> dict[str, np.ndarray]:
    types = np.array([model.type_map.get(number, 0) for number in range(len(chemical_symbols))])
    embedding = _matrix(model.onehot_to_feature_x, 0)
    readout = _matrix(model.reduce_input_to_hidden, 0) @ _matrix(model.reduce_hidden_to_energy, 0)
    rescale = _in_float64(model.rescale_atomic_energy)
    scale, shift = (
        np.broadcast_to(values.detach().numpy(), len(embedding))[types]
        for values in (rescale.scale, rescale.shift)
    )
    return {
        "numbers": np.array(sorted(model.type_map)),
        "embedding": embedding[types].astype(np.float32),
        "readout": np.outer(scale, readout),
        "shift": shift,
    }


def _harmonic_polynomials(spherical: Any) -> np.ndarray:
    directions = np.random.default_rng(0).normal(size=(10 * HARMONICS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    harmonics = spherical(torch.from_numpy(directions)).numpy()
    polynomials = np.linalg.lstsq(monomials(directions), harmonics)[0]
    return np.pad(polynomials, [(0, 0), (0, HARMONICS - polynomials.shape[1])])


def _paths(convolution: Any) -> tuple[np.ndarray, np.ndarray]:
    """Degrees and coupling coefficients of the paths, in the order of weights and outputs."""
    product = convolution.convolution
    paths = np.empty((len(product.instructions), 3), np.int64)
    couplings = np.zeros((len(paths), *[MAX_COMPONENTS] * 3))
    for index, path in enumerate(product.instructions):
        paths[index] = degrees = (
            product.irreps_in1[path.i_in1].ir.l,
            product.irreps_in2[path.i_in2].ir.l,
            product.irreps_out[path.i_out].ir.l,
        )
        coupling = wigner_3j(*degrees, dtype=torch.float64).numpy() * path.path_weight
        i, j, k = coupling.shape
        couplings[index, :k, :i, :j] = coupling.transpose(2, 0, 1)
    return paths, couplings / convolution.denominator.item()


def _radial_splines(embedding: Any, convolution: Any, knots: np.ndarray) -> np.ndarray:
    def weights(given: np.ndarray) -> np.ndarray:
        lengths = torch.from_numpy(given)
        basis = _in_float64(embedding.basis_function)(lengths)
        envelope = embedding.cutoff_function(lengths)[:, None]
        return _in_float64(convolution.weight_nn)(basis * envelope).numpy()

    return fit_splines(weights, knots)
