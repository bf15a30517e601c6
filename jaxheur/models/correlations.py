"""Tests of whether a run's errors are only noise. Each has a significance level of 1%."""

from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

LEVEL = 0.01
_MAX_LAG = 40


class Correlation(NamedTuple):
    """The residuals against themselves or an input, at each lag."""

    lags: np.ndarray
    values: np.ndarray
    bound: float  # the critical value for all lags together
    input: int | None = None

    @property
    def peak(self) -> float:
        return float(abs(self.values).max())

    @property
    def passed(self) -> bool:
        return self.peak <= self.bound


def compute_correlations(
    residuals: np.ndarray, inputs: np.ndarray, varying: Iterable[int]
) -> tuple[Correlation, Correlation]:
    """One output's residuals against their own past, and against the most correlated input's."""
    count = int(np.sum(~np.isnan(residuals)))
    lags, errors = np.arange(min(_MAX_LAG, count // 4) + 1), _standardize(residuals)
    autocorrelation = _correlate(errors, errors)
    cross_correlations = []
    for index in varying:
        signal = _standardize(np.where(np.isnan(residuals), np.nan, inputs[:, index]))
        # Autocorrelation widens the bound, by Bartlett's formula.
        overlap = (autocorrelation * _correlate(signal, signal))[1 : count // 5].sum()
        bound = (
            _compute_critical_value(len(lags) * inputs.shape[1])
            * (max(1 + 2 * overlap, 1) / count) ** 0.5
        )
        cross_correlations.append(Correlation(lags, _correlate(errors, signal)[lags], bound, index))
    auto = Correlation(
        lags[1:], autocorrelation[lags[1:]], _compute_critical_value(len(lags)) / count**0.5
    )
    return auto, max(cross_correlations, key=lambda cross: cross.peak / cross.bound)


def _standardize(values: np.ndarray) -> np.ndarray:
    """With a mean of 0 and a square sum of 1, and 0 where a value is missing."""
    centred = np.nan_to_num(values - np.nanmean(values))
    centred /= abs(centred).max() or 1
    return centred / (np.linalg.norm(centred) or 1)


def _correlate(later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    length = 2 << len(later).bit_length()
    spectrum = np.fft.rfft(later, length) * np.fft.rfft(earlier, length).conj()
    return np.fft.irfft(spectrum, length)[: len(later)]


def _compute_critical_value(test_count: int) -> float:
    return NormalDist().inv_cdf(1 - LEVEL / (2 * test_count))
