"""Telling the title, the names and the units above a table from its first rows of data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from jaxheur.errors import InputError, Option
from jaxheur.models.formatting import quote_text
from jaxheur.models.labels import split_unit
from jaxheur.models.units import is_unit
from jaxheur.tables.cells import CELL_SEPARATOR, CellKind, classify_cell, split_cells
from jaxheur.tables.names import clean_name
from jaxheur.tables.shape import COMMENT, Shape

MAX_PREAMBLE_ROWS = 10_000
_MAX_HEADER_ROWS = 5
_UNITS_KEY = re.compile(r"(?i)(y|vertical)?[ _]?units?([ _]label)?:?")
_RULE = re.compile(r"[-=_+]{3,}")


@dataclass(frozen=True)
class Header:
    """Row indices count from 0."""

    start: int  # The first row of data.
    names_row: int | None = None
    units_row: int | None = None
    names: Sequence[str] = ()
    units: Sequence[str] = ()


def find_header(
    rows: Sequence[str], aligned: Sequence[str], shape: Shape, header: int | None
) -> Header:
    """`aligned` has the lines as written, if spaces separate the cells. `header` is the user's."""
    first = _find_first_data_row(rows, shape, header or 0)
    above = [index for index in range(header or 0, first) if any(split_cells(rows[index]))]
    # The first rows of data may be faulty, and must not be passed over as a title.
    data = [first]
    while above and _may_be_data(rows[above[-1]], shape):
        data.append(above.pop())
    start = data[-1]
    if header == 0:
        return Header(start)

    near = [header - 1, *above[:1]] if header else above[-_MAX_HEADER_ROWS:]
    labels = {row: _split_labels(rows[row], aligned[row] if aligned else "", shape) for row in near}
    with_units = [
        row
        for row, below in pairwise(near)
        if _are_units(labels[below], shape)
        and _count_filled(labels[row]) >= _count_filled(labels[below])
        and bool(COMMENT.match(rows[row])) == bool(COMMENT.match(rows[below]))
    ]
    candidates = near[:1] if header else [row for row in near if _are_names(labels[row], shape)]
    if not candidates:
        if above and above[-1] == start - 1 and not aligned:
            _check_not_names(rows[start - 1], start, shape)
        # A lone date or count, or the end of a line, may stand above rows that have no header.
        is_whole = shape.fits(split_cells(rows[start]))
        return _infer_from_first_row(rows, start if is_whole else data[-2], shape)
    # A title or a row of group names has fewer names than the header. The nearest wins a tie.
    row = max(
        candidates,
        key=lambda i: (
            i in with_units,
            len(set(labels[i][: shape.width]) - {""}),
            not COMMENT.match(rows[i]),
            i,
        ),
    )
    previous = max((i for i in near if i < row), default=row)
    if _are_units(labels[row], shape) and _are_channel_numbers(labels[previous], shape):
        row = previous
    # A number above no column of numbers is a setting beside the table.
    names = [
        ""
        if column in shape.sparse and classify_cell(label) is CellKind.VALUE
        else clean_name(label)
        for column, label in enumerate(labels[row])
    ]
    if not names:
        raise ValueError(f"row {header} does not have a name for each of the columns")
    below = [i for i in near if i > row and _are_units(labels[i], shape)]
    if row in with_units or (below and not shape.is_comment(rows[below[0]])):
        return Header(start, row, below[0], names, _clean_units(labels[below[0]]))
    for index in above:  # The units may be one of the settings, with a value for each column.
        key, *units = split_cells(rows[index])
        is_complete = len(units) >= shape.min_width - 1 and _are_units(["", *units], shape)
        if index != row and _UNITS_KEY.fullmatch(key) and is_complete:
            return Header(start, row, index, names, _clean_units(["", *units]))
    return Header(start, row, names=names)


def _clean_units(cells: Sequence[str]) -> list[str]:
    units = [(split_unit(cell)[1] or cell).strip("-") for cell in cells]
    return ["" if unit != "1" and classify_cell(unit) is CellKind.VALUE else unit for unit in units]


def _are_channel_numbers(cells: Sequence[str], shape: Shape) -> bool:
    """Whether the numbers above a row of units are names. 'Rate,100' is more likely a setting."""
    numbers = [cell for cell in cells if classify_cell(cell) is CellKind.VALUE]
    if len(numbers) == 1:
        return bool(re.fullmatch(r"\d", numbers[0])) and shape.fits(cells)
    return len(set(numbers)) == len(numbers) > 1 and shape.fits(cells)


def _may_be_data(row: str, shape: Shape) -> bool:
    cells = split_cells(row)
    if shape.is_comment(row) or _are_units(cells, shape) or shape.is_text(cells):
        return False
    numbers, words = shape.count(cells, CellKind.VALUE), shape.count(cells, CellKind.WORD)
    if shape.is_setting(cells) and not numbers:  # a title, padded with separators
        return False
    return shape.fits(cells) or (numbers > 0 and not words)


