"""Finding what separates the cells of a text file, and splitting its lines there."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress

from jaxheur.models.timestamps import is_timestamp
from jaxheur.tables.cells import CELL_SEPARATOR, CellKind, classify_cell, split_cells
from jaxheur.tables.limits import LIMITS, check_size

SPACES = " "  # Any run of spaces and tabs.
NO_SEPARATOR = CELL_SEPARATOR  # The file has one column.

_ALIGNED_CELL = re.compile(r'"([^"]*)"(?![^ \t])|([^ \t]+)')
_MAX_LINES_PER_CELL = 50


def sample_last_lines(lines: Sequence[str], size: int) -> list[str]:
    """Lines spread over the last third of a file, which no preamble reaches."""
    end = len(lines)
    while end and not lines[end - 1].strip(f" \t,;{CELL_SEPARATOR}"):
        end -= 1
    start = max(0, min(2 * end // 3, end - 6))
    sample = [line for line in lines[start : end : 1 + (end - start) // size] if line.strip()]
    # Wide rows are alike enough, and slow to look at.
    return sample[:: 1 + min(sum(map(len, sample)) // 200_000, len(sample) // 4)]


def find_separator(lines: Sequence[str], decimal: str | None) -> str:
    """The separator that turns the most text into numbers and timestamps."""
    sample = [line[: 30 * LIMITS["columns"]] for line in sample_last_lines(lines, 30)]
    split = {
        separator: [split_cells(row) for row in split_lines(sample, separator)]
        for separator in ("\t", ";", "|", ",", SPACES)
    }
    scores = {separator: _measure_values(rows) for separator, rows in split.items()}
    # A line counts for as much as it can hold, so that a digit in a title counts for little.
    weights = [
        len(line) if classify_cell(line.strip()) is CellKind.VALUE else max(lengths)
        for line, *lengths in zip(sample, *scores.values(), strict=True)
    ]
    viable = [
        separator
        for separator, lengths in scores.items()
        if 2 * sum(compress(weights, lengths)) > sum(weights)
    ]
    if "," in viable and _commas_are_decimal(lines, sample, decimal):
        viable.remove(",")
    if not viable:
        return NO_SEPARATOR
    best = max(viable, key=lambda separator: (separator != SPACES, sum(scores[separator])))
    if best in "\t," and SPACES in viable:
        pairs = list(zip(split[best], split[SPACES], strict=True))
        joined_count = sum(_joins_numbers(*pair, best) for pair in pairs)
        if 2 * joined_count > sum(map(bool, scores[SPACES])) or (
            best == "\t" and _is_padded(pairs)
        ):
            return SPACES
    return best


def split_lines(lines: Sequence[str], separator: str) -> list[str]:
    """Each line with its quotes removed and CELL_SEPARATOR between its cells."""
    if separator == SPACES:
        return [
            CELL_SEPARATOR.join(
                line.split() if line.isascii() and '"' not in line else _split_aligned(line)
            )
            for line in lines
        ]
    return [
        _unquote(line, separator) if '"' in line else line.replace(separator, CELL_SEPARATOR)
        for line in lines
    ]


def join_quoted_lines(lines: list[str], separator: str) -> list[int]:
    """Move the rest of each cell that spans lines into its first line. Returns the lines emptied.

    A stray quote must not swallow rows, so a line that is a whole row already is left alone.
    """
    opens = re.compile(rf'(?:^|{re.escape(separator)}) ?"(?:[^"]|"")*$')
    whole_row = count_usual_separators(sample_last_lines(lines, 30), separator)
    emptied: list[int] = []
    for first in [index for index, line in enumerate(lines) if line.count('"') % 2]:
        if not opens.search(lines[first]):
            continue
        is_whole = lines[first].count(separator) >= whole_row
        for last in range(first + 1, min(first + _MAX_LINES_PER_CELL, len(lines))):
            closes = lines[last].count('"') % 2
            if lines[last].count(separator) >= whole_row and (is_whole or not closes):
                break
            if closes:
                rest = range(first + 1, last + 1)
                lines[first : last + 1] = [" ".join(lines[first : last + 1]), *[""] * len(rest)]
                emptied += rest
                break
    return emptied


def count_usual_separators(lines: Sequence[str], separator: str) -> int:
    """How often most of the lines hold the separator."""
    counts = Counter(line.count(separator) for line in lines)
    return max(counts, key=lambda count: (counts[count], count), default=0)


def _split_aligned(line: str) -> list[str]:
    return [in_quotes or bare for in_quotes, bare in _ALIGNED_CELL.findall(line)]


def _unquote(line: str, separator: str) -> str:
    return CELL_SEPARATOR.join(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))


def _measure_values(rows: list[list[str]]) -> list[int]:
    check_size(columns=min(map(len, rows), default=0))
    return [
        sum(len(cell) for cell in cells if classify_cell(cell) is CellKind.VALUE)
        if len(cells) > 1
        else 0
        for cells in rows
    ]


def _commas_are_decimal(lines: Sequence[str], sample: list[str], decimal: str | None) -> bool:
    """Whether the user says so, or there is one name above lines such as 1,5."""
    if decimal:
        return decimal == "," and not any('"' in line for line in sample)
    top = [classify_cell(line.strip()) for line in lines[:2]]
    one_name = top == [CellKind.WORD, CellKind.VALUE] and "," not in lines[0]
    return one_name and all(
        classify_cell(line.strip()) is CellKind.VALUE for line in sample if line != lines[0]
    )


def _joins_numbers(separated: list[str], spaced: list[str], separator: str) -> bool:
    """Whether the separator leaves numbers stuck together, as commas do in '1,5  2,5'."""
    if any("," in cell and classify_cell(cell) is CellKind.WORD for cell in spaced):
        return False
    # Between tabs, 1 234 is one number. Between commas it is the middle of 0,1 234,5.
    cells = [
        c
        for c in separated
        if classify_cell(c) is CellKind.WORD or (separator == "," and not is_timestamp(c))
    ]
    return any(
        sum(classify_cell(part) is not CellKind.WORD for part in cell.split()) > 1 for cell in cells
    )


def _is_padded(pairs: list[tuple[list[str], list[str]]]) -> bool:
    """Whether the number of tabs varies from row to row while the number of cells does not."""
    lengths = {
        (len(tabbed), len(spaced))
        for tabbed, spaced in pairs
        if CellKind.WORD not in map(classify_cell, spaced)
    }
    return len(lengths) > 1 and len({spaced for _, spaced in lengths}) == 1
