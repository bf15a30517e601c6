"""Pivoting a table with one row for each time, tag and value into a column for each tag."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from jaxheur.errors import InputError, MessagePart, get_message_parts
from jaxheur.models.formatting import format_count, format_list, format_row_ranges, quote_text
from jaxheur.models.labels import normalize_name, split_unit
from jaxheur.models.time_column import find_time_column, is_named_as_time, join_timestamps
from jaxheur.models.timestamps import CellError, is_timestamp, parse_timestamps
from jaxheur.tables.cells import CellKind, classify_cell
from jaxheur.tables.columns import Series, SeriesColumns
from jaxheur.tables.limits import check_size
from jaxheur.tables.names import clean_name
from jaxheur.tables.table import Table

_VALUE = re.compile(r"\w*value|val|wert|messwert|valeur|valor|reading|state")
_TAG = re.compile(
    r"(tag|field|var(iable)?|signal|sensor|channel|metric|point|item|entity|parameter)(name|id)?|name"
)
_QUALITY = re.compile(r"\w*quality\w*|status\w*|validity")
_UNIT = re.compile(r"(eng)?units?|uom")
_IGNORED = re.compile(r"\d+|#|id|index|comments?|notes?|remarks?")


def pivot_if_long(table: Table) -> Table:
    """A table is long if it has a time, tags, and a value column but no other measurement."""
    stems = [normalize_name(split_unit(name)[0]) for name in table.names]
    value_columns = _find_names(_VALUE, stems)
    if not value_columns or (time := find_time_column(table.labels, table.columns)) is None:
        return table
    time = _prefer_timestamps(table, time)
    value = min(value_columns, key=lambda column: stems[column] == "state")
    ancillary = {i for p in (_QUALITY, _UNIT, _IGNORED) for i in _find_names(p, stems)}
    ancillary |= {i for i, label in enumerate(table.labels) if is_named_as_time(label)}
    descriptors = _read_descriptors(table, {time, value, *ancillary})
    tag_columns = [
        column
        for column in sorted(descriptors, key=lambda column: not _TAG.fullmatch(stems[column]))
        if _TAG.fullmatch(stems[column]) or classify_cell(descriptors[column][0]) is CellKind.WORD
    ]
    if not tag_columns:
        return table
    series_count = _count_distinct([descriptors[column] for column in tag_columns])
    if _count_distinct(list(descriptors.values())) > series_count:
        return table  # Another column of numbers varies within a tag, so it is a measurement.
    sufficient = [c for c in tag_columns if _count_distinct([descriptors[c]]) == series_count]
    tag_columns = sufficient[:1] or sorted(tag_columns)
    tags = list(map(".".join, zip(*(descriptors[column] for column in tag_columns), strict=True)))
    with suppress(CellError):  # Choosing the time column reports its invalid cell.
        pivoted = _pivot(table, time, value, tags, stems)
        names = format_list([quote_text(table.names[column]) for column in tag_columns])
        note = (
            f"pivoted from {format_row_ranges(table.rows)}, with tags in {names} "
            f"and values in {quote_text(table.names[value])}"
        )
        return replace(pivoted, notes=(note, *pivoted.notes))
    return table


def _find_names(pattern: re.Pattern[str], stems: Sequence[str]) -> list[int]:
    return [index for index, stem in enumerate(stems) if pattern.fullmatch(stem)]


def _prefer_timestamps(table: Table, time: int) -> int:
    """Timestamps as fine as column `time`, since a historian's numbers may be in any unit."""
    read_text = table.columns.read_text
    if is_timestamp(read_text(time, 1)[0]):
        return time
    stamped = (i for i in range(len(table.names)) if is_timestamp(read_text(i, 1)[0]))
    count = len(set(read_text(time)))
    return next((i for i in stamped if len(set(read_text(i))) == count), time)


def _read_descriptors(table: Table, excluded: set[int]) -> dict[int, list[str]]:
    """The cells of each column that varies, other than those of timestamps."""
    columns = {
        column: table.columns.read_text(column)
        for column in range(len(table.names))
        if column not in excluded and not is_timestamp(table.columns.read_text(column, 1)[0])
    }
    return {column: cells for column, cells in columns.items() if len(set(cells)) > 1}


