"""Where `trials` runs a search, and how many trials a core runs at once."""

import contextlib
from typing import Any

import jax

from jaxheur.fusion.jaxprs import has_callbacks
from jaxheur.fusion.tiles import VECTOR_WIDTH
from jaxheur.fusion.transform import find_backend
from jaxheur.running.devices import count_cores
from jaxheur.search.loop import Search
from jaxheur.search.optimizer import PopulationOptimizer

# LLVM leaves a shorter loop over the lanes scalar. The loops of a loss with no weight matrices are
# the lightest, and need the most lanes.
_TILE_WIDTH, _LIGHT_TILE_WIDTH = 32, 64
_TILE_OPERATION_COUNT = 2**15  # in one iteration of a tile: enough to hide XLA's dispatch

# Rough figures for a core with AVX2, and for an H100.
_CORE_OPERATION_SECONDS = 5e-11
_GPU_ITERATION_SECONDS = 3e-6
_OPERATIONS_PER_GENE = 20  # of an optimizer, in each evaluation
_GENERATION_ITERATION_COUNT = 30  # A generation's kernels take about as long as so many.


def select_tile_width(search: Search) -> int:
    """The trials in a CPU's tile. It follows from the problem alone.

    XLA rounds differently for each batch size, and one rounding can change a search's path. With
    one width for any `n` and any number of cores, a trial always runs the same machine code.
    """
    if any(has_callbacks(x.program.jaxpr) for x in search.problem.functions.values()):
        return 1  # Padding a tile would repeat them.
    operation_count, iteration_count = search.problem.workload
    gene_count, population = (
        search.problem.reals + search.problem.choices,
        _count_population(search),
    )
    work = (operation_count // max(iteration_count, 1) + gene_count) * population
    is_light = iteration_count > 0 and gene_count < VECTOR_WIDTH
    width = 2 ** max((_TILE_OPERATION_COUNT // work).bit_length() - 1, 0)
    width = min(width, _LIGHT_TILE_WIDTH if is_light else _TILE_WIDTH)
    return width if width * population >= VECTOR_WIDTH else 1


def select_device(
    search: Search, key: Any, trial_count: int
) -> contextlib.AbstractContextManager[Any]:
    """A context that moves a small job from an accelerator to the CPU, where it ends sooner."""
    arrays = [leaf for leaf in jax.tree.leaves((search, key)) if isinstance(leaf, jax.Array)]
    is_chosen = (
        jax.default_device.value is not None
        or search.problem.sharding is not None
        or jax.process_count() > 1
        or any(find_backend(x.program.jaxpr) == "pallas" for x in search.problem.functions.values())
        or any(array.committed for array in arrays)
    )
    if (
        is_chosen
        or jax.default_backend() == "cpu"
        or not is_faster_on_cpu(search, trial_count, count_cores())
    ):
        return contextlib.nullcontext()
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return contextlib.nullcontext()


def is_faster_on_cpu(search: Search, trial_count: int, core_count: int) -> bool:
    """A GPU takes about as long for one evaluation as for thousands side by side."""
    operation_count, iteration_count = search.problem.workload
    width, population = select_tile_width(search), _count_population(search)
    lane_count = -(-trial_count // (width * core_count)) * width * population
    gene_count = search.problem.reals + search.problem.choices
    operation_count += _OPERATIONS_PER_GENE * gene_count
    iteration_count += _GENERATION_ITERATION_COUNT if population > 1 else 1
    cpu_seconds = lane_count * operation_count * _CORE_OPERATION_SECONDS
    return cpu_seconds < iteration_count * _GPU_ITERATION_SECONDS


def _count_population(search: Search) -> int:
    """The points that a search evaluates side by side."""
    optimizer = getattr(search.optimizer, "outer", search.optimizer)
    return optimizer.size(search.problem) if isinstance(optimizer, PopulationOptimizer) else 1