def _find_first_data_row(rows: Sequence[str], shape: Shape, begin: int) -> int:
    # A setting such as 'Samples,200,200' stands above the table if a row of names follows it.
    # Otherwise it stands beside the first rows of data.
    first_beside = None
    for index in range(begin, min(len(rows), MAX_PREAMBLE_ROWS)):
        cells = split_cells(rows[index])
        if shape.is_comment(rows[index]):
            continue
        following = split_cells("".join(rows[index + 1 : index + 2]))
        if shape.is_text(cells):
            first_beside = None
        elif shape.is_data(cells) and not (
            shape.is_text(following) and _are_units(following, shape)
        ):
            first_beside = index if first_beside is None else first_beside
            if not shape.is_setting(cells):
                break
    if first_beside is not None:
        return first_beside
    if len(rows) > MAX_PREAMBLE_ROWS:
        raise ValueError(f"its numbers do not start within the limit of {MAX_PREAMBLE_ROWS:,} rows")
    raise ValueError(f"it has no rows of numbers{f' below row {begin}' if begin else ''}")


def _check_not_names(row: str, number: int, shape: Shape) -> None:
    """Too few names may mean decimal commas between commas, which would shift every column."""
    cells = split_cells(row)
    if 1 < _count_filled(cells) == len(cells) and shape.is_text(cells) and not COMMENT.match(row):
        raise InputError(
            f"row {number} has {len(cells)} names, but the rows below have {shape.width} cells; "
            "if it is a title, say ",
            Option("header", 0),
        )


def _infer_from_first_row(rows: Sequence[str], start: int, shape: Shape) -> Header:
    """With no row of words above the data, its first row may yet be names such as 'x,1,2'."""
    cells = split_cells(rows[start])
    numbers = [str(number) for number in range(len(cells))]
    words = shape.count(cells, CellKind.WORD)
    by_pandas = cells == ["", *numbers[:-1]] and len(cells) > 2
    no_digits = words and not re.search(r"\d", rows[start])
    if by_pandas or no_digits or words > shape.count(cells, CellKind.VALUE):
        names = [] if by_pandas else [clean_name(cell) for cell in cells]
        return Header(start + 1, start, names=names)
    following = split_cells("".join(rows[start + 1 : start + 2]))
    counts = cells == numbers and len(cells) > 2 and not any(map(str.isdigit, following))
    if words or (counts and any(following)):
        shown = quote_text(", ".join(cells))
        raise InputError(
            f"row {start + 1} ({shown}) may be names or data; give the row of names with ",
            Option("header"),
            ", or ",
            Option("header", 0),
            " if there is none",
        )
    return Header(start)


def _split_labels(row: str, line: str, shape: Shape) -> list[str]:
    """The row's cells as one label for each column, or none if they cannot be matched up."""
    cells = split_cells(COMMENT.sub("", row))
    if line:
        line = COMMENT.sub("", line).strip()
        words = cells[1:] if cells and not cells[0] else cells
        choices = [
            words,
            re.split(r"\s{2,}|\t", line),  # Time (s)   Heater 1
            re.split(r"(?<!\s)\s+(?![(\[\s])", line),  # time (s) flow (l/min)
            words[1:] if words and words[0].endswith(":") else [],  # Data: y x
        ]
        cells = next((choice for choice in choices if len(choice) == shape.width), [])
        if not cells and shape.unnamed is not None and shape.width > 2:
            short = next((choice for choice in choices if len(choice) == shape.width - 1), None)
            cells = [*short[: shape.unnamed], "", *short[shape.unnamed :]] if short else []
    elif len(cells) < shape.min_width or (CELL_SEPARATOR not in row and shape.width > 1):
        return []
    return ["" if _RULE.fullmatch(cell) else cell for cell in cells]


def _count_filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _are_names(cells: Sequence[str], shape: Shape) -> bool:
    is_title = not any(cells[1:]) and len(shape.numeric) > 1
    return shape.is_text(cells) and not is_title


def _are_units(cells: Sequence[str], shape: Shape) -> bool:
    """A 1 or a dash stands for no unit, but a row with only those and a 1 is data."""
    if shape.is_text(cells):  # Settings may stand beside the units.
        cells = [cell for i, cell in enumerate(cells[: shape.width]) if i not in shape.sparse]
    if any(classify_cell(cell) is CellKind.VALUE and cell != "1" for cell in cells):
        return False
    if "1" in cells and CellKind.WORD not in map(classify_cell, cells):
        return False
    return 2 * sum(map(is_unit, cells)) > _count_filled(cells)
