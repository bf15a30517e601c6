"""Finding the time column of a file or a data frame, and converting it to seconds."""

import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from jaxheur.errors import Option
from jaxheur.models.formatting import quote_text
from jaxheur.models.labels import ColumnSpec, Label, match_columns, normalize_name, split_unit
from jaxheur.models.timestamps import (
    DAY,
    CellError,
    are_date_and_clock,
    is_timestamp,
    parse_timestamps,
)

SECONDS_PER_UNIT = {
    normalize_name(unit): seconds
    for units, seconds in {
        "ns nanoseconds": 1e-9,
        "us µs usec micros microseconds": 1e-6,
        "ms msec millis milliseconds": 1e-3,
        "s sec secs second seconds": 1.0,
        "min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
        "d day days": DAY,
    }.items()
    for unit in units.split()
}
_TIME_NAME = re.compile(r"(elapsed|relative|unix|sample|date/?)?time(stamp)?|elapsed|zeit|tiempo")
_AXIS_NAMES = ("xvalue", "x-axis")  # What instruments call the horizontal axis.
_AMBIGUOUS_NAMES = ("t", "temps", "tempo")
_DATE_NAMES = ("date", "datum", "day", "when")
_SERIAL_DATE = re.compile(r"(3[7-9]|4\d|5[0-4])\d{3}([.,]\d*)?")  # within _SERIAL_DATE_RANGE
_TRAILING_UNIT = re.compile(r"(.*[_/ ]|.*[a-z](?=[MUN][Ss]$)|(?=millis$|micros$))(\w+)")
_SERIAL_DATE_RANGE = (36_526, 55_000)  # The years 2000 to 2050, in a spreadsheet's days.


class ColumnReader(Protocol):
    """The columns of a table, by index."""

    def read_text(self, column: int, stop: int | None = None) -> list[str]: ...

    def read_numbers(self, columns: Sequence[int]) -> np.ndarray: ...

    def get_typed_times(self, column: int) -> np.ndarray | None:
        """The column, if it is stored as `datetime64` or `timedelta64`."""


def find_time_column(
    labels: Sequence[Label], reader: ColumnReader, signals: Sequence[ColumnSpec] = ()
) -> int | None:
    """A column of numbers that is named as time, or else one of timestamps, by preference so named.

    The last choice is a column that rises and has a unit of time.
    `signals` are the model's inputs and outputs. A temperature ramp T among them is not a time t.
    """
    signal_indices = {index for spec in signals for index in match_columns(spec, labels)}
    candidates = []
    for index, label in enumerate(labels):
        stem, unit = _split_time_unit(label)
        is_named = bool(_TIME_NAME.fullmatch(stem))
        if (times := reader.get_typed_times(index)) is not None:
            steps = np.diff(times).astype(float)
            if is_named or (steps.any() and (times.dtype.kind == "M" or (steps >= 0).all())):
                candidates.append((not is_named, index))
        elif is_timestamp(first := reader.read_text(index, 1)[0]):
            # The day of the test, repeated down a column, does not tell the time of a row.
            cells = reader.read_text(index, 1_000 if ":" in first else 2)
            if len(set(cells)) > 1 or len(cells) == 1:
                candidates.append((not is_named, index))
        elif not first and not any(reader.read_text(index)):
            continue
        elif stem in _DATE_NAMES and _SERIAL_DATE.fullmatch(first):
            if _rises_evenly(reader, index):
                candidates.append((True, index))
        elif (is_named or (stem in _AMBIGUOUS_NAMES and index not in signal_indices)) and (
            normalize_name(unit) in SECONDS_PER_UNIT
            if unit
            else is_named or _rises_evenly(reader, index)
        ):
            return index
    if candidates:
        return min(candidates)[1]
    return _find_by_unit(labels, reader, signal_indices)


def is_named_as_time(label: Label) -> bool:
    return bool(_TIME_NAME.fullmatch(_split_time_unit(label)[0]))


def _find_by_unit(labels: Sequence[Label], reader: ColumnReader, excluded: set[int]) -> int | None:
    """A column such as 'Source (s)', 'Second' or 'X_Value', if it rises as time does."""
    # Columns named hour, minute and second are the fields of a clock, and none is the time.
    is_clock = sum(_is_unit_name(label.name) for label in labels) > 1
    for index, label in enumerate(labels):
        stem, unit = _split_time_unit(label)
        if _is_unit_name(label.name):
            is_candidate = not is_clock and _never_falls(reader, index)
        elif unit:
            # The suffix of i_d or 'speed m/s' is no unit of time.
            is_explicit = label.unit or split_unit(label.name)[1] or "time" in stem
            is_candidate = is_explicit and normalize_name(unit) in SECONDS_PER_UNIT
        else:
            is_candidate = stem in _AXIS_NAMES
        if is_candidate and index not in excluded and _rises_as_time(reader, index):
            return index
    return None


def _is_unit_name(name: str) -> bool:
    return len(name) > 1 and normalize_name(name) in SECONDS_PER_UNIT


def _rises_as_time(reader: ColumnReader, index: int) -> bool:
    """The first column may rise unevenly, as a simulator's time does."""
    return _rises_evenly(reader, index) or (index == 0 and _never_falls(reader, index))


def _never_falls(reader: ColumnReader, index: int) -> bool:
    """Whether a column mostly rises, and does not wrap around as the hour of the day does."""
    try:
        steps = np.diff(reader.read_numbers([index])[:, 0])
    except CellError:
        return False
    return bool((steps >= 0).all() and 2 * np.count_nonzero(steps) > len(steps))


