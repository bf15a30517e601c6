"""Frozen values that JAX sees through."""

import dataclasses
from typing import Any, dataclass_transform

import jax


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field that shapes the compiled program, so it is not a pytree leaf."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def frozen[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass whose fields are pytree leaves, unless marked `static`."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))
