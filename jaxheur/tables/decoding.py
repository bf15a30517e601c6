"""From a file's bytes to its lines."""

import codecs
import re

from jaxheur.errors import ArgumentError, InputError, Option
from jaxheur.tables.cells import CELL_SEPARATOR
from jaxheur.tables.limits import check_size

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_END_MARKS = "\x00\x1a"  # What a logger pads its file with, and what DOS ends it with.


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError, ValueError:
        problem = f"must name a text encoding, such as cp1252 or utf-16-le, not {encoding!r}"
        raise ArgumentError("encoding", problem) from None


def decode_lines(data: bytes, encoding: str | None) -> list[str]:
    """The encoding is the one that the file declares, else `encoding`, else UTF-8."""
    declared = (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    if not (encoding := next(declared, encoding)):
        _check_is_text(data[:4_000])
    text = _decode_text(data, encoding or "utf-8")
    text = text.removeprefix("\ufeff").rstrip(_END_MARKS).replace(CELL_SEPARATOR, " ")
    if not text or text.isspace():
        raise ValueError("it is empty")
    if "\r" in text:  # Python's csv module, misused on Windows, ends lines with \r\r\n.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    check_size(rows=text.count("\n"))
    return text.split("\n")


def _decode_text(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        row = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"row {row} is not {encoding} text (byte 0x{data[error.start]:02x}); "
            "give its encoding, such as ",
            Option("encoding", "cp1252"),
            " for a file from Windows in Western Europe or the Americas",
        ) from None


def _check_is_text(head: bytes) -> None:
    """UTF-16 digits and many binary files are valid UTF-8, so decoding alone would not fail."""
    even, odd = head[::2], head[1::2]
    for low, high, encoding in (even, odd, "utf-16-le"), (odd, even, "utf-16-be"):
        if 2 * high.count(0) > len(high) > 10 * low.count(0):
            raise InputError(
                "it looks like UTF-16 with no byte-order mark; if so, say ",
                Option("encoding", encoding),
            )
    if len(_CONTROL.findall(head)) > len(head) / 50:
        raise ValueError("it is not text, and not in a binary format that is read")
