"""From rows of text to a table, with an account of each row that is left out."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import numpy as np

from jaxheur.errors import Option
from jaxheur.models.formatting import format_count, format_row_ranges
from jaxheur.models.labels import Label
from jaxheur.models.time_column import is_named_as_time
from jaxheur.models.timestamps import is_timestamp
from jaxheur.tables.cells import CELL_SEPARATOR, CellKind, classify_cell, split_cells
from jaxheur.tables.columns import TextColumns
from jaxheur.tables.header import Header, find_header
from jaxheur.tables.limits import check_size
from jaxheur.tables.period import collect_settings, find_stated_period
from jaxheur.tables.shape import Shape, find_shape
from jaxheur.tables.table import Table

_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|std|stdev|count"
    r"|min|max|minimum|maximum):?",
    re.IGNORECASE,
)
_EMPTY = f"{CELL_SEPARATOR} \t\u00a0"
_COMMENT_MARKS = ("#", "%", "//")


def extract_table(
    source: str,
    rows: list[str],
    header: int | None,
    find_decimal: Callable[[list[str]], str | None],
    *,
    aligned: Sequence[str] = (),
    joined: Collection[int] = (),
    cut_off: bool = False,
) -> Table:
    """Find the table among a file's rows, which are changed in place.

    `find_decimal` gets a sample of the cells. `aligned` has the first lines as written, if spaces
    separate the cells. The `joined` rows were moved into the row above. The last row may be
    unfinished if the file is `cut_off`, with no line end.
    """
    shape = find_shape(rows)
    found_header = find_header(rows, aligned, shape, header)
    width = max(shape.width, len(found_header.names))
    check_size(rows=len(rows), columns=width)

    reasons = dict.fromkeys(range(found_header.start), "above the table")
    settings = list(collect_settings(rows, found_header, shape))
    reasons |= _find_footer(rows, found_header.start, shape, cut_off)
    repeated_settings = _find_repeated_settings(rows, found_header, shape)
    reasons |= dict.fromkeys(repeated_settings, "header again")
    reasons |= dict.fromkeys(_find_events(rows, found_header, shape), "event")
    reasons |= _normalize_rows(rows, found_header, shape, width, reasons, bool(aligned))
    kept = np.delete(np.arange(len(rows)), list(reasons))
    if not len(kept):
        raise ValueError("it has no rows of numbers")
    data = [rows[index] for index in kept.tolist()]

    names, units = (
        [*labels, *[""] * (width - len(labels))]
        for labels in (found_header.names, found_header.units)
    )
    sample = [split_cells(row) for row in data[:: 1 + len(data) * width // 5_000]]
    decimal = find_decimal([cells[column] for cells in sample for column in shape.numeric])
    if not names[-1] and not sample[0][-1]:  # Trailing separators make no columns.
        lengths = {row.rstrip(_EMPTY).count(CELL_SEPARATOR) + 1 for row in data}
        width = max(lengths | {number for number, name in enumerate(names, start=1) if name})
    notes = _build_notes(found_header, decimal, reasons, joined, rows)
    advice = (f" ({notes[0]}; ", Option("header"), " changes that)")
    period = find_stated_period(settings, decimal)
    if period.seconds and repeated_settings and repeated_settings[0] < kept[-1]:
        conflict = (
            f"its settings come again in row {repeated_settings[0] + 1}, so time may jump there"
        )
        period = period._replace(conflict=conflict)
    return Table(
        source,
        names=_number_unnamed(names[:width]),
        units=tuple(units[:width]),
        rows=kept + 1,
        columns=TextColumns(data, decimal),
        notes=notes,
        advice=advice if found_header.start > bool(found_header.names) else (),
        stated_period=period,
    )


def _number_unnamed(names: Sequence[str]) -> tuple[str, ...]:
    """A column with no name is named by its number, unless that is another column's name."""
    taken = set(names)
    return tuple(
        name or (f"column {number}" if str(number) in taken else str(number))
        for number, name in enumerate(names, start=1)
    )


def _find_repeated_settings(rows: Sequence[str], found_header: Header, shape: Shape) -> list[int]:
    """The rows that start with the key of a setting above the names, as each segment's may."""
    keys = {row.partition(CELL_SEPARATOR)[0] for row in rows[: found_header.names_row or 0]}
    keys = {key for key in keys if classify_cell(key.strip()) is CellKind.WORD}
    keys = {key for key in keys if not shape.is_comment(key)}
    if not keys or 0 not in shape.numeric | shape.sparse:
        return []
    return [
        index
        for index in range(found_header.start, len(rows))
        if rows[index].partition(CELL_SEPARATOR)[0] in keys
    ]


