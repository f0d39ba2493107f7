"""The trees of every feature subset at once.

For one bootstrap sample, a node's best split on a feature is the same in every subset that has
the feature. So each node is split once on all features, which are then ranked by gain. The
subsets that reach a node all contain some features (`required`), may contain others (`free`)
and lack the rest. Those that contain the best feature follow it, those of the remainder that
contain the second best follow that, and so on. Only branches with a held-out row are grown.

Sets of rows and of features are bit masks.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

TIE = 1e-7  # scikit-learn does not split between values this close
# Labels are rounded to whole numbers up to this. Sums are then exact, so equal gains are
# equal, and it is chance that chooses between them, as in scikit-learn, and not rounding.
LABEL_STEPS = 2.0**30
SHUFFLES = 256
SLOTS_PER_ROW = 256  # of the table of nodes; a node that loses its slot is split again
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)

_inlined = njit(inline="always", error_model="numpy")


@dataclass(frozen=True)
class TreeShape:
    """Hyperparameters, under the names that scikit-learn gives them."""

    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_features: float = 1.0


FULLY_GROWN = TreeShape()


def predict_forests(
    X: np.ndarray,
    y: np.ndarray,
    counts: np.ndarray,
    new: np.ndarray,
    shape: TreeShape = FULLY_GROWN,
    seed: int = 0,
    every_subset: bool = False,
) -> np.ndarray:
    """One forest's predictions (new rows, 1), for up to 62 features; or with `every_subset`, the
    forests' (new rows, 2**features), where bit f of a column's number is feature f.

    X is (rows, features). `counts` (trees, rows) says how often each bootstrap drew each row.
    """
    if every_subset and shape.max_features != 1:
        raise ValueError("subsets share their splits only if each split tries every feature")
    # The new rows come first and have no weight. scikit-learn's trees see single precision.
    values = np.vstack([new, X]).astype(np.float32).astype(float).T
    features, rows = values.shape
    step = np.ptp(y) / LABEL_STEPS or 1.0
    labels = np.concatenate([np.zeros(len(new)), np.round((y - y.min()) / step)])
    weights = np.hstack([np.zeros((len(counts), len(new))), counts])
    words = 1 << (-(-rows // 64) - 1).bit_length()
    singles = _single_bits(rows, words)
    order = np.ascontiguousarray(np.argsort(values, axis=1, kind="stable"))
    shuffles = np.random.default_rng(seed).random((SHUFFLES, features)).argsort(axis=1)
    sums = np.zeros((len(new), 1 << features if every_subset else 1))
    _grow(
        (0,) * words,  # a tuple's length is known to the compiler, which then unrolls the loops
        (
            order,
            np.ascontiguousarray(np.take_along_axis(values, order, axis=1)),
            np.ascontiguousarray(order.argsort(axis=1).T, np.uint64),
            labels,
            shuffles,
        ),
        np.ascontiguousarray(np.bitwise_or.accumulate(singles[order], axis=1)),
        singles,
        weights,
        shape.max_depth or rows,
        shape.min_samples_leaf,
        max(1, int(shape.max_features * features)),
        sums,
    )
    return y.min() + sums * (step / len(counts))


def _single_bits(count: int, words: int) -> np.ndarray:
    """The masks (count, words) that have one member each."""
    members = np.arange(count)
    masks = np.zeros((count, words), np.uint64)
    masks[members, members // 64] = _ONE << (members % 64).astype(np.uint64)
    return masks


@njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    unrolled: tuple[int, ...],
    table: tuple[np.ndarray, ...],
    up_to: np.ndarray,
    singles: np.ndarray,
    weights: np.ndarray,
    max_depth: int,
    min_leaf: int,
    tried: int,
    sums: np.ndarray,
) -> None:
    """Add each tree's predictions to `sums`. `up_to[f, i]` has the i + 1 rows lowest in f."""
    words = len(unrolled)
    features, rows = table[0].shape
    slot_bits = int(np.log2(min(SLOTS_PER_ROW * rows, 16 * sums.shape[1])))
    # The nodes met so far: their tree and rows, mean label, and splits from the best down.
    owners = np.full(1 << slot_bits, -1, np.int32)
    keys = np.zeros((1 << slot_bits, words), np.uint64)
    means = np.zeros(1 << slot_bits)
    split_counts = np.zeros(1 << slot_bits, np.int8)
    splits = np.zeros((1 << slot_bits, features, 2), np.int16)  # feature, last place on the left
    # The branches still to grow: their rows, and their required and free features and depth.
    members = np.zeros((2 * features * rows, words), np.uint64)
    states = np.zeros((2 * features * rows, 3), np.int64)
    held_out, node, key = np.zeros((3, words), np.uint64)
    places, gains = np.zeros(features * words, np.uint64), np.zeros(features)
    for row in range(len(sums)):
        held_out[row >> 6] |= singles[row, row >> 6]
    everything = (1 << features) - 1

    for tree in range(len(weights)):
        weight = weights[tree]
        for w in range(words):
            members[0, w] = held_out[w]
        for row in range(rows):
            if weight[row]:
                members[0, row >> 6] |= singles[row, row >> 6]
        states[0, 1] = sums.shape[1] - 1
        states[0, 0], states[0, 2] = everything ^ states[0, 1], 0
        top = 1
        while top:
            top -= 1
            required, free, depth = states[top, 0], states[top, 1], states[top, 2]
            mixed = np.uint64(tree + 1) * _MIXER
            for w in range(words):
                node[w] = members[top, w]
                key[w] = node[w] & ~held_out[w]
                mixed = (mixed ^ key[w]) * _MIXER
                mixed = (mixed ^ (mixed >> np.uint64(32))) * _MIXER
            slot = np.int64(mixed >> np.uint64(64 - slot_bits))
            known = owners[slot] == tree
            for w in range(words):
                known &= keys[slot, w] == key[w]
            if not known:
                owners[slot] = tree
                for w in range(words):
                    keys[slot, w] = key[w]
                shuffle = np.int64(mixed >> np.uint64(24)) % SHUFFLES
                means[slot], split_counts[slot] = _rank_splits(
                    words, table, key, weight, min_leaf, tried, shuffle, places, gains, splits, slot
                )
            for rank in range(split_counts[slot] if depth < max_depth else 0):
                feature, place = splits[slot, rank, 0], splits[slot, rank, 1]
                bit = 1 << feature
                if not bit & (required | free):
                    continue
                free &= ~bit
                for side in (np.uint64(0), ~np.uint64(0)):
                    wanted = np.uint64(0)
                    for w in range(words):
                        members[top, w] = node[w] & (up_to[feature, place, w] ^ side)
                        wanted |= members[top, w] & held_out[w]
                    states[top, 0], states[top, 1], states[top, 2] = required | bit, free, depth + 1
                    top += wanted != 0
                if bit & required:
                    break
            else:  # the subsets that are left have no split, so the node is their leaf
                for w in range(words):
                    _add_leaf(sums, 64 * w, node[w] & held_out[w], required, free, means[slot])


