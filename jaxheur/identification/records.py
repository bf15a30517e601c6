"""A user's logs as unbroken, evenly sampled, scaled records."""

from collections.abc import Mapping, Sized
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from jaxheur.checks import check_count, check_range
from jaxheur.models.columns import Columns, scale_values
from jaxheur.models.data import Data, as_data, build_training_columns, check_lengths
from jaxheur.models.formatting import format_count
from jaxheur.models.frame_time import read_frame_time
from jaxheur.models.labels import Label
from jaxheur.models.outliers import (
    collect_outlier_warnings,
    find_glitches,
    remove_masked,
    remove_sentinels,
)
from jaxheur.models.timing import check_time, format_location

MIN_ROWS = 50
MIN_SEGMENT_LENGTH = 20
MAX_INPUTS, MAX_OUTPUTS = 24, 16


class ScaledRecord(NamedTuple):
    """Scaled samples with no gap. Outputs may hold NaN, and constant inputs are left out."""

    inputs: np.ndarray
    outputs: np.ndarray


class Log(NamedTuple):
    records: list[ScaledRecord]
    inputs: Columns
    outputs: Columns
    sample_period: float | None
    notes: tuple[str, ...]
    outlier_warnings: tuple[str, ...]  # for the outliers that were kept


class _Source(NamedTuple):
    """One record as the user gave it."""

    inputs: Data
    outputs: Data
    time: np.ndarray | None
    rows: ArrayLike | None
    name: str


def read_log(
    inputs: object,
    outputs: object,
    time: object,
    rows: object,
    names: object,
    sample_period: float | None,
) -> Log:
    """Check the arguments of `identify`, and split its records at every gap."""
    cleaned = [
        _remove_faults(source) for source in _collect_sources(inputs, outputs, time, rows, names)
    ]
    sources = [source for source, _ in cleaned]
    joined = [
        Data(parts[0].names, np.concatenate([part.values for part in parts]))
        for parts in ([s.inputs for s in sources], [s.outputs for s in sources])
    ]
    input_columns, output_columns, notes = build_training_columns(*joined, least_rows=MIN_ROWS)
    check_count("the number of inputs", len(input_columns), most=MAX_INPUTS)
    check_count("the number of outputs", len(output_columns), most=MAX_OUTPUTS)
    if sample_period is not None:
        check_range("sample_period", sample_period, 1e-30, 1e30)
        sample_period = float(sample_period)

    varying = [not column.constant for column in input_columns]
    records, gaps, dropped = [], [], 0
    for source in sources:
        u = scale_values(input_columns, source.inputs.values)[:, varying]
        y = scale_values(output_columns, source.outputs.values)
        is_complete = ~np.isnan(u).any(axis=1)
        is_contiguous = is_complete[:-1] & is_complete[1:]
        if source.time is not None and len(is_contiguous):
            sample_period, jumps = check_time(source.time, sample_period, source.rows, source.name)
            is_contiguous &= ~jumps
        firsts = np.flatnonzero(is_complete & ~np.r_[False, is_contiguous])
        ends = np.flatnonzero(is_complete & ~np.r_[is_contiguous, False]) + 1
        gaps += [(int(end), source.rows, source.name) for end in ends[:-1]]
        for first, end in zip(firsts, ends, strict=True):
            if end - first >= MIN_SEGMENT_LENGTH and not np.isnan(y[first:end]).all():
                records.append(ScaledRecord(u[first:end], y[first:end]))
        dropped += len(u)
    dropped -= sum(len(record.inputs) for record in records)

    measured = sum((~np.isnan(record.outputs)).sum(axis=0) for record in records)
    if np.min(measured) < MIN_ROWS:
        raise ValueError(
            f"too few rows: {np.min(measured):,} lie in segments of {MIN_SEGMENT_LENGTH} or more "
            f"with no gap in time or in the inputs, and at least {MIN_ROWS} are needed"
        )
    if gaps:
        first = format_location(*gaps[0])
        count = format_count(len(gaps), "gap")
        notes += (f"The data was split at {count} in time or in the inputs, first at {first}.",)
    if dropped:
        reason = (
            f"they lack an input, or lie in a segment of under {MIN_SEGMENT_LENGTH} usable rows"
        )
        notes += (f"Left out {format_count(dropped, 'row')}: {reason}.",)
    if missing := sum(int(np.isnan(record.outputs).sum()) for record in records):
        notes += (f"Left {format_count(missing, 'missing output value')} out of the loss.",)
    notes += tuple(note for _, fault_notes in cleaned for note in fault_notes)
    warnings = tuple(warning for data in joined for warning in collect_outlier_warnings(data))
    return Log(records, input_columns, output_columns, sample_period, notes, warnings)


