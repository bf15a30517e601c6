"""Values under several nested `vmap`s, each of which maps only some of them."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# For each enclosing `vmap`, outermost first, whether a value has a leading axis for it.
type Mask = tuple[bool, ...]
type Sizes = tuple[int, ...]


def merge_masks(masks: Iterable[Mask], sizes: Sizes) -> Mask:
    return tuple(map(any, zip([False] * len(sizes), *masks, strict=True)))


def list_lane_axes(mask: Mask, sizes: Sizes) -> list[int]:
    """The lengths of a value's leading axes."""
    return [size for size, is_mapped in zip(sizes, mask, strict=True) if is_mapped]


def apply_vmaps(function: Callable[..., Any], masks: Sequence[Mask]) -> Callable[..., Any]:
    """JAX's own batching, at each level where some operand is mapped."""
    for level in reversed(list(zip(*masks, strict=True))):
        if any(level):
            function = jax.vmap(function, tuple(0 if flag else None for flag in level))
    return function


def expand_axes(array: Any, mask: Sequence[bool], sizes: Sequence[int]) -> Array:
    """Broadcast an array along the leading axes that it lacks."""
    if all(mask):
        return jnp.asarray(array)
    array = jnp.expand_dims(array, [level for level, flag in enumerate(mask) if not flag])
    return jnp.broadcast_to(array, (*sizes, *array.shape[len(sizes) :]))


def apply_to_merged_lanes(
    kernel: Callable[[list[Array], list[bool], int], list[Array]],
    operands: Sequence[Any],
    masks: Sequence[Mask],
    sizes: Sizes,
) -> list[Array]:
    """Call `kernel(operands, batched, lane_count)` with one axis of lanes. One lane has no axis."""
    merged = merge_masks(masks, sizes)
    lane_axes = list_lane_axes(merged, sizes)
    lane_count = math.prod(lane_axes)

    def merge_lanes(array: Any, mask: Mask) -> Array:
        if not any(mask):
            return jnp.asarray(array)
        array = expand_axes(array, list(itertools.compress(mask, merged)), lane_axes)
        return array.reshape((*[lane_count] * (lane_count > 1), *array.shape[len(lane_axes) :]))

    batched = [any(mask) and lane_count > 1 for mask in masks]
    results = kernel(list(map(merge_lanes, operands, masks)), batched, lane_count)
    return [result.reshape((*lane_axes, *result.shape[1:])) for result in results]
