"""Selection, crossover and mutation. Each works on a whole generation at once."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxheur.checks import check_count, check_range
from jaxheur.search.permutations import cross_permutations, mutate_permutations
from jaxheur.search.problem import Problem, index_below
from jaxheur.search.variation import add_rounded, fractions, replace_integers, step_integers
from jaxheur.space import Point
from jaxheur.values import frozen, static

Selection = Callable[[Array, Array, int], Array]
"""`(key, losses, count)` to the indices of `count` parents. The population is ranked best first."""

Crossover = Callable[[Array, Point, Point, Problem], Point]
"""`(key, mothers, fathers, problem)` to a child of each pair. Swapped, they give its sibling."""

Mutation = Callable[[Array, Point, Problem], Point]
"""`(key, children, problem)` to changed children. They are clipped afterwards."""


@frozen
class RankSelection:
    pressure: Any

    def __call__(self, key: Array, losses: Array, count: int) -> Array:
        draws = jax.random.uniform(key, (count,), losses.dtype)
        pressure = jnp.asarray(self.pressure, losses.dtype)
        # Inverts the distribution whose density falls in a line from `pressure` to 2 - `pressure`.
        root = jnp.sqrt(pressure**2 - 4 * (pressure - 1) * draws)
        return index_below(len(losses), 2 * draws / (pressure + root))


@frozen
class TournamentSelection:
    size: Any

    def __call__(self, key: Array, losses: Array, count: int) -> Array:
        draws = jax.random.uniform(key, (count,), losses.dtype)
        # The least of `size` uniform numbers, from one draw.
        return index_below(len(losses), 1 - draws ** (1 / jnp.asarray(self.size, losses.dtype)))


@frozen
class MultipointCrossover:
    rate: Any
    cuts: int = static()

    def __call__(self, key: Array, mothers: Point, fathers: Point, problem: Problem) -> Point:
        genes = problem.reals + problem.choices
        draws = jax.random.uniform(key, (len(mothers.reals), genes), problem.dtype)
        crossed = draws[:, :1] < jnp.asarray(self.rate, problem.dtype)
        cut = (jnp.argsort(draws[:, 1:], axis=1) < self.cuts) & crossed
        swapped = jnp.pad(jnp.cumsum(cut, axis=1) % 2 == 1, ((0, 0), (1, 0)))
        children = jax.tree.map(jnp.where, _by_kind(swapped, problem), fathers, mothers)
        return cross_permutations(key, children, mothers, fathers, crossed, problem)


@frozen
class BlendCrossover:
    reach: Any

    def __call__(self, key: Array, mothers: Point, fathers: Point, problem: Problem) -> Point:
        shares = _for_each_gene(key, len(mothers.reals), problem)
        reach = jnp.asarray(self.reach, problem.dtype)
        weights = jax.tree.map(lambda fraction: fraction * (1 + 2 * reach) - reach, shares)

        def blend_integers() -> Array:
            step = weights.choices * (fathers.choices - mothers.choices).astype(problem.dtype)
            return add_rounded(mothers.choices, step, jnp.full_like(step, 0.5), problem)

        choices = jnp.where(shares.choices < 0.5, fathers.choices, mothers.choices)
        children = Point(
            mothers.reals + weights.reals * (fathers.reals - mothers.reals),
            replace_integers(choices, blend_integers, problem),
        )
        return cross_permutations(key, children, mothers, fathers, True, problem)


@frozen
class RedrawMutation:
    rate: Any

    def __call__(self, key: Array, children: Point, problem: Problem) -> Point:
        pick_key, sample_key = jax.random.split(key)
        count, genes = len(children.reals), problem.reals + problem.choices
        chance, pick = jax.random.uniform(pick_key, (2, count, 1), problem.dtype)
        picked = index_below(genes, pick) == jnp.arange(genes, dtype=jnp.int32)[None]
        redrawn = _by_kind(picked & (chance < jnp.asarray(self.rate, problem.dtype)), problem)
        mutants = jax.tree.map(jnp.where, redrawn, problem.sample(sample_key, count), children)
        return mutate_permutations(key, mutants, children, redrawn.choices, problem)


@frozen
class MultiscaleMutation:
    genes: Any
    finest: Any

    def __call__(self, key: Array, children: Point, problem: Problem) -> Point:
        count, genes = len(children.reals), problem.reals + problem.choices
        rate = jnp.minimum(jnp.asarray(self.genes, problem.dtype) / genes, 0.5)
        # A draw below the rate mutates its gene, and where it lies below the rate says how.
        draws = jax.tree.map(lambda draw: draw / rate, _for_each_gene(key, count, problem))
        signed = 2 * draws.reals - 1
        sizes = jnp.exp(jnp.log(jnp.asarray(self.finest, problem.dtype)) * jnp.abs(signed))
        # An unbounded gene may be far below its span, so every second child takes relative steps.
        is_relative = (jnp.arange(count) % 2 == 1)[:, None] & ~problem.is_bounded[None]
        scale = jnp.where(is_relative, abs(children.reals), problem.get_scale(children.reals))
        steps = jnp.where(draws.reals < 1, jnp.sign(signed) * sizes * scale, 0)
        options = problem.options[None]
        others = (children.choices + 1 + index_below(options - 1, draws.choices)) % options
        others = replace_integers(
            others, lambda: step_integers(children.choices, draws.choices, problem), problem
        )
        is_mutated = draws.choices < 1
        mutants = Point(children.reals + steps, jnp.where(is_mutated, others, children.choices))
        return mutate_permutations(key, mutants, children, is_mutated, problem)


def _for_each_gene(key: Array, count: int, problem: Problem) -> Point:
    return Point(*fractions(key, count, [problem.reals, problem.choices], problem))


def _by_kind(columns: Array, problem: Problem) -> Point:
    """Split an array with a column for each gene. Real genes come first."""
    return Point(columns[:, : problem.reals], columns[:, problem.reals :])


def as_pytree(function: Callable[..., Any]) -> Any:
    """A callable that `jit` takes as an argument. A frozen value already is one."""
    return Partial(function) if jax.tree_util.all_leaves([function]) else function


def rank_selection(pressure: Any = 2.0) -> Selection:
    """A parent's chance falls in a line with its rank, from `pressure` times the average."""
    check_range("pressure", pressure, 1, 2)
    return RankSelection(pressure)


