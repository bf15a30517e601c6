"""Reading a table from a spreadsheet."""

import io
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from jaxheur.errors import InputError, Option
from jaxheur.models.formatting import format_list, quote_text
from jaxheur.tables.cells import CELL_SEPARATOR, infer_decimal_mark, is_ambiguous
from jaxheur.tables.layout import extract_table
from jaxheur.tables.limits import check_size
from jaxheur.tables.names import select_name
from jaxheur.tables.table import Table

type Cell = str | int | float | date | time | timedelta
type Cells = Sequence[Sequence[Cell]]

_EPOCHS = {1900: date(1899, 12, 31), 1904: date(1904, 1, 1)}  # Day 0 of each date system.


def read_sheet(
    source: str, data: bytes, decimal: str | None, sheet: str | int | None, header: int | None
) -> Table:
    name, cells = _choose_sheet(data, sheet)
    # Only numbers that were stored as text can have a decimal comma.
    texts = (cell.strip() for row in cells[:1_000] for cell in row if isinstance(cell, str))
    mark = decimal or infer_decimal_mark(texts, ".")
    columns = [_unwrap_clock(column) for column in zip(*cells, strict=True)]
    rows = [CELL_SEPARATOR.join(map(_format_cell, row)) for row in zip(*columns, strict=True)]
    table = extract_table(source, rows, header, lambda _: mark)
    # A duration is read in seconds, whatever unit its header names.
    first_rows = (table.rows[:1_000] - 1).tolist()
    units = tuple(
        "s" if any(isinstance(column[row], timedelta) for row in first_rows) else unit
        for column, unit in zip(columns, table.units, strict=False)
    )
    return replace(table, units=units, notes=(f"sheet {quote_text(name)}", *table.notes))


def _choose_sheet(data: bytes, sheet: str | int | None) -> tuple[str, Cells]:
    """The name and cells of `sheet`, or of the only sheet with numbers."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    names = visible if sheet is None else [select_name(sheet, book.sheet_names, "sheet")]
    sheets = {name: _read_cells(book, name) for name in names}
    numeric = [name for name, cells in sheets.items() if _has_numbers(cells)]
    names = numeric or [name for name, cells in sheets.items() if cells]
    if not names:
        raise ValueError("it is empty")
    if len(names) > 1:
        present = format_list([quote_text(name) for name in names])
        raise InputError(f"it has the sheets {present}; choose one with ", Option("sheet"))
    return names[0], sheets[names[0]]


def _read_cells(book: CalamineWorkbook, name: str) -> Cells:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    except CalamineError as error:  # It has its own limit on the range of the filled cells.
        raise ValueError(f"cannot read sheet {quote_text(name)}: {str(error)!r:.200}") from None
    last_row, last_column = sheet.end or (0, 0)
    check_size(rows=last_row + 1, columns=last_column + 1)
    return sheet.to_python(skip_empty_area=False) if sheet.end else []


def _has_numbers(cells: Cells) -> bool:
    """Whether a sheet is more than notes with a number or two."""
    return sum(any(isinstance(cell, float | int) for cell in row) for row in cells[:1_000]) > 2


def _unwrap_clock(column: Sequence[Cell]) -> Sequence[Cell]:
    """Write the cells of a clock that passed 24 h as 25:00:00. They arrive as dates of 1900."""
    if not any(isinstance(cell, time) for cell in column):
        return column
    return [
        _format_elapsed(cell) if isinstance(cell, date) and cell.year in _EPOCHS else cell
        for cell in column
    ]


def _format_elapsed(cell: date) -> str:
    clock = cell.time() if isinstance(cell, datetime) else time()
    days = cell.toordinal() - _EPOCHS[cell.year].toordinal()
    return f"{24 * days + clock.hour}:{clock:%M:%S.%f}"


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if is_ambiguous(text) else text
    if isinstance(cell, timedelta):
        return repr(cell.total_seconds()) + "e0"
    return " ".join(str(cell).split())
