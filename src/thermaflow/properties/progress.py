"""A potential's forces, kept while a long step runs, so that an interruption loses few."""

import time
from collections.abc import Sequence

import numpy as np
from ase import Atoms

from thermaflow.material import structure_digest, to_plain
from thermaflow.records import Evaluate, Evaluation
from thermaflow.storage.arrays import from_text, to_text
from thermaflow.storage.results import ResultStore

SAVING_SECONDS = 5.0  # of computed forces, between two saves


class Progress:
    """Call it in place of `evaluate`. The step asks for the same cells when it starts again."""

    def __init__(self, evaluate: Evaluate, store: ResultStore, step_key: str) -> None:
        self.evaluate, self.store, self.key = evaluate, store, f"progress of {step_key}"
        saved = store.get_blob(self.key)
        # By cell: the forces, then the stress, then a row with the energy.
        self.answers = {} if saved is None else from_text(saved)
        self.unsaved, self.is_stored = 0.0, saved is not None

    def __call__(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        keys = [structure_digest(to_plain(cell)) for cell in cells]
        for key, cell in zip(keys, cells, strict=True):
            if key not in self.answers:
                started = time.monotonic()
                [new] = self.evaluate([cell])
                self.answers[key] = np.vstack([new.forces, new.stress, [new.energy] * 3])
                self.unsaved += time.monotonic() - started
                if self.unsaved >= SAVING_SECONDS:
                    self.store.put_blob(self.key, to_text(self.answers))
                    self.unsaved, self.is_stored = 0.0, True
        rows = (self.answers[key] for key in keys)
        return [Evaluation(c, r[-1, 0], r[:-4], r[-4:-1]) for c, r in zip(cells, rows, strict=True)]

    def discard(self) -> None:
        if self.is_stored:
            self.store.blobs.remove_docs({"blob_uuid": self.key})
