"""Users' names as C identifiers, and as text that cannot leave a comment."""

import re
import unicodedata
import zlib

from jaxheur.models.graph import Graph

MARK = "Exported by jaxheur."

# C99 (5.2.4.1) guarantees 31 significant characters in an external name, and 63 in any other.
_MAX_SYMBOL_PREFIX_LENGTH = 31 - len("_step")
_MAX_IDENTIFIER_LENGTH = 63 - len("_test_tolerances")

# With its directory on the include path, a NAME.h of one of these would hide the C library's own.
_SYSTEM_HEADERS = re.compile(
    "alloca|assert|complex|ctype|endian|errno|features|fenv|float|ieeefp|inttypes|iso646|limits"
    "|locale|math|newlib|pthread|reent|sched|setjmp|signal|std(align|arg|atomic|bool|def|int|io"
    "|lib)|strings?|tgmath|threads|time|uchar|unistd|wchar|wctype",
    re.IGNORECASE,
)


def to_identifier(name: str) -> str:
    """A prefix for C names, and a stem for files. A name that is one already stays as it is."""
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
        spelt = "".join(f"u{ord(c):04x}" if c.isalnum() and not c.isascii() else c for c in letters)
        name = "_".join(re.findall("[A-Za-z0-9]+", spelt)) or "model"
    if name[0].isdigit() or _SYSTEM_HEADERS.fullmatch(name):
        name = f"model_{name}"
    return _shorten(name, _MAX_IDENTIFIER_LENGTH)


def get_input_name(graph: Graph) -> str:
    """The name of the inputs in an export's interface. Where there is a state, `x` names that."""
    return "u" if graph.has_state else "x"


def get_symbol_prefix(name: str) -> str:
    """The prefix that the linker sees on the functions of the identifier `name`."""
    return _shorten(name, _MAX_SYMBOL_PREFIX_LENGTH)


def quote_for_comment(text: str) -> str:
    """One printable line, with nothing that opens or closes a comment or forms a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", repr(text))


def _shorten(name: str, max_length: int) -> str:
    if len(name) <= max_length:
        return name
    return f"{name[: max_length - 9]}_{zlib.crc32(name.encode()):08x}"
