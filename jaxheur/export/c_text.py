"""Small pieces of C: numbers, weighted sums and functions."""

import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from jaxheur.export.float32 import to_float32

INDENT = " " * 4
_WIDTH = 100


def format_literal(value: float) -> str:
    """The shortest literal that gives the same float."""
    return f"{to_float32(value)[()]!s}f"


def format_terms(weights: np.ndarray, signals: Sequence[str]) -> list[str]:
    """The terms of a sum, with their signs and without zeros. The signal "1" marks a constant."""
    terms = []
    for weight, signal in zip(to_float32(weights), signals, strict=True):
        magnitude = format_literal(abs(weight))
        product = (
            magnitude
            if signal == "1"
            else signal
            if abs(weight) == 1
            else f"{magnitude} * {signal}"
        )
        if weight and terms:
            terms.append(f"{'-' if weight < 0 else '+'} {product}")
        elif weight:
            terms.append(f"{'-' if weight < 0 else ''}{product}")
    return terms or ["0.0f"]


def format_assignment(target: str, terms: Sequence[str]) -> list[str]:
    """The lines of a statement in a function, broken between terms."""
    lines = [f"{target} = {terms[0]}"]
    for term in terms[1:]:
        if len(f"{INDENT}{lines[-1]} {term};") <= _WIDTH:
            lines[-1] += f" {term}"
        else:
            lines.append(INDENT + term)
    lines[-1] += ";"
    return lines


def format_section(title: str, lines: Sequence[str]) -> str:
    """Statements under a comment, or nothing if there are none."""
    return "\n".join([f"/* {title} */", *lines]) if lines else ""


def format_function(signature: str, sections: Iterable[str]) -> str:
    body = textwrap.indent("\n\n".join(filter(None, sections)), INDENT)
    return f"{signature}\n{{\n{body}\n}}"


def format_comment(lines: Sequence[str]) -> str:
    return "\n".join([f"/* {lines[0]}", *(f" * {line}".rstrip() for line in lines[1:]), " */"])


def format_file(*parts: str) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"
