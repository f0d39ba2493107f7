"""Write into the model card how much each element widens `kappa_interval`.

It is 0 for most. It is 1 for an element on whose forces the teachers differ twice as much as
usual, or that has a tenth of the usual number of training cells.
"""

import pickle

import numpy as np
import pandas as pd
from sources import WORK, record_in_card


def main() -> None:
    rows = []
    for path in sorted(WORK.glob("cells-*.pickle")):
        for (first, _), (second, _) in pickle.loads(path.read_bytes()):
            if (size := np.linalg.norm(first.forces)) > 0.15 * len(first.atoms) ** 0.5:
                gap = np.linalg.norm(first.forces - second.forces) / size
                rows += [(symbol, gap) for symbol in set(first.atoms.symbols)]
    gaps = pd.DataFrame(rows, columns=["element", "gap"]).groupby("element")["gap"]
    disputed = np.log2(gaps.median() / gaps.median().median()).clip(lower=0)
    rare = np.log10(gaps.size().median() / gaps.size()).clip(lower=0)
    record_in_card("element_doubt", np.hypot(disputed, rare).round(2).to_dict())


if __name__ == "__main__":
    main()
