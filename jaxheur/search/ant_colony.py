"""Ant colony optimization for continuous domains: ACO-R, of Socha and Dorigo (2008)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.checks import check_count, check_range
from jaxheur.search.optimizer import PopulationOptimizer, row, take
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


class Archive(NamedTuple):
    """The pheromone: the best points so far, best first."""

    points: Point
    losses: Array


@frozen
class AntColony(Restarting):
    locality: Any
    spread: Any
    ants: int | None = static()
    archive: int | None = static()

    def size(self, problem: Problem) -> int:
        return self.ants or max(2, self._kept(problem) // 3)

    def steps(self, problem: Problem) -> int:
        problem.refuse_permutations("ant_colony")
        return super().steps(problem)

    def begin_run(self, key: Array, points: Point, losses: Array, problem: Problem) -> Archive:
        # Unscored points fill the archive, so that the first ants range widely.
        kept = self._kept(problem)
        blank = Archive(problem.sample(key, kept), jnp.full(kept, jnp.inf, problem.dtype))
        return self.learn(key, blank, points, losses, problem)

    def propose(self, key: Array, run: Archive, problem: Problem) -> tuple[Archive, Point]:
        kept, discrete = self._kept(problem), [problem.choices] * 3
        pick, noise, mixing, donors, straying = fractions(
            key, self.size(problem), [1, problem.reals, *discrete], problem
        )
        # Each ant follows one point, whose chance falls with its rank as a Gaussian does.
        width = jnp.asarray(self.locality, problem.dtype)
        share = gaussian(0.5 + pick[:, 0] * jax.lax.erf(0.5**0.5 / width) / 2) * width
        guides = take(run.points, index_below(kept, share))

        def compute_deviation(centres: Array, archived: Array) -> Array:
            # One archived point at a time, so that no array holds every pair.
            def add_distance(index: Array, total: Array) -> Array:
                return total + abs(centres - row(archived, index)[None]).astype(problem.dtype)

            zeros = jnp.zeros(centres.shape, problem.dtype)
            distances = jax.lax.fori_loop(0, kept, add_distance, zeros, unroll=8)
            return jnp.asarray(self.spread, problem.dtype) * distances / (kept - 1)

        def sample_integers() -> Array:
            step = compute_deviation(guides.choices, run.points.choices) * gaussian(donors)
            return add_rounded(guides.choices, step, mixing, problem)

        deviation = compute_deviation(guides.reals, run.points.reals)
        # Archived points of an unbounded gene may lie many decades apart.
        limit = jnp.where(problem.is_bounded[None], jnp.inf, problem.get_scale(guides.reals))
        deviation = jnp.minimum(deviation, limit)
        reals = problem.clip(guides.reals + deviation * gaussian(noise))
        # A value's pheromone is the number of archived points that hold it.
        marked = jnp.take_along_axis(run.points.choices, index_below(kept, donors), axis=0)
        choices = jnp.where(mixing < 0.5, guides.choices, marked)
        choices = replace_integers(choices, sample_integers, problem)
        return run, Point(reals, stray(choices, straying, 0.3, problem))

    def learn(
        self, key: Array, run: Archive, points: Point, losses: Array, problem: Problem
    ) -> Archive:
        # Newcomers go first, so that they win ties and the colony drifts across a plateau.
        both = jax.tree.map(lambda *parts: jnp.concatenate(parts), Archive(points, losses), run)
        return take(both, best_first(both.losses, self._kept(problem)))

    def standings(self, run: Archive) -> Array:
        return run.losses

    def _kept(self, problem: Problem) -> int:
        genes = problem.reals + problem.choices
        return self.archive or max(6, min(round(math.sqrt(problem.budget) / 3), 20 + 2 * genes, 64))


def ant_colony(
    ants: int | None = None, archive: int | None = None, locality: Any = 0.1, spread: Any = 0.85
) -> PopulationOptimizer:
    """Ants that sample around an archive of the best points. It restarts when settled.

    Args:
        ants: the points in each batch; by default, a third of the archive.
        archive: the points that are kept. By default, it follows from the genes and the budget.
        locality: the paper's q. Ants mostly follow this best share of the archive.
        spread: the paper's xi. An ant's deviation, over the mean distance within the archive.
    """
    if ants is not None:
        check_count("ants", ants)
    if archive is not None:
        check_count("archive", archive, least=2)
    check_range("locality", locality, 1e-9, 1e3)
    check_range("spread", spread)
    return AntColony(locality, spread, ants, archive)
