"""Where a record has gaps in time, and how a simulation crosses them."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxheur.checks import check_count
from jaxheur.models.formatting import format_count
from jaxheur.models.timing import RowNumbers, check_time, format_location

_MAX_SHORT_GAP = 5  # lost samples


class Timeline(NamedTuple):
    """A short gap is crossed with the inputs held. After a long one the state is unknown."""

    steps: np.ndarray  # for each row, the samples until the next row of its segment
    segments: tuple[slice, ...]  # the rows between long gaps
    is_warmup: np.ndarray  # for each row, whether its measured outputs set the state
    time: np.ndarray | None
    period: float | None
    notes: tuple[str, ...]

    def mask_unscored(self, inputs: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """`measured`, with NaN in the warm-up and in the rows that lack an input."""
        return np.where((self.is_warmup | np.isnan(inputs).any(axis=1))[:, None], np.nan, measured)


def build_timeline(
    row_count: int,
    time: np.ndarray | None = None,
    period: float | None = None,
    warmup: int = 0,
    rows: RowNumbers = None,
    source: str = "",
) -> Timeline:
    """Reject uneven sampling, and a sample period other than `period`."""
    lost, is_gap = np.zeros((2, row_count))  # after each row
    if time is not None and row_count > 1:
        period, is_gap[:-1] = check_time(time, period, rows, source)
        lost[:-1] = is_gap[:-1] * (np.round(np.diff(time) / period) - 1)
    check_count("warmup", warmup, least=0)
    if warmup > row_count:
        raise ValueError(f"the warm-up is {warmup:,} rows, but there are {row_count:,}")
    is_long = lost > _MAX_SHORT_GAP
    bounds = [0, *(np.flatnonzero(is_long) + 1).tolist(), row_count]
    segments = tuple(slice(*pair) for pair in pairwise(bounds))
    is_warmup = np.arange(row_count) - np.repeat(bounds[:-1], np.diff(bounds)) < warmup
    notes = tuple(
        f"Time has {format_count(int(mask.sum()), noun)}, first before "
        f"{format_location(int(mask.argmax()) + 1, rows)}. {remedy}"
        for mask, noun, remedy in [
            (is_gap > is_long, "short gap", "The model runs on there with its inputs held."),
            (is_long, "long gap", "The model starts afresh there, as at the top of the file."),
        ]
        if mask.any()
    )
    steps = 1 + np.where(is_long, 0, lost).astype(int)
    return Timeline(steps, segments, is_warmup, time, period, notes)


def simulate_segments(
    predict: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
    inputs: np.ndarray,
    measured: np.ndarray,
    timeline: Timeline,
) -> np.ndarray:
    """Call `predict(inputs, warmup)` on each segment, with its lost samples filled in."""
    parts = []
    for segment in timeline.segments:
        steps, is_warmup = timeline.steps[segment], timeline.is_warmup[segment]
        samples = np.cumsum(steps) - steps
        warmup = np.full((steps[is_warmup].sum(), measured.shape[1]), np.nan)
        warmup[samples[is_warmup]] = measured[segment][is_warmup]
        held_inputs = np.repeat(inputs[segment], steps, axis=0)
        parts.append(predict(held_inputs, None if np.isnan(warmup).all() else warmup)[samples])
    return np.concatenate(parts)
