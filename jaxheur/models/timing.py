"""A record's time column: its sample period, its gaps, and what is wrong with it."""

import numpy as np
from numpy.typing import ArrayLike

from jaxheur.checks import check_range
from jaxheur.errors import SamplingError

type RowNumbers = ArrayLike | None  # the file's own number for each row

_JITTER = 0.3  # of a period: a step that is further off is a gap, or is uneven
_MAX_IRREGULAR_FRACTION = 0.1  # If more of the steps than this are off, there is no one period.
# A period that is 5% off raises the example plant's FVU by 0.5, and the rise is quadratic.
_PERIOD_TOLERANCE = 1e-3
_MAX_PERIOD_DRIFT = (
    4e-3  # A logger that is timed by software jitters, and its rate follows its load.
)
_CYCLES_PER_BLOCK = 32  # of the rounding pattern. Two clocks drift apart over longer blocks.


def format_location(index: int, rows: RowNumbers = None, source: str = "") -> str:
    """A row as the user knows it, such as 'row 12 of log.csv'."""
    row = index + 1 if rows is None else np.asarray(rows)[index]
    return f"row {row:,}" + (f" of {source}" if source else "")


def check_time(
    time: np.ndarray, period: float | None = None, rows: RowNumbers = None, source: str = ""
) -> tuple[float, np.ndarray]:
    """The sample period, and whether time jumps after each row but the last.

    `time` is in seconds, with two rows or more. It must agree with `period`, if that is given.
    """

    def format_problem(problem: str, is_invalid: np.ndarray) -> str:
        return f"{problem} at {format_location(int(is_invalid.argmax()), rows, source)}"

    steps = np.diff(time)
    if (is_missing := np.isnan(time)).any():
        raise ValueError(format_problem("time is missing", is_missing))
    if (steps < 0).any():
        raise ValueError(format_problem("time runs backwards", np.r_[False, steps < 0]))
    if (jumps := _find_jumps_if_rounded(time)) is None:
        if (steps == 0).any():
            problem = format_problem("time stands still", np.r_[False, steps == 0])
            raise SamplingError(problem, suggested_period=period or _suggest_period(steps))
        jumps, uneven = _classify_steps(steps)
        if uneven.any():
            step, median = steps[uneven.argmax()], np.median(steps)
            raise SamplingError(
                format_problem("the sampling is uneven", np.r_[False, uneven]),
                f": the step is {step:.4g} s, and usually {median:.4g} s",
                suggested_period=period or _suggest_period(steps),
            )
    measured_period, residuals = _fit_period(time, jumps)
    if period is None:
        return float(f"{measured_period:.9g}"), jumps
    check_range("sample_period", period, 1e-30, 1e30)
    # Errors of the timestamps cancel between steps. Errors of the steps themselves accumulate.
    step_count, step_deviation = np.count_nonzero(~jumps), steps[~jumps].std()
    uncertainty = min(
        2 * np.ptp(residuals) * np.sqrt(1 + jumps.sum()) / step_count,
        3 * step_deviation / np.sqrt(step_count),
    )
    drift = min(step_deviation, _MAX_PERIOD_DRIFT * period)
    if abs(measured_period - period) > _PERIOD_TOLERANCE * period + drift + uncertainty:
        raise SamplingError(
            f"sample periods differ: {measured_period:.6g} s in {source or 'the time column'}, "
            f"against {period:.6g} s. A model has only one",
            suggested_period=period,
        )
    return period, jumps


def _suggest_period(steps: np.ndarray) -> float | None:
    """A round value near the usual step, or near the mean if the samples come in bursts."""
    if not (positive := steps[steps > 0]).size:
        return None
    usual = float(np.median(positive))
    mean = float(np.minimum(positive, np.quantile(positive, 0.99, method="lower")).mean())
    step = mean if mean > 2 * usual else usual
    rounded = float(f"{step:.1g}")
    return rounded if abs(rounded / step - 1) < 0.1 else float(f"{step:.2g}")


def _classify_steps(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which steps are gaps, and which are uneven."""
    median = float(np.median(steps))
    irregular = abs(steps / median - 1) > _JITTER
    # One late timestamp gives a long step and then a short one, which add up to two periods.
    late = irregular[:-1] & (abs((steps[:-1] + steps[1:]) / median - 2) <= _JITTER)
    compensated = np.r_[late, False] | np.r_[False, late]
    jumps = (steps > 1.5 * median) & ~compensated
    if irregular.mean() > _MAX_IRREGULAR_FRACTION:
        return jumps, irregular
    return jumps, (steps < 0.5 * median) & ~compensated


def _fit_period(time: np.ndarray, jumps: np.ndarray) -> tuple[float, np.ndarray]:
    """The least-squares slope of time against row, with an offset for each segment; residuals."""
    segments = np.r_[0, np.cumsum(jumps)]
    indices, seconds = (
        values - (np.bincount(segments, values) / np.bincount(segments))[segments]
        for values in (np.arange(len(time)), time - time[0])
    )
    period = float(np.sum(indices * seconds) / np.sum(indices**2))
    return period, seconds - period * indices


def _find_jumps_if_rounded(time: np.ndarray) -> np.ndarray | None:
    """The gaps, if `time` is an even grid that was rounded to a coarse resolution; else None.

    400 Hz in whole milliseconds has steps of 2 and 3, and 2 kHz has steps of 0 and 1. Lost samples
    also give two lengths of step, but they do not keep the timestamps on a straight line.
    """
    steps = np.diff(time)
    noise = max(4 * np.spacing(abs(time).max()), 1e-3 * np.quantile(steps, 0.9, method="lower"))
    major_step = float(np.quantile(steps, 0.5, method="lower"))
    if not (other_steps := steps[abs(steps - major_step) > noise]).size:
        return None
    minor_step = float(np.quantile(other_steps, 0.5, method="lower"))
    resolution, is_minor = abs(minor_step - major_step), abs(steps - minor_step) <= noise
    # A few lost samples may lie evenly by chance.
    min_count = 3 if is_minor.mean() > _MAX_IRREGULAR_FRACTION else 10
    if resolution < 0.2 * major_step or is_minor.sum() < min_count or not _is_decimal(resolution):
        return None
    longest = max(major_step, minor_step) + resolution / 2
    jumps = steps > max(longest, 2 * steps[steps < longest].mean() - 1.1 * resolution)
    period, residuals = _fit_period(time, jumps)
    block_ends = np.union1d(
        np.flatnonzero(jumps), np.flatnonzero(is_minor)[::_CYCLES_PER_BLOCK][1:]
    )
    starts = np.r_[0, block_ends + 1]
    spread = np.maximum.reduceat(residuals, starts) - np.minimum.reduceat(residuals, starts)
    is_even = spread.max() <= 1.1 * resolution + _JITTER * period / 2
    return jumps if is_even and jumps.mean() <= _MAX_IRREGULAR_FRACTION else None


def _is_decimal(resolution: float) -> bool:
    """Whether it is a power of ten of seconds, minutes, hours or days."""
    exponents = np.log10(resolution / np.array([1, 60, 3600, 86_400]))
    return bool((abs(exponents - np.round(exponents)) < 0.005).any())
