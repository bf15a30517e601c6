"""Short, single-line renderings of what a file holds, for messages."""

from collections.abc import Iterable, Sequence

import numpy as np


def quote_text(text: str) -> str:
    """A user's text in quotes, truncated, with control characters escaped."""
    return repr(text if len(text) <= 50 else text[:47] + "...")


def format_list(items: Sequence[str], limit: int = 30) -> str:
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_percent(fraction: float) -> str:
    return f"{fraction:,.0%}" if 0.995 <= fraction < 1e4 else f"{100 * fraction:.2g}%"


def format_row_ranges(rows: Iterable[int]) -> str:
    """Row numbers as 'rows 1-3, 7'."""
    numbers = np.sort(np.fromiter(rows, int))
    breaks = np.flatnonzero(np.diff(numbers) > 1)
    firsts, lasts = numbers[np.r_[0, breaks + 1]], numbers[np.r_[breaks, -1]]
    ranges = [f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
    return f"{'row' if len(numbers) == 1 else 'rows'} {format_list(ranges, 5)}"


def replace_unprintable(line: str) -> str:
    """Names come from files, so their control characters must not reach a terminal or a plot."""
    return "".join(character if character.isprintable() else " " for character in line)
