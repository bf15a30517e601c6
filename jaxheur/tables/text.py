"""Reading a table from a text file."""

import csv
import re

from jaxheur.tables.cells import infer_decimal_mark
from jaxheur.tables.decoding import decode_lines
from jaxheur.tables.header import MAX_PREAMBLE_ROWS
from jaxheur.tables.labelled import is_labelled, read_labelled
from jaxheur.tables.layout import extract_table
from jaxheur.tables.separators import (
    SPACES,
    find_separator,
    join_quoted_lines,
    sample_last_lines,
    split_lines,
)
from jaxheur.tables.table import Table

_TERMINAL_PREFIX = re.compile(r"\d\d:\d\d:\d\d\.\d+ -> ")  # A serial monitor's timestamp.


def read_text(
    source: str, data: bytes, decimal: str | None, header: int | None, encoding: str | None = None
) -> Table:
    lines = decode_lines(data, encoding)
    if header is None and is_labelled(lines):
        return read_labelled(source, lines, decimal)
    cut_off = bool(lines[-1])
    try:
        if any(map(_TERMINAL_PREFIX.match, sample_last_lines(lines, 30))):
            separator = find_separator([line.partition(" -> ")[2] for line in lines], decimal)
            lines = [line.replace(" -> ", separator, 1) for line in lines]
        else:
            separator = find_separator(lines, decimal)
        joined = join_quoted_lines(lines, separator) if b'"' in data else []
        rows = split_lines(lines, separator)
    except csv.Error as error:
        raise ValueError(f"it is not a table: {error}") from None
    aligned = lines[:MAX_PREAMBLE_ROWS] if separator == SPACES else ()
    del lines
    # Semicolons come from countries where 1.234 is often more than a thousand.
    default_mark = None if separator == ";" else "."
    return extract_table(
        source,
        rows,
        header,
        lambda cells: decimal or infer_decimal_mark(cells, default_mark),
        aligned=aligned,
        joined=joined,
        cut_off=cut_off,
    )
