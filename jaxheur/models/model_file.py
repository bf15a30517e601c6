"""The model file: one JSON object, with a format version. Reading it runs no code."""

import functools
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

FORMAT = "jaxheur-model"
VERSION = 1
MAX_BYTES = 64_000_000


class Key(NamedTuple):
    """Annotates a stored field with its JSON key. The field may be renamed, and the key may not."""

    name: str


def encode_model(model: object, kind: str) -> bytes:
    values = msgspec.to_builtins(model, enc_hook=lambda array: array.tolist())
    document = {"format": FORMAT, "version": VERSION, "kind": kind}
    document |= _rename_keys(values, type(model), is_loading=False)
    document["front"] = document.pop("front")  # The model itself comes first, for a reader.
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def decode_model[M](content: bytes, source: str, classes: Mapping[str, type[M]]) -> M:
    """`classes` has the class for each `kind`, and `source` names the content in errors."""
    document = decode_document(content, source)
    version, model_class = document.get("version"), classes.get(str(document.get("kind")))
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this jaxheur reads up to {VERSION}: "
            "upgrade jaxheur"
        )
    if version != VERSION or model_class is None:
        raise ValueError(f"{source} is damaged: its version or kind is missing or unknown")
    try:
        values = _rename_keys(document, model_class, is_loading=True)
        return msgspec.convert(values, model_class, dec_hook=_decode_array)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(f"{source} is damaged: {error}") from None


def decode_document(content: bytes, source: str) -> dict[str, object]:
    """The JSON object, if it declares the model format in any version."""
    if len(content) > MAX_BYTES:
        limit = f"{MAX_BYTES // 10**6} MB"
        raise ValueError(f"{source} is larger than the limit of {limit} for a model")
    try:
        document = msgspec.json.decode(content.decode("utf-8-sig"))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{source} is cut off, damaged or not a model file: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{source} is not a jaxheur model file")
    return document


def _rename_keys(value: Any, annotation: type, *, is_loading: bool) -> Any:
    """Replace field names with JSON keys, or the reverse. msgspec checks the types afterwards."""
    rename = functools.partial(_rename_keys, is_loading=is_loading)
    if is_dataclass(annotation) and isinstance(value, dict):
        renamed = {}
        for name, field_type, key in _list_stored_fields(annotation):
            old, new = (key, name) if is_loading else (name, key)
            if old in value:
                renamed[new] = rename(value[old], field_type)
        return renamed
    if get_origin(annotation) is tuple and isinstance(value, list | tuple):
        return [rename(item, get_args(annotation)[0]) for item in value]
    if get_origin(annotation) is dict and isinstance(value, dict):
        return {key: rename(item, get_args(annotation)[1]) for key, item in value.items()}
    return value


@functools.cache
def _list_stored_fields(cls: type) -> tuple[tuple[str, type, str], ...]:
    """Each field's name, type and key."""
    hints = get_type_hints(cls, include_extras=True)
    annotations = {field.name: get_args(hints[field.name]) for field in fields(cls)}
    return tuple((name, field_type, key.name) for name, (field_type, key) in annotations.items())


def _decode_array(_: type, value: object) -> np.ndarray:
    array = np.array(msgspec.convert(value, list[float | list[float]]), np.float64)
    array.flags.writeable = False
    return array
