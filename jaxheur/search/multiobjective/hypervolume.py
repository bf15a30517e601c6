"""The exact hypervolume of a set of loss vectors, in fixed shapes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxheur.checks import is_traced

OBJECTIVE_COUNTS = range(2, 6)
_MAX_GRID_AXES = 2  # A grid has a cell for each row on each axis, so this bounds its memory.


def compute_hypervolume(losses: ArrayLike, reference: ArrayLike) -> Array:
    """The volume that the rows of `losses` dominate, up to `reference`. Larger is better.

    It is exact, and works under `jit` and `vmap`. With n rows of m objectives it takes about
    n^(m - 1) operations. A row that is not finite, or not below `reference`, adds nothing.

    Args:
        losses: of shape (..., rows, objectives), with two to five objectives.
        reference: one finite value for each objective.
    """
    if not is_traced(reference) and not np.isfinite(np.asarray(reference, float)).all():
        raise ValueError(f"reference must be finite, not {reference}")
    losses, reference = jnp.asarray(losses, float), jnp.asarray(reference, float)
    if losses.ndim < 2 or losses.shape[-1] not in OBJECTIVE_COUNTS:
        raise ValueError(f"losses must have shape (rows, 2 to 5 objectives), not {losses.shape}")
    if reference.shape != losses.shape[-1:]:
        raise ValueError(
            f"reference must have one value for each of the {losses.shape[-1]} objectives, "
            f"not shape {reference.shape}"
        )
    return _compute_batch(losses, reference)


@jax.jit
def _compute_batch(losses: Array, reference: Array) -> Array:
    sides = jnp.broadcast_to(reference, losses.shape) - losses
    is_counted = jnp.all(jnp.isfinite(sides) & (sides > 0), axis=-1, keepdims=True)
    return jnp.vectorize(_measure_union, signature="(n,m)->()")(jnp.where(is_counted, sides, 0))


def _measure_union(boxes: Array) -> Array:
    """The volume of a union of boxes with one corner at the origin, each a row of side lengths.

    Between two consecutive lengths on the last axis, the union's cross-section is constant.
    """
    boxes = boxes[jnp.argsort(-boxes[:, -1])]
    sections, thicknesses = boxes[:, :-1], -jnp.diff(boxes[:, -1], append=0)
    if sections.shape[1] - 1 <= _MAX_GRID_AXES:
        return jnp.sum(thicknesses * _measure_prefix_unions(sections))
    prefixes = jnp.tri(len(boxes), dtype=bool)[:, :, None]
    areas = lax.map(lambda prefix: _measure_union(jnp.where(prefix, sections, 0)), prefixes)
    return jnp.sum(thicknesses * areas)


def _measure_prefix_unions(boxes: Array) -> Array:
    """The volume of the first box, of the first two, and so on, from a grid of heights."""
    edges = jnp.sort(boxes[:, 1:], axis=0).T
    cell_areas = _multiply_outer(jnp.ones((), boxes.dtype), jnp.diff(edges, prepend=0))

    def add_box(heights: Array, box: Array) -> tuple[Array, Array]:
        is_covered = (edges <= box[1:, None]).astype(boxes.dtype)
        heights = jnp.maximum(heights, _multiply_outer(box[0], is_covered))
        return heights, jnp.sum(heights * cell_areas)

    return lax.scan(add_box, jnp.zeros_like(cell_areas), boxes)[1]


def _multiply_outer(product: Array, vectors: Array) -> Array:
    """The outer product of a scalar and every row of `vectors`."""
    for vector in vectors:
        product = product[..., None] * jnp.expand_dims(vector, range(product.ndim))
    return product
