"""Moves: how annealing gets from a point to a neighbour."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxheur.checks import check_count, check_range
from jaxheur.lanes import matmul
from jaxheur.search import permutation_moves
from jaxheur.search.keys import loss_key
from jaxheur.search.optimizer import row
from jaxheur.search.problem import Problem, index_below
from jaxheur.search.variation import replace_integers, step_integers
from jaxheur.search.warm_start import sample_first_points
from jaxheur.space import Point
from jaxheur.values import frozen, static

_CYCLE = 3  # One move in so many goes along the trail.
_LEARNING_RATE = 0.4
_FIRST_STEP = 0.15  # of a gene's span
_BOLDNESS = 3.3  # A gene's first move reaches half its span: in a short search it may be the last.


class Draw(NamedTuple):
    """What decides one move, or each of a block of moves."""

    number: Array  # how many moves the chain has made before
    pick: Array  # uniform in [0, 1): what to change
    amount: Array  # uniform in [-1, 1): by how much
    # The rest are None for a move that does not read them, which keeps its kernel small.
    temperature: Any = None  # in the loss's units; 0 in tabu search
    key_words: Any = None
    permutation_fractions: Any = None

    @property
    def key(self) -> Array:
        """One move's own PRNG key."""
        return loss_key(self.key_words)


class Move(ABC):
    """A way to propose neighbours. It may learn between blocks of moves."""

    # A library move stays inside the bounds and reaches every point there. Any other is clipped,
    # and may preserve a property of the start that random points lack, such as being a tour.
    covers_space: ClassVar[bool] = False

    def init(self, point: Point, problem: Problem) -> Any:
        return ()

    @abstractmethod
    def propose(self, state: Any, draw: Draw, point: Point, problem: Problem) -> Point:
        """A neighbour of `point`, inside the bounds."""

    def adapt(
        self, state: Any, draws: Draw, accepted: Array, point: Point, problem: Problem
    ) -> Any:
        """The state after a block of moves that ended at `point`."""
        return state


def draw_moves(
    move: Move, key: Array, numbers: Array, fractions: Array, temperatures: Array, problem: Problem
) -> Draw:
    """The draws of a block of moves. `fractions` has two uniform numbers for each, in two rows."""
    draws = Draw(numbers, fractions[0], 2 * fractions[1] - 1)
    # Annealing folds each move's index into `key` for its loss, so these start above any index.
    if not move.covers_space:
        words = jax.random.bits(jax.random.fold_in(key, 2**31), (len(numbers), 2), jnp.uint32)
        draws = draws._replace(temperature=temperatures, key_words=words)
    if problem.permutations:
        shape = len(numbers), permutation_moves.FRACTION_COUNT
        more = jax.random.uniform(jax.random.fold_in(key, 2**31 + 1), shape, problem.dtype)
        draws = draws._replace(permutation_fractions=more)
    return draws


def propose_inside(move: Move, state: Any, draw: Draw, point: Point, problem: Problem) -> Point:
    """A move's proposal, inside the space even if the move ignores the bounds."""
    proposal = move.propose(state, draw, point, problem)
    return proposal if move.covers_space else problem.clip_point(proposal)


def sample_initial_points(move: Move, key: Array, count: int, problem: Problem) -> Point:
    """Random points, or a random walk from the start if the move may preserve a property of it."""
    if move.covers_space or problem.start is None:
        return sample_first_points(key, count, problem)
    start = problem.repair_permutations(jax.tree.map(jnp.asarray, problem.start))
    state = move.init(start, problem)
    fractions = jax.random.uniform(key, (2, count), problem.dtype)
    numbers, zeros = jnp.arange(count, dtype=jnp.int32), jnp.zeros(count, problem.dtype)
    draws = draw_moves(move, key, numbers, fractions, zeros, problem)

    def take_move(point: Point, draw: Draw) -> tuple[Point, Point]:
        return propose_inside(move, state, draw, point, problem), point

    return lax.scan(take_move, start, draws)[1]


