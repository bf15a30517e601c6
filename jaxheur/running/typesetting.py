"""Tables in Markdown and LaTeX, in which users' names stay text."""

import itertools
import re
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    bold: bool = False


_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
} | {sign: "\\" + sign for sign in "&%$#_{}"}
_NUMBER = re.compile(r"(?P<mantissa>-?(?:inf\b|\d+(?:\.\d+)?))(?:e(?P<exponent>[+-]\d+))?")


def markdown_table(rows: list[list[Cell]], notes: list[str]) -> str:
    """The first row is the header. The first two columns are text, and the rest are numbers."""

    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

    cells = [[f"**{escape(c.text)}**" if c.bold else escape(c.text) for c in row] for row in rows]
    cells.insert(1, ["---"] * 2 + ["--:"] * (len(rows[0]) - 2))
    return "\n".join([*(f"| {' | '.join(row)} |" for row in cells), "", *map(escape, notes)])


def latex_table(rows: list[list[Cell]], notes: list[str]) -> str:
    """The same, as a `table*` that needs no package. The notes are its caption.

    Consecutive rows with the same first cell form a group, which has that text as its heading.
    """
    column_count = len(rows[0]) - 1
    header = [_escape_latex(cell.text) for cell in rows[0][1:]]
    lines = [
        rf"\begin{{tabular}}{{@{{}}l{'r' * (column_count - 1)}@{{}}}}",
        r"\hline",
        _join_cells(header),
    ]
    for heading, group in itertools.groupby(rows[1:], lambda row: row[0].text):
        text = rf"\multicolumn{{{column_count}}}{{@{{}}l}}{{\textit{{{_escape_latex(heading)}}}}}"
        lines += [r"\hline", _join_cells([text])]
        for _, name, *numbers in group:
            lines.append(_join_cells([_escape_latex(name.text), *map(_typeset_numbers, numbers)]))
    lines += [r"\hline", r"\end{tabular}"]
    caption = rf"\caption{{{_escape_latex(' '.join(notes))}}}"
    layout = [
        r"\smallskip\footnotesize",
        r"\setlength{\tabcolsep}{4pt}",
        r"\renewcommand{\arraystretch}{1.15}",
    ]
    return "\n".join([r"\begin{table*}", r"\centering", caption, *layout, *lines, r"\end{table*}"])


def _join_cells(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def _typeset_numbers(cell: Cell) -> str:
    """A cell of numbers, with minus signs, powers of ten and infinity as mathematics."""

    def typeset_number(match: re.Match[str]) -> str:
        text = match["mantissa"].replace("inf", r"\infty")
        if match["exponent"]:
            text += rf"{{\cdot}}10^{{{int(match['exponent'])}}}"
        return f"${text}$"

    text = _NUMBER.sub(typeset_number, _escape_latex(cell.text))
    return rf"\textbf{{\boldmath {text}}}" if cell.bold else text
