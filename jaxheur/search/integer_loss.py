"""32-bit integer losses in a float32 search, which holds integers exactly only up to 2**24.

Optimizers see a monotone code of the loss. Where two probes show a large common offset, the code
is exact near that offset and near zero, and compresses the values between. A plain subtraction
would lose the small losses of a problem whose probes both met a large penalty.
"""

import math
import numbers
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

PROBES = 2
COST = PROBES + 1  # evaluations, with that of the result's exact loss
_RADIUS = 2**22  # of each range that the code keeps exact


def needs_encoding(loss_dtype: Any, search_dtype: Any) -> bool:
    """Whether the loss is an integer with more digits than the search's floats."""
    is_integer = jnp.issubdtype(loss_dtype, jnp.integer)
    return is_integer and np.dtype(loss_dtype).itemsize == np.dtype(search_dtype).itemsize == 4


def round_up_integers(values: Any, dtype: Any, xp: Any = jnp) -> Any:
    """`values` as floats, where an integer rounds up, so that it never reaches a target falsely."""
    values = xp.asarray(values)
    rounded = values.astype(dtype)
    if not jnp.issubdtype(values.dtype, jnp.integer):
        return rounded
    with np.errstate(invalid="ignore"):
        is_below = (rounded.astype(values.dtype) < values) & (
            rounded < float(np.iinfo(values.dtype).max)
        )
    return xp.where(is_below, xp.nextafter(rounded, xp.asarray(np.inf, dtype)), rounded)


def choose_offset(probes: Array) -> Array:
    """The lowest probe if all are large and close together. Otherwise 0, for a plain cast."""
    lowest, rounded = probes.min(), probes.astype(jnp.float32)
    is_large = jnp.abs(rounded.min()) >= 4 * _RADIUS
    return jnp.where(is_large & (jnp.ptp(rounded) < _RADIUS), lowest, 0)


def encode_loss(loss: Array, offset: Array) -> Array:
    """The float32 that optimizers see in place of `loss`."""
    rounded, distance = loss.astype(jnp.float32), _subtract(loss, offset)
    compressed = _RADIUS + (rounded - _RADIUS) / _compute_compression(offset)
    below = jnp.where(rounded <= _RADIUS, rounded, jnp.minimum(compressed, 2 * _RADIUS - 1))
    return jnp.where(
        offset > 0, jnp.where(distance < -_RADIUS, below, distance + 3 * _RADIUS), distance
    )


def decode_loss(code: Array, offset: Array) -> Array:
    """The loss of a code, rounded to float32."""
    rounded = offset.astype(jnp.float32)
    expanded = _RADIUS + (code - _RADIUS) * _compute_compression(offset)
    below = jnp.where(code <= _RADIUS, code, expanded)
    above = code - 3 * _RADIUS + rounded
    return jnp.where(offset > 0, jnp.where(code < 2 * _RADIUS, below, above), code + rounded)


def round_target(target: Any, dtype: Any) -> Any:
    """A Python number as an integer of `dtype`, before JAX can round it to float32."""
    limits = np.iinfo(dtype)
    if isinstance(target, numbers.Real) and float(target) >= limits.min:
        return np.asarray(math.floor(min(float(target), limits.max)), dtype)
    return target


def encode_target(target: Any, offset: Array) -> Array:
    """The code of the largest integer that reaches `target`."""
    target, limits = jnp.asarray(target), jnp.iinfo(offset.dtype)
    whole = target if jnp.issubdtype(target.dtype, jnp.integer) else jnp.floor(target)
    is_reachable = target.astype(jnp.float32) >= float(limits.min)
    return jnp.where(is_reachable, encode_loss(whole.astype(offset.dtype), offset), -jnp.inf)


def _compute_compression(offset: Array) -> Array:
    """The width of the losses between the two exact ranges, over the width of their codes."""
    return jnp.maximum(offset.astype(jnp.float32) / _RADIUS - 2, 1)


def _subtract(loss: Array, offset: Array) -> Array:
    """`loss - offset` with one rounding. The magnitude always fits an unsigned integer."""
    magnitude = (jnp.maximum(loss, offset) - jnp.minimum(loss, offset)).view(jnp.uint32)
    return jnp.where(loss < offset, -1, 1).astype(jnp.float32) * magnitude.astype(jnp.float32)
