import numpy as np

from thermaflow.learning.gaussian_process import GaussianProcess
from thermaflow.learning.kernels import Kernel


def test_rows_with_less_noise_than_rounding_are_still_fitted(monkeypatch):
    kernel = Kernel("matern", np.array([1e-3]), signal=1e4, trend=1e4, noise=1e-6)
    monkeypatch.setattr("thermaflow.learning.gaussian_process.fit_kernel", lambda *_: kernel)
    rng = np.random.default_rng(0)
    x = np.repeat(np.linspace(1, 2, 10), 40) + rng.normal(0, 1e-9, 400)
    process = GaussianProcess("matern", trend=True).fit(x[:, None], np.sin(3 * x))
    assert process.kernel_.noise > kernel.noise
    np.testing.assert_allclose(process.predict(x[:, None]), np.sin(3 * x), atol=0.01)
