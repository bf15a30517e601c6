import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxheur as jh
from jaxheur.search.derivatives import compute_normal_equations, compute_value_and_gradient

KEY, TIMES = jax.random.key(0), np.linspace(0.2, 1, 5, dtype=np.float32)


def compute_forward_only(x):
    """x**4, by a loop that has no reverse mode."""
    return lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] ** 2), (0, x))[1]


compute_reverse_only = jax.custom_vjp(compute_forward_only)
compute_reverse_only.defvjp(lambda x: (x**4, x), lambda x, cotangent: (4 * x**3 * cotangent,))


@pytest.mark.parametrize("function", [compute_forward_only, compute_reverse_only])
def test_derivatives_are_exact_in_the_mode_that_a_loss_supports(function):
    x = np.float32([0.5, -1.5])
    problem = jh.Problem.of(jh.LeastSquares(function), jh.Real(-2, 2, 2), evaluations=9)

    @jax.jit
    def differentiate(x):
        point = jh.Point(x, np.int32([]))
        pair = compute_value_and_gradient(lambda x: problem.loss(KEY, point._replace(reals=x)), x)
        return *pair, *compute_normal_equations(KEY, point, problem)

    expected = np.mean(x**8), 4 * x**7, np.diag(16 * x**6), 4 * x**7
    for pair in zip(differentiate(x), expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5)


@pytest.mark.parametrize(
    ("adjoint", "optimizer"),
    [("RecursiveCheckpointAdjoint", jh.levenberg_marquardt()), ("ForwardMode", jh.gradient())],
)
def test_a_diffrax_loss_recovers_a_decay_in_the_mode_that_the_optimizer_does_not_prefer(
    adjoint, optimizer
):
    diffrax = pytest.importorskip("diffrax")

    def compute_residuals(x):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, rate: -rate * y),
            diffrax.Tsit5(),
            0,
            1,
            0.1,
            x[0],
            args=x[1],
            saveat=diffrax.SaveAt(ts=TIMES),
            stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-6),
            adjoint=getattr(diffrax, adjoint)(),
        )
        return solution.ys - 2 * jnp.exp(-3 * TIMES)

    loss = jh.LeastSquares(compute_residuals)
    result = jh.minimize(KEY, loss, jh.Real(0, 5, 2), optimizer, evaluations=400)
    np.testing.assert_allclose(result.params, [2, 3], atol=1e-2)
