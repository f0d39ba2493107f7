import warnings
from functools import cache

import numpy as np
import pytest
from ase.stress import voigt_6_to_full_3x3_stress

from thermaflow.engines.sevennet.potential import load_potential, sevenn_model


@pytest.fixture(scope="session")
def potential():
    return load_potential()


@pytest.fixture(scope="session")
def stock_model():
    return cache(sevenn_model)


@pytest.fixture(scope="session")
def assert_matches_sevenn():
    from sevenn.calculator import SevenNetCalculator

    def check(found, model):
        with warnings.catch_warnings(action="ignore"):  # its advice to install GPU kernels
            calculator = SevenNetCalculator(model, file_type="model_instance", device="cpu")
        calculator.calculate(found.atoms.copy())
        expected = calculator.results
        # Beyond 100 eV/Å, sevenn's own float32 rounding exceeds a fixed tolerance.
        scale = max(1, float(np.abs(expected["forces"]).max()) / 100)
        count = len(found.atoms)
        assert found.energy / count == pytest.approx(expected["energy"] / count, abs=1e-4 * scale)
        np.testing.assert_allclose(found.forces, expected["forces"], rtol=0, atol=1e-3 * scale)
        if found.atoms.cell.rank == 3:
            stress = voigt_6_to_full_3x3_stress(expected["stress"])
            np.testing.assert_allclose(found.stress, stress, rtol=0, atol=1e-4 * scale)

    return check
