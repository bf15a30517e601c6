"""Elementary functions as plain arithmetic, which XLA vectorises and fuses."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# A minimax fit of tanh(x) / x as a ratio of polynomials in x^2, on |x| <= 8. The last 1 saves a
# multiplication.
_TANH_NUMERATOR = (4043273.523, 522809.7293, 11951.15191, 46.39716168)
_TANH_DENOMINATOR = (4043273.523, 1870564.371, 96374.65257, 967.6175234, 1.0)

# Pi / 2 in parts with few significant bits, so that their products with an integer are exact.
_HALF_PI_PARTS = (1.5703125, 4.837512969970703e-4, 7.549533620476723e-08, 2.5633440682570896e-12)


def evaluate_polynomial(coefficients: Sequence[float], x: Array) -> Array:
    constants = [x.dtype.type(coefficient) for coefficient in coefficients]
    total: Any = constants[-1]
    for constant in reversed(constants[:-1]):
        total = lax.add(lax.mul(total, x), constant)
    return total


def clip(x: Array, limit: float) -> Array:
    """Keeps a NaN, in a third of the instructions of `jnp.clip`."""
    x = lax.select(lax.gt(x, x.dtype.type(limit)), lax.full_like(x, limit), x)
    return lax.select(lax.lt(x, x.dtype.type(-limit)), lax.full_like(x, -limit), x)


def tanh(x: Array) -> Array:
    """In float32, within 5e-7 of tanh, at two thirds of the cost of XLA's own."""
    if x.dtype != np.float32:
        return lax.tanh(x)
    return _evaluate_tanh_ratio(clip(x, 8))


def saturating_tanh(x: Array, accuracy: Any = None) -> Array:
    """The same, but exactly 1 or -1 at the ends, where a derivative must vanish."""
    if x.dtype != np.float32:
        return lax.tanh(x)
    value = lax.select(lax.gt(x, np.float32(8)), lax.full_like(x, 1), _evaluate_tanh_ratio(x))
    return lax.select(lax.lt(x, np.float32(-8)), lax.full_like(x, -1), value)


def _evaluate_tanh_ratio(x: Array) -> Array:
    square = lax.mul(x, x)
    numerator = lax.mul(x, evaluate_polynomial(_TANH_NUMERATOR, square))
    return lax.div(numerator, evaluate_polynomial(_TANH_DENOMINATOR, square))


def sine_and_cosine(x: Array) -> tuple[Array, Array]:
    """Both from one reduction to [-pi / 4, pi / 4], to within the rounding of `x` itself."""
    quadrant = jnp.floor(x * (2 / math.pi) + 0.5)
    for part in _HALF_PI_PARTS:
        x = x - quadrant * part
    x = clip(x, 1)  # Bounds the result where `x` has no fractional digits left.
    terms = range(9 if x.dtype == np.float64 else 5)
    sine = x * evaluate_polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in terms], x * x)
    cosine = evaluate_polynomial([(-1) ** k / math.factorial(2 * k) for k in terms], x * x)
    quadrant = quadrant - 4 * jnp.floor(quadrant / 4)
    is_odd = abs(quadrant - 2) == 1
    sine, cosine = lax.select(is_odd, cosine, sine), lax.select(is_odd, -sine, cosine)
    return lax.select(quadrant < 2, sine, -sine), lax.select(quadrant < 2, cosine, -cosine)


# XLA's own sine and cosine are scalar calls on a CPU.
CPU_SUBSTITUTES = {
    "sin": lambda x, accuracy=None: sine_and_cosine(jnp.asarray(x))[0],
    "cos": lambda x, accuracy=None: sine_and_cosine(jnp.asarray(x))[1],
    "tanh": saturating_tanh,
}
