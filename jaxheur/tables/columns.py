"""The cells of a table, as text or as arrays. Only the columns in use are ever parsed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxheur.errors import get_message_parts
from jaxheur.models.timestamps import CellError
from jaxheur.tables.cells import CELL_SEPARATOR, parse_number

_BLOCK_ROWS = 2_000  # Rows that are parsed the slow way together when one of them needs it.


@dataclass(frozen=True)
class TextColumns:
    """Rows of text that each have a cell for every column."""

    rows: Sequence[str]
    decimal: str | None

    def read_text(self, column: int, stop: int | None = None) -> list[str]:
        return [row.split(CELL_SEPARATOR, column + 1)[column].strip() for row in self.rows[:stop]]

    def read_numbers(self, columns: Sequence[int]) -> np.ndarray:
        values = np.empty((len(self.rows), len(columns)))
        for start in range(0, len(self.rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            values[block] = self._parse_block(self.rows[block], columns, start)
        return values

    def get_typed_times(self, column: int) -> None:
        return None

    def take_rows(self, rows: np.ndarray) -> TextColumns:
        return TextColumns([self.rows[row] for row in map(int, rows)], self.decimal)

    def _parse_block(self, rows: Sequence[str], columns: Sequence[int], start: int) -> ArrayLike:
        # The fast path is NumPy's parser. A mark that it would misread is made invalid first.
        lines = rows
        if self.decimal != ".":
            lines = [row.replace(".", "?") for row in lines]
        if self.decimal == ",":
            lines = [row.replace(",", ".") for row in lines]
        with suppress(ValueError):
            return np.loadtxt(
                lines, delimiter=CELL_SEPARATOR, usecols=columns, comments=None, ndmin=2
            )
        values = []
        for index, line in enumerate(lines):
            cells = line.replace("_", "?").split(CELL_SEPARATOR)  # Python reads 1_0 as 10.
            for column in columns:
                try:
                    values.append(float(cells[column] or "nan"))
                except ValueError:
                    values.append(self._parse_cell(start + index, column))
        return np.reshape(values, (len(rows), len(columns)))

    def _parse_cell(self, row: int, column: int) -> float:
        try:
            return parse_number(self.rows[row].split(CELL_SEPARATOR)[column].strip(), self.decimal)
        except ValueError as error:
            raise CellError(*get_message_parts(error), row=row, column=column) from None


@dataclass(frozen=True)
class ArrayColumns:
    """One array for each column."""

    arrays: Sequence[np.ndarray]

    def read_text(self, column: int, stop: int | None = None) -> list[str]:
        array = self.arrays[column][:stop]
        cells = np.ma.getdata(array).astype("T" if array.dtype.kind in "OU" else str)
        cells[np.ma.getmaskarray(array)] = ""
        return [" ".join(cell.split()) for cell in cells.tolist()]

    def read_numbers(self, columns: Sequence[int]) -> np.ndarray:
        return np.column_stack([self._convert_column(column) for column in columns])

    def get_typed_times(self, column: int) -> np.ndarray | None:
        array = self.arrays[column]
        if array.dtype.kind not in "mM":
            return None
        return np.where(np.ma.getmaskarray(array), np.array("NaT", array.dtype), array)

    def take_rows(self, rows: np.ndarray) -> ArrayColumns:
        return ArrayColumns([array[rows] for array in self.arrays])

    def _convert_column(self, column: int) -> np.ndarray:
        array = self.arrays[column]
        if array.dtype.kind == "m" and (times := self.get_typed_times(column)) is not None:
            return np.where(np.isnat(times), np.nan, times.astype(np.float64))  # in its own unit
        if array.dtype.kind in "biuf":
            return np.ma.filled(array.astype(np.float64), np.nan)
        try:
            return TextColumns(
                [cell or "nan" for cell in self.read_text(column)], "."
            ).read_numbers([0])
        except CellError as error:
            raise CellError(*error.args, row=error.row, column=column) from None


class Series(NamedTuple):
    """A signal that has values in only some rows."""

    rows: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class SeriesColumns:
    """A time column, then signals that each have their own times. One is expanded when read."""

    times: np.ndarray
    series: Sequence[Series]

    def read_text(self, column: int, stop: int | None = None) -> list[str]:
        return ArrayColumns([self._expand_column(column, stop)]).read_text(0)

    def read_numbers(self, columns: Sequence[int]) -> np.ndarray:
        arrays = [self._expand_column(column) for column in columns]
        return ArrayColumns(arrays).read_numbers(range(len(arrays)))

    def get_typed_times(self, column: int) -> np.ndarray | None:
        return None if column else ArrayColumns([self.times]).get_typed_times(0)

    def take_rows(self, rows: np.ndarray) -> SeriesColumns:
        new_rows = np.full(len(self.times), -1)
        new_rows[rows] = np.arange(len(rows))
        moved = ((new_rows[old_rows], values) for old_rows, values in self.series)
        return SeriesColumns(self.times[rows], [Series(r[r >= 0], v[r >= 0]) for r, v in moved])

    def _expand_column(self, column: int, stop: int | None = None) -> np.ndarray:
        if column == 0:
            return self.times[:stop]
        rows, values = self.series[column - 1]
        array = np.full(len(self.times[:stop]), np.nan)
        array[rows[rows < len(array)]] = values[rows < len(array)]
        return array
