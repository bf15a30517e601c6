"""Re-reading a key as one of another generator."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def search_key(key: Array) -> Array:
    """The key that a search draws from: Philox compiles several times faster on a CPU."""
    return jax.random.wrap_key_data(key_words(key), impl="philox4x32")


def loss_key(key: Array) -> Array:
    """The key that a noisy loss gets: every sampler in `jax.random` accepts Threefry."""
    return jax.random.wrap_key_data(key_words(key), impl="threefry2x32")


def is_typed_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def key_words(key: Array) -> Array:
    """Two 32-bit words that stand for a key of any generator, typed or raw."""
    words = jax.random.key_data(key) if is_typed_key(key) else key
    if getattr(words, "dtype", None) != "uint32":
        raise ValueError("expected a key such as jax.random.key(0), not a plain number")
    if words.ndim != 1:
        raise ValueError("expected one key, not a batch: use jax.vmap or jh.trials for many")
    return words if len(words) == 2 else jax.random.bits(key, (2,), jnp.uint32)
