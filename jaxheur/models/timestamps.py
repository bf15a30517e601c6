"""Dates and times of day as seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np

from jaxheur.errors import ArgumentError, InputError, MessagePart, Option
from jaxheur.models.formatting import quote_text

DAY = 86_400

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}|\d+ days?"
)
_CLOCK = (
    r"(\d{1,6}):([0-5]\d)(?::([0-5]\d|60))?(?:[.,](\d+))?"
    r"\s?([ap]m)?\s?(?:z|utc|gmt)?([-+]\d\d:?\d\d)?"
)
_TIMESTAMP = re.compile(rf"(?:({_DATE})(?:$|,? +|[T_]))?(?:{_CLOCK})?", re.IGNORECASE)

# The forms of a date, with - for its separators.
_UNAMBIGUOUS_FORMATS = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%d-%b-%y", "%b-%d-%Y", "%B-%d-%Y")
_ORDERS = {"dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y")}


class CellError(InputError):
    """An invalid cell. The caller that knows the file turns `row` and `column` into names."""

    def __init__(self, *parts: MessagePart, row: int, column: int = 0) -> None:
        super().__init__(*parts)
        self.row, self.column = row, column


def is_timestamp(cell: str) -> bool:
    return bool(cell and _TIMESTAMP.fullmatch(cell))


def are_date_and_clock(first: str, second: str) -> bool:
    """Whether two cells are the halves of one timestamp."""
    return ":" not in first and ":" in second and is_timestamp(f"{first} {second}")


def parse_timestamps(
    timestamps: Sequence[str], dates: str | None, minutes_first: bool
) -> np.ndarray:
    """Seconds since the first timestamp.

    `dates` is 'dmy' or 'mdy' where the user has said which. With `minutes_first`, 12:34 is mm:ss.
    """
    if dates not in (None, *_ORDERS):
        raise ArgumentError("dates", f"must be 'dmy' or 'mdy', not {dates!r}")
    with suppress(ValueError, TypeError):  # ISO 8601 is the usual form, and far quicker this way.
        start = datetime.fromisoformat(timestamps[0])
        return np.array([(datetime.fromisoformat(s) - start).total_seconds() for s in timestamps])

    date_texts, clock = [], np.empty(len(timestamps))
    for row, timestamp in enumerate(timestamps):
        match = _TIMESTAMP.fullmatch(timestamp) if timestamp else None
        if not match or (date_texts and bool(match[1]) != bool(date_texts[0])):
            raise CellError(
                f"{quote_text(timestamp)} is not a date or time like the others", row=row
            )
        date_texts.append(match[1])
        clock[row] = _parse_clock(*match.groups()[1:], minutes_first=minutes_first)
    clock -= clock[0]
    if date_texts[0]:
        return _add_days(date_texts, clock, dates)
    midnights = np.diff(clock, prepend=0) < -DAY / 2
    return clock + DAY * np.cumsum(midnights)


def _parse_clock(
    hour: str,
    minute: str,
    second: str,
    fraction: str,
    meridiem: str,
    zone: str,
    *,
    minutes_first: bool,
) -> float:
    if not hour:
        return 0.0
    if (fraction or minutes_first) and not second:  # A spreadsheet shows mm:ss as 12:34.5.
        hour, minute, second = "0", hour, minute
    hours = int(hour) % 12 + 12 * (meridiem.lower() == "pm") if meridiem else int(hour)
    minutes = 60 * hours + int(minute)
    if zone:
        minutes -= 60 * int(zone[:3]) + int(zone[0] + zone[-2:])
    return 60 * minutes + float(f"{second or 0}.{fraction or 0}")


def _add_days(date_texts: list[str], clock: np.ndarray, dates: str | None) -> np.ndarray:
    distinct = dict.fromkeys(date_texts)
    # No country writes the month first with points.
    orders = [dates] if dates else ["dmy"] if "." in date_texts[0] else list(_ORDERS)
    candidates, invalid_rows = [], []
    for order in orders:
        days = {date: _parse_date(date, order) for date in distinct}
        if invalid := [date for date, day in days.items() if day is None]:
            invalid_rows.append(date_texts.index(invalid[0]))
        else:
            numbers = np.array([days[date] for date in date_texts])
            candidates.append(clock + DAY * (numbers - numbers[0]))
    if not candidates:
        raise CellError(
            f"{quote_text(date_texts[max(invalid_rows)])} is not a date", row=max(invalid_rows)
        )
    candidates = [time for time in candidates if (np.diff(time) >= 0).all()] or candidates[:1]
    shortest, longest = min(candidates, key=np.ptp), max(candidates, key=np.ptp)
    differ = np.flatnonzero(candidates[0] != candidates[-1])
    # A log that carries on through midnight has reached the next day, not the next month.
    if len(differ) and (shortest is longest or np.diff(shortest)[differ[0] - 1] >= DAY):
        raise CellError(
            f"{quote_text(date_texts[differ[0]])} may have the day or the month first; "
            "say which with ",
            Option("dates", "dmy"),
            " or ",
            Option("dates", "mdy"),
            row=int(differ[0]),
        )
    return shortest


def _parse_date(date: str, order: str) -> int | None:
    if "day" in date.lower():  # A duration, as pandas and Python print it.
        return int(date.split()[0][:9])
    for date_format in _ORDERS[order] + _UNAMBIGUOUS_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[/., ]+", "-", date), date_format).toordinal()
    return None
