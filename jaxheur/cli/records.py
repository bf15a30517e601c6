"""The columns that a command needs from a user's file."""

from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxheur.cli.console import Printer
from jaxheur.models.labels import ColumnSpec, Label
from jaxheur.tables import Table, read_table


class Record(NamedTuple):
    """It does not keep the file's text, which is far larger."""

    source: str
    rows: np.ndarray
    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]
    time: np.ndarray | None
    labels: tuple[Label, ...] = ()  # of the inputs, then the outputs
    is_resampled: bool = False  # The rows are then grid points, and not the file's own.


def read_file(path: str, arguments: Namespace) -> Table:
    options = {
        name: getattr(arguments, name) for name in ("decimal", "sheet", "header", "encoding")
    }
    return read_table(path, **options)


def read_time(
    table: Table,
    arguments: Namespace,
    signals: Sequence[ColumnSpec],
    expected_period: float | None = None,
) -> tuple[str | None, np.ndarray | None]:
    """The time column's name, if there is one, and each row's seconds, if they are known."""
    name = arguments.time or table.time_name(signals)
    if name is None:
        return None, table.build_stated_time()
    if name.lower() == "none":
        return None, None
    return name, table.time(name, dates=arguments.dates, expected_period=expected_period)


def describe_table(table: Table, printer: Printer, **roles: Sequence[str | None]) -> None:
    """Say which rows were read, and which column plays which part."""
    chosen = {role: [repr(name) for name in names if name] for role, names in roles.items()}
    parts = [f"{role} {', '.join(names)}" for role, names in chosen.items() if names]
    printer(f"Read {table.description}; {'; '.join(parts)}")


def name_columns(names: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(names, values.T, strict=True))
