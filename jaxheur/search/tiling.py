"""Running a caller's large `vmap` of searches one tile at a time."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from jaxheur.fusion.tiles import MAX_TILE_WIDTH, VECTOR_WIDTH, Tiling, map_tiles
from jaxheur.lanes import count_lanes, lane_by_lane, over_lanes
from jaxheur.search.problem import Problem
from jaxheur.search.traced import Traced, trace

_MAX_TILED_GENE_COUNT = 1800  # A loop that reads more fills a core's cache with one search.


def call_in_tiles(problem: Problem, function: Callable[..., Any], *inputs: Any) -> Any:
    """`function(*inputs)`. On a CPU, its `vmap` finishes one tile before it starts the next."""
    run = trace(function, *inputs, differentiable=False)
    is_large = problem.reals + problem.choices > _MAX_TILED_GENE_COUNT
    width = 1 if is_large and problem.workload.iteration_count else MAX_TILE_WIDTH
    together = lane_by_lane(lambda run, *arguments: run(*arguments))

    def run_tiles(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        return map_tiles(
            lambda leaves, _: together(*structure.unflatten(leaves)),
            leaves,
            [len(leaf) > 1 for leaf in leaves],
            count_lanes(leaves),
            Tiling(width, VECTOR_WIDTH),
        )

    def kernel(run: Traced, *arguments: Any) -> Any:
        # Padding a tile would repeat a loss's side effects.
        if count_lanes((run, arguments)) <= width or run.program.jaxpr.effects:
            return together(run, *arguments)
        return lax.platform_dependent(run, *arguments, cpu=run_tiles, default=together)

    # JAX's caches retain the kernel and its argument tree, so neither refers to `inputs`.
    return over_lanes(kernel)(run, *jax.tree.leaves(inputs))
