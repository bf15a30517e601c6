import numpy as np
import pytest

from jaxheur.models.timing import check_time

ROUNDED_CLOCKS = [  # (period, resolution)
    (1 / 400, 1e-3),
    (1 / 640, 1e-3),
    (1 / 950, 1e-3),
    (1 / 2000, 1e-3),
    (1 / 60, 1e-3),
    (2.5e-6, 1e-6),
    (0.1, 1.0),
    (90.0, 60.0),
]


@pytest.mark.parametrize("rounding", [np.round, np.floor])
@pytest.mark.parametrize("row_count", [300, 20_000])
@pytest.mark.parametrize(("period", "resolution"), ROUNDED_CLOCKS)
def test_rounded_timestamps_give_the_true_period(period, resolution, row_count, rounding):
    time = resolution * rounding((np.arange(row_count) + 7.3) * period / resolution)
    measured_period, jumps = check_time(time)
    assert measured_period == pytest.approx(period, rel=2 * resolution / period / row_count)
    assert not jumps.any()
    assert check_time(time, period)[0] == period


@pytest.mark.parametrize(("period", "lost_count"), [(1 / 400, 1), (1 / 640, 1), (1 / 2000, 40)])
def test_gaps_are_found_among_rounded_timestamps(period, lost_count):
    time = np.round(1.7e9 + np.delete(np.arange(2000), range(700, 700 + lost_count)) * period, 3)
    measured_period, jumps = check_time(time)
    assert measured_period == pytest.approx(period, rel=1e-4)
    assert np.flatnonzero(jumps).tolist() == [699]


def test_jitter_before_rounding_is_accepted():
    jitter = np.random.default_rng(0).uniform(-1e-4, 1e-4, 5000)
    time = np.round(np.arange(5000) / 400 + jitter, 3)
    assert check_time(time)[0] == pytest.approx(1 / 400, rel=1e-5)


@pytest.mark.parametrize("lost_count", [1, 3, 12, 60])
def test_lost_samples_are_not_taken_for_rounding(lost_count):
    for seed in range(20):
        lost = 2 * np.random.default_rng(seed).choice(np.arange(1, 499), lost_count, replace=False)
        period, jumps = check_time(np.delete(np.arange(1000), lost) * 1e-3)
        assert (period, jumps.sum()) == (1e-3, lost_count)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (np.random.default_rng(0).choice([0.002, 0.003], 1000), "uneven"),
        (np.repeat([0.002, 0.003], 500), "uneven"),
        (np.tile([0.5, 1.0], 500), "uneven"),
        (np.where(np.arange(1000) == 500, 0, 0.001), "stands still at row 501"),
        (np.zeros(10), "stands still"),
    ],
)
def test_uneven_sampling_is_not_taken_for_rounding(steps, message):
    with pytest.raises(ValueError, match=message):
        check_time(np.cumsum(steps))


@pytest.mark.parametrize(
    ("period", "factor", "decimals"),
    [(0.1, 1.048, 3), (0.1, 1.002, 9), (0.1, 0.998, 9), (1 / 400, 1.007, 3), (1 / 400, 0.952, 3)],
)
def test_slightly_different_period_is_rejected(period, factor, decimals):
    with pytest.raises(ValueError, match="sample periods differ"):
        check_time(np.round(np.arange(1500) * period * factor, decimals), period)


def test_period_tolerance_allows_for_a_software_timer():
    steps = np.random.default_rng(0).choice([1.0, 1.02], 2000, p=[0.85, 0.15])
    assert check_time(np.cumsum(steps), 1.0)[0] == 1.0


def test_period_tolerance_allows_for_jitter():
    for seed in range(20):
        jitter = np.random.default_rng(seed).uniform(-0.01, 0.01, 60)
        assert check_time(0.1 * np.arange(60) + jitter, 0.1)[0] == 0.1