def change_gene(point: Point, gene: Array, amount: Array, steps: Array, problem: Problem) -> Point:
    """Add `amount` steps to a real gene, or give a choice or an integer another value.

    Real genes come first. A permutation is left as it is.
    """
    is_picked = jnp.arange(problem.reals, dtype=gene.dtype) == gene
    reals = point.reals + jnp.where(is_picked, steps * amount, 0)
    others = (problem.options - 1).astype(amount.dtype)
    shift = 1 + jnp.minimum(jnp.abs(amount) * others, others - 1).astype(jnp.int32)
    picked = jnp.arange(problem.choices, dtype=gene.dtype) == gene - problem.reals
    changed = replace_integers(
        (point.choices + shift) % problem.options,
        lambda: step_integers(point.choices, (amount + 1) / 2, problem),
        problem,
    )
    if problem.permutations:
        picked &= ~problem.is_permuted
    choices = (
        point.choices if problem.is_permuted.all() else jnp.where(picked, changed, point.choices)
    )
    return Point(problem.clip(reals), choices)


def _change_permutation(
    point: Point, gene: Array, propose: Callable[[int, Array, Array], Array], problem: Problem
) -> Point:
    """Replace the permutation that holds `gene` by `propose(its index, its order, the anchor)`."""
    choices = point.choices
    for index, genes in enumerate(problem.permutations):
        order, anchor = choices[genes], gene - problem.reals - genes.start
        clipped = jnp.clip(anchor, 0, len(order) - 1)
        order = jnp.where(clipped == anchor, propose(index, order, clipped), order)
        choices = jnp.concatenate([choices[: genes.start], order, choices[genes.stop :]])
    return point._replace(choices=choices)


@frozen
class UniformMove(Move):
    covers_space: ClassVar[bool] = True
    size: Any

    def propose(self, state: Any, draw: Draw, point: Point, problem: Problem) -> Point:
        gene = index_below(problem.reals + problem.choices, draw.pick)
        size = jnp.asarray(self.size, problem.dtype)

        def rearrange(_: int, order: Array, anchor: Array) -> Array:
            return permutation_moves.propose_uniform(order, anchor, draw.permutation_fractions)

        point = change_gene(point, gene, draw.amount, size, problem)
        return _change_permutation(point, gene, rearrange, problem)


class AdaptiveState(NamedTuple):
    steps: Array  # for each real gene
    strides: Array  # for each point of the trail
    trail: Array  # where the last blocks ended, newest first
    permutations: tuple[permutation_moves.PermutationState, ...] = ()