def read_seconds(
    labels: Sequence[Label],
    reader: ColumnReader,
    index: int,
    *,
    default_unit: str = "",
    dates: str | None = None,
    expected_period: float | None = None,
) -> np.ndarray:
    """Column `index` in seconds. Timestamps count from the first row.

    Numbers with no unit take `default_unit`. If that is empty too and their size leaves the unit
    ambiguous, it is the one that gives `expected_period`.
    """
    unit = _split_time_unit(labels[index])[1] or default_unit
    if (times := reader.get_typed_times(index)) is not None:
        seconds = (times - times[0]) / np.timedelta64(1, "s")
        _check_finite(seconds)
    elif any(map(is_timestamp, reader.read_text(index, 10))):
        minutes_first = bool(re.match(r"(?i)(mm?|min):s", unit))
        seconds = parse_timestamps(
            join_timestamps(reader, index, len(labels)), dates, minutes_first
        )
    else:
        numbers = reader.read_numbers([index])[:, 0]
        _check_finite(numbers)
        if unit and normalize_name(unit) not in SECONDS_PER_UNIT:
            raise CellError(f"{quote_text(unit)} is not one of ns, us, ms, s, min, h and d", row=0)
        if unit:
            seconds = numbers * SECONDS_PER_UNIT[normalize_name(unit)]
        else:
            seconds = numbers * _infer_scale(numbers, labels[index].name, expected_period)
    steps = np.diff(seconds)
    if (backwards := steps < 0).any():
        row = int(backwards.argmax())
        raise CellError(f"time runs backwards, by {-steps[row]:g} s", row=row + 1)
    return seconds


def _split_time_unit(label: Label) -> tuple[str, str]:
    """The normalized stem and the unit of 'time (ms)', 'time_ms', 'time/ms' or 'TimeMS'."""
    stem, unit = split_unit(label.name)
    trailing = _TRAILING_UNIT.fullmatch(label.name)
    if trailing and normalize_name(trailing[2]) in SECONDS_PER_UNIT:
        stem, unit = trailing[1].rstrip("/, ") or "time", trailing[2]
    elif _is_unit_name(label.name):
        unit = label.name
    return normalize_name(stem), label.unit or unit


def join_timestamps(reader: ColumnReader, index: int, column_count: int) -> list[str]:
    """The column's cells, each with the date or the clock beside it."""
    for date, clock in (index, index + 1), (index - 1, index), (index + 1, index):
        if min(date, clock) < 0 or max(date, clock) >= column_count:
            continue
        if are_date_and_clock(reader.read_text(date, 1)[0], reader.read_text(clock, 1)[0]):
            return list(map("{} {}".format, reader.read_text(date), reader.read_text(clock)))
    return reader.read_text(index)


def _check_finite(values: np.ndarray) -> None:
    if (invalid := ~np.isfinite(values)).any():
        row = int(invalid.argmax())
        raise CellError(
            f"the time is {'missing' if np.isnan(values[row]) else 'infinite'}", row=row
        )


def _infer_scale(numbers: np.ndarray, name: str, expected_period: float | None) -> float:
    """The seconds in one unit of a column that names no unit."""
    steps = np.diff(numbers)
    if not (steps > 0).any():
        return 1.0
    first, step = float(numbers[0]), float(np.median(steps[steps > 0]))
    unix_scale = next((s for s in (1.0, 1e-3, 1e-6, 1e-9) if 1e9 < first * s < 4e9), None)
    scale = unix_scale or 1.0
    # Loggers count a "timestamp" from boot, in any unit. Only fractions of 1 suggest seconds.
    is_counter = "stamp" in normalize_name(name) and not unix_scale and step >= 1
    if _may_be_serial_dates(first, step):
        ambiguity, other_unit = "or a spreadsheet's date", "d"
    elif is_counter or not _is_plausible_period(step * scale):
        ambiguity, other_unit = "or in ms, us or ns", "us"
    else:
        return scale
    for candidate in SECONDS_PER_UNIT.values():
        if expected_period and 0.2 < step * candidate / expected_period < 4:
            return candidate  # Any two units differ by a factor of at least 24.
    raise CellError(
        f"{first:.12g} may be seconds {ambiguity}; give the unit, as in ",
        Option("time", f"{name} (s)", is_positional=True),
        " or ",
        Option("time", f"{name} ({other_unit})", is_positional=True),
        row=0,
    )


def _is_plausible_period(seconds: float) -> bool:
    """A slow logger samples at round intervals. Other long steps suggest a finer unit."""
    interval = 300 if seconds < 3600 else 3600
    return seconds < 1000 or abs(seconds - interval * round(seconds / interval)) < 5


def _may_be_serial_dates(first: float, step: float) -> bool:
    """Whether the size fits a date, and the step is hours or more, or not round like 1/86400."""
    if not _SERIAL_DATE_RANGE[0] < first < _SERIAL_DATE_RANGE[1]:
        return False
    is_round = abs(float(f"{step:.2g}") / step - 1) < 1e-3
    return step <= 31 and (step >= 0.25 or not is_round)


def _rises_evenly(reader: ColumnReader, index: int) -> bool:
    """Whether a column rises in mostly even steps, which tells a time t from a temperature T."""
    try:
        values = reader.read_numbers([index])[:, 0]
    except CellError:
        return False
    values = values[np.isfinite(values)]
    # Over several rows, the rounding of each value matters less.
    for stride in 1, 16:
        steps = np.diff(values[::stride])
        if (
            len(steps) >= 2
            and np.mean(abs(steps - np.median(steps)) < 0.1 * np.median(steps)) >= 0.8
        ):
            return stride == 1 or bool((np.diff(values) >= 0).all())
    return False
