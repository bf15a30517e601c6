import numpy as np
from scipy import signal

from jaxheur.report import residuals


def test_correlations_agree_with_sums(dynamic, noisy_run):
    run = noisy_run(dynamic(), extra=lambda u: 0.05 * np.roll(u, 5))
    e, u = (column[:, 0] - column.mean() for column in (run.residuals, run.inputs))
    auto, cross = residuals.correlate_residuals(run, 0)
    np.testing.assert_allclose(auto.values[2], e[3:] @ e[:-3] / (e @ e))
    np.testing.assert_allclose(cross.values[7], e[7:] @ u[:-7] / np.sqrt((e @ e) * (u @ u)))
    assert cross.values.argmax() == 5
    assert not auto.passed
    assert not cross.passed


def test_noise_rarely_fails(dynamic, static, noisy_run):
    plant, table = dynamic(), static()
    runs = [(noisy_run(plant, seed=seed), noisy_run(table, seed=seed)) for seed in range(100)]
    tests = [(*residuals.correlate_residuals(a, 0), residuals.find_trend(b, 0)) for a, b in runs]
    assert np.sum([[not test.passed for test in three] for three in tests], axis=0).max() <= 4


def test_slow_disturbance_passes_cross_correlation(dynamic, noisy_run):
    model, outcomes = dynamic(), []
    for seed in range(50):
        drift = signal.lfilter([1], [1, -0.9], np.random.default_rng([1, seed]).normal(size=400))
        run = noisy_run(model, seed=seed, extra=lambda _, drift=drift: drift[:, None])
        outcomes.append([test.passed for test in residuals.correlate_residuals(run, 0)])
    whites, unrelated = np.sum(outcomes, axis=0)
    assert whites == 0
    assert unrelated >= 47


def test_trend_identifies_its_input(static, noisy_run):
    trend = residuals.find_trend(
        noisy_run(static(), extra=lambda x: 0.02 * np.cos(2 * x[:, 1:])), 0
    )
    assert (trend.input, trend.passed) == (1, False)
    np.testing.assert_allclose(trend.means, 0.02 * np.cos(2 * trend.centres), atol=0.01)
