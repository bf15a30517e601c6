import numpy as np
import pytest
from scipy import stats

from jaxheur.running import statistics


@pytest.mark.parametrize("count", [6, 7, 16, 33, 100])
def test_the_median_interval_is_scipys(count):
    losses = np.random.default_rng(count).lognormal(size=count)
    expected = stats.quantile_test(losses).confidence_interval(0.95)
    assert statistics.median_interval(losses, 0.95) == tuple(expected)


def test_five_trials_bound_no_median():
    assert statistics.median_interval(np.arange(5.0), 0.95) == (-np.inf, np.inf)


def test_holm_by_hand():
    adjusted = statistics.holm([0.04, 0.01, 0.03, 0.6, 0.005])
    np.testing.assert_allclose(adjusted, [0.09, 0.04, 0.09, 0.6, 0.025])


def test_a_clean_sweep_has_the_probability_of_as_many_coins():
    first = np.array([1, 2, 3, 4, 5, 6, np.inf, np.inf])
    second = np.array([0, 0, 0, 0, 0, 0, 0, np.inf])
    assert statistics.signed_rank(first, second) == pytest.approx(2 / 2**7)
    assert statistics.signed_rank(first, first) == 1


@pytest.mark.parametrize(("row_count", "expected"), [(2, 1 / 6), (3, 1 / 36), (4, 1 / 216)])
def test_friedman_is_exact_on_small_unanimous_tables(row_count, expected):
    """Each row after the first repeats its order by chance once in 3! times."""
    ranks, p_value = statistics.friedman(np.array([[1, 5, np.inf]] * row_count))
    assert ranks.tolist() == [1, 2, 3]
    assert p_value == pytest.approx(expected)
    assert statistics.friedman(np.ones((row_count, 3)))[1] == 1


@pytest.mark.parametrize("shape", [(10, 6), (11, 7)])
def test_friedman_approaches_chi_squared_on_large_tables(shape):
    losses = np.random.default_rng(0).normal(size=shape)
    expected = stats.friedmanchisquare(*losses.T).pvalue
    assert statistics.friedman(losses)[1] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("test_count", [1, 2, 5, 15])
def test_required_trials_are_the_fewest_that_can_reject(test_count):
    def compute_p_value(trial_count):
        return test_count * stats.wilcoxon(np.arange(1, trial_count + 1)).pvalue

    required = statistics.count_required_trials(test_count, 0.95)
    assert compute_p_value(required) <= 0.05 < compute_p_value(required - 1)


def test_outcomes_rank_by_cost_and_then_by_loss():
    losses, costs = [0.1, 0.9, 0.5, np.inf, 2], [50, 10, 50, np.inf, np.inf]
    ranks = statistics.rank_outcomes(np.array(losses), np.array(costs))
    assert ranks.tolist() == [2.5, 1, 2.5, 5, 4]
