"""Matching columns by name and unit. Files and data frames both go through it."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from jaxheur.errors import InputError, MessagePart
from jaxheur.models.formatting import format_list, quote_text
from jaxheur.models.units import SI_SYMBOLS, is_unit, normalize_unit

_BRACKETED_UNIT = re.compile(r"(.*)[(\[]([^()\[\]]*)[)\]]", re.DOTALL)


class Label(NamedTuple):
    """A column's header."""

    name: str
    unit: str = ""  # one that is not part of `name`, as in a row of units

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


ColumnSpec = Label | str | int  # An integer, or a string of digits, counts from 1.


def split_unit(name: str) -> tuple[str, str]:
    """'Flow (l/min)' as 'Flow' and 'l/min'."""
    match = _BRACKETED_UNIT.fullmatch(name.strip())
    return (match[1].strip(), match[2].strip()) if match else (name, "")


def normalize_name(text: str) -> str:
    """The text with no case, spaces or underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", text).casefold())


def match_columns(spec: ColumnSpec, labels: Sequence[Label]) -> list[int]:
    """The indices that fit best: by exact name, by number, by normalized name, then by the part
    of a name before its comma.

    Two different units never match. A column with no unit matches any.
    """
    expected = spec if isinstance(spec, Label) else Label(str(spec).strip())
    indices = [index for index, label in enumerate(labels) if label.name == expected.name]
    if isinstance(spec, int) or (not indices and re.fullmatch(r"\d{1,9}", expected.name)):
        number = int(expected.name)
        indices = [number - 1] if 1 <= number <= len(labels) else []
    elif not indices:
        indices = [i for i, label in enumerate(labels) if _have_same_stem(expected, label)]
        heads = (Label(label.name.partition(",")[0]) for label in labels)
        indices = indices or [i for i, head in enumerate(heads) if _have_same_stem(expected, head)]
    expected_units = _collect_units(expected)
    units = {index: _collect_units(labels[index]) for index in indices}
    compatible = [i for i in indices if units[i] <= expected_units or units[i] >= expected_units]
    return [index for index in compatible if units[index] == expected_units] or compatible


def find_column(spec: ColumnSpec, labels: Sequence[Label], *advice: MessagePart) -> int:
    """The index of the one column that matches `spec`. `advice` ends the error if none does."""
    indices = match_columns(spec, labels)
    if not indices:
        present = format_list([quote_text(str(label)) for label in labels])
        raise InputError(
            f"there is no column {quote_text(str(spec))}; the columns are {present}", *advice
        )
    if len(indices) > 1:
        raise ValueError(
            f"the name {quote_text(str(spec))} fits columns "
            f"{format_list([str(index + 1) for index in indices])}; choose one by its number"
        )
    return indices[0]


def find_columns(
    specs: Sequence[ColumnSpec], labels: Sequence[Label], *advice: MessagePart
) -> list[int]:
    """As `find_column`, with a different column for each of `specs`."""
    indices = [find_column(spec, labels, *advice) for spec in specs]
    for index in indices:
        if indices.count(index) > 1:
            raise ValueError(f"column {quote_text(labels[index].name)} is chosen more than once")
    return indices


def check_same_unit(expected: Label, actual: Label) -> None:
    """Reject a column that the user chose in place of `expected`, if their units differ."""
    units = [label.unit or split_unit(label.name)[1] for label in (expected, actual)]
    if all(map(is_unit, units)) and len(set(map(normalize_unit, units))) > 1:
        raise ValueError(
            f"column {quote_text(actual.name)} is in {units[1]}, "
            f"but the model's {quote_text(expected.name)} is in {units[0]}"
        )


def merge_labels(first: Label, second: Label) -> Label:
    """`first`, with the unit of `second` if it has none of its own."""
    if _collect_units(first):
        return first
    return Label(first.name, second.unit or split_unit(second.name)[1])


def _collect_units(label: Label) -> frozenset[str]:
    """Brackets may hold a qualifier as well, as in 'T (inlet)' above a row of units.

    A unit may also follow a comma, as in 'Temp, °C (S/N 123)'.
    """
    stem, bracketed = split_unit(label.name)
    return frozenset(map(normalize_unit, (bracketed, stem.partition(",")[2], label.unit))) - {""}


def _have_same_stem(first: Label, second: Label) -> bool:
    stems = [split_unit(label.name)[0] for label in (first, second)]
    if normalize_name(stems[0]) != normalize_name(stems[1]):
        return False
    # A unit need not be in brackets: P_mW is not P_MW.
    words = [re.findall(r"[^\W\d_]{2,}", stem) for stem in stems]
    return not any(
        {word, other} <= SI_SYMBOLS and word != other and word.casefold() == other.casefold()
        for word, other in zip(*words, strict=False)
    )
