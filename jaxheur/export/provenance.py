"""A signature in each exported file, which tells whether a later export may replace the file."""

import hashlib
import re
from pathlib import Path

# `sign_content` fills in the digits. The length stays the same, so that binary formats stay valid.
BLANK_SIGNATURE = f"jaxheur model {'0' * 8} checksum {'0' * 16}"

_SIGNATURE = re.compile(rb"jaxheur model ([0-9a-f]{8}) checksum [0-9a-f]{16}")


def sign_content(content: bytes, model_name: str) -> bytes:
    """Replace `BLANK_SIGNATURE` with digests of `model_name` and of the rest of `content`."""
    # Version control may convert line endings, which is not an edit.
    checksum = hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
    signature = f"jaxheur model {_hash_name(model_name)} checksum {checksum}"
    return content.replace(BLANK_SIGNATURE.encode(), signature.encode())


def find_conflict(path: Path, model_name: str) -> str | None:
    """Why an export of `model_name` must not replace `path`, or None if nothing would be lost."""
    if not path.is_file() or not (content := path.read_bytes()):
        return None
    signature = _SIGNATURE.search(content)
    if signature is None:
        return "is not an earlier export with a checksum"
    if signature[1].decode() != _hash_name(model_name):
        return f"is the export of a model with a name other than {model_name!r}"
    if sign_content(content.replace(signature[0], BLANK_SIGNATURE.encode()), model_name) != content:
        return "was edited after it was exported"
    return None


def _hash_name(model_name: str) -> str:
    return hashlib.sha256(ascii(model_name).encode()).hexdigest()[:8]
