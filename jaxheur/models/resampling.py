"""Putting a record with any timestamps on an even grid."""

import math
from typing import NamedTuple

import numpy as np

from jaxheur.errors import ArgumentError
from jaxheur.models.data import MAX_ROWS
from jaxheur.models.formatting import format_count

_GAP_FACTOR = 6  # A step this many times as long as the grid's and the usual ones is a gap.
_OVERSAMPLING = 4  # Interpolation between samples makes harmonics, which would alias too.


class Resampled(NamedTuple):
    time: np.ndarray  # Grid points inside a gap are left out.
    source_indices: np.ndarray  # for each grid point, the last sample that is not later
    inputs: np.ndarray
    outputs: np.ndarray
    is_held: tuple[bool, ...]  # for each input, whether it was taken to move in steps


def resample_signals(
    time: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, period: float
) -> Resampled:
    """`time` is in seconds and never falls. The values have one row for each time, and may be NaN.

    The grid starts at the first sample that has an input.
    """
    start = time[np.isfinite(inputs).any(axis=1).argmax()]
    positions = (time - start) / period
    tolerance = 1e-6 + 4 * np.spacing(abs(time).max()) / period  # for floating-point rounding
    nearest = np.round(positions)
    positions = np.where(abs(positions - nearest) < tolerance, nearest, positions)
    bounds = [
        (max(math.ceil(positions[part][0]), 0), math.floor(positions[part][-1]) + 1)
        for part in _split_at_gaps(positions)
    ]
    if not 2 <= (count := sum(max(stop - first, 0) for first, stop in bounds)) <= MAX_ROWS:
        raise ArgumentError(
            "resample",
            f"{period:g} gives {format_count(count, 'sample')} in {time[-1] - start:g} s, "
            f"and it must give from 2 to {MAX_ROWS:,}",
        )
    grid = np.concatenate([np.arange(first, stop) for first, stop in bounds])
    is_held = tuple(_is_step_signal(positions, column) for column in inputs.T)
    values = np.column_stack(
        [
            _resample_column(positions, column, grid, held)
            for column, held in zip(
                [*inputs.T, *outputs.T], [*is_held, *[False] * outputs.shape[1]], strict=True
            )
        ]
    )
    indices = np.searchsorted(positions, grid, side="right") - 1
    input_values, output_values = np.hsplit(values, [inputs.shape[1]])
    grid_time = np.round(start + period * grid, 9 - math.floor(math.log10(period)))
    return Resampled(grid_time, indices, input_values, output_values, is_held)


def _split_at_gaps(positions: np.ndarray) -> list[slice]:
    """`positions` count periods of the grid, as they do in all functions below."""
    from scipy.ndimage import rank_filter

    steps = np.diff(positions)
    if not steps.any():
        return [slice(0, len(positions))]
    # A solver takes long steps where little happens, and those have long steps near them.
    nearby = rank_filter(steps, -3, size=21, mode="constant")
    usual = np.maximum(nearby, np.quantile(steps[steps > 0], 0.9, method="lower"))
    starts = (np.flatnonzero(steps > _GAP_FACTOR * np.maximum(usual, 1)) + 1).tolist()
    return list(map(slice, [0, *starts], [*starts, len(positions)]))


def _is_step_signal(positions: np.ndarray, column: np.ndarray) -> bool:
    """Whether it is mostly constant, switches between a few levels, or is stored on change."""
    is_present = ~np.isnan(column)
    steps, is_constant = np.diff(positions[is_present]), np.diff(column[is_present]) == 0
    if len(np.unique(column[is_present])) <= 3 or steps[is_constant].sum() >= 0.4 * steps.sum():
        return True
    return _is_stored_on_change(positions, column)


def _is_stored_on_change(positions: np.ndarray, column: np.ndarray) -> bool:
    """Whether it seldom repeats a value, and has one in few rows or at irregular times."""
    is_present = ~np.isnan(column)
    steps, changes = np.diff(positions[is_present]), np.diff(column[is_present])
    if is_present.mean() > 2 / 3 or 4 * np.count_nonzero(changes == 0) > len(changes):
        return False
    return bool(is_present.mean() < 0.25 or not len(steps) or steps.std() > 0.5 * steps.mean())


def _resample_column(
    positions: np.ndarray, column: np.ndarray, grid: np.ndarray, is_held: bool
) -> np.ndarray:
    result, is_present = np.full(len(grid), np.nan), ~np.isnan(column)
    if not is_present.any():
        return result
    is_persistent = is_held and _is_stored_on_change(positions, column)
    positions, values = positions[is_present], column[is_present]
    for part in [slice(None)] if is_persistent else _split_at_gaps(positions):
        end = np.inf if is_persistent else positions[part][-1]
        inside = slice(
            np.searchsorted(grid, positions[part][0]), np.searchsorted(grid, end, "right")
        )
        if len(points := grid[inside]):
            convert = _hold if is_held else _interpolate
            result[inside] = convert(positions[part], values[part], points)
    return result


def _hold(positions: np.ndarray, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """A step moves to the nearest grid point. A period with several steps gets their mean."""
    is_change = np.r_[True, np.diff(values) != 0]
    positions, values = positions[is_change], values[is_change]
    first, middle = (np.searchsorted(positions, grid + offset, "right") - 1 for offset in (0, 0.5))
    last = np.searchsorted(positions, grid + 1) - 1
    area = np.r_[0, np.cumsum(values[:-1] * np.diff(positions))]
    mean = area[last] - area[first]
    mean += values[last] * (grid + 1 - positions[last]) - values[first] * (grid - positions[first])
    return np.where(last - first > 1, mean, values[middle])


def _interpolate(positions: np.ndarray, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Linear interpolation, and a zero-phase low-pass filter if the grid is the coarser one."""
    from scipy.signal import resample_poly

    steps = np.diff(positions)
    if len(grid) < 2 or np.quantile(steps[steps > 0], 0.95) > 0.8:
        return np.interp(grid, positions, values)
    factor = round(1 / steps.mean())
    if not np.allclose(steps * factor, 1, atol=0.01):
        factor *= _OVERSAMPLING
    fine_grid = grid[0] + np.arange((grid[-1] - grid[0]) * factor + 1) / factor
    fine = np.interp(fine_grid, positions, values)
    # Without its offset, a constant passes the filter exactly.
    filtered = fine[0] + resample_poly(fine - fine[0], 1, factor, padtype="antireflect")
    return filtered[grid - grid[0]]
