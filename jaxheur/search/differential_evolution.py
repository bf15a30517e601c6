"""Differential evolution that adapts its own rates: SHADE, of Tanabe and Fukunaga (2013)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.checks import check_count, check_range
from jaxheur.loops import one_kernel
from jaxheur.search.optimizer import PopulationOptimizer, select, take
from jaxheur.search.problem import Problem, index_below
from jaxheur.search.restarts import Restarting
from jaxheur.search.variation import (
    add_rounded,
    best_first,
    fractions,
    gaussian,
    replace_integers,
    stray,
)
from jaxheur.space import Point
from jaxheur.values import frozen, static

_MEMORY = 6  # generations whose successful rates are remembered
_JITTER = 0.1  # the spread of a child's rates around a remembered pair


class EvolutionState(NamedTuple):
    members: Point
    losses: Array
    archive: Array  # the reals that each member last replaced
    memory: Array  # rows of (weight, crossover) that worked, newest first
    rates: Array  # the (weight, crossover) of each child that awaits its loss


@frozen
class DifferentialEvolution(Restarting):
    weight: Any
    crossover: Any
    elite: Any
    population: int | None = static()

    def size(self, problem: Problem) -> int:
        # More members see more of the space, but they need more generations to agree.
        genes = problem.reals + problem.choices
        return self.population or max(4, min(round(math.sqrt(problem.budget) / 3), 20 + 5 * genes))

    def steps(self, problem: Problem) -> int:
        problem.refuse_permutations("differential_evolution")
        return super().steps(problem)

    def begin_run(
        self, key: Array, points: Point, losses: Array, problem: Problem
    ) -> EvolutionState:
        memory = jnp.tile(jnp.array([[0.5, 0.8]], problem.dtype), (_MEMORY, 1))
        rates = jnp.zeros((len(losses), 2), problem.dtype)
        return EvolutionState(points, losses, points.reals, memory, rates)

    def propose(
        self, key: Array, run: EvolutionState, problem: Problem
    ) -> tuple[EvolutionState, Point]:
        size, parents = self.size(problem), run.members
        genes = problem.reals + problem.choices
        rating, picks, crossing, mixing, straying = fractions(
            key, size, [3, 4, genes, problem.choices, problem.choices], problem
        )
        weight, crossover = self._rates(run.memory, rating)

        leaders = jnp.maximum(jnp.asarray(self.elite, problem.dtype), 2 / size)
        leader = best_first(run.losses, size)[index_below(size, picks[:, 0] * leaders)]
        first = (jnp.arange(size, dtype=jnp.int32) + 1 + index_below(size - 1, picks[:, 1])) % size
        second = (first + 1 + index_below(2 * size - 1, picks[:, 2])) % (2 * size)
        leader, first = take(parents, leader), take(parents, first)
        # The archive holds only real genes.
        second = Point(
            jnp.concatenate([parents.reals, run.archive])[second], parents.choices[second % size]
        )

        difference = jax.tree.map(lambda a, b, c, d: a - b + c - d, leader, parents, first, second)

        def move_integers() -> Array:
            step = weight * difference.choices.astype(problem.dtype)
            return add_rounded(parents.choices, step, mixing, problem)

        reals = parents.reals + weight * difference.reals
        # Unordered genes have no differences, so they are copied from the same members.
        copied = jnp.where(mixing < weight / 2, leader.choices, first.choices)
        choices = jnp.where(mixing < weight, copied, parents.choices)
        choices = replace_integers(choices, move_integers, problem)

        forced = jnp.arange(genes, dtype=jnp.int32)[None] == index_below(genes, picks[:, 3:])
        crossed = forced | (crossing < crossover)
        reals = jnp.where(crossed[:, : problem.reals], reals, parents.reals)
        choices = jnp.where(crossed[:, problem.reals :], choices, parents.choices)
        children = Point(
            _bounce(reals, parents.reals, problem), stray(choices, straying, 0.2, problem)
        )
        return run._replace(rates=jnp.concatenate([weight, crossover], axis=1)), children

    def learn(
        self, key: Array, run: EvolutionState, points: Point, losses: Array, problem: Problem
    ) -> EvolutionState:
        better = losses < run.losses
        archive = select(better, run.members.reals, run.archive)
        kept = select(losses <= run.losses, (points, losses), (run.members, run.losses))
        # Lehmer means, weighted by gain. They lean to large rates, which succeed more rarely.
        gains = jnp.where(better & (run.losses < jnp.inf), run.losses - losses, 0)
        weighted = (gains / gains.max())[:, None] * run.rates
        learnt = jnp.sum(weighted * run.rates, axis=0) / jnp.sum(weighted, axis=0)
        shifted = jnp.concatenate([learnt[None], run.memory[:-1]])
        memory = jnp.where(jnp.isfinite(learnt).all(), shifted, run.memory)
        return EvolutionState(*kept, archive, memory, run.rates)

    def standings(self, run: EvolutionState) -> Array:
        return run.losses

    def _rates(self, memory: Array, rating: Array) -> tuple[Array, Array]:
        """A column of weights and one of crossover rates, around pairs that worked before."""
        centre = memory[index_below(_MEMORY, rating[:, 0])]
        # A Cauchy draw, from the part of the distribution above zero.
        least = -jnp.arctan(centre[:, :1] / _JITTER)
        # By itself, or XLA takes the tangent again for each gene.
        tangent = one_kernel(jnp.tan)(least + rating[:, 1:2] * (1.57 - least))
        weight = centre[:, :1] + _JITTER * tangent
        crossover = centre[:, 1:] + _JITTER * gaussian(rating[:, 2:])

        def unless_fixed(fixed: Any, drawn: Array) -> Array:
            return jnp.clip(drawn, 0, 1) if fixed is None else jnp.full_like(drawn, fixed)

        return unless_fixed(self.weight, weight), unless_fixed(self.crossover, crossover)


def _bounce(reals: Array, parents: Array, problem: Problem) -> Array:
    """A gene that crosses a bound stops halfway there, or on it if its parent was close."""
    clipped = problem.clip(reals)
    far = jnp.abs(clipped - parents) > 1e-3 * problem.span[None]
    return jnp.where((clipped != reals) & far, clipped / 2 + parents / 2, clipped)


def differential_evolution(
    population: int | None = None, weight: Any = None, crossover: Any = None, elite: Any = 0.2
) -> PopulationOptimizer:
    """Differential evolution, current-to-pbest/1/bin with an archive. It restarts when settled.

    Args:
        population: by default, it follows from the number of genes and the budget.
        weight: the factor on differences, often called F. By default it adapts.
        crossover: the chance that a child's gene comes from the mutant. By default it adapts.
        elite: the best share of the population, towards which children are drawn.
    """
    if population is not None:
        check_count("population", population, least=4)
    if weight is not None:
        check_range("weight", weight, 0, 2)
    if crossover is not None:
        check_range("crossover", crossover, 0, 1)
    check_range("elite", elite, 0, 1)
    return DifferentialEvolution(weight, crossover, elite, population)
