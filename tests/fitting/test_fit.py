"""Most of these searches have one shape, so that they share their compiled programs."""

import functools
import os
import signal
import subprocess

import numpy as np
import pytest
from scipy.signal import lfilter

import jaxheur as jh
from jaxheur.structure import workers
from jaxheur.structure.evolution import StructureEvolution

X, TEST_X = np.random.default_rng(0).uniform([1e5, -2e-3], [1.2e5, 2e-3], (2, 250, 2))
fit = functools.partial(jh.fit, neurons=6, effort=0.05)


def compute_target(x):
    a, b = (x[:, 0] - 1.1e5) / 1e4, x[:, 1] * 500
    return 300 + abs(a - 0.3 * b) + 0.5 * a * b


@pytest.fixture(scope="module")
def model():
    return fit(X, compute_target(X), effort=0.15)


def test_fit_recovers_kink_and_product_from_unscaled_inputs(model):
    assert model.score(TEST_X, compute_target(TEST_X))[0].fvu < 1e-7
    assert len(model.activations) <= 6
    assert model.scores["validation"][0].rmse < 1e-2 * model.scores["lookup"][0].rmse
    assert not model.warnings


def test_front_trades_error_for_cost(model):
    assert len(model.front) >= 3
    assert np.all(np.diff([point.cost for point in model.front]) > 0)
    assert np.all(np.diff([point.error for point in model.front]) < 0)
    cheap = model.pick(max_error=0.2)
    assert cheap.cost < model.cost
    assert cheap.score(TEST_X, compute_target(TEST_X))[0].rmse < 0.25
    assert model.pick(max_cost=cheap.cost).error <= cheap.error
    assert model.pick(point=1).structure == "linear"
    assert "No model reached" in model.pick(max_error=0).warnings[-1]


def test_exported_c_passes_self_test(model, tmp_path):
    export = jh.export_c(model, tmp_path, "kink", inputs=TEST_X)
    assert not export.warnings
    subprocess.run(["cc", *tmp_path.glob("*.c"), "-lm", "-o", tmp_path / "test"], check=True)
    assert subprocess.run([tmp_path / "test"], capture_output=True).returncode == 0


def test_fit_does_not_overfit_noise():
    noise = np.random.default_rng(1).normal(size=len(X))
    noisy = fit(X, compute_target(X) + 0.1 * noise)
    assert noisy.score(TEST_X, compute_target(TEST_X))[0].rmse < 0.05
    assert noisy.error == min(point.error for point in noisy.front)
    noise_model = fit(X, noise)
    assert noise_model.predict(TEST_X).std() < 0.3
    assert "explain little" in noise_model.warnings[0]


def test_fit_names_outlier_and_drops_sentinel():
    outputs = np.where(np.arange(250) == 9, -5000, compute_target(X))
    assert "'y' has the value -5000" in " ".join(jh.fit(X, outputs, neurons=0).warnings)
    linear = jh.fit(X, np.where(np.arange(250) % 10, X[:, 1] * 500, -9999), neurons=0)
    np.testing.assert_allclose(linear.predict(TEST_X)[:, 0], TEST_X[:, 1] * 500, atol=1e-6)
    assert "25 sentinel values in 'y' (first -9999 at row 1)" in linear.summary()


def test_fit_does_not_memorise_unrelated_slow_columns():
    noise = np.random.default_rng(0).normal(size=(20_000, 3))
    columns = lfilter([1], [1, -0.95], lfilter([1], [1, -0.8], noise, axis=0), axis=0)
    table, fresh = columns[-250:], columns[:-500]
    model = fit(table[:, :2], table[:, 2])
    assert model.score(fresh[:, :2], fresh[:, 2])[0].fvu < 2
    assert "blocks of consecutive rows" in model.summary()
    assert model.warnings


def test_validation_error_of_replicates_matches_fresh_points():
    rng = np.random.default_rng(0)
    offsets = np.repeat(rng.normal(0, 0.1, 25), 10) + rng.normal(0, 1e-3, 250)
    inputs = np.repeat(X[:25], 10, axis=0)
    model = fit(inputs, compute_target(inputs) + offsets)
    fresh_rmse = np.hypot(model.score(TEST_X, compute_target(TEST_X))[0].rmse, 0.1)
    assert fresh_rmse < 0.4
    assert 1 / 3 < model.scores["validation"][0].rmse / fresh_rmse < 3


def test_training_score_covers_every_row_of_large_table():
    inputs = np.random.default_rng(0).random(100_000)
    outputs = 2 * inputs
    outputs[::10_000] += np.linspace(0.1, 1, 10)
    model = jh.fit(inputs, outputs, neurons=0)
    expected = abs(model.predict(inputs)[:, 0] - outputs).max()
    assert model.scores["training"][0].worst == pytest.approx(expected)
    assert model.scores["training"][0].samples == 100_000


def test_model_is_independent_of_core_count(monkeypatch):
    inputs, outputs = X.copy(), compute_target(X)
    first, other = (fit(inputs, outputs, effort=0.01, seed=seed) for seed in (5, 6))
    monkeypatch.setattr(workers, "count_cores", lambda: 1)
    again = fit(inputs, outputs, effort=0.01, seed=5)
    assert first.formula(17) == again.formula(17) != other.formula(17)
    np.testing.assert_array_equal(inputs, X)


def test_fit_respects_max_cost():
    capped = fit(X, np.sin(4 * compute_target(X)), max_cost=60)
    assert capped.activations
    assert max(point.cost for point in (capped, *capped.front)) <= 60
    with pytest.raises(ValueError, match="a linear model costs"):
        fit(X, compute_target(X), max_cost=3)


def test_outputs_share_the_allowed_neurons_and_may_be_missing():
    a, b = (X[:, 0] - 1.1e5) / 1e4, X[:, 1] * 500
    outputs = {"p": (a + b) ** 2, "q": np.where(np.arange(250) % 3, 1 - (a + b) ** 2, np.nan)}
    shared = fit({"a": a, "idle": a * 0, "b": b}, outputs, activations=("square", "relu"))
    assert shared.activations == ("square",)
    np.testing.assert_allclose(shared.predict({"a": [0.2], "b": [0.3]}), [[0.25, 0.75]], atol=1e-5)
    assert "'idle' is always 0" in shared.summary()


def test_time_limit_and_interrupt_return_best_model(monkeypatch):
    assert "the time limit" in fit(X, compute_target(X), effort=100, time_limit=0).summary()
    run_generation = StructureEvolution._run_generation

    def run_and_interrupt(*arguments):
        generation = run_generation(*arguments)
        os.kill(os.getpid(), signal.SIGINT)
        return generation

    monkeypatch.setattr(StructureEvolution, "_run_generation", run_and_interrupt)
    stopped = fit(X, compute_target(X))
    assert "Ctrl-C" in stopped.summary()
    assert stopped.score(TEST_X, compute_target(TEST_X))[0].fvu < 0.2


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, X[:-1, 0]), {}, "lengths differ"),
        ((X[:5], X[:5, 0]), {}, "too few rows: 5"),
        ((X, np.ones(250)), {}, "constant"),
        ((X, np.r_[X[1:, 0], np.inf]), {}, "infinite in row 250"),
        ((np.ones((9, 101)), np.arange(9)), {}, "the limit is 100"),
        ((X, X[:, 0]), {"neurons": 10**9}, "neurons"),
        ((X, X[:, 0]), {"activations": "swish"}, "unknown activation"),
    ],
)
def test_fit_rejects_invalid_input(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        jh.fit(*arguments, **options)