def _remove_faults(source: _Source) -> tuple[_Source, tuple[str, ...]]:
    """Mark sentinel values and glitches as missing, since one would dominate the loss."""
    location = source.rows, source.name
    inputs, input_notes = remove_sentinels(source.inputs, *location)
    outputs, output_notes = remove_sentinels(source.outputs, *location)
    glitches = find_glitches(inputs.values, outputs.values)
    outputs, glitch_notes = remove_masked(outputs, glitches, "outlier", *location)
    notes = input_notes + output_notes + glitch_notes
    return source._replace(inputs=inputs, outputs=outputs), notes


def _holds_records(data: object) -> bool:
    """A list of arrays or frames is several records. A list of numbers or of rows is one."""
    if not isinstance(data, list | tuple) or not data:
        return False
    if isinstance(data[0], list | tuple):
        return len(data[0]) >= MIN_SEGMENT_LENGTH and len(data) < MIN_ROWS
    return isinstance(data[0], Mapping) or len(getattr(data[0], "shape", ())) > 0


def _collect_sources(
    inputs: object, outputs: object, time: object, rows: object, names: object
) -> list[_Source]:
    given: dict[str, object] = {
        "inputs": inputs,
        "outputs": outputs,
        "time": time,
        "rows": rows,
        "sources": names,
    }
    if not _holds_records(inputs):
        given = {label: [value] for label, value in given.items()}
    count = len(cast(Sized, given["inputs"]))
    for label, values in given.items():
        if values is None and label != "outputs":
            given[label] = [None] * count
        elif not isinstance(values, list | tuple) or len(values) != count:
            raise ValueError(f"{label} must be a list of {count}, one for each record of inputs")

    sources: list[_Source] = []
    for number, (u, y, times, numbers, name) in enumerate(zip(*given.values(), strict=True), 1):
        name = name or (f"record {number}" if count > 1 else "")
        try:
            frame, u, y = u, as_data(u, "u"), as_data(y, "y")
            if times is None:
                signals = [Label(signal) for signal in u.names + y.names]
                times = read_frame_time(frame, len(u.values), signals, None)
            check_lengths(u.values, y.values)
            if sources:
                u = _reorder_columns(u, sources[0].inputs.names)
                y = _reorder_columns(y, sources[0].outputs.names)
            sources.append(_Source(u, y, _convert_to_seconds(times, len(u.values)), numbers, name))
        except ValueError as error:
            raise ValueError(f"{name}: {error}" if name else str(error)) from None
    return sources


def _reorder_columns(data: Data, names: tuple[str, ...]) -> Data:
    if sorted(data.names) != sorted(names):
        raise ValueError(f"the columns are {data.names}, but the first record's are {names}")
    return Data(names, data.values[:, [*map(data.names.index, names)]])


def _convert_to_seconds(time: object, rows: int) -> np.ndarray | None:
    if time is None:
        return None
    times = np.asarray(time)
    if times.dtype.kind in "mM" and times.size:
        times = (times - times.ravel()[0]) / np.timedelta64(1, "s")
    seconds = as_data(times, "time").values
    if seconds.shape != (rows, 1):
        raise ValueError(f"time must have one value for each of {rows:,} rows, not {times.shape}")
    return seconds[:, 0]
