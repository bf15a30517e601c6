"""Rank statistics for losses, which are skewed and may be infinite. SciPy loads on first use."""

import math

import numpy as np
from numpy.typing import ArrayLike

_PERMUTATION_COUNT = 19_999


def median_interval(losses: np.ndarray, confidence: float) -> tuple[float, float]:
    """Two order statistics that hold the median with at least this confidence.

    With too few trials for that (under six, at 95%), the interval is unbounded.
    """
    from scipy.stats import binom

    ordered = [-np.inf, *np.sort(losses), np.inf]
    rank = int(binom.ppf((1 - confidence) / 2, len(losses), 0.5))
    return float(ordered[rank]), float(ordered[-1 - rank])


def signed_rank(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided p-value of Wilcoxon's test on paired losses."""
    from scipy.stats import wilcoxon

    differ = first != second
    differences = np.nan_to_num(first[differ].astype(float) - second[differ])
    return float(wilcoxon(differences).pvalue) if differ.any() else 1.0  # pyright: ignore


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's correction: each p-value, adjusted for the whole family being tested."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def rank_outcomes(losses: np.ndarray, costs: np.ndarray, violations: ArrayLike = 0) -> np.ndarray:
    """Joint ranks of trials: by violation, by the cost of reaching a target, and then by loss.

    `costs` is +inf for a trial that missed the target. Among the others, the loss does not count.
    A trial with only failed points follows even the infeasible ones.
    """
    violations = np.where((losses == np.inf) & (np.asarray(violations) == 0), np.inf, violations)
    keys = np.stack([violations, costs, np.where(costs < np.inf, 0, losses)], -1).reshape(-1, 3)
    _, groups, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[groups].reshape(losses.shape)


def compute_expected_running_time(costs: np.ndarray, spent: np.ndarray) -> float:
    """The mean evaluations to reach a target, if each failure were followed by a new trial.

    `costs` is +inf for a trial that missed the target, which adds all that it `spent`.
    """
    is_success = costs < np.inf
    total = np.where(is_success, costs, spent).sum()
    return float(total / is_success.sum()) if is_success.any() else math.inf


def count_required_trials(test_count: int, confidence: float) -> int:
    """The fewest trials with which `signed_rank` can reject, after Holm's correction."""
    return math.ceil(math.log2(2 * max(test_count, 1) / (1 - confidence)))


def friedman(losses: np.ndarray) -> tuple[np.ndarray, float]:
    """Each column's mean rank over the rows, and the p-value of Friedman's test.

    The chi-squared approximation needs over 10 rows and 6 columns. A smaller table gets a
    permutation test, which is exact up to `_PERMUTATION_COUNT` permutations and sampled beyond.
    """
    from scipy.stats import friedmanchisquare, permutation_test, rankdata

    ranks = rankdata(losses, axis=1)
    if not np.ptp(ranks):
        p_value = 1.0
    elif ranks.shape[0] > 10 and ranks.shape[1] > 6:
        p_value = friedmanchisquare(*ranks.T).pvalue
    else:
        p_value = permutation_test(
            ranks.T,
            lambda *columns, axis: sum(column.sum(axis) ** 2 for column in columns),
            permutation_type="samples",
            alternative="greater",
            n_resamples=_PERMUTATION_COUNT,
            batch=2000,
            rng=0,
        ).pvalue
    return ranks.mean(axis=0), float(p_value)
