"""The names in a file: of its columns, its sheets and its variables."""

import re
import unicodedata

from jaxheur.models.formatting import format_list, quote_text
from jaxheur.models.labels import Label, match_columns


def clean_name(cell: str) -> str:
    """A header cell as a name, less the apostrophe that keeps it text in a spreadsheet."""
    if re.fullmatch(r"'[^']+'", cell):
        cell = cell[1:-1]
    return " ".join(unicodedata.normalize("NFC", cell.removeprefix("'")).split())


def select_name(spec: str | int, names: list[str], noun: str) -> str:
    """One of a file's sheets or variables, by name or by number from 1."""
    found = match_columns(spec, [Label(name) for name in names])
    if len(found) != 1:
        present = format_list([quote_text(name) for name in names])
        raise ValueError(f"there is no {noun} {quote_text(str(spec))}; the {noun}s are {present}")
    return names[found[0]]
