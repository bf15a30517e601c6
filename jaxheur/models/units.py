"""Units as column headers write them: recognising one, and comparing two."""

import re
import unicodedata
from collections import Counter
from itertools import product

# Data loggers write TS and RN as the units of a timestamp and a record number.
_SYMBOL = (
    r"(?:[pnuµμmcdhkMG]?(?:s|m|g|A|V|W|N|J|K|Pa|Hz|bar|rad|l|L|Nm|Wh|Ah|Vs|VA|Ohm|ohm|Ω|mol)"
    r"|(?i:deg ?[CF]?|degrees?|sec|seconds?|min|minutes?|hours?|volts?|amps?|rpm|psi|ppm|percent"
    r"|counts?|units?|sequence|celsius|kelvin|dB|ft|in|lbf?|mph|utc)|h|[°º] ?[CF]?|TS|RN|[CF℃%1-])"
    r"(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"[(\[].*[)\]]|{_SYMBOL}(?:[/*·. ]{_SYMBOL}){{0,3}}|(?i:yy|dd|hh:).*")

_SI_BASES = (
    "s S m g G h H t T A V W N J K C F L Ω Pa Hz Nm Wh Ah Vs VA Wb eV Sv var bar rad Ohm mol"
)
SI_SYMBOLS = frozenset(map("".join, product(["", *"pnuμmckMG"], _SI_BASES.split())))
_SPELLING_COUNTS = Counter(symbol.casefold() for symbol in SI_SYMBOLS)
_ALIASES = {
    alias: symbol
    for symbol, aliases in {
        "s": "sec second seconds",
        "V": "volt volts",
        "A": "amp amps",
        "K": "kelvin",
        "C": "degc celsius",
        "F": "degf",
        "%": "percent",
    }.items()
    for alias in aliases.split()
}


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(text))


def normalize_unit(unit: str) -> str:
    """A spelling that equal units share. Case is kept where it tells two apart, as in mW and MW."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).replace("°", "deg")
    text = re.sub(r"(?i)deg[\s_]", "deg", text)
    return re.sub(r"[\s_]", "", re.sub(r"[^\W\d_]+", lambda word: _normalize_word(word[0]), text))


def _normalize_word(word: str) -> str:
    folded = word.casefold()
    if folded in _ALIASES:
        return _normalize_word(_ALIASES[folded])
    if _SPELLING_COUNTS[folded] < 2:
        return folded
    return word[0] + word[1:].replace("l", "L").replace("ohm", "Ohm")
