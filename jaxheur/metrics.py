"""Errors of a prediction. Samples run along the first axis."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def residuals(prediction: ArrayLike, target: ArrayLike) -> Array:
    """`prediction - target`. Shapes (N,) and (N, 1) pair up; other shapes must be equal."""
    return jnp.subtract(*_align_shapes(prediction, target))


def mse(prediction: ArrayLike, target: ArrayLike) -> Array:
    """Mean squared error over all samples and outputs."""
    return jnp.mean(jnp.square(residuals(prediction, target)))


def rms(prediction: ArrayLike, target: ArrayLike) -> Array:
    """Root mean squared error over all samples and outputs."""
    return jnp.sqrt(mse(prediction, target))


def fvu(prediction: ArrayLike, target: ArrayLike) -> Array:
    """Fraction of variance unexplained, averaged over outputs: 1 for predicting the mean."""
    errors = residuals(prediction, target)
    variance = jnp.var(_to_inexact(target).reshape(errors.shape), axis=0)
    return jnp.mean(jnp.mean(jnp.square(errors), axis=0) / variance)


def _align_shapes(prediction: ArrayLike, target: ArrayLike) -> tuple[Array, Array]:
    prediction, target = _to_inexact(prediction), _to_inexact(target)
    if (*prediction.shape, 1) == target.shape or prediction.shape == (*target.shape, 1):
        target = target.reshape(prediction.shape)
    if prediction.shape != target.shape:
        what = "lengths" if prediction.shape[:1] != target.shape[:1] else "shapes"
        raise ValueError(
            f"{what} differ: the prediction has shape {prediction.shape}, the target {target.shape}"
        )
    return prediction, target


def _to_inexact(values: ArrayLike) -> Array:
    """Differences and squares of integers would overflow, as would squares of 16-bit floats."""
    dtype = getattr(values, "dtype", None)
    is_wide = dtype is not None and jnp.issubdtype(dtype, jnp.inexact) and dtype.itemsize >= 4
    return jnp.asarray(values, None if is_wide else jnp.result_type(float))
