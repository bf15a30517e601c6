"""Reading a log that labels each value, as in 'Volts: 1.2V, Thrust: 0.03lbs'."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxheur.errors import InputError, Option
from jaxheur.models.formatting import format_row_ranges, quote_text
from jaxheur.models.labels import Label
from jaxheur.models.timestamps import is_timestamp
from jaxheur.models.units import is_unit
from jaxheur.tables.cells import CELL_SEPARATOR
from jaxheur.tables.columns import TextColumns
from jaxheur.tables.limits import check_size
from jaxheur.tables.names import clean_name
from jaxheur.tables.separators import sample_last_lines
from jaxheur.tables.table import Table

_CLOCK = r"(?:\d[-/.\d]+[ T])?\d+:\d\d(?::\d\d)?(?:\.\d+)?(?: ?[AP]M|Z|[-+]\d\d:?\d\d)?"
# What a terminal or the firmware puts first: a timestamp, or a counter with no label.
_PREFIX = re.compile(rf"\[?\s*({_CLOCK}|\d+(?:\.\d+)?)(?:\]|\s*->|[,;:]?\s|[,;])\s*")
_VALUES = {
    mark: re.compile(
        rf"""[:=]\s*"?({_CLOCK}|[-+]?(?:\d+(?:[{mark}]\d+)?|\.\d+)(?:[eE][-+]?\d+)?"""
        r"|(?i:-?nan|-?inf|ovf|null|true|false)\b)"
    )
    for mark in (".", ".,")
}
_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")
_DELIMITER = re.compile(r"[,;|\t]")
_UNLABELLED_NUMBER = re.compile(r"(?:^|[,;|\t])[\s\"]*[-+.]?\d")
_PUNCTUATION = " \t\"'{}<>"

type Key = tuple[str, int]  # A label, and how often it came before in its line.


class _Line(NamedTuple):
    prefix: str
    values: dict[Key, tuple[str, str]]  # each with its unit


def is_labelled(lines: Sequence[str]) -> bool:
    sample = sample_last_lines(lines, 30)
    parsed = [_parse_line(line, ",") for line in sample]
    # One number and one label may as well be a table with a column of remarks.
    count = sum(
        len(line.values) > bool(line.prefix and not is_timestamp(line.prefix)) for line in parsed
    )
    return 2 * count > len(sample)


def read_labelled(source: str, lines: Sequence[str], decimal: str | None) -> Table:
    """Each label is a column. A sample ends where one of its labels comes again."""
    units = _find_usual_labels(sample_last_lines(lines, 200), decimal)
    samples: list[_Line] = []
    rows, skipped, line_count = [], [], 0
    for number, text in enumerate(lines, start=1):
        line = _parse_line(text, decimal)
        if not line.values and _parse_line(text, ",").values.keys() & units.keys():
            raise _build_comma_error(text)
        if not line.values.keys() & units.keys():
            skipped += [number] * bool(text.strip())
            continue
        line_count += 1
        if not samples or line.values.keys() & samples[-1].values.keys():
            samples.append(line)
            rows.append(number)
        else:
            samples[-1].values.update(line.values)
    check_size(rows=len(samples), columns=len(units))

    # Order the columns as a complete sample does.
    order = max(samples, key=lambda sample: len(sample.values.keys() & units.keys())).values
    keys = [key for key in dict.fromkeys([*order, *units]) if key in units]
    has_prefix = 2 * sum(bool(sample.prefix) for sample in samples) > len(samples)
    labels = [Label("1")] * has_prefix + [Label(key[0], units[key]) for key in keys]
    data = [
        CELL_SEPARATOR.join(
            [sample.prefix] * has_prefix + [_format_cell(sample, key, units[key]) for key in keys]
        )
        for sample in samples
    ]
    notes = ["names from the labels in each row"]
    if line_count > 1.5 * len(samples):
        notes.append(f"a sample spans several rows, and starts at {quote_text(keys[0][0])}")
    if skipped:
        notes.append(f"skipped {format_row_ranges(skipped)} (no labelled values)")
    return Table(
        source,
        names=tuple(label.name for label in labels),
        units=tuple(label.unit for label in labels),
        rows=np.array(rows),
        columns=TextColumns(data, decimal or "."),
        notes=tuple(notes),
    )


def _find_usual_labels(sample: Sequence[str], decimal: str | None) -> dict[Key, str]:
    """The labels that are not one-off messages, each with its most common unit."""
    units: dict[Key, Counter[str]] = {}
    for text in sample:
        for key, (_, unit) in _parse_line(text, decimal).values.items():
            units.setdefault(key, Counter())[unit] += 1
    if not units:
        raise _build_comma_error(sample[0])
    most = max(counts.total() for counts in units.values())
    return {key: n.most_common(1)[0][0] for key, n in units.items() if 10 * n.total() >= most}


def _build_comma_error(text: str) -> InputError:
    return InputError(
        f"{quote_text(text)} has a comma between digits; if it is the decimal mark, say ",
        Option("decimal", ","),
    )


def _format_cell(sample: _Line, key: Key, expected_unit: str) -> str:
    """A value in another unit keeps it, so that reading the column fails at that row."""
    value, unit = sample.values.get(key, ("", ""))
    return value if unit in ("", expected_unit) else f"{value} {unit}"


def _parse_line(text: str, decimal: str | None) -> _Line:
    text = _COLOR_CODE.sub("", text)
    prefix = _PREFIX.match(text)
    pieces = _VALUES[".," if decimal == "," else "."].split(text[prefix.end() if prefix else 0 :])
    labels = _parse_labels(tuple(pieces[::2])) if len(pieces) > 1 else ()
    values = {key: (value, unit) for (key, unit), value in zip(labels, pieces[1::2], strict=False)}
    return _Line(prefix[1] if prefix else "", values)


@functools.lru_cache(maxsize=256)
def _parse_labels(texts: tuple[str, ...]) -> tuple[tuple[Key, str], ...]:
    """Each value's key and unit, from the text around the values. Empty if one has no label."""
    if any(map(_UNLABELLED_NUMBER.search, texts)):
        return ()
    pairs = [_split_unit_and_name(text) for text in (f",{texts[0]}", *texts[1:-1], f"{texts[-1]},")]
    names, units = [name for _, name in pairs[:-1]], [unit for unit, _ in pairs[1:]]
    if not all(re.search(r"[^\W\d]", name) for name in names):
        return ()
    keys = [(name, names[:index].count(name)) for index, name in enumerate(names)]
    return tuple(zip(keys, units, strict=True))


def _split_unit_and_name(text: str) -> tuple[str, str]:
    """The text between two values holds the unit of the first and the name of the second."""
    unit, *rest = _DELIMITER.split(text)
    if rest:
        name = rest[-1]
    else:
        unit, _, name = text.strip().partition(" ")
        if not name or (text.startswith(" ") and not is_unit(unit)):
            unit, name = "", text
    return unit.strip(_PUNCTUATION), clean_name(name.strip(_PUNCTUATION))