def tournament_selection(size: Any = 2) -> Selection:
    """Each parent is the best of `size` members, drawn with replacement."""
    check_range("size", size, 1)
    return TournamentSelection(size)


def multipoint_crossover(rate: Any = 0.75, cuts: int = 2) -> Crossover:
    """With probability `rate`, cut both parents at the same random places and swap the pieces."""
    check_range("rate", rate, 0, 1)
    check_count("cuts", cuts)
    return MultipointCrossover(rate, cuts)


def blend_crossover(reach: Any = 0.7) -> Crossover:
    """Draw each real gene from between the parents', widened by `reach` at both ends (BLX).

    An integer is blended and rounded, a choice comes from either parent, and a permutation takes
    order crossover.
    """
    check_range("reach", reach)
    return BlendCrossover(reach)


def redraw_mutation(rate: Any = 0.1) -> Mutation:
    """With probability `rate`, one of a child's genes is drawn afresh."""
    check_range("rate", rate, 0, 1)
    return RedrawMutation(rate)


def multiscale_mutation(genes: Any = 1.0, finest: Any = 1e-5) -> Mutation:
    """Change `genes` of a child's genes on average, and at most half of them.

    A real gene moves by a log-uniform step, from `finest` of its span to all of it, so there is
    no step size to tune. An integer also takes a log-uniform step, a choice takes another value,
    and a permutation takes a swap, a reversal or an insertion.
    """
    check_range("genes", genes)
    check_range("finest", finest, 1e-30, 1)
    return MultiscaleMutation(genes, finest)
