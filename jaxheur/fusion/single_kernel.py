"""Loops in the form that XLA compiles into one CPU kernel."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata


def call_as_single_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` as one CPU kernel, instead of one for each operation of its loops.

    XLA does this by itself only for the smallest loops; the attributes are the ones that its own
    pass sets. Pass every array as an argument, and keep sorts, scatters, callbacks and
    `jnp.linalg` out of the function: the kernel's emitter has no code for them.
    """
    results = jax.jit(lambda *inputs: function(*inputs))(*lax.optimization_barrier(arguments))
    leaves, structure = jax.tree.flatten(results)
    # Tagging one result tags the call that produced it.
    tagged: Any = set_xla_metadata(leaves[:1], xla_cpu_small_call="true", inlineable="false")
    return structure.unflatten(tagged + leaves[1:])


def allocate_rows(row_count: int, row_shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros, cleared in one long run: LLVM leaves a loop over one short row scalar."""
    flat = lax.optimization_barrier(jnp.zeros(row_count * math.prod(row_shape), dtype))
    return flat.reshape(row_count, *row_shape)


def write_row(rows: Array, row: Array, index: Array) -> Array:
    return lax.dynamic_update_index_in_dim(rows, row, index, 0, allow_negative_indices=False)
