"""Fused and plain results agree on generated programs."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxheur as jh

PROGRAM_COUNT = int(os.environ.get("JAXHEUR_PROGRAM_COUNT", "12"))


def generate_function(random, length, depth):
    """A function from two vectors of `length` to one. All are contractions, to bound rounding."""
    shift, start = int(random.integers(1, length)), int(random.integers(length))
    leaves = [
        lambda a, b: jnp.tanh(a - b / 2),
        lambda a, b: jnp.sin(a) * jnp.cos(b),
        lambda a, b: jnp.maximum(a, b[::-1]),
        lambda a, b: jnp.roll(a, shift) / 2 + b[start] / 2,
        lambda a, b: a.at[start].set(b.mean()) - b.min() / 4,
        lambda a, b: jnp.diff(a, prepend=b[:1]) / 2,
        lambda a, b: jnp.cumsum(a) / length + jnp.pad(b[shift:], (0, shift)) / 2,
        lambda a, b: jnp.outer(a, b) @ jnp.tanh(a) / length,
        lambda a, b: a - a[shift:].mean() + b[:shift].var() / 4,
    ]
    if depth == 0:
        return leaves[random.integers(len(leaves))]
    first, second = (generate_function(random, length, depth - 1) for _ in range(2))
    body, reverse = generate_function(random, 3, depth - 1), bool(random.random() < 0.2)

    def run_scan(a, b):
        def step(state, sample):
            state = body(state, jnp.stack([*sample, b[start]])) / 2
            return state, state[0] + sample[1] / 2

        final, outputs = lax.scan(step, b[:3], (a, first(a, b)), reverse=reverse)
        return outputs + final[1] * (start % 2)

    def run_while(a, b):
        def step(carry):
            return carry[0] + 1, body(carry[1], b[:3]) / 2

        count = jnp.where(a[0] > a[1], 3, 1)
        return a + lax.while_loop(lambda carry: carry[0] < count, step, (0, a[:3]))[1].sum() / 4

    composites = [
        lambda a, b: first(second(a, b), b),
        lambda a, b: second(run_scan(a, b), b),
        lambda a, b: lax.cond(a[start] > 0.1, first, second, a, b),
        run_scan,
        run_while,
    ]
    return composites[random.integers(len(composites))]


@pytest.mark.parametrize("seed", range(PROGRAM_COUNT))
def test_fused_matches_plain(seed):
    random = np.random.default_rng(seed)
    length = int(random.choice([4, 12, 50]))
    program = generate_function(random, length, 2)

    def function(a, b):
        result = program(a, b)
        return (result**2).mean() if seed % 2 else result

    a, b = random.normal(size=(2, 9, length)).astype("f")
    a[0, random.integers(length)] = np.nan
    in_axes, b = ((0, 0), b) if seed % 3 else ((0, None), b[0])
    with jax.default_matmul_precision("highest"):
        actual = jax.jit(jax.vmap(jh.fuse_function(function), in_axes))(a, b)
        expected = jax.jit(jax.vmap(function, in_axes))(a, b)
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)