@frozen
class AdaptiveMove(Move):
    """Genes take turns, so all chains of a batch read the same row of their arrays."""

    covers_space: ClassVar[bool] = True
    acceptance: Any
    trail: int = static()

    def init(self, point: Point, problem: Problem) -> AdaptiveState:
        trail = jnp.broadcast_to(point.reals, (self.trail, problem.reals))
        steps = _FIRST_STEP * problem.get_scale(point.reals)
        permutations = tuple(
            permutation_moves.init_permutation_state(point.choices[genes], problem.dtype)
            for genes in problem.permutations
        )
        return AdaptiveState(steps, jnp.ones(self.trail, problem.dtype), trail, permutations)

    def propose(self, state: AdaptiveState, draw: Draw, point: Point, problem: Problem) -> Point:
        gene, lag = self._turn(draw.number, problem)
        step = row(state.steps, gene) if problem.reals else jnp.zeros((), problem.dtype)
        gene = _pick_discrete_gene(gene, draw.pick, problem)
        direction = state.trail[0] - row(state.trail, lag)
        reals = point.reals + row(state.strides, lag) * draw.amount * direction
        first_turn = draw.number < problem.reals + problem.choices
        step *= jnp.where(first_turn, _BOLDNESS, 1).astype(problem.dtype)

        def rearrange(index: int, order: Array, anchor: Array) -> Array:
            own_state, fractions = state.permutations[index], draw.permutation_fractions
            return permutation_moves.propose_adaptive(own_state, order, anchor, fractions)

        point = change_gene(Point(reals, point.choices), gene, draw.amount, step, problem)
        return _change_permutation(point, gene, rearrange, problem)

    def adapt(
        self, state: AdaptiveState, draws: Draw, accepted: Array, point: Point, problem: Problem
    ) -> AdaptiveState:
        genes, lags = self._turn(draws.number, problem)
        surprise = accepted.astype(problem.dtype) - jnp.asarray(self.acceptance, problem.dtype)
        if problem.reals:
            # A move outwards from a bound changes nothing. Counting its acceptance would grow the
            # step until no move inwards is short enough to succeed.
            ranges, indices = problem.layout.ranges, jnp.clip(genes, 0, problem.reals - 1)
            at_high, at_low = point.reals >= ranges.highest, point.reals <= ranges.lowest
            is_clipped = jnp.where(draws.amount > 0, at_high[indices], at_low[indices])
            surprise = jnp.where(is_clipped & (genes >= 0), 0, surprise)

        def grown(sizes: Array, used: Array) -> Array:
            hits = jax.nn.one_hot(used, len(sizes), dtype=problem.dtype)
            total = matmul(surprise, hits)
            return sizes * jnp.exp(jnp.clip(_LEARNING_RATE * total, -1, 1))

        scale = problem.get_scale(point.reals)
        steps = jnp.clip(grown(state.steps, genes), scale * 1e-20, scale)
        strides = jnp.clip(grown(state.strides, lags), 1e-3, 4)
        trail = jnp.concatenate([point.reals[None], state.trail[:-1]])
        changed = _pick_discrete_gene(genes, draws.pick, problem) - problem.reals
        permutations = tuple(
            permutation_moves.adapt_permutation_state(
                own_state,
                point.choices[own_genes],
                draws.permutation_fractions,
                (own_genes.start <= changed) & (changed < own_genes.stop),
                accepted,
            )
            for own_state, own_genes in zip(state.permutations, problem.permutations, strict=True)
        )
        return AdaptiveState(steps, strides, trail, permutations)

    def _turn(self, number: Array, problem: Problem) -> tuple[Array, Array]:
        """The gene that a move changes, or -1; and how far back along the trail it looks, or 0."""
        genes = np.int32(problem.reals + problem.choices)
        later = jnp.maximum(number - genes, 0)  # The trail waits until each gene has had a turn.
        cycle, place = lax.div(later, np.int32(_CYCLE)), lax.rem(later, np.int32(_CYCLE))
        along_trail = (place == _CYCLE - 1) & (problem.reals > 0)
        gene = lax.rem(number - cycle, genes)
        lag = 1 + lax.rem(cycle, np.int32(self.trail - 1))
        return jnp.where(along_trail, -1, gene), jnp.where(along_trail, lag, 0)


def limit_steps(move_state: Any, fraction: Array) -> Any:
    """A first state whose adaptive steps suit a start that `fraction` of the span improves."""

    def is_adaptive(node: Any) -> bool:
        return isinstance(node, AdaptiveState)

    # A step shrinks several times faster than it grows, so it starts a decade too long.
    factor = jnp.minimum(10 * fraction / _FIRST_STEP, 1)
    return jax.tree.map(
        lambda node: node._replace(steps=factor * node.steps) if is_adaptive(node) else node,
        move_state,
        is_leaf=is_adaptive,
    )


def _pick_discrete_gene(gene: Array, pick: Array, problem: Problem) -> Array:
    """Replace a discrete gene by a random one: taking turns could trap binary genes in a cycle."""
    if not problem.choices:
        return gene
    return jnp.where(
        gene >= problem.reals, problem.reals + index_below(problem.choices, pick), gene
    )


def uniform_move(size: Any = 1.0) -> Move:
    """The paper's move: add a draw from U[-size, size] to one gene, and clip it to its bounds."""
    check_range("size", size)
    return UniformMove(size)


def adaptive_move(acceptance: Any = 0.4, trail: int = 16) -> Move:
    """Change one gene, with a step for each that adapts until `acceptance` of its moves are taken.

    Once each gene has had a turn, every third move goes along the chain's own trail instead,
    which lets it follow a narrow valley that no single gene lines up with. A permutation takes
    swaps, reversals and insertions, each in proportion to its acceptance rate.
    """
    check_range("acceptance", acceptance, 0, 1)
    check_count("trail", trail, least=2)
    return AdaptiveMove(acceptance, trail)
