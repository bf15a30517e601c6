"""What one cell of text means: a number, a timestamp, a missing value or a word."""

import math
import re
from collections.abc import Iterable
from enum import Enum

from jaxheur.errors import InputError, Option
from jaxheur.models.formatting import quote_text
from jaxheur.models.timestamps import is_timestamp

# ASCII's unit separator. A row is one string with this between its cells, whatever the file used:
# that takes a tenth of the memory of a list of cells, and NumPy's reader parses it directly.
CELL_SEPARATOR = "\x1f"

_MISSING = ("", "-", "--", "?", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "<na>", "nat")
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
_WORDS |= {"infinity": math.inf, "-infinity": -math.inf} | dict.fromkeys(_MISSING, math.nan)
_SPACES = " '\u2019\u00a0\u202f\u2009"
_MINUS = "\u2212"


def _compile_notation(mark: str, thousands: str) -> tuple[re.Pattern[str], dict[int, int | None]]:
    sign, fraction = f"[-+{_MINUS}]?", rf"(?:[{mark}]\d*)?"
    grouped = rf"[1-9]\d{{0,2}}([{thousands}])\d{{3}}(?:\1\d{{3}})*{fraction}"
    pattern = rf"{sign}(?:(?:\d+{fraction}|[{mark}]\d+)(?:[eEdD]{sign}\d+)?|{grouped})"
    # A number may end in a point, but a comma at the end is a separator.
    return re.compile(pattern + "(?<!,)"), str.maketrans(f"{mark}{_MINUS}dD", ".-ee", thousands)


_NOTATIONS = {
    ".": _compile_notation(".", "," + _SPACES),
    ",": _compile_notation(",", "." + _SPACES),
}
_AMBIGUOUS_NUMBER = re.compile(rf"[-+{_MINUS}]?[1-9]\d{{0,2}}([.,])\d{{3}}")


class CellKind(Enum):
    VALUE = "a number or a timestamp"
    MISSING = "empty, or marked as missing"
    WORD = "any other text"


def split_cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.split(CELL_SEPARATOR)]


def classify_cell(cell: str) -> CellKind:
    if cell.lower() in _MISSING:
        return CellKind.MISSING
    return (
        CellKind.VALUE
        if cell.lower() in _WORDS or _find_decimal_marks(cell) or is_timestamp(cell)
        else CellKind.WORD
    )


def is_ambiguous(cell: str) -> bool:
    """Whether the mark in a number may be decimal or stand between thousands, as in 1,234."""
    return bool(_AMBIGUOUS_NUMBER.fullmatch(cell))


def infer_decimal_mark(cells: Iterable[str], default: str | None) -> str | None:
    """The mark that the cells show to be decimal, else `default`; None if it is ambiguous."""
    unambiguous, ambiguous = set(), set()
    for cell in set(cells):
        if match := _AMBIGUOUS_NUMBER.fullmatch(cell):
            ambiguous.add(match[1])
        elif len(marks := _find_decimal_marks(cell)) == 1:
            unambiguous.update(marks)
    if unambiguous:
        return unambiguous.pop() if len(unambiguous) == 1 else None
    return default if ambiguous <= {default} else None


def parse_number(cell: str, decimal: str | None) -> float:
    """The value of a stripped cell, or NaN if it is missing. `decimal` resolves an ambiguity."""
    if (value := _WORDS.get(cell.lower())) is not None:
        return value
    if decimal is None and is_ambiguous(cell):
        raise InputError(
            f"{quote_text(cell)} may be a decimal or thousands; give the decimal mark with ",
            Option("decimal", ","),
            " or ",
            Option("decimal", "."),
        )
    for mark in ",." if decimal == "," else ".,":
        pattern, to_plain = _NOTATIONS[mark]
        if pattern.fullmatch(cell):
            return float(cell.translate(to_plain))
    raise ValueError(f"{quote_text(cell)} is not a number")


def _find_decimal_marks(cell: str) -> list[str]:
    """The decimal marks with which the cell is a number."""
    return [mark for mark, (pattern, _) in _NOTATIONS.items() if pattern.fullmatch(cell)]
