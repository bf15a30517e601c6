"""Operators that turn valid permutations into valid permutations."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.search.problem import Problem, index_below
from jaxheur.space import Point

SWAP, REVERSAL, INSERTION = range(3)
OPERATOR_COUNT = 3
_MAX_SEGMENT_LENGTH = 3  # of an insertion, as in Or-opt (Or, 1976)
_VARIANT_COUNT = 4 * _MAX_SEGMENT_LENGTH


def rearrange(order: Array, anchor: Array, partner: Array, operator: Any, fraction: Array) -> Array:
    """Swap the elements at two indices, or bring the one at `partner` next to that at `anchor`.

    A reversal does that by reversing the elements between them (2-opt). An insertion moves a short
    segment that ends at `partner`. `fraction` picks the side, and the segment.
    """
    last, variant = len(order) - 1, index_below(_VARIANT_COUNT, fraction)
    side, is_flipped, extension = variant & 1, (variant & 2) > 0, variant >> 2
    # In mirrored coordinates, the partner always follows the anchor.
    is_mirrored = partner < anchor

    def mirror(index: Array) -> Array:
        return jnp.where(is_mirrored, last - index, index)

    index, anchor, partner = map(mirror, (jnp.arange(len(order), dtype=jnp.int32), anchor, partner))
    swapped = jnp.where(index == anchor, partner, jnp.where(index == partner, anchor, index))

    # Both other operators move the segment from `first` to `end` so that it starts at `target`.
    target = anchor + side
    extends_forward = is_flipped == (side == 0)
    first = jnp.where(extends_forward, partner, jnp.maximum(partner - extension, anchor + 1))
    end = jnp.where(extends_forward, jnp.minimum(partner + extension, last), partner)
    is_reversal = operator == REVERSAL
    first = jnp.where(is_reversal, target, first)
    end = jnp.where(is_reversal, partner - 1 + side, end)
    offset, length = index - target, end - first + 1
    inside = jnp.where(is_flipped | is_reversal, end - offset, first + offset)
    moved = jnp.where(offset < length, inside, index - length)
    moved = jnp.where((offset >= 0) & (index <= end), moved, index)

    # Elements that are already adjacent are swapped, so that every move changes something.
    sources = jnp.where((operator == SWAP) | (partner - anchor <= 1), swapped, moved)
    return order.at[mirror(sources)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def pick_partner(anchor: Array, size: int, fraction: Array) -> Array:
    """A uniform index below `size` that differs from `anchor`, if there is one."""
    partner = index_below(max(size - 1, 1), fraction)
    return jnp.minimum(partner + (partner >= anchor).astype(jnp.int32), size - 1)


def cross_order(mother: Array, father: Array, first: Array, stop: Array) -> Array:
    """Linear order crossover: `mother[first:stop]` stays, and the rest take the father's order."""
    indices = jnp.arange(len(mother), dtype=jnp.int32)
    index_in_mother = jnp.zeros_like(indices).at[mother].set(indices)[father]
    is_kept = (first <= index_in_mother) & (index_in_mother < stop)
    rank = jnp.cumsum(~is_kept, dtype=jnp.int32) - 1
    targets = jnp.where(
        is_kept, index_in_mother, jnp.where(rank < first, rank, rank + stop - first)
    )
    return jnp.zeros_like(father).at[targets].set(father)


def cross_permutations(
    key: Array, children: Point, mothers: Point, fathers: Point, is_crossed: Any, problem: Problem
) -> Point:
    """`children`, with each permutation from order crossover, or from the mother if not crossed."""
    choices = children.choices
    for genes, fractions in _draw_fractions(key, len(choices), 2, problem):
        cuts = index_below(genes.stop - genes.start + 1, fractions)
        mother, father = mothers.choices[:, genes], fathers.choices[:, genes]
        crossed = jax.vmap(cross_order)(mother, father, cuts.min(axis=1), cuts.max(axis=1))
        choices = choices.at[:, genes].set(jnp.where(is_crossed, crossed, mother))
    return children._replace(choices=choices)


def mutate_permutations(
    key: Array, mutants: Point, originals: Point, is_mutated: Array, problem: Problem
) -> Point:
    """`mutants`, with each permutation from `originals`, rearranged once if any gene mutates."""
    choices = mutants.choices
    for genes, fractions in _draw_fractions(key, len(choices), 4, problem):
        orders, size = originals.choices[:, genes], genes.stop - genes.start
        anchors = index_below(size, fractions[:, 0])
        partners = pick_partner(anchors, size, fractions[:, 1])
        operators = index_below(OPERATOR_COUNT, fractions[:, 2])
        rearranged = jax.vmap(rearrange)(orders, anchors, partners, operators, fractions[:, 3])
        is_changed = is_mutated[:, genes].any(axis=1, keepdims=True)
        choices = choices.at[:, genes].set(jnp.where(is_changed, rearranged, orders))
    return mutants._replace(choices=choices)


def _draw_fractions(
    key: Array, row_count: int, column_count: int, problem: Problem
) -> list[tuple[slice, Array]]:
    """Each permutation's genes, with uniform numbers independent of the caller's own from `key`."""
    if not problem.permutations:
        return []
    shape = len(problem.permutations), row_count, column_count
    fractions = jax.random.uniform(jax.random.fold_in(key, 2**31), shape, problem.dtype)
    return list(zip(problem.permutations, fractions, strict=True))
