"""Tests of whether a model's errors are only noise. Each has a significance level of 1%."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jaxheur.models.correlations import LEVEL, Correlation, compute_correlations
from jaxheur.report.runs import Run
from jaxheur.report.selection import find_varying_inputs

_MAX_BINS = 10
_MIN_ROWS, _MAX_ROWS = 30, 100_000


class Check(NamedTuple):
    """The result of one test, in words."""

    question: str
    passed: bool
    evidence: str


class Trend(NamedTuple):
    """The mean residual along one input."""

    centres: np.ndarray
    means: np.ndarray
    fraction: float  # of the residuals' square sum
    p_value: float  # of so large a fraction, if the residuals were noise about zero
    input: int

    @property
    def passed(self) -> bool:
        return self.p_value >= LEVEL


def is_testable(run: Run, output: int) -> bool:
    """Whether there are enough residuals, and they vary."""
    residuals = _select_rows(run, output)[0]
    residuals = residuals[~np.isnan(residuals)]
    return len(residuals) >= _MIN_ROWS and bool(np.ptp(residuals) > 0)


def correlate_residuals(run: Run, output: int) -> tuple[Correlation, Correlation]:
    """A dynamic model's residuals against their own past, and the most correlated input's."""
    return compute_correlations(*_select_rows(run, output), find_varying_inputs(run.model))


def find_trend(run: Run, output: int) -> Trend:
    """The strongest pattern in a static model's residuals, by an F test of equal-sized bins."""
    residuals, inputs = _select_rows(run, output)
    inputs, residuals = inputs[~np.isnan(residuals)], residuals[~np.isnan(residuals)]
    size, trends = abs(residuals).max(), []
    for index in find_varying_inputs(run.model):
        values = inputs[:, index]
        edges = np.quantile(values, np.linspace(0, 1, min(_MAX_BINS, len(values) // 10) + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
        counts = np.bincount(bins)
        centres, means = (np.bincount(bins, part) / counts for part in (values, residuals))
        fraction = min(float(counts @ (means / size) ** 2 / np.sum((residuals / size) ** 2)), 1)
        p_value = special.betainc((len(values) - len(counts)) / 2, len(counts) / 2, 1 - fraction)
        trends.append(Trend(centres, means, fraction, float(p_value) * inputs.shape[1], index))
    return min(trends, key=lambda trend: (trend.p_value, -trend.fraction))


def _select_rows(run: Run, output: int) -> tuple[np.ndarray, np.ndarray]:
    residuals = run.residuals[:_MAX_ROWS, output]
    return np.where(np.isfinite(residuals), residuals, np.nan), run.inputs[:_MAX_ROWS]
