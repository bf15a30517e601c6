"""Most of these searches have one shape, so that they share their compiled programs."""

import functools
import os
import signal

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import jaxheur as jh
from jaxheur.benchmarks.processes import process
from jaxheur.identification.runner import StageRunner
from jaxheur.structure import workers

generate_log = functools.partial(process, samples=750)
identify = functools.partial(jh.identify, warmup=50, effort=0.05)


def compute_test_error(model, plant):
    u, y, exact = generate_log(plant, 1)
    return np.sqrt(np.mean((model.predict(u, y[:50]) - exact)[50:] ** 2)) / exact.std()


@pytest.fixture(scope="module")
def saturation_model():
    return identify(*generate_log("saturation", 0)[:2], effort=0.15)


def test_identify_fits_saturation_within_noise(saturation_model):
    assert compute_test_error(saturation_model, "saturation") < 0.03
    assert (
        saturation_model.scores["validation"][0].rmse
        < 0.5 * saturation_model.scores["baseline"][0].rmse
    )
    assert not saturation_model.warnings
    for text in ("linear baseline", "Probe", "Residuals of 'y'"):
        assert text in saturation_model.summary()


def test_model_stays_bounded_outside_training_range(saturation_model):
    levels = np.random.default_rng(2).uniform(3300, 4700, 100)
    assert abs(saturation_model.predict(np.repeat(levels, 200)) - 0.7).max() < 0.02


def test_exported_c_matches_over_whole_record(saturation_model, tmp_path):
    u, y, _ = generate_log("saturation", 1)
    export = jh.export_c(saturation_model, tmp_path, "plant", inputs=u)
    assert not export.warnings
    assert max(export.errors) < 1e-3 * y.std()


def test_front_trades_error_for_cost(saturation_model):
    assert saturation_model.front[0].structure == "1 state, linear"
    assert np.all(np.diff([point.error for point in saturation_model.front]) < 0)
    capped = identify(*generate_log("saturation", 0)[:2], max_cost=45)
    assert capped.cost <= 45 < saturation_model.cost


def test_linear_plant_gets_linear_model():
    model = identify(*generate_log("linear", 0)[:2])
    assert not model.activations
    assert compute_test_error(model, "linear") < 0.01


def test_identify_estimates_dead_time():
    model = identify(*generate_log("dead_time", 0)[:2])
    assert 27 <= model.delays[0] <= 32
    assert compute_test_error(model, "dead_time") < 0.05


def test_identify_models_integrator():
    model = identify(*generate_log("integrator", 0)[:2])
    ramp = model.predict(np.full(4000, 4250.0))[:, 0]
    assert (ramp[3999] - ramp[2999]) / 1000 == pytest.approx(2e-3, rel=0.1)


def test_identify_warns_of_uninformative_data():
    u, y, _ = generate_log("linear", 0)
    unrelated = identify(u, np.random.default_rng(0).normal(size=750), effort=0.02)
    assert "cannot support a model of 'y'" in " ".join(unrelated.warnings)
    step = 1.0 * (np.arange(750) > 100)
    idle = identify(step, lfilter([0, 0.1], [1, -0.9], step) + y[:, 0], effort=0.02)
    assert "barely excites" in " ".join(idle.warnings)


@pytest.mark.parametrize("seed", [0, 1])
def test_no_baseline_or_cheaper_point_has_lower_validation_error(seed):
    u, y, _ = generate_log("saturation", seed)
    drift = lfilter([0.1], [1, -0.995], np.random.default_rng(seed).normal(size=y.shape), axis=0)
    model = identify(u, y + y.std() * drift, effort=0.03)
    assert model.error <= model.scores["baseline"][0].fvu
    assert all(model.error <= point.error for point in model.front if point.cost <= model.cost)


def test_open_loop_accepts_noise_free_plant_with_feedthrough():
    u = np.random.default_rng(0).normal(size=750)
    y = lfilter([0.5, 0.2], [1, -0.8], u)
    with pytest.raises(ValueError, match=r"feedback.*open_loop=True"):
        identify(u, y)
    model = identify(u, y, open_loop=True, activations="linear", effort=0.01)
    assert model.score(u, y, warmup=50)[0].fvu < 1e-6


def test_model_is_independent_of_core_count(monkeypatch):
    u, y, _ = generate_log("friction", 0)
    first = identify(u, y, effort=0.02, seed=3)
    monkeypatch.setattr(workers, "count_cores", lambda: 1)
    again = identify(u, y, effort=0.02, seed=3)
    np.testing.assert_array_equal(first.state, again.state)
    np.testing.assert_array_equal(np.hstack([u, y]), np.hstack(generate_log("friction", 0)[:2]))


def test_identify_accepts_several_records_with_missing_outputs():
    def generate_record(seed, rows):
        u = np.repeat(np.random.default_rng(seed).normal(size=(rows // 5, 2)), 5, axis=0)
        first, second = lfilter([0, 0.2], [1, -0.8], u, axis=0).T
        outputs = pd.DataFrame({"sum": first + second + 50, "first": 1e3 * first})
        return pd.DataFrame(u, columns=["valve", "fan"])[20:], outputs[20:].copy()

    (u1, y1), (u2, y2), (u3, y3) = map(generate_record, range(3), (220, 170, 120))
    y1.iloc[::3, 0] = np.nan
    model = identify([u1, u2[["fan", "valve"]]], [y1, y2], activations="linear", effort=0.02)
    assert model.input_names + model.output_names == ("valve", "fan", "sum", "first")
    assert max(score.fvu for score in model.score(u3, y3, warmup=10)) < 1e-6
    assert "67 missing output values" in model.summary()


def test_time_limit_and_interrupt_return_best_model(monkeypatch):
    u, y, _ = generate_log("linear", 0)
    assert "the time limit" in identify(u, y, effort=100, time_limit=0).summary()
    evolve = StageRunner.evolve_population

    def evolve_and_interrupt(*arguments, **options):
        history = evolve(*arguments, **options)
        if not arguments[0].workers.stopped:
            os.kill(os.getpid(), signal.SIGINT)
        return history

    monkeypatch.setattr(StageRunner, "evolve_population", evolve_and_interrupt)
    stopped = identify(u, y)
    assert "Ctrl-C" in stopped.summary()
    assert compute_test_error(stopped, "linear") < 0.03
