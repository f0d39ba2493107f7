"""sevenn's own model: the path for architectures that the kernels do not cover."""

from __future__ import annotations

import pickle
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ase.data import chemical_symbols
from sevenn import _keys as keys
from sevenn.checkpoint import SevenNetCheckpoint

from thermaflow.errors import InputError
from thermaflow.potentials.graph import Graph

# sevenn's checkpoints hold NumPy values, saved under the module names of NumPy 1 or 2.
_NUMPY_GLOBALS: list[Any] = [
    np.ndarray,
    np.dtype,
    *(type(np.dtype(code)) for code in ("f4", "f8", "i4", "i8", "U")),
    *(
        (function, f"numpy.{core}.multiarray.{function.__name__}")
        for function in (np.empty(0).__reduce__()[0], np.int64().__reduce__()[0])
        for core in ("core", "_core")
        if callable(function)
    ),
]


def read_model(path: Path) -> Any:
    """The sevenn model in a checkpoint file."""
    try:
        # sevenn would run any code in the file, so torch's restricted reader goes first.
        with torch.serialization.safe_globals(_NUMPY_GLOBALS):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError) as error:
        raise InputError(f"{path} is damaged, or holds more than weights and settings") from error
    if not (isinstance(content, dict) and {"config", "model_state_dict"} <= content.keys()):
        raise InputError(f"{path} is not a SevenNet checkpoint: it lacks settings or weights")
    return SevenNetCheckpoint(path).build_model()


class SevennNetwork:
    """A copy of a sevenn model, run by torch."""

    batch_edges = 1000  # 7net-l3i5 holds up to 1 MB an edge for its backward pass

    def __init__(self, model: Any) -> None:
        if model.modal_map:
            raise InputError("SevenNet models with several fidelities are not supported")
        self.radii = np.full(len(chemical_symbols), model.cutoff / 2)
        self.numbers = frozenset(model.type_map)
        self._model = deepcopy(model).to("cpu").eval().requires_grad_(False)
        # Sums over atoms and edges are left to the graph, which takes them in float64.
        self._model.delete_module_by_key("reduce_total_enegy")
        self._model.delete_module_by_key("force_output")
        self._model.set_is_batch_data(False)
        self._model.eval_type_map = True

    @torch.enable_grad()
    def __call__(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        """Atomic energies in eV, and their sum's gradient with respect to the edge vectors."""
        vectors = torch.tensor(graph.vectors, dtype=torch.float32)
        numbers, ends = (
            torch.tensor(indices, dtype=torch.int64)
            for indices in (graph.numbers, np.stack([graph.receivers, graph.senders]))
        )
        inputs = {
            keys.ATOMIC_NUMBERS: numbers,
            keys.EDGE_IDX: ends,
            keys.EDGE_VEC: vectors.requires_grad_(),
        }
        energies = self._model(inputs)[keys.ATOMIC_ENERGY].ravel()
        (d_vectors,) = torch.autograd.grad(energies.sum(), vectors)
        return energies.detach().double().numpy(), d_vectors.double().numpy()
