import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxheur.models.resampling import resample_signals
from jaxheur.tables import read_table

INSTRUMENTS = Path(__file__).parents[1] / "tables" / "instruments"


def resample(time, u, y, period):
    result = resample_signals(np.asarray(time, float), np.c_[u], np.c_[y], period)
    return result.time, result.inputs[:, 0], result.outputs[:, 0]


def test_variable_steps_give_the_clean_log():
    expected = json.loads((INSTRUMENTS / "expected.json").read_text())["files"]["variable_step.txt"]
    table = read_table(INSTRUMENTS / "variable_step.txt")
    values = table.select([expected["input"], expected["output"]])[1]
    time, u, y = resample(table.time(), *values.T, expected["period"])
    assert_allclose(np.diff(time), expected["period"])
    assert_allclose(np.c_[u, y], read_table(INSTRUMENTS / "clean.csv").select("u,y")[1])


@pytest.mark.parametrize("start", [0, 1.7e9])
def test_even_log_is_unchanged(start):
    u, y = np.random.default_rng(0).normal(size=(2, 100))
    assert_array_equal(resample(start + 0.01 * np.arange(100), u, y, 0.01)[1:], [u, y])


def test_jitter_does_not_delay_steps():
    rng = np.random.default_rng(0)
    time, u = (
        np.r_[0, np.arange(1, 99) + rng.uniform(-0.4, 0.4, 98), 99],
        rng.normal(size=20).repeat(5),
    )
    grid, held, y = resample(time, u, 2 * time, 1)
    assert_array_equal(held, u)
    assert_allclose(y, 2 * grid)


@pytest.mark.parametrize("period", [2, 2.5, 10])
def test_thinning_removes_what_would_alias(period):
    time = np.arange(4000)
    slow, fast = np.sin(time / 300), np.cos(2 * np.pi * time * 0.8 / period)
    grid, u, y = resample(time, slow + fast, 1000 + slow + fast, period)
    assert_allclose(y[20:-20] - 1000, np.sin(grid / 300)[20:-20], atol=0.05)
    assert_allclose(u, y - 1000, atol=1e-9)


def test_pulse_width_modulation_gives_its_duty_cycle():
    u = np.tile([1.0, 1, 0, 0, 0], 100)
    assert_allclose(resample(np.arange(500), u, u, 10)[1][:-1], 0.4)


def test_input_stored_on_change_is_held_to_the_end():
    u = np.full(200, np.nan)
    u[[0, 3, 4, 9, 150]] = 1, 2, 3, 4, 5
    held = resample(np.arange(200), u, np.arange(200), 1)[1]
    assert_array_equal(held, np.repeat([1, 2, 3, 4, 5], [3, 1, 5, 141, 50]))


def test_short_gaps_are_filled_and_long_gaps_stay():
    time = np.r_[0:50, 53:100, 200:300].astype(float)
    y = np.where((time >= 230) & (time < 260), np.nan, time)
    grid, u, y = resample(time, time, y, 1)
    assert_array_equal(grid, np.r_[0:100, 200:300])
    assert_allclose(u, grid)
    assert_array_equal(grid[np.isnan(y)], np.r_[230:260])


def test_long_steps_of_a_solver_are_not_gaps():
    time = np.cumsum(np.tile(np.r_[np.full(200, 1e-3), 2.0 ** np.arange(-8, 6)], 3))
    assert_allclose(np.diff(resample(time, time, time, 0.5)[0]), 0.5)


@pytest.mark.parametrize("period", [1e-30, 1e-9, 100])
def test_period_that_gives_too_few_or_too_many_samples(period):
    with pytest.raises(ValueError, match="must give from 2 to 20,000,000"):
        resample([0, 1, 2], [1.0, 2, 3], [1.0, 2, 3], period)
