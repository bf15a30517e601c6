"""Saving a model, and loading one of any kind."""

from pathlib import Path
from typing import Any

from jaxheur.files import PathLike
from jaxheur.models.dynamic_model import DynamicModel
from jaxheur.models.model import Model
from jaxheur.models.model_file import MAX_BYTES, decode_document, decode_model
from jaxheur.models.static_model import StaticModel

_CLASSES: dict[str, type[Model]] = {cls.kind: cls for cls in (StaticModel, DynamicModel)}


def save(model: Model, path: PathLike) -> None:
    """Write a model as one JSON file. An old file stays whole if this fails."""
    if not isinstance(model, Model):
        raise ValueError(
            f"save takes a model from fit or identify, but model has type {type(model).__name__}. "
            "To store a search, pass checkpoint= to trials"
        )
    model.save(path)


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote: a `StaticModel` or a `DynamicModel`."""
    return decode_model(_read_content(path), str(path), _CLASSES)


def is_model_file(path: PathLike) -> bool:
    """Whether the file declares the model format, in any version."""
    try:
        decode_document(_read_content(path), str(path))
    except ValueError:
        return False
    return True


def _read_content(path: PathLike) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(MAX_BYTES + 1)
