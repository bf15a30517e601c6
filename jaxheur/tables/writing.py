"""Writing a table as CSV."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import orjson
from numpy.typing import ArrayLike

from jaxheur.tables.cells import CellKind, classify_cell

# What starts a formula in a spreadsheet, or a comment for the reader.
_SPECIAL_STARTS = tuple("=+-@'#%/")


def csv_text(names: Sequence[str], values: ArrayLike) -> str:
    """A header and a line for each row of `values`, with the digits that give each number back."""
    table = np.ascontiguousarray(values, dtype=np.float64)
    if table.ndim != 2 or table.shape[1] != len(names):
        raise ValueError(f"{len(names)} names do not fit values of shape {table.shape}")
    header = ",".join(map(_escape_name, names)) + "\n"
    if not table.size:
        return header
    # A JSON array of rows is nearly CSV, and orjson prints floats ten times as fast as Python.
    rows = orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY).decode()[2:-2]
    pieces = rows.replace("],[", "\n").split("null")
    not_finite = [*map(repr, table[~np.isfinite(table)].tolist()), "\n"]
    return header + "".join(chain.from_iterable(zip(pieces, not_finite, strict=True)))


def _escape_name(name: str) -> str:
    name = " ".join(name.split())
    if name.startswith(_SPECIAL_STARTS) or classify_cell(name) is not CellKind.WORD:
        name = "'" + name
    # Some spreadsheets split at semicolons, which would start a new cell inside the name.
    needs_quotes = any(mark in name for mark in ',;|"')
    return '"' + name.replace('"', '""') + '"' if needs_quotes else name