@_inlined
def _add_leaf(
    sums: np.ndarray, first: int, rows: np.uint64, required: int, free: int, value: float
) -> None:
    required &= sums.shape[1] - 1
    while rows:
        row = np.uint64(first) + trailing_zeros(rows)
        rows &= rows - _ONE
        chosen = free
        while chosen:
            sums[row, np.uint64(required | chosen)] += value
            chosen = (chosen - 1) & free
        sums[row, np.uint64(required)] += value


@_inlined
def _rank_splits(
    words: int,
    table: tuple[np.ndarray, ...],
    node: np.ndarray,
    weight: np.ndarray,
    min_leaf: int,
    tried: int,
    shuffle: int,
    places: np.ndarray,
    gains: np.ndarray,
    splits: np.ndarray,
    slot: int,
) -> tuple[float, int]:
    """Put each feature's best split in splits[slot], best first. Give the mean and their count."""
    order, ordered, place_of, labels, shuffles = table
    size, mass, total, lowest, highest = 0, 0.0, 0.0, np.inf, -np.inf
    places[:] = 0  # for each feature, where the node's rows stand in its order
    for w in range(words):
        rest = node[w]
        while rest:
            row = np.uint64(64 * w) + trailing_zeros(rest)
            rest &= rest - _ONE
            size, mass, total = size + 1, mass + weight[row], total + weight[row] * labels[row]
            lowest, highest = min(lowest, labels[row]), max(highest, labels[row])
            for i in range(len(order)):
                place = place_of[row, i]
                word = np.uint64(i * words) + (place >> np.uint64(6) if words > 1 else np.uint64(0))
                places[word] |= _ONE << (place & np.uint64(63))
    found = 0
    for visited in range(len(order) if lowest < highest else 0):
        if visited >= tried and found:
            break
        f = np.uint64(shuffles[shuffle, visited])
        best, cut, threshold = -1.0, 0, 0.0
        left_size, left_mass, left_total, last, last_value = 0, 0.0, 0.0, 0, 0.0
        for w in range(words):
            rest = places[f * np.uint64(words) + np.uint64(w)]
            while rest:
                place = np.uint64(64 * w) + trailing_zeros(rest)
                rest &= rest - _ONE
                value, row = ordered[f, place], np.uint64(order[f, place])
                gain = (left_total * mass - total * left_mass) ** 2
                gain /= left_mass * (mass - left_mass)
                roomy = (min_leaf <= left_size) & (left_size <= size - min_leaf)
                if roomy & (value > last_value + TIE) & (gain > best):
                    best, cut, threshold = gain, last, (last_value + value) / 2
                left_size, left_mass = left_size + 1, left_mass + weight[row]
                left_total += weight[row] * labels[row]
                last, last_value = np.int64(place), value  # type: ignore[assignment]
        if best < 0:
            continue
        for stride in (64, 8, 1):  # past the rows that are not in the node
            while cut + stride < len(labels) and ordered[f, cut + stride] <= threshold:
                cut += stride
        rank = found
        while rank and gains[rank - 1] < best:
            gains[rank] = gains[rank - 1]
            splits[slot, rank, 0] = splits[slot, rank - 1, 0]
            splits[slot, rank, 1] = splits[slot, rank - 1, 1]
            rank -= 1
        gains[rank], splits[slot, rank, 0], splits[slot, rank, 1] = best, f, cut
        found += 1
    return total / mass, found
