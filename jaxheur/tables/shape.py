"""What a file's rows of data look like, judged from a sample of them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from jaxheur.models.timestamps import are_date_and_clock
from jaxheur.tables.cells import CellKind, classify_cell, split_cells
from jaxheur.tables.separators import sample_last_lines

# A # alone names an index column, and #N/A and #REF! are a spreadsheet's values.
COMMENT = re.compile(r"^ *(?:#+(?!N/A|[A-Z/0]+[!?])|%+|//)(?!\x1f) *")


@dataclass(frozen=True)
class Shape:
    width: int  # Cells in most rows.
    min_width: int  # Cells up to the last column that is usually a number.
    numeric: frozenset[int]  # The columns with more numbers and timestamps than words.
    sparse: frozenset[int]  # The other columns that are usually empty, such as one of remarks.
    counters: frozenset[int]  # The columns that number the rows.
    unnamed: int | None  # An index or the clock after a date, which may have no name above it.
    has_comment_marks: bool  # The rows of data start as comments do, as with '#1', '#2'.

    def count(self, cells: Sequence[str], expected: CellKind) -> int:
        """How many of the cells in numeric columns are of one kind."""
        return sum(classify_cell(cells[i]) is expected for i in self.numeric if i < len(cells))

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a row has room for each number, and none to spare."""
        extra = cells[self.width :]
        return len(cells) >= self.min_width and all(
            classify_cell(cell) is not CellKind.VALUE for cell in extra
        )

    def is_data(self, cells: Sequence[str]) -> bool:
        has_word = self.count(cells, CellKind.WORD)
        return self.fits(cells) and not has_word and self.count(cells, CellKind.VALUE) > 0

    def is_setting(self, cells: Sequence[str]) -> bool:
        """Whether a row has a key where the rows of data start with an empty cell."""
        return 0 in self.sparse and classify_cell(cells[0]) is CellKind.WORD

    def is_text(self, cells: Sequence[str]) -> bool:
        return self.count(cells, CellKind.WORD) > 0 and not self.count(cells, CellKind.VALUE)

    def is_comment(self, row: str) -> bool:
        return not self.has_comment_marks and bool(COMMENT.match(row))


def find_shape(rows: Sequence[str]) -> Shape:
    sample = sample_last_lines(rows, 200)
    bare = [row for row in sample if not COMMENT.match(row)]
    has_comment_marks = not any(
        CellKind.VALUE in map(classify_cell, split_cells(row)) for row in bare
    )
    cells = [split_cells(row) for row in (sample if has_comment_marks else bare)]
    kinds = [[classify_cell(cell) for cell in row] for row in cells]
    votes: Counter[int] = Counter()
    for row in kinds:
        votes[len(row)] += row.count(CellKind.VALUE)
    if not votes.total():
        raise ValueError("it has no rows of numbers")
    width = votes.most_common(1)[0][0]
    usual = [i for i, row in enumerate(kinds) if len(row) == width and CellKind.VALUE in row]
    counts = [Counter(column) for column in zip(*(kinds[i] for i in usual), strict=True)]
    numeric = frozenset(
        i for i, n in enumerate(counts) if n[CellKind.VALUE] >= max(1, n[CellKind.WORD])
    )
    filled = [i for i in numeric if 2 * counts[i][CellKind.VALUE] >= len(usual)]
    min_width = 1 + max(filled or numeric, default=0)
    empty = frozenset(i for i, n in enumerate(counts) if 2 * n[CellKind.MISSING] > len(usual))
    index = [cells[i][0] for i in usual]
    has_index = all(map(str.isdigit, index)) and len(set(index)) == len(index)
    counters = frozenset(c for c in numeric if _is_counter([cells[i][c] for i in usual]))
    unnamed = _find_unnamed_column(cells[usual[0]], has_index)
    return Shape(width, min_width, numeric, empty - numeric, counters, unnamed, has_comment_marks)


def _is_counter(cells: Sequence[str]) -> bool:
    matches = [re.fullmatch(r"(\d{1,18})(?:[.,]0+)?", cell) for cell in cells]
    numbers = [int(match[1]) for match in matches if match]
    return len(numbers) == len(cells) and all(a < b for a, b in pairwise(numbers))


def _find_unnamed_column(cells: list[str], has_index: bool) -> int | None:
    for column, (first, second) in enumerate(pairwise(cells), start=1):
        if are_date_and_clock(first, second):
            return column
    return 0 if has_index else None
