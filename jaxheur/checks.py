"""Checks on arguments. Traced values pass, since they have no value yet."""

import math
import numbers
from typing import Any

import jax
import jax.core
import numpy as np

from jaxheur.errors import ArgumentError


def is_traced(*values: Any) -> bool:
    """Whether any leaf is a tracer of `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def check_count(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> None:
    """Require a plain integer: counts fix shapes, so they cannot be traced."""
    if is_traced(value):
        raise ArgumentError(name, "fixes the program's shape, so it cannot be a traced value")
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentError(name, f"must be an integer, not {value!r}")
    if not least <= int(value) <= most:
        limit = f"at least {least}" if int(value) < least else f"at most {most:,}"
        raise ArgumentError(name, f"must be {limit}, not {value:,}")


def check_range(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> None:
    """Require numbers from `least` to `most`."""
    if is_traced(value):
        return
    values = np.asarray(value)  # Inside a trace, comparing a JAX constant would give a tracer.
    if not np.all((least <= values) & (values <= most)):
        limit = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ArgumentError(name, f"must be {limit}, not {value}")
