"""The time of each row of a data frame or a mapping, by the rules that apply to files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxheur.errors import InputError
from jaxheur.models.data import TableLike, get_named_columns
from jaxheur.models.labels import Label
from jaxheur.models.time_column import find_time_column, read_seconds
from jaxheur.models.timestamps import CellError


@dataclass(frozen=True)
class _FrameReader:
    arrays: Sequence[np.ndarray]

    def read_text(self, column: int, stop: int | None = None) -> list[str]:
        return [str(value) for value in self.arrays[column][:stop]]

    def read_numbers(self, columns: Sequence[int]) -> np.ndarray:
        try:
            return np.column_stack([self.arrays[column].astype(float) for column in columns])
        except (TypeError, ValueError) as error:
            raise CellError(f"it holds something that is not a time: {error}", row=0) from None

    def get_typed_times(self, column: int) -> np.ndarray | None:
        return self.arrays[column] if self.arrays[column].dtype.kind in "mM" else None


def read_frame_time(
    data: TableLike, row_count: int, signals: Sequence[Label], expected_period: float | None
) -> np.ndarray | None:
    """Each row's time in seconds, from a column or the index of `data`. None if neither is time.

    `signals` are the model's inputs and outputs, and `expected_period` is its sample period.
    """
    if row_count < 2:
        return None
    columns = get_named_columns(data) or []
    if hasattr(index := getattr(data, "index", ()), "dtype"):
        columns.append((str(getattr(index, "name", None) or "index"), index))
    labels, arrays = [], []
    for name, column in columns:
        array = np.asarray(column, None if hasattr(column, "dtype") else object)
        if array.shape == (row_count,):  # A mapping may hold other entries too.
            labels.append(Label(name))
            arrays.append(array)
    reader = _FrameReader(arrays)
    if (time_index := find_time_column(labels, reader, signals)) is None:
        return None
    try:
        return read_seconds(labels, reader, time_index, expected_period=expected_period)
    except CellError as error:
        name = labels[time_index].name
        raise InputError(f"column {name!r}, row {error.row + 1:,}: ", *error.args) from None
