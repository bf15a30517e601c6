"""Which members survive a generation.

Whole non-dominated fronts survive, as in NSGA-II. The front that does not fit loses one member at
a time, by the shift-based distance of SPEA2+SDE, which also works beyond three objectives.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur.loops import one_kernel

# The weight of the other objectives in choosing each end of a front. Without it, an end could be
# an outlier that leads by a rounding error, and that would then set the scale of the others.
_AUGMENTATION = 1e-3


def select_survivors(losses: Array, violation: Array, count: int) -> tuple[Array, Array]:
    """The indices of the `count` best members, best first, and their ranks.

    Rank 0 is the feasible members that no other dominates. Of members with equal losses, only the
    first has it.
    """
    ranks = _rank_members(losses, violation, count)
    last_rank = jnp.sort(ranks)[count - 1]
    is_candidate = ranks == last_rank
    excess = jnp.sum(ranks <= last_rank, dtype=jnp.int32) - count
    is_kept = _truncate_front(_normalize_losses(losses, is_candidate), is_candidate, excess)
    order = jnp.argsort(2 * ranks + (~is_kept).astype(ranks.dtype))[:count]
    return order, ranks[order]


def _rank_members(losses: Array, violation: Array, count: int) -> Array:
    """Number the fronts until they hold `count` members. Infeasible members follow by violation."""
    size = len(losses)
    is_finite = jnp.isfinite(losses).all(axis=1)
    is_feasible = is_finite & (violation == 0)
    # dominates[i, j]: i is no worse than j in every objective, and better in one or earlier.
    is_no_worse, is_better = jnp.ones((size, size), bool), ~jnp.tri(size, dtype=bool)
    for column in losses.T:
        is_no_worse &= column[:, None] <= column[None]
        is_better |= column[:, None] < column[None]
    dominates = is_no_worse & is_better

    def rank_next_front(state: tuple[Array, Array]) -> tuple[Array, Array]:
        ranks, rank = state
        is_unranked = is_feasible & (ranks == size)
        is_dominated = jnp.any(dominates & is_unranked[:, None], axis=0)
        return jnp.where(is_unranked & ~is_dominated, rank, ranks), rank + 1

    required = jnp.minimum(count, is_feasible.sum())
    ranks, _ = lax.while_loop(
        lambda state: jnp.sum(state[0] < size) < required,
        rank_next_front,
        (jnp.full(size, size, jnp.int32), jnp.int32(0)),
    )
    violation = jnp.where(is_finite, violation, jnp.inf)
    lower_count = jnp.sum(violation[:, None] < violation[None], axis=0, dtype=jnp.int32)
    infeasible_ranks = jnp.where(is_finite, size + 1 + lower_count, 2 * size + 1)
    return jnp.where(is_feasible, ranks, infeasible_ranks)


def _normalize_losses(losses: Array, is_member: Array) -> Array:
    """A row for each objective, which runs from 0 to 1 over the front's members."""
    halves = losses.T / 2  # Their differences cannot overflow.
    is_finite = is_member[None] & jnp.isfinite(halves)
    low = jnp.min(halves, axis=1, keepdims=True, where=is_finite, initial=jnp.inf)
    high = jnp.max(halves, axis=1, keepdims=True, where=is_finite, initial=-jnp.inf)
    return jnp.where(is_finite & (high > low), (halves - low) / (high - low), 0)


def _truncate_front(objectives: Array, is_member: Array, excess: Array) -> Array:
    """Remove `excess` members, each time the one that improves least on some other member."""
    indices = jnp.arange(len(is_member), dtype=jnp.int32)
    augmented = objectives + _AUGMENTATION * objectives.sum(axis=0, keepdims=True)
    extremes = jnp.argmin(jnp.where(is_member[None], augmented, jnp.inf), axis=1)
    is_extreme = jnp.any(indices[None] == extremes.astype(jnp.int32)[:, None], axis=0)
    compute_all = jax.vmap(_compute_distance, (0, None, None, None))
    distances = jnp.where(
        is_member, compute_all(indices, objectives, is_extreme, is_member), jnp.inf
    )
    return _remove_nearest(objectives, is_extreme, distances, excess) < jnp.inf


def _compute_distance(
    index: Array, objectives: Array, is_extreme: Array, is_member: Array
) -> Array:
    """The squared distance to the nearest member, over the objectives where this one leads."""
    is_other = is_member & (jnp.arange(len(is_member), dtype=jnp.int32) != index)
    squares = sum(jnp.maximum(row - row[index], 0) ** 2 for row in objectives)
    diagonal = len(objectives)  # No two members are farther apart.
    candidates = jnp.where(is_other, squares, diagonal)
    # XLA may hand a large `min` to a library, which one kernel cannot call, unlike `argmin`.
    nearest = candidates[jnp.argmin(candidates)]
    return jnp.where(is_extreme[index], nearest + diagonal, nearest)


@one_kernel
def _remove_nearest(objectives: Array, is_extreme: Array, distances: Array, excess: Array) -> Array:
    """The distances after `excess` removals. That of a removed member is +inf."""

    def remove_or_update(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # A removal can only increase distances, so only the smallest needs computing again.
        distances, excess = state
        index = jnp.argmin(distances).astype(jnp.int32)
        distance = _compute_distance(index, objectives, is_extreme, distances < jnp.inf)
        is_removed = distance <= distances[index]
        is_selected = jnp.arange(len(distances), dtype=jnp.int32) == index
        distances = jnp.where(is_selected, jnp.where(is_removed, jnp.inf, distance), distances)
        return distances, excess - is_removed.astype(jnp.int32)

    return lax.while_loop(lambda state: state[1] > 0, remove_or_update, (distances, excess))[0]
