"""A table that has been read, and choosing columns from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from jaxheur.errors import InputError, MessagePart, Option, get_message_parts
from jaxheur.models.formatting import format_count, format_row_ranges, quote_text
from jaxheur.models.labels import (
    ColumnSpec,
    Label,
    find_columns,
    match_columns,
    split_unit,
)
from jaxheur.models.time_column import find_time_column, read_seconds
from jaxheur.models.timestamps import CellError
from jaxheur.tables.columns import ArrayColumns, SeriesColumns, TextColumns
from jaxheur.tables.period import StatedPeriod


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of one file. Each error names the file, and the column and row if it has them."""

    source: str
    names: tuple[str, ...]  # A column with no name is named by its number, from 1.
    units: tuple[str, ...]  # From a row of units or a duration's type; empty if there is none.
    rows: np.ndarray = field(repr=False)  # The file's own number for each data row.
    columns: TextColumns | ArrayColumns | SeriesColumns = field(repr=False)
    notes: tuple[str, ...] = ()  # What was assumed or skipped.
    advice: tuple[MessagePart, ...] = field(default=(), repr=False)  # If a column is not found.
    stated_period: StatedPeriod = field(default=StatedPeriod(), repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(map(Label, self.names, self.units))

    @property
    def description(self) -> str:
        """One line that says what was read and what was skipped."""
        size = f"{format_count(len(self), 'row')} of {format_count(len(self.names), 'column')}"
        notes = list(self.notes)
        if self.stated_period.note and self.time_name() is None:
            notes.append(self.stated_period.note)
        return "; ".join([f"{self.source}: {size} ({format_row_ranges(self.rows)})", *notes])

    def split(self, specs: str) -> list[str]:
        """Split 'a,b' at its commas, but not at those inside one of this table's names."""
        pieces, found = specs.split(","), []
        longest = 1 + max(name.count(",") for name in self.names)
        while pieces:
            joins = {n: ",".join(pieces[:n]) for n in range(longest, 1, -1)}
            count = next((n for n, spec in joins.items() if match_columns(spec, self.labels)), 1)
            found.append(",".join(pieces[:count]).strip())
            del pieces[:count]
        return [spec for spec in found if spec]

    def select(self, specs: str | Sequence[ColumnSpec]) -> tuple[tuple[str, ...], np.ndarray]:
        """Names that find these columns again, and their values, with NaN where one is missing.

        Each spec is a name or a number from 1. A single string is split as by `split`.
        """
        chosen = self.find_indices(self.split(specs) if isinstance(specs, str) else specs)
        if not chosen:
            raise ValueError(f"{self.source}: no columns were chosen")
        return tuple(map(self._get_unique_name, chosen)), self._read_numbers(chosen)

    def find_indices(self, specs: Sequence[ColumnSpec]) -> list[int]:
        """The index of a different column for each of `specs`."""
        try:
            return find_columns(specs, self.labels, *self.advice)
        except ValueError as error:
            raise InputError(f"{self.source}: ", *get_message_parts(error)) from None

    def drop_unrelated_rows(self, specs: Sequence[ColumnSpec]) -> Table:
        """Where each signal has its own times, keep only those of the signals in `specs`."""
        if not isinstance(self.columns, SeriesColumns):
            return self
        chosen = [index for spec in specs for index in match_columns(spec, self.labels) if index]
        if not (parts := [self.columns.series[index - 1].rows for index in chosen]):
            return self
        rows = np.unique(np.concatenate(parts))
        return replace(self, rows=self.rows[rows], columns=self.columns.take_rows(rows))

    def time_name(self, signals: Sequence[ColumnSpec] = ()) -> str | None:
        """The column that `time` takes when it is given none. `signals` are a model's columns."""
        column = find_time_column(self.labels, self.columns, signals)
        return None if column is None else self._get_unique_name(column)

    def time(
        self,
        spec: str | int | None = None,
        *,
        dates: str | None = None,
        expected_period: float | None = None,
    ) -> np.ndarray | None:
        """The time of each row in seconds, from a time column or else as `build_stated_time` does.

        Timestamps count from the first row. A spec such as 't (ms)' gives a unit that the file
        lacks. `dates` is 'dmy' or 'mdy', for dates that can be read both ways. `expected_period`
        settles a unit that would otherwise be ambiguous.
        """
        if spec is None and (spec := self.time_name()) is None:
            return self.build_stated_time()
        (column,) = self.find_indices([spec])
        with self._add_cell_context(column):
            return read_seconds(
                self.labels,
                self.columns,
                column,
                default_unit=split_unit(str(spec))[1],
                dates=dates,
                expected_period=expected_period,
            )

    def build_stated_time(self) -> np.ndarray | None:
        """The time of each row by the period in the file's settings, or None if there is none."""
        if self.stated_period.conflict:
            raise InputError(
                f"{self.source}: {self.stated_period.conflict}. ",
                "To take the rows as evenly spaced, say ",
                Option("time", "none"),
            )
        seconds = self.stated_period.seconds
        return None if seconds is None else seconds * np.arange(len(self))

    def _read_numbers(self, chosen: list[int]) -> np.ndarray:
        with self._add_cell_context():
            values = self.columns.read_numbers(chosen)
            if (infinite := np.isinf(values)).any():
                row, position = divmod(int(infinite.argmax()), len(chosen))
                raise CellError("the value is infinite", row=row, column=chosen[position])
        return values

    def _get_unique_name(self, column: int) -> str:
        name = self.names[column]
        return name if self.names.count(name) == 1 else str(column + 1)

    def _format_column(self, column: int) -> str:
        name = self._get_unique_name(column)
        return f"column {name if name == str(column + 1) else quote_text(name)}"

    @contextmanager
    def _add_cell_context(self, column: int | None = None) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            label = self._format_column(error.column if column is None else column)
            raise InputError(
                f"{self.source}: {label}, row {self.rows[error.row]}: ", *error.args
            ) from None
