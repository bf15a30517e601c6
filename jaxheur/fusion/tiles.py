"""Running a batch in tiles, so that each tile's data stays in a core's cache."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

VECTOR_WIDTH = 8  # float32 lanes in an AVX2 register
WIDE_VECTOR_WIDTH = 16  # and in an AVX-512 one
MAX_TILE_WIDTH = 8 * WIDE_VECTOR_WIDTH  # the most lanes that a core runs at once
_CACHED_FLOAT_COUNT = 8192  # what stays in a core's first-level cache


class Tiling(NamedTuple):
    max_width: int
    multiple: int  # of the width


def fit_in_cache(float_count: int) -> Tiling:
    """Tiles of whole vectors that fit in the cache, for lanes of `float_count` floats each."""
    lane_count = _CACHED_FLOAT_COUNT // max(float_count, 1)
    if lane_count <= 10:
        return Tiling(VECTOR_WIDTH, VECTOR_WIDTH)
    width = max(lane_count // WIDE_VECTOR_WIDTH, 1) * WIDE_VECTOR_WIDTH
    return Tiling(min(width, MAX_TILE_WIDTH), VECTOR_WIDTH)


def split_evenly(lane_count: int, max_width: int, multiple: int) -> tuple[int, int]:
    """The count and width of the tiles that cover the lanes with the least padding.

    The width is a multiple of `multiple`, where `max_width` allows. Whole wide vectors break ties.
    """
    multiple = min(multiple, max_width)
    if lane_count <= max_width:
        return 1, lane_count + -lane_count % multiple
    widths = range(max_width // multiple * multiple, max_width // 2, -multiple)
    width = min(widths, key=lambda width: (-lane_count % width, width % WIDE_VECTOR_WIDTH != 0))
    return -(-lane_count // width), width


def map_tiles(
    kernel: Callable[[list[Array], int], Any],
    operands: Sequence[Array],
    batched: Sequence[bool],
    lane_count: int,
    tiling: Tiling,
) -> Any:
    """Call `kernel(operands, width)` on one tile after another. Padding repeats the last lane."""
    tile_count, width = split_evenly(lane_count, *tiling)
    if lane_count in (1, width):
        return kernel(list(operands), lane_count)

    def split_tiles(array: Array) -> Array:
        padding = jnp.broadcast_to(array[-1:], (tile_count * width - lane_count, *array.shape[1:]))
        return jnp.concatenate([array, padding]).reshape(tile_count, width, *array.shape[1:])

    def run_tile(tiles: list[Array | None]) -> Any:
        pairs = zip(operands, tiles, strict=True)
        return kernel([operand if tile is None else tile for operand, tile in pairs], width)

    tiles = [split_tiles(x) if flag else None for x, flag in zip(operands, batched, strict=True)]
    results = lax.map(run_tile, tiles)
    return jax.tree.map(lambda x: x.reshape(tile_count * width, *x.shape[2:])[:lane_count], results)
