import jax
import numpy as np

from jaxheur.fitting.projection import Projection, ScaledRows


def test_loss_and_gradient_match_numpy():
    random = np.random.default_rng(0)
    x, y = np.vstack([random.normal(size=(2, 40)), np.ones(40)]), random.normal(size=40)
    genes, free = random.normal(size=(2, 5)) / 2, np.array([[1.0, 1, 1, 0, 0], [1, 1, 1, 1, 0]])
    genes *= free

    def compute_expected_loss(genes):
        weights = np.sinh(genes)
        first = np.tanh(weights[0, :3] @ x)
        basis = np.c_[first, (weights[1, :3] @ x + weights[1, 3] * first) ** 2, x[2]]
        output = np.linalg.solve(basis.T @ basis + 0.2 * np.eye(3), basis.T @ y)
        return np.sum((basis @ output - y) ** 2) + 0.1 * np.sum(genes**2) + 0.2 * output @ output

    with jax.enable_x64():
        rows, sources = ScaledRows(x, y[None], np.ones((1, 40))), np.zeros((2, 2), np.int32)
        parts = rows, np.arange(2), sources, free, np.array([0.1, 0.2])
        projection = Projection(*jax.device_put(parts), ("tanh", "square"))
        residuals = jax.device_get(jax.jit(Projection.compute_residuals)(projection, genes))
        gradient = np.asarray(jax.jit(Projection.compute_normal_equations)(projection, genes)[1])

    np.testing.assert_allclose(
        sum(np.sum(part**2) for part in residuals), compute_expected_loss(genes)
    )
    perturbations = 1e-6 * np.diag(free.ravel()).reshape(-1, *genes.shape)
    differences = [
        (compute_expected_loss(genes + perturbation) - compute_expected_loss(genes - perturbation))
        / 2e-6
        for perturbation in perturbations
    ]
    np.testing.assert_allclose(2 * gradient, differences, atol=1e-6)
