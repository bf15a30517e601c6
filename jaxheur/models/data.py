"""Arrays and data frames as named float64 columns, checked before any search starts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxheur.checks import is_traced
from jaxheur.models.columns import Column, Columns
from jaxheur.models.formatting import format_count
from jaxheur.models.labels import Label, find_columns

# An array, a data frame, a series, or a mapping from names to columns.
type TableLike = ArrayLike | Mapping[str, ArrayLike]

MAX_ROWS = 20_000_000
MAX_INPUTS = 100
MAX_OUTPUTS = 32


class Data(NamedTuple):
    """Named columns. The values are a float64 copy, with NaN where one is missing."""

    names: tuple[str, ...]
    values: np.ndarray  # (rows, columns)


def as_data(data: TableLike, prefix: str) -> Data:
    """Read an array, a data frame, a series, or a mapping from names to columns.

    Unnamed columns are called `prefix`, numbered from 1 if there are several.
    """
    named = get_named_columns(data)
    if named is None:
        array = np.asanyarray(data)
        if array.ndim not in (1, 2):
            raise ValueError(f"{prefix} must have shape (rows, columns), not {array.shape}")
        table = array[:, None] if array.ndim == 1 else array
        _check_limit(f"columns in {prefix}", table.shape[1], max(MAX_INPUTS, MAX_OUTPUTS))
        if table.shape[1] == 1:
            named = [(_get_series_name(data) or prefix, table[:, 0])]
        else:
            named = [(f"{prefix}{index + 1}", column) for index, column in enumerate(table.T)]
    if not named:
        raise ValueError(f"{prefix} has no columns")
    return Data(tuple(name for name, _ in named), _stack_columns(named))


def as_row(sample: Any) -> Any:
    """One sample as a table of one row. A mapping or a data frame's row keeps its names."""
    if hasattr(sample, "keys"):
        return {name: [value] for name, value in sample.items()}
    return (jnp if is_traced(sample) else np).asarray(sample).reshape(1, -1)


def select_columns(columns: Columns, data: TableLike, role: str) -> np.ndarray:
    """The values of a model's columns: by name where the data has names, otherwise by position.

    A column that was constant in training need not be there, and takes its old value.
    """
    if _is_valid_array(data, columns):  # This path makes a single sample several times faster.
        return data.copy()
    named = get_named_columns(data)
    if named is None and (name := _get_series_name(data)):
        named = [(name, data)]
    if named:
        expected = [column.label for column in columns if not column.constant]
        advice = f". The model needs it as an {role}; an array is matched by position"
        indices = find_columns(expected, [Label(name) for name, _ in named], advice)
        varying = _stack_columns([named[index] for index in indices])
    else:
        values = as_data(data, role).values
        if values.shape[1] != len(columns):
            raise ValueError(
                f"the model has {format_count(len(columns), role)}, "
                f"but the data has {format_count(values.shape[1], 'column')}"
            )
        varying = values[:, [not column.constant for column in columns]]
    values = np.tile([float(column.low) for column in columns], (len(varying), 1))
    values[:, [not column.constant for column in columns]] = varying
    return values


def build_training_columns(
    inputs: Data, outputs: Data, least_rows: int
) -> tuple[Columns, Columns, tuple[str, ...]]:
    """Check data for training, and return the input columns, the output columns and notes."""
    check_lengths(inputs.values, outputs.values)
    _check_limit("inputs", len(inputs.names), MAX_INPUTS)
    _check_limit("outputs", len(outputs.names), MAX_OUTPUTS)
    for name in inputs.names:
        if name in outputs.names:
            raise ValueError(f"column {name!r} is both an input and an output")
    complete = ~np.isnan(inputs.values).any(axis=1)
    described = [
        tuple(map(Column.from_values, data.names, data.values.T)) for data in (inputs, outputs)
    ]
    for name, values in zip(outputs.names, outputs.values.T, strict=True):
        usable = int(np.sum(complete & ~np.isnan(values)))
        if usable < least_rows:
            raise ValueError(
                f"too few rows: {usable:,} with every input and the output {name!r}, "
                f"and at least {least_rows:,} are needed"
            )
    for column in described[1]:
        if column.constant:
            raise ValueError(f"the output {column.name!r} is constant: it is always {column.low:g}")
    if all(column.constant for column in described[0]):
        raise ValueError(f"no input varies: {', '.join(map(repr, inputs.names))}")
    notes = tuple(
        f"The input {column.name!r} is always {column.low:g}, so it was left out."
        for column in described[0]
        if column.constant
    )
    return described[0], described[1], notes


def check_lengths(inputs: np.ndarray, outputs: np.ndarray) -> None:
    if len(inputs) != len(outputs):
        raise ValueError(
            f"lengths differ: the inputs have {format_count(len(inputs), 'row')}, "
            f"the outputs {len(outputs):,}"
        )


def check_unique(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}")


def get_named_columns(data: Any) -> list[tuple[str, ArrayLike]] | None:
    """The names and columns of a data frame or a mapping, or None if `data` has no names."""
    if not isinstance(data, Mapping) and not hasattr(data, "columns"):
        return None
    labels = list(
        data if isinstance(data, Mapping) else getattr(data, "column_names", data.columns)
    )
    if labels == list(range(len(labels))) and not isinstance(data, Mapping):
        return None  # These are a data frame's placeholders, not names.
    check_unique([str(label) for label in labels])
    return [(str(label), data[label]) for label in labels]


def _is_valid_array(data: object, columns: Columns) -> TypeGuard[np.ndarray]:
    return (
        type(data) is np.ndarray
        and (data.dtype, data.shape[1:]) == (np.float64, (len(columns),))
        and len(data) <= MAX_ROWS
        and not any(column.constant for column in columns)
        and not np.isinf(data).any()
    )


def _get_series_name(data: TableLike) -> str | None:
    name = getattr(data, "name", None)
    return name if isinstance(name, str) and getattr(data, "ndim", 0) == 1 else None


def _stack_columns(named: Sequence[tuple[str, TableLike]]) -> np.ndarray:
    columns = [_convert_column(name, column) for name, column in named]
    for (name, _), column in zip(named, columns, strict=True):
        if len(column) != len(columns[0]):
            raise ValueError(
                f"lengths differ: column {named[0][0]!r} has "
                f"{format_count(len(columns[0]), 'row')}, column {name!r} {len(column):,}"
            )
    return np.stack(columns, axis=1)


def _convert_column(name: str, column: TableLike) -> np.ndarray:
    array = np.asanyarray(column)
    if array.ndim != 1:
        raise ValueError(f"column {name!r} must be a vector, but has shape {array.shape}")
    _check_limit("rows", len(array), MAX_ROWS)
    if array.dtype.kind in "cmMV":
        raise ValueError(f"column {name!r} holds {array.dtype} values, not real numbers")
    try:
        numbers = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {name!r} holds something that is not a number: {error}") from None
    if np.isinf(numbers).any():
        raise ValueError(f"column {name!r} is infinite in row {np.isinf(numbers).argmax() + 1:,}")
    return numbers


def _check_limit(noun: str, count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"there are {count:,} {noun}, and the limit is {limit:,}")
