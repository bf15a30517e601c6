"""The segments of data that candidates run over. Each has a first state of its own."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxheur.identification.records import ScaledRecord
from jaxheur.identification.settings import IdentifySettings
from jaxheur.nets.activation_dispatch import Names

HISTORY_LENGTH = 100
_PADDING = 128
_STAGGER = 16  # Rows that lie a power of two apart compete for the same lines of the cache.


@dataclass(frozen=True, eq=False)
class Window:
    """Samples of one record, padded with unmeasured ones to a length that windows share."""

    input_history: np.ndarray  # the inputs, from `HISTORY_LENGTH` samples before the window
    outputs: np.ndarray  # NaN where there is no measurement
    length: int  # without the padding
    training_end: int  # The samples from here on are for validation.
    warmup_length: int  # The samples before this one are not scored: they set the first state.
    history_length: int  # how many of the inputs before the window were measured

    @staticmethod
    def create(
        record: ScaledRecord, first: int, length: int, capacity: int, warmup_length: int
    ) -> Window:
        rows = np.arange(first - HISTORY_LENGTH, first + capacity).clip(0, first + length - 1)
        outputs = np.full((capacity, record.outputs.shape[1]), np.nan)
        outputs[:length] = record.outputs[first : first + length]
        return Window(
            record.inputs[rows], outputs, length, length, min(warmup_length, length // 4), first
        )

    @property
    def inputs(self) -> np.ndarray:
        """With no dead time and no padding."""
        return self.input_history[HISTORY_LENGTH : HISTORY_LENGTH + self.length]

    def delay_inputs(self, delays: Sequence[int]) -> np.ndarray:
        """Each input after its dead time."""
        starts = [HISTORY_LENGTH - delay for delay in delays]
        columns = [
            self.input_history[start : start + len(self.outputs), i]
            for i, start in enumerate(starts)
        ]
        return np.stack(columns, axis=1)

    def reserve_validation(self, fraction: float) -> Window:
        """The window with its last measurements kept out of training."""
        measured = np.flatnonzero(~np.isnan(self.outputs).all(axis=1))
        return dataclasses.replace(self, training_end=int(np.quantile(measured, 1 - fraction)) + 1)


@dataclass(frozen=True, eq=False)
class Task:
    """What candidates are trained on."""

    windows: tuple[Window, ...]
    activation_set: Names  # the activations that neurons may have
    output_weights: np.ndarray  # each output's weight in the loss
    settings: IdentifySettings

    def replace(self, **changes: object) -> Task:
        return dataclasses.replace(self, **changes)

    @property
    def sample_count(self) -> int:
        return sum(window.length for window in self.windows)

    @property
    def input_count(self) -> int:
        return self.windows[0].input_history.shape[1]

    @property
    def value_count(self) -> int:
        return self.sample_count * len(self.output_weights)

    @property
    def is_linear(self) -> bool:
        return self.activation_set == ("linear",)


def cut_windows(
    records: Sequence[ScaledRecord],
    *,
    max_length: int,
    sample_count: int,
    max_count: int,
    warmup_length: int,
) -> tuple[Window, ...]:
    """At most `max_count` windows, with about `sample_count` in all if the records hold more."""
    segments = []
    for record in records:
        count = -(-len(record.inputs) // max_length)
        edges = np.linspace(0, len(record.inputs), count + 1).astype(int)
        segments += [
            (record, int(first), int(end - first))
            for first, end in itertools.pairwise(edges)
            if not np.isnan(record.outputs[first:end]).all()
        ]
    total = sum(length for _, _, length in segments)
    count = min(max_count, len(segments), -(-sample_count * len(segments) // total))
    segments = [segments[index] for index in _select_diverse(segments, count)]

    # Each padded length is compiled for, so there are few: the longest, a quarter of it, and so on.
    largest = -(-max(length for _, _, length in segments) // _PADDING) * _PADDING
    sizes = [max(largest // 4**level, _PADDING) + _STAGGER for level in range(6)]
    return tuple(
        Window.create(
            record, first, length, min(size for size in sizes if size >= length), warmup_length
        )
        for record, first, length in segments
    )


def create_tasks(
    records: Sequence[ScaledRecord], activation_set: Names, warmup: int, settings: IdentifySettings
) -> tuple[Task, Task]:
    """What the search runs on, with validation data reserved, and what the final training runs on.

    Both are bounded in size, so time and memory stop growing with the samples.
    """
    outputs, warmup_length = records[0].outputs.shape[1], max(warmup, settings.min_warmup)
    total = sum(len(record.inputs) for record in records)
    max_length = 16 * _estimate_memory(max((record.outputs for record in records), key=len))
    sample_count = int(
        np.clip(2.5 * max_length, *(count // outputs for count in settings.search_value_range))
    )
    if total <= 1.5 * sample_count:
        search_windows = final_windows = cut_windows(
            records,
            max_length=total,
            sample_count=total,
            max_count=settings.final_window_count,
            warmup_length=warmup_length,
        )
    else:
        search_windows = cut_windows(
            records,
            max_length=min(max_length, sample_count),
            sample_count=sample_count,
            max_count=settings.search_window_count,
            warmup_length=warmup_length,
        )
        sample_count = max(int(settings.final_sample_count / outputs**1.5), sample_count)
        final_windows = cut_windows(
            records,
            max_length=max(sample_count // 8, max(w.length for w in search_windows)),
            sample_count=sample_count,
            max_count=settings.final_window_count,
            warmup_length=warmup_length,
        )
    full_task = Task(final_windows, activation_set, np.ones(outputs), settings)
    return full_task.replace(windows=_split_validation(search_windows, settings)), full_task


def _estimate_memory(outputs: np.ndarray) -> int:
    """The samples that the outputs take to move by their standard deviation; at least 128."""
    lags = [lag for lag in (256, 512, 1024, 2048) if lag < len(outputs) / 4]
    slow = [lag for lag in lags if np.ma.masked_invalid(outputs[lag:] - outputs[:-lag]).var() < 1]
    return max(slow, default=128)


def _split_validation(windows: Sequence[Window], settings: IdentifySettings) -> tuple[Window, ...]:
    """Keep a fraction of the data out of training, from the end of every second window.

    The others stay whole, so an experiment that was repeated is seen to its end at least once.
    """
    donors = sorted(windows, key=lambda window: -window.length)[::2]
    fraction = (
        settings.validation_fraction
        * sum(w.length for w in windows)
        / sum(w.length for w in donors)
    )
    split_windows = tuple(w.reserve_validation(fraction) if w in donors else w for w in windows)
    for parts in (
        [w.outputs[w.training_end :] for w in split_windows],
        [w.outputs[w.warmup_length : w.training_end] for w in split_windows],
    ):
        if np.isnan(np.concatenate(parts)).all(axis=0).any():
            raise ValueError(
                "an output is measured in only one part of the data, so it cannot be both "
                "trained on and validated. Identify it by itself"
            )
    return split_windows


def _select_diverse(segments: list[tuple[ScaledRecord, int, int]], count: int) -> list[int]:
    """Long segments with much variance, which differ from one another, to exclude idle periods."""
    if count == len(segments):
        return list(range(count))
    features = []
    for record, first, length in segments:
        values = np.ma.masked_invalid(np.hstack([part[first : first + length] for part in record]))
        measures = values.min(axis=0), values.max(axis=0), values.std(axis=0)
        features.append(np.ma.filled(np.ma.vstack(measures), 0))
    features = np.array(features)
    weights = features[:, 2].sum(axis=1) * [length for _, _, length in segments] + 1e-9
    chosen, nearest = [int(weights.argmax())], np.full(len(segments), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, abs(features - features[chosen[-1]]).sum(axis=(1, 2)) + 1e-9)
        nearest[chosen] = -1
        chosen.append(int(np.argmax(nearest * weights)))
    return sorted(chosen)