def _count_distinct(columns: Sequence[list[str]]) -> int:
    return len(set(zip(*columns, strict=True)))


def _pivot(table: Table, time: int, value: int, tags: list[str], stems: list[str]) -> Table:
    rows_by_tag: dict[str, list[int]] = {}
    for row, tag in enumerate(tags):
        rows_by_tag.setdefault(tag, []).append(row)
    check_size(columns=len(rows_by_tag))
    times, sort_keys = _read_times(table, time, list(rows_by_tag.values()))
    _, first_rows, positions = np.unique(sort_keys, return_index=True, return_inverse=True)
    is_bad = np.zeros(len(table), bool)
    for column in _find_names(_QUALITY, stems):
        is_bad |= [cell.lower().startswith("bad") for cell in table.columns.read_text(column)]
    unit_cells = [table.columns.read_text(column) for column in _find_names(_UNIT, stems)[:1]]
    common_unit = table.units[value] or split_unit(table.names[value])[1]

    names, units, series = [table.names[time]], [table.units[time]], []
    notes = list(table.notes)
    if is_bad.any():
        notes.append(f"skipped {format_count(int(is_bad.sum()), 'value')} of bad quality")
    problems: list[MessagePart] = []
    for tag, indices in rows_by_tag.items():
        rows = np.array(indices)[~is_bad[indices]]
        tag_units = {cells[row] for cells in unit_cells for row in rows.tolist()} - {""}
        try:
            if not len(rows):
                raise ValueError("all its values are of bad quality")
            if len(tag_units) > 1:
                raise ValueError(f"it has the units {format_list(sorted(tag_units))}")
            series.append(_read_series(table, value, rows, positions[rows]))
        except ValueError as error:  # Tags that are not chosen may hold anything.
            if len(problems) < 20:
                problems += [f"; tag {quote_text(tag)} is skipped: ", *get_message_parts(error)]
            continue
        names.append(clean_name(tag))
        units.append(tag_units.pop() if tag_units else common_unit)
    return Table(
        table.source,
        names=tuple(names),
        units=tuple(units),
        rows=table.rows[first_rows],
        columns=SeriesColumns(times[first_rows], series),
        notes=tuple(notes),
        advice=tuple(problems),
    )


def _read_times(table: Table, time: int, groups: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's time as the file has it, and a number to sort it by."""
    if (typed := table.columns.get_typed_times(time)) is not None:
        return typed, typed
    if not is_timestamp(table.columns.read_text(time, 1)[0]):
        numbers = table.columns.read_numbers([time])[:, 0]
        return numbers, numbers
    timestamps = join_timestamps(table.columns, time, len(table.names))
    candidates = []
    with suppress(CellError):
        candidates.append(parse_timestamps(timestamps, "dmy", minutes_first=False))
    try:
        candidates.append(parse_timestamps(timestamps, "mdy", minutes_first=False))
    except CellError:
        if not candidates:
            raise

    # This only sorts the rows. `Table.time` still asks if the order of day and month is unclear.
    def rank(seconds: np.ndarray) -> tuple[int, float]:
        steps = np.concatenate([np.diff(seconds[rows]) for rows in groups])
        reversal_count = min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0))
        return int(reversal_count), np.ptp(seconds)

    return np.array(timestamps, object), min(candidates, key=rank)


def _read_series(table: Table, column: int, rows: np.ndarray, positions: np.ndarray) -> Series:
    try:
        values = table.columns.take_rows(rows).read_numbers([column])[:, 0]
    except CellError as error:
        raise InputError(f"row {table.rows[rows[error.row]]}: ", *error.args) from None
    order = np.argsort(positions, kind="stable")
    conflicts = (np.diff(positions[order]) == 0) & (abs(np.diff(values[order])) > 0)
    if conflicts.any():
        first, second = table.rows[rows[order][conflicts.argmax() :][:2]]
        raise ValueError(f"rows {first} and {second} give it two values at one time")
    return Series(positions, values)
