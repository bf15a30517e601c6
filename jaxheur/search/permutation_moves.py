"""Moves of a permutation that learn which operators, and which neighbours, the loss favours.

Most random 2-opt moves join two distant cities. Elements that were adjacent earlier in the chain
are likely to be close, so they serve as a candidate list that needs no distances.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.search.permutations import INSERTION, REVERSAL, SWAP, pick_partner, rearrange
from jaxheur.search.problem import index_below

FRACTION_COUNT = 4  # the uniform numbers that one move reads
_NEIGHBOUR_COUNT = 8
# A strategy is an operator with a random partner, or with one from the candidate list.
_OPERATORS = np.int32([SWAP, REVERSAL, INSERTION, REVERSAL, INSERTION])
_FIRST_GUIDED_STRATEGY = 3
_EXPLORATION = 0.2  # the fraction of moves whose strategy is uniform
_MEMORY = 100  # accepted moves, over which the acceptance rates are averaged


class PermutationState(NamedTuple):
    neighbours: Array  # for each element, the last distinct elements beside it, newest first
    accepted_counts: Array  # for each strategy, with exponential decay
    tried_counts: Array


def init_permutation_state(order: Array, dtype: jnp.dtype) -> PermutationState:
    elements = jnp.arange(len(order), dtype=jnp.int32)
    neighbours = jnp.broadcast_to(elements[:, None], (len(order), _NEIGHBOUR_COUNT))
    ones = jnp.ones(len(_OPERATORS), dtype)
    return PermutationState(_record_neighbours(neighbours, order), ones, ones)


def propose_uniform(order: Array, anchor: Array, fractions: Array) -> Array:
    """A swap or a reversal. Each undoes itself, so the proposal is symmetric."""
    partner = pick_partner(anchor, len(order), fractions[1])
    operator = jnp.where(fractions[0] < 0.5, SWAP, REVERSAL)
    return rearrange(order, anchor, partner, operator, fractions[2])


def propose_adaptive(
    state: PermutationState, order: Array, anchor: Array, fractions: Array
) -> Array:
    strategy = _pick_strategy(state, fractions[0])
    neighbour = state.neighbours[order[anchor], index_below(_NEIGHBOUR_COUNT, fractions[3])]
    indices = jnp.arange(len(order), dtype=jnp.int32)
    listed = jnp.sum(jnp.where(order == neighbour, indices, 0), dtype=jnp.int32)
    is_guided = (strategy >= _FIRST_GUIDED_STRATEGY) & (abs(listed - anchor) > 1)
    partner = jnp.where(is_guided, listed, pick_partner(anchor, len(order), fractions[1]))
    return rearrange(order, anchor, partner, jnp.asarray(_OPERATORS)[strategy], fractions[2])


def adapt_permutation_state(
    state: PermutationState, order: Array, fractions: Array, is_tried: Array, accepted: Array
) -> PermutationState:
    """The state after a block of moves, of which `is_tried` changed this permutation."""
    strategies = jax.vmap(_pick_strategy, (None, 0))(state, fractions[:, 0])
    hits = strategies[:, None] == jnp.arange(len(_OPERATORS), dtype=jnp.int32)[None]
    tried_counts, accepted_counts = (
        jnp.sum(hits & mask[:, None], axis=0, dtype=fractions.dtype)
        for mask in (is_tried, is_tried & accepted)
    )
    decay = jnp.exp(-accepted_counts.sum() / _MEMORY)
    return PermutationState(
        _record_neighbours(state.neighbours, order),
        decay * state.accepted_counts + accepted_counts,
        decay * state.tried_counts + tried_counts,
    )


def _pick_strategy(state: PermutationState, fraction: Array) -> Array:
    """Probability matching: a strategy's chance is proportional to its acceptance rate."""
    rates = state.accepted_counts / (state.tried_counts + 1)
    chances = (1 - _EXPLORATION) * rates / rates.sum() + _EXPLORATION / len(rates)
    # A masked sum, since the cumulative one has no fusion rule.
    thresholds = jnp.sum(jnp.where(np.tri(len(rates), dtype=bool)[:-1], chances[None], 0), axis=1)
    return jnp.sum(thresholds <= fraction, dtype=jnp.int32)


def _record_neighbours(neighbours: Array, order: Array) -> Array:
    """Move each element's current neighbours to the front of its list."""
    for shift in (1, -1):
        current = jnp.zeros_like(order).at[order].set(jnp.roll(order, shift))[:, None]
        is_match = neighbours == current
        follows_match = jnp.cumsum(is_match, axis=1, dtype=jnp.int32) > is_match.astype(jnp.int32)
        shifted = jnp.concatenate([current, neighbours[:, :-1]], axis=1)
        neighbours = jnp.where(follows_match, neighbours, shifted)
    return neighbours