def _find_events(rows: Sequence[str], found_header: Header, shape: Shape) -> list[int]:
    """The rows with a time and a remark, but no measurement."""
    time_columns = {i for i, name in enumerate(found_header.names) if is_named_as_time(Label(name))}

    def is_event(cells: list[str]) -> bool:
        kinds = list(map(classify_cell, cells))
        values = {i for i, kind in enumerate(kinds) if kind is CellKind.VALUE}
        times = {i for i in values if i in time_columns or is_timestamp(cells[i])}
        # In a row of full length, a word in a column of numbers is a faulty value.
        has_remark = any(
            kind is CellKind.WORD
            and (i in shape.sparse or i >= shape.width or len(cells) < shape.min_width)
            for i, kind in enumerate(kinds)
        )
        return bool(times) and has_remark and values - times <= shape.counters

    last = shape.min_width - 1
    has_last_number = re.compile(
        rf"(?:[^{CELL_SEPARATOR}]*+{CELL_SEPARATOR}){{{last}}} *[-+.\d]"
    ).match
    return [
        index
        for index in range(found_header.start, len(rows))
        if not has_last_number(rows[index]) and is_event(split_cells(rows[index]))
    ]


def _find_footer(rows: Sequence[str], start: int, shape: Shape, cut_off: bool) -> dict[int, str]:
    """Remarks and totals below the data. A last row with a stray word in it is still data."""
    reasons = {}
    for index in range(len(rows) - 1, start, -1):
        cells = split_cells(rows[index])
        filled = [cell for cell in cells if cell]
        if not filled:
            continue
        if _SUMMARY.fullmatch(filled[0]) and not _is_row_label(rows, start, filled[0]):
            reasons[index] = "totals"
        elif classify_cell(filled[0]) is CellKind.WORD and (
            not shape.fits(cells) or len(filled) == 1 < len(shape.numeric)
        ):
            reasons[index] = "below the table"
        elif cut_off and index == len(rows) - 1 and len(cells) < shape.min_width:
            reasons[index] = "cut off"
        else:
            break
    return reasons


def _is_row_label(rows: Sequence[str], start: int, label: str) -> bool:
    """Whether a word such as 'max' also stands in earlier rows, and so is data."""
    return sum(label in row for row in rows[start:]) > 1


def _normalize_rows(
    rows: list[str],
    found_header: Header,
    shape: Shape,
    width: int,
    skipped: Collection[int],
    aligned: bool,
) -> dict[int, str]:
    """Give each row of data the table's width, and say why any other row is not data."""
    repeats = {
        rows[index]
        for index in (found_header.names_row, found_header.units_row)
        if index is not None
    }
    repeats = {row for row in repeats if not shape.is_data(split_cells(row))}
    separator_count, reasons = shape.width - 1, {}
    unusual = [
        index
        for index, row in enumerate(rows)
        if row.count(CELL_SEPARATOR) != separator_count
        or not (text := row.lstrip(_EMPTY))
        or text.startswith(_COMMENT_MARKS)
        or row in repeats
    ]
    for index in unusual:
        if index in skipped:
            continue
        cells = split_cells(rows[index])
        if not any(cells):
            reasons[index] = "empty"
        elif shape.is_comment(rows[index]):
            reasons[index] = "comment"
        elif rows[index] in repeats:
            reasons[index] = "header again"
        elif _is_complete(cells, shape, width, aligned):
            rows[index] = CELL_SEPARATOR.join(
                [*cells[: shape.width], *[""] * (shape.width - len(cells))]
            )
            rows[index] += "".join(CELL_SEPARATOR + cell for cell in cells[shape.width : width])
        else:
            raise ValueError(
                f"row {index + 1} has {format_count(len(cells), 'cell')}, "
                f"but the other rows have {shape.width}"
            )
    if width > shape.width:  # The last columns are named, but most rows leave them out.
        rows[:] = [row + CELL_SEPARATOR * (width - 1 - row.count(CELL_SEPARATOR)) for row in rows]
    return reasons


def _is_complete(cells: Sequence[str], shape: Shape, width: int, aligned: bool) -> bool:
    """Whether a row of unusual length differs only after its numbers, so that none has moved."""
    if len(cells) == shape.width or (shape.width < len(cells) == width and not aligned):
        return True
    tail = cells[shape.min_width :]
    return len(cells) >= shape.min_width and all(
        classify_cell(cell) is not CellKind.VALUE for cell in tail
    )


def _build_notes(
    found_header: Header,
    decimal: str | None,
    reasons: dict[int, str],
    joined: Collection[int],
    rows: Sequence[str],
) -> tuple[str, ...]:
    notes = [
        "no header"
        if found_header.names_row is None
        else f"names in row {found_header.names_row + 1}"
    ]
    if found_header.units_row is not None:
        notes.append(f"units in row {found_header.units_row + 1}")
    if decimal == ",":
        notes.append("decimal commas")
    end = len(rows)
    while not rows[end - 1].strip(_EMPTY):
        end -= 1
    skipped = defaultdict(list)
    for index in sorted(reasons.keys() - {found_header.names_row, found_header.units_row, *joined}):
        if index < end:
            skipped[reasons[index]].append(index + 1)
    return (
        *notes,
        *(
            f"skipped {format_row_ranges(numbers)} ({reason})"
            for reason, numbers in skipped.items()
        ),
    )
