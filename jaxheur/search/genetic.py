"""A genetic algorithm on real and discrete genes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxheur.checks import check_count
from jaxheur.search import breeding
from jaxheur.search.breeding import Crossover, Mutation, Selection, as_pytree
from jaxheur.search.optimizer import PopulationOptimizer, take
from jaxheur.search.problem import Problem
from jaxheur.space import Point
from jaxheur.values import frozen, static


class GeneticState(NamedTuple):
    """The population, best first."""

    points: Point
    losses: Array


@frozen
class Genetic(PopulationOptimizer):
    selection: Selection
    crossover: Crossover
    mutation: Mutation
    population: int = static()
    generational: bool = static()

    def size(self, problem: Problem) -> int:
        return self.population

    def begin(self, key: Array, points: Point, losses: Array, problem: Problem) -> GeneticState:
        return take(GeneticState(points, losses), jnp.argsort(losses))

    def ask(self, key: Array, state: GeneticState, problem: Problem) -> tuple[GeneticState, Point]:
        selection_key, crossover_key, mutation_key = jax.random.split(key, 3)
        pairs = -(-self.population // 2)
        parents = self.selection(selection_key, state.losses, 2 * pairs)
        if self.generational:
            parents = parents.at[0].set(0)
        mothers, fathers = take(state.points, parents[:pairs]), take(state.points, parents[pairs:])
        children = _join(
            self.crossover(crossover_key, mothers, fathers, problem),
            self.crossover(crossover_key, fathers, mothers, problem),
        )
        children = self.mutation(mutation_key, children, problem)
        children = problem.clip_point(children)
        if self.generational:
            children = _join(take(state.points, slice(1)), children)
        return state, take(children, slice(self.population))

    def tell(
        self, key: Array, state: GeneticState, points: Point, losses: Array, problem: Problem
    ) -> GeneticState:
        if self.generational:
            return self.begin(key, points, losses, problem)
        # Children come first, so they win ties and the search drifts across a plateau.
        everyone = _join(GeneticState(points, losses), state)
        order = jnp.argsort(everyone.losses)
        # Duplicates are dropped first, or clones of the best would soon fill the population.
        copy = _mask_duplicates(everyone.losses[order], everyone.points.choices[order])
        kept = ~copy | (jnp.cumsum(copy) <= self.population - jnp.sum(~copy))
        return take(everyone, order[jnp.flatnonzero(kept, size=self.population)])


def _mask_duplicates(ranked_losses: Array, choices: Array) -> Array:
    """Which members have the loss and the discrete genes of an earlier one.

    Many distinct chromosomes may share a loss, and crossover needs their differences.
    """
    if not choices.size:
        return jnp.append(False, ranked_losses[1:] == ranked_losses[:-1])
    factors = np.random.default_rng(0).integers(2**32, size=choices.shape[1], dtype=np.uint32) | 1
    hashes = jnp.sum(choices.astype(jnp.uint32) * factors[None], axis=1, dtype=jnp.uint32)
    indices = jnp.arange(len(hashes), dtype=jnp.int32)
    losses, hashes, indices = lax.sort((ranked_losses, hashes, indices), num_keys=2)
    is_repeat = (losses[1:] == losses[:-1]) & (hashes[1:] == hashes[:-1])
    return jnp.zeros(len(indices), bool).at[indices[1:]].set(is_repeat)


def _join(first: Any, second: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.concatenate([a, b]), first, second)


def genetic(
    population: int = 32,
    selection: Selection | None = None,
    crossover: Crossover | None = None,
    mutation: Mutation | None = None,
    generational: bool = False,
) -> PopulationOptimizer:
    """A genetic algorithm. Its defaults do not depend on the scale of the loss or the bounds.

    Args:
        selection: `rank_selection()`, `tournament_selection()` or your own function.
        crossover: `blend_crossover()`, `multipoint_crossover()` or your own.
        mutation: `multiscale_mutation()`, `redraw_mutation()` or your own.
        generational: children replace their parents, except that the best is always a parent and
            also passes on unchanged. Otherwise the best of parents and children survive.
    """
    check_count("population", population, least=2)
    return Genetic(
        as_pytree(selection or breeding.rank_selection()),
        as_pytree(crossover or breeding.blend_crossover()),
        as_pytree(mutation or breeding.multiscale_mutation()),
        population,
        generational,
    )


def paper_genetic(
    population: int = 20, crossover_rate: Any = 0.75, mutation_rate: Any = 0.1
) -> PopulationOptimizer:
    """Üstün's (2009) algorithm: rank selection, multi-point crossover and one elite.

    The paper says neither how many cuts there are nor what a mutation does. Here there are two
    cuts, and a mutation redraws one gene.
    """
    return genetic(
        population,
        breeding.rank_selection(),
        breeding.multipoint_crossover(crossover_rate),
        breeding.redraw_mutation(mutation_rate),
        generational=True,
    )
