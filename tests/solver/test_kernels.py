import os
import subprocess
import sys
import textwrap

import numba
import numpy as np
import pytest
from ase import Atoms
from ase.neighborlist import neighbor_list
from hypothesis import given
from hypothesis import strategies as st

from thermaflow.kernels.compiling import compiled
from thermaflow.kernels.complex_lanes import TILE, pattern_of, sparse_tile_product, store_tile
from thermaflow.kernels.neighbours import find_bonds
from thermaflow.kernels.simd import constructors, lane_sum, maximum, sqrt, store


@pytest.fixture
def package(tmp_path):
    """A kernel that takes a constant from another file."""
    folder = tmp_path / "loops"
    folder.mkdir()
    (folder / "factor.py").write_text("FACTOR = 2\n")
    source = """
        from loops.factor import FACTOR
        from thermaflow.kernels.compiling import compiled

        @compiled
        def scaled(x):
            return FACTOR * x
    """
    (folder / "kernel.py").write_text(textwrap.dedent(source))
    return folder


def run_kernel(package, **variables):
    """Its answer, and whether its code came from the disk."""
    script = "from loops.kernel import scaled; print(scaled(3), len(scaled.stats.cache_hits))"
    variables = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache"), **variables}
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=package.parent, env=variables, text=True).split()


def test_processors_share_no_cache_file_and_edits_elsewhere_are_seen(package):
    def files():
        return {path: path.read_bytes() for path in package.parent.glob("cache/*/*.nb?")}

    assert run_kernel(package) == ["6", "0"]
    first = files()
    assert run_kernel(package, NUMBA_CPU_NAME="generic") == ["6", "0"]
    assert len(first) == 2
    assert len(files()) == 4
    assert first.items() < files().items()
    assert run_kernel(package) == ["6", "1"]
    (package / "factor.py").write_text("FACTOR = 5\n")
    assert run_kernel(package) == ["15", "0"]


load, splat, broadcast, _ = constructors(8)


@compiled
def narrow_arithmetic(values, result):
    total = sqrt(load(values, 1)) / broadcast(values, 0)
    total += maximum(load(values, 2) - splat(5.0), splat(0.0)) * total
    store(result, 0, total)
    return lane_sum(total)


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_product_of_tiles_is_numpys(seed):
    rng, strips = np.random.default_rng(seed), 5
    present = rng.random((strips, strips)) < 0.4
    left, right = rng.normal(size=(2, strips, 3 * strips, 3, 2, 16)).astype(np.float32)
    left *= np.repeat(present, 3, axis=1)[..., None, None, None]
    pattern = pattern_of(np.flatnonzero(present).repeat(2), strips)
    tiles, found = left.reshape(strips, strips, -1)[present].ravel(), np.zeros(TILE, np.float32)
    for i in range(strips):
        multiply_tiles(pattern, tiles, i, right.ravel(), 2, 3 * strips, found)
        expected = np.einsum("kal,kbl->abl", [1, 1j] @ left[i], [1, 1j] @ right[2])
        assert [1, 1j] @ found.reshape(3, 3, 2, 16) == pytest.approx(expected, abs=1e-4)


@numba.njit
def multiply_tiles(pattern, left, i, right, j, depth, found):
    store_tile(found, 0, sparse_tile_product(pattern, left, i, right, j, depth))


def test_vectors_of_another_width_do_what_numpy_does():
    values, result = np.arange(2, 12, dtype=np.float32), np.zeros(9, np.float32)
    expected = np.sqrt(values[1:9]) / 2 * (1 + np.maximum(values[2:] - 5, 0))
    assert narrow_arithmetic(values, result) == pytest.approx(expected.sum())
    np.testing.assert_allclose(result, [*expected, 0], rtol=1e-6)


@given(st.integers(0, 10**6))
def test_bonds_are_ases_however_the_cell_is_skewed(seed):
    rng = np.random.default_rng(seed)
    lattice = 3 * np.eye(3) + rng.normal(0, 0.3, (3, 3))
    atoms = Atoms("SiO2", rng.uniform(-9, 9, (3, 3)), cell=lattice, pbc=True)
    expected = neighbor_list("d", atoms, 4.0)
    atoms.set_cell((np.eye(3) + np.triu(rng.integers(-9, 10, (3, 3)), 1)) @ lattice)
    bonds = find_bonds(atoms, 4.0)
    np.testing.assert_allclose(np.sort(bonds.lengths), np.sort(expected))
    steps = bonds.vectors + atoms.positions[bonds.first] - atoms.positions[bonds.second]
    steps = steps @ np.linalg.inv(lattice)
    np.testing.assert_allclose(steps, np.rint(steps), atol=1e-8)
