"""A small function for each fusion rule, shared by the tests and the device check.

Each takes six numbers that differ by lane, and 40 samples that all lanes share.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

SPECIAL_VALUES = (0.0, -0.0, 1.0, -2.5, 1e-6, 30.0, np.inf, -np.inf, np.nan)


def generate_arguments(name: str, lane_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The elementwise cases get every pair of special values in their first 81 lanes."""
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (lane_count, 6)).astype("f")
    if name in ("unary", "binary"):
        x[:81, :2] = list(itertools.product(SPECIAL_VALUES, repeat=2))
    return x, random.normal(size=40).astype("f")


def to_integers(x: Array) -> Array:
    return (4 * x).astype(jnp.int32)


def filter_samples(x: Array, u: Array, **options: Any) -> Array:
    def step(state: Array, u: Array) -> tuple[Array, Array]:
        state = jnp.tanh(x[:4].reshape(2, 2) @ state / 4 + x[4:] * u)
        return state, state

    return lax.scan(step, jnp.zeros(2, x.dtype), u, **options)[1]


def find_square_root(x: Array) -> tuple[Array, Array]:
    def improve(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return (carry[0] + x / carry[0]) / 2, carry[1] + 1

    return lax.while_loop(lambda c: abs(c[0] ** 2 - x) > 1e-2, improve, (x + 1, jnp.int32(0)))


def estimate_state(x: Array, u: Array) -> Array:
    """Each kind of factorisation that a Kalman filter uses."""

    def step(total: Array, y: Array) -> tuple[Array, None]:
        matrix = jnp.outer(x[:3], x[3:]) + 20 * jnp.eye(3, dtype=x.dtype)[::-1] + y
        factor = jnp.linalg.cholesky(matrix @ matrix.T)
        solved = jax.scipy.linalg.cho_solve((factor, True), x[:3])
        solved += jnp.linalg.solve(matrix, x[3:]) + jnp.linalg.inv(matrix)[0]
        return total + solved + jnp.linalg.slogdet(matrix)[1], None

    return lax.scan(step, jnp.zeros(3, x.dtype), u)[0]


def sum_noise(x: Array, u: Array) -> Array:
    def step(key: Array, u: Array) -> tuple[Array, Array]:
        key, subkey = jax.random.split(key)
        return key, u * jax.random.uniform(jax.random.fold_in(subkey, 7), (2,))

    return lax.scan(step, jax.random.key(to_integers(x[0])), u)[1].sum(0)


UNARY_FUNCTIONS = """abs atan ceil cos cosh erf exp exp2 expm1 floor is_finite log log1p logistic
neg round rsqrt sign sin sinh sqrt square tan tanh""".split()  # noqa: SIM905

CASES: dict[str, Callable[[Array, Array], Any]] = {
    "unary": lambda x, u: [getattr(lax, name)(x[0]) for name in UNARY_FUNCTIONS],
    "binary": lambda x, u: (
        [f(x[0], x[1]) for f in (lax.add, lax.sub, lax.mul, lax.div, lax.max, lax.min, lax.atan2)],
        [f(x[0], x[1]) for f in (lax.lt, lax.le, lax.gt, lax.ge, lax.eq, lax.ne)],
        (abs(x[0]) ** x[1], x[0] ** 3, x[0] ** -2, lax.clamp(x[1], x[0], x[2])),
    ),
    "integers": lambda x, u: (
        to_integers(x) // 3 + to_integers(x) % 3 * -to_integers(x[0]),
        (to_integers(x) & 5 | 8) ^ ~to_integers(x[1]) << 2,
        lax.bitcast_convert_type(x, jnp.uint32) >> 9,
        ((x > 0) & (x[0] < 1) | ~(x < 1)).astype(x.dtype),
        to_integers(x).astype(bool),
    ),
    "shapes": lambda x, u: (
        jnp.tile(x.reshape(2, 3).T[::-1], (1, 2)).ravel()[1::2],
        jnp.stack(jnp.split(jnp.concatenate([x, u[:2]]), 2), 1),
        jnp.unstack(jnp.pad(x.reshape(3, 2), 1), axis=1),
        lax.pad(x, x[0], [(-1, 2, 1)]) + jnp.arange(12, dtype=x.dtype),
    ),
    "indexing": lambda x, u: (
        x[to_integers(x[0])] + u[to_integers(x[1])],
        jnp.take(x, to_integers(x[:3]), fill_value=7),
        jnp.take_along_axis(x.reshape(2, 3), to_integers(x[:2, None]) % 3, 1),
        lax.dynamic_update_slice(x, u[:2], [to_integers(x[2])]),
        x.at[to_integers(x[:3])].add(u[:3]).at[1:3].set(u[3:5]).at[to_integers(x[3])].max(0),
    ),
    "reductions": lambda x, u: (
        [
            reduce(array)
            for reduce in (jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.var, jnp.cumsum)
            for array in (x, x[0] * u)
        ]
        + [jnp.prod(x), jnp.any(x > 1), jnp.all(u > x[0] - 2), lax.cummax(x, reverse=True)]
    ),
    "products": lambda x, u: (
        jnp.einsum("ab,ac->abc", x.reshape(2, 3), x.reshape(2, 3)),
        jnp.einsum("ab,ba", x.reshape(2, 3), x.reshape(3, 2)),
        jnp.sin(jnp.outer(x, u)) @ u,
    ),
    "two long axes": lambda x, u: jnp.cos(x[0] * u[:, None] - u[None, :35]).max(1).mean(),
    "scan outputs": lambda x, u: filter_samples(x, u),
    "scan reductions": lambda x, u: (
        jnp.mean((filter_samples(x, u)[10:, 0] - u[:30]) ** 2),
        jnp.var(filter_samples(x, u), axis=0),
        abs(jnp.diff(filter_samples(x, u), axis=0)).max(),
        filter_samples(x, u)[-1] + filter_samples(x, u)[7],
    ),
    "cascaded scans": lambda x, u: filter_samples(x[::-1], filter_samples(x, u)[:, 0]).sum(),
    "nested loops": lambda x, u: lax.scan(
        lambda c, u: (lax.fori_loop(0, 3, lambda i, c: jnp.sin(c) + x[i] * u, c / 4), c),
        x[5],
        u,
        reverse=True,
    )[0],
    "while": lambda x, u: find_square_root(9 * x[0] ** 2),
    "branches": lambda x, u: (
        lax.cond(x[0] > 0, jnp.sqrt, jnp.negative, abs(x)),
        lax.switch(to_integers(x[1]), [jnp.exp, jax.nn.relu, jax.checkpoint(jax.nn.softplus)], x),
    ),
    "random numbers": sum_noise,
    "linear algebra": estimate_state,
}
