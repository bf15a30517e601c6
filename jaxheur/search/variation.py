"""Small parts that population optimizers share. Randomness comes in as fractions from 0 to 1."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxheur.loops import one_kernel
from jaxheur.search.problem import Problem, index_below

_MAX_DRAW_SIZE = 2**16  # XLA's code for a longer Philox draw takes ten times as long a number.


def fractions(key: Array, rows: int, widths: list[int], problem: Problem) -> list[Array]:
    """Uniform arrays of shape (rows, width), from one draw: each adds to compile time."""
    drawn = _draw_uniform(key, rows * sum(widths), problem.dtype)
    edges = list(itertools.accumulate(widths[:-1]))
    # A kernel's border keeps XLA from running the generator again in each reader.
    return one_kernel(lambda flat: jnp.split(flat.reshape(rows, -1), edges, axis=1))(drawn)


def _draw_uniform(key: Array, count: int, dtype: Any) -> Array:
    chunk_count = -(-count // _MAX_DRAW_SIZE)
    if chunk_count <= 1:
        return jax.random.uniform(key, (count,), dtype)
    draw = functools.partial(jax.random.uniform, shape=(-(-count // chunk_count),), dtype=dtype)
    return lax.map(draw, jax.random.split(key, chunk_count)).ravel()[:count]


def gaussian(fraction: Array) -> Array:
    """A standard normal number for each fraction."""

    def quantile(flat: Array) -> Array:
        return 2**0.5 * lax.erf_inv((2 * flat - 1) * (1 - jnp.finfo(flat.dtype).eps))

    # Flat and by itself, since XLA vectorises along the last axis only, which is often short.
    return one_kernel(quantile)(fraction.ravel()).reshape(fraction.shape)


def best_first(losses: Array, count: int) -> Array:
    """The indices of the `count` lowest losses, in order; of equals, the earlier comes first."""
    return lax.top_k(-losses, count)[1]


def stray(choices: Array, fraction: Array, share: float, problem: Problem) -> Array:
    """Redraw a discrete gene in about `share` of a batch, so that no value is lost for good."""
    chance = share / max(problem.choices, 1)
    rescaled = jnp.minimum(fraction / chance, 1)
    redrawn = index_below(problem.options[None], rescaled)
    redrawn = replace_integers(redrawn, lambda: step_integers(choices, rescaled, problem), problem)
    return jnp.where(fraction < chance, redrawn, choices)


def replace_integers(choices: Array, compute: Callable[[], Array], problem: Problem) -> Array:
    """`choices`, with each `Integer`'s genes from `compute()`, which runs only if there are any."""
    if not problem.is_integer.any():
        return choices
    return jnp.where(np.broadcast_to(problem.is_integer, choices.shape), compute(), choices)


def step_integers(choices: Array, fraction: Array, problem: Problem) -> Array:
    """Move each gene up or down by a log-uniform step, from 1 to its whole range.

    A step wraps around at a bound, so it is symmetric and always changes the gene.
    """
    options, signed = jnp.broadcast_to(problem.options, choices.shape), 2 * fraction - 1
    size = jnp.exp(abs(signed) * jnp.log(options.astype(fraction.dtype))).astype(jnp.int32)
    size = jnp.minimum(size, options - 1)
    return (choices + jnp.where(signed < 0, options - size, size)) % options


def add_rounded(choices: Array, step: Array, fraction: Array, problem: Problem) -> Array:
    """Add a real `step` within the bounds. It rounds at random, so that a small one still acts."""
    last = jnp.broadcast_to(problem.options - 1, choices.shape)
    limit = last.astype(step.dtype)
    rounded = jnp.clip(jnp.floor(step + fraction), -limit, limit).astype(jnp.int32)
    return choices + jnp.clip(rounded, -choices, last - choices)
