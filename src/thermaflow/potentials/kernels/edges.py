"""What the network sees of an edge: B-splines of its length and harmonics of its direction."""

import numpy as np

from thermaflow.kernels.compiling import compiled, inlined

MAX_DEGREE = 3
HARMONICS = (MAX_DEGREE + 1) ** 2
SPLINES = 6  # quintic: this many B-splines are nonzero at any length
# Powers of x, y and z. On the unit sphere these monomials span the harmonics up to MAX_DEGREE.
POWERS = np.array([p for p in np.ndindex(4, 4, 4) if sum(p) in (MAX_DEGREE - 1, MAX_DEGREE)])
# A row of an edge's description holds the harmonics, the B-splines, then their slopes.
VALUES = HARMONICS
SLOPES = VALUES + SPLINES
DESCRIPTION = SLOPES + SPLINES


@inlined
def fade(length: float, reach: float) -> tuple[float, float]:
    """(1 − (length/reach)¹²)⁴ and its slope. Three derivatives vanish with it at the reach."""
    power = min(length / reach, 1.0) ** 12
    return (1 - power) ** 4, -48 * (1 - power) ** 3 * power / length


@compiled
def describe_edges(
    vectors: np.ndarray, reaches: np.ndarray, knots: np.ndarray, polynomials: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (edges, DESCRIPTION) rows of edge `vectors` in Å, and each one's first B-spline.

    The B-splines fade out at each edge's reach, which may be infinite.
    `polynomials` (monomials, harmonics) gives the harmonics in terms of POWERS.
    """
    descriptions = np.empty((len(vectors), DESCRIPTION), np.float32)
    first_splines = np.empty(len(vectors), np.uint32)
    powers = np.ones((3, MAX_DEGREE + 1))
    row = np.empty(DESCRIPTION)
    for edge in range(len(vectors)):
        length = _fill_direction_powers(vectors[edge], powers)
        row[:] = 0
        for monomial in range(HARMONICS):
            a, b, c = POWERS[monomial, 0], POWERS[monomial, 1], POWERS[monomial, 2]
            value = powers[0, a] * powers[1, b] * powers[2, c]
            for harmonic in range(HARMONICS):
                row[harmonic] += value * polynomials[monomial, harmonic]

        # The Cox-de Boor recursion. Its last pass leaves the slopes.
        span = min(int(np.searchsorted(knots, length, "right")), len(knots) - SPLINES) - 1
        row[VALUES] = 1
        for degree in range(1, SPLINES):
            carried = previous = 0.0
            for i in range(degree):
                low, high = knots[span + 1 + i - degree], knots[span + 1 + i]
                share = row[VALUES + i] / (high - low)
                row[VALUES + i] = carried + (high - length) * share
                row[SLOPES + i] = degree * (previous - share)
                carried, previous = (length - low) * share, share
            row[VALUES + degree] = carried
            row[SLOPES + degree] = degree * previous
        factor, slope = fade(length, reaches[edge])
        for i in range(SPLINES):
            row[SLOPES + i] = row[SLOPES + i] * factor + row[VALUES + i] * slope
            row[VALUES + i] *= factor
        first_splines[edge] = span + 1 - SPLINES
        for i in range(DESCRIPTION):
            descriptions[edge, i] = row[i]
    return descriptions, first_splines


@compiled
def vectors_gradient(
    vectors: np.ndarray, polynomials: np.ndarray, d_edges: np.ndarray
) -> np.ndarray:
    """The energy's gradient (edges, 3) with respect to the edge vectors.

    `d_edges` (edges, HARMONICS) is its gradient with respect to the harmonics, except that the
    length takes the place of the first, which is constant.
    """
    gradient = np.empty_like(vectors)
    powers = np.ones((3, MAX_DEGREE + 1))
    for edge in range(len(vectors)):
        length = _fill_direction_powers(vectors[edge], powers)
        x = y = z = 0.0
        for monomial in range(HARMONICS):
            weight = 0.0
            for harmonic in range(1, HARMONICS):
                weight += polynomials[monomial, harmonic] * d_edges[edge, harmonic]
            a, b, c = POWERS[monomial, 0], POWERS[monomial, 1], POWERS[monomial, 2]
            x += weight * a * powers[0, a - 1] * powers[1, b] * powers[2, c]
            y += weight * b * powers[0, a] * powers[1, b - 1] * powers[2, c]
            z += weight * c * powers[0, a] * powers[1, b] * powers[2, c - 1]
        along = x * powers[0, 1] + y * powers[1, 1] + z * powers[2, 1]
        for axis, turn in enumerate((x, y, z)):
            direction = powers[axis, 1]
            gradient[edge, axis] = (turn - along * direction) / length
            gradient[edge, axis] += d_edges[edge, 0] * direction
    return gradient


@inlined
def _fill_direction_powers(vector: np.ndarray, powers: np.ndarray) -> float:
    length = np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)
    for axis in range(3):
        direction = vector[axis] / length
        for power in range(1, MAX_DEGREE + 1):
            powers[axis, power] = powers[axis, power - 1] * direction
    return length
