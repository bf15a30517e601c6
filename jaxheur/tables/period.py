"""The sample period that a file states among its settings, in place of a time column."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jaxheur.models.formatting import quote_text
from jaxheur.models.labels import normalize_name, split_unit
from jaxheur.models.time_column import SECONDS_PER_UNIT
from jaxheur.tables.cells import CellKind, classify_cell, parse_number, split_cells
from jaxheur.tables.header import Header
from jaxheur.tables.shape import COMMENT, Shape

_PERIOD_KEY = re.compile(
    r"(sampl(e|ing)|log(ging)?|scan|time)(interval|period|step)"
    r"|(wf|[xt])?inc(r|rement)|[xt](inc|interval)|delta[xt]"
)
_RATE_KEY = re.compile(r"(sampl(e|ing)|scan)(rate|freq(uency)?)")
_KEY_THAT_NEEDS_UNIT = re.compile(r"interval|rate|dt|ts|fs")
_AXIS_KEY = re.compile(r"(x|horizontal)(dimension|units?(label)?)")
_FREQUENCY_UNIT = re.compile(r"([kKMGm]?)(?i:hz|sps|(?:s|sa|samples)/s(?:ec)?)")
_PREFIXES = {"": 1.0, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
# A value may be given for a channel, as in 'CH1:0.001'.
_QUANTITY = re.compile(r"(?:[A-Za-z]\w*:)?\s*(\+?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?)\s*(\D*)")
_MAX_SETTINGS_BESIDE_DATA = 50


class Setting(NamedTuple):
    row: int  # counts from 1
    key: str
    values: Sequence[str]


class StatedPeriod(NamedTuple):
    seconds: float | None = None
    note: str = ""  # where it is stated, or why it is not used
    conflict: str = ""  # why the rows may not be one period apart


def collect_settings(rows: Sequence[str], header: Header, shape: Shape) -> Iterator[Setting]:
    """The keys and values above the table, and beside its first rows."""
    for index, row in enumerate(rows[: header.start + _MAX_SETTINGS_BESIDE_DATA]):
        cells = split_cells(COMMENT.sub("", row))
        if index >= header.start and not shape.is_comment(row):
            cells = cells[: min(shape.numeric, default=0)]
        elif header.names_row is not None and index > header.names_row:
            # A value may stand below its key, in a column that has no data.
            for column, (key, value) in enumerate(zip(header.names, cells, strict=False)):
                if column not in shape.numeric and value:
                    yield Setting(index + 1, key, [value])
        for position, cell in enumerate(cells):
            key, *inline = re.split(r"\s*[:=]\s*", cell, maxsplit=1)
            values = [value for value in (*inline, *cells[position + 1 :]) if value]
            if classify_cell(key) is CellKind.WORD and (inline or position == 0):
                yield Setting(index + 1, key, values)


def find_stated_period(settings: Iterable[Setting], decimal: str | None) -> StatedPeriod:
    periods: dict[str, float] = {}
    note, axis_unit = "", ""
    settings = list(settings)
    for setting in settings:
        if _AXIS_KEY.fullmatch(normalize_name(setting.key)) and setting.values:
            axis = normalize_name(split_unit(setting.values[0])[0])
            if axis in SECONDS_PER_UNIT:
                axis_unit = axis
            elif axis != "time":  # The increment of a spectrum is in Hz.
                return StatedPeriod()
    for setting in settings:
        key, key_unit = split_unit(setting.key)
        key = normalize_name(key).replace("-", "")
        if not any(p.fullmatch(key) for p in (_PERIOD_KEY, _RATE_KEY, _KEY_THAT_NEEDS_UNIT)):
            continue
        location = quote_text(setting.key) + (f" in row {setting.row}" if setting.row else "")
        quantities = list(_split_quantities(setting.values))
        for number, unit in quantities:
            unit = unit or key_unit or _get_default_unit(key, number, axis_unit)
            if seconds := _convert_to_period(number, unit, decimal):
                periods.setdefault(f"{seconds:.6g} s from {location}", seconds)
        if not _KEY_THAT_NEEDS_UNIT.fullmatch(key) and setting.values:
            note = f"no sample period, since the value or unit of {location} is unclear"
    if not periods:
        return StatedPeriod(note=note)
    shortest, longest = (extreme(periods, key=periods.__getitem__) for extreme in (min, max))
    if periods[longest] > 1.001 * periods[shortest]:
        return StatedPeriod(conflict=f"it states two sample periods, {shortest} and {longest}")
    first = next(iter(periods))
    return StatedPeriod(periods[first], f"sample period {first}")


def _split_quantities(values: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The leading numbers, one for each channel, with their units."""
    for value, following in zip(values, [*values[1:], ""], strict=True):
        if not (match := _QUANTITY.fullmatch(value)):
            return
        is_next_unit = classify_cell(following) is CellKind.WORD and not re.search(
            r"[\d:=]", following
        )
        yield match[1], match[2].strip("()[] ") or (following if is_next_unit else "")


def _get_default_unit(key: str, number: str, axis_unit: str) -> str:
    """A whole number with no unit, as in 'Sample interval: 100', is as often in ms as in s."""
    if _PERIOD_KEY.fullmatch(key):
        return axis_unit or ("" if number.isdigit() else "s")
    return "Hz" if _RATE_KEY.fullmatch(key) else ""


def _convert_to_period(number: str, unit: str, decimal: str | None) -> float | None:
    try:
        value = parse_number(number, decimal)
    except ValueError:
        return None
    if not 1e-30 < value < 1e30:
        return None
    if frequency := _FREQUENCY_UNIT.fullmatch(unit):
        return 1 / (value * _PREFIXES[frequency[1]])
    scale = SECONDS_PER_UNIT.get(normalize_name(unit))
    return scale and value * scale
