import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares

import jaxheur as jh

KEY = jax.random.key(0)

# NIST StRD, Misra1a: volume = b1 * (1 - exp(-b2 * pressure)).
PRESSURE = np.array(
    [77.6, 114.9, 141.1, 190.8, 239.9, 289.0, 332.8, 378.4, 434.8, 477.3, 536.8, 593.1, 689.1, 760]
)
VOLUME = np.ravel(
    [
        [10.07, 14.73, 17.94, 23.93, 29.61, 35.18, 40.02],
        [44.82, 50.76, 55.05, 61.01, 66.40, 75.47, 81.78],
    ]
)
CERTIFIED_PARAMS, CERTIFIED_SUM_OF_SQUARES = [2.3894212918e02, 5.5015643181e-04], 1.2455138894e-01
TIMES = np.linspace(0, 5e-3, 14)


def solve(residuals, start, low=-np.inf, high=np.inf, evaluations=400, args=()):
    space, optimizer = jh.Real(low, high, 2), jh.levenberg_marquardt()
    options = {"evaluations": evaluations, "start": np.array(start), "args": args}
    return jh.minimize(KEY, residuals, space, optimizer, **options)


def compute_misra_residuals(b, xp=jnp):
    return -b[0] * xp.expm1(-b[1] * PRESSURE) - VOLUME


def compute_decay_residuals(params, units=1.0, shift=0.0, gain=1.0):
    amplitude, time_constant = params / units - shift
    return gain * (amplitude * jnp.exp(-TIMES / time_constant) - 230 * np.exp(-TIMES / 1e-3))


def test_misra1a_data_give_the_certified_values_in_scipy():
    fitted = least_squares(compute_misra_residuals, [250, 5e-4], args=(np,), method="lm")
    np.testing.assert_allclose(fitted.x, CERTIFIED_PARAMS, rtol=1e-6)
    assert 2 * fitted.cost == pytest.approx(CERTIFIED_SUM_OF_SQUARES, rel=1e-8)


@pytest.mark.parametrize("start", [[500, 1e-4], [250, 5e-4]])
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, np.inf), (0, 1000)])
@pytest.mark.parametrize(("x64", "tolerance"), [(False, 2e-4), (True, 1e-7)])
def test_misra1a_reaches_the_certified_values(start, bounds, x64, tolerance):
    with jax.enable_x64(x64):
        result = jax.device_get(solve(compute_misra_residuals, start, *bounds))
    np.testing.assert_allclose(result.params, CERTIFIED_PARAMS, rtol=tolerance)
    assert len(VOLUME) * result.loss == pytest.approx(CERTIFIED_SUM_OF_SQUARES, rel=tolerance)


@pytest.mark.parametrize(
    "bounds", [(-np.inf, np.inf), (0, np.inf), (1e-9, 1e3), (1e-9, 1e9), (-3e38, 3e38)]
)
def test_exponential_decay_is_fitted_in_si_units(bounds):
    result = solve(compute_decay_residuals, [150, 2e-3], *bounds)
    np.testing.assert_allclose(result.params, [230, 1e-3], rtol=1e-5)
    assert result.reason == "no progress"


@pytest.mark.parametrize("is_bounded", [False, True])
def test_iterates_do_not_depend_on_units_or_origin(is_bounded):
    def compute_history(units, shift, gain):
        bounds = (
            np.array([[1, 1e-4], [500, 1e-2]]) if is_bounded else np.array([[-np.inf], [np.inf]])
        )
        low, high, start = (units * (x + shift) for x in (*bounds, np.array([150, 2e-3])))
        result = solve(compute_decay_residuals, start, low, high, 13, (units, shift, gain))
        return np.asarray(result.history) / gain**2

    expected, random = compute_history(np.ones(2), np.zeros(2), 1.0), np.random.default_rng(0)
    assert expected[-1] < expected[0] / 100
    for _ in range(20):
        units, gain = 10 ** random.uniform(-6, 6, 2), float(10 ** random.uniform(-5, 5))
        history = compute_history(units, random.normal(size=2) * [100, 1e-3], gain)
        np.testing.assert_allclose(history, expected, rtol=1e-3, atol=1e-6 * expected[0])
