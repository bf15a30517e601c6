"""Tabu search (Glover, 1989), on a sample of neighbours, with a memory of the genes it changed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.checks import check_count, check_range
from jaxheur.search.moves import (
    Draw,
    Move,
    adaptive_move,
    draw_moves,
    propose_inside,
    sample_initial_points,
)
from jaxheur.search.optimizer import PopulationOptimizer, report_best, select, take
from jaxheur.search.problem import Problem
from jaxheur.search.restarts import Restarting
from jaxheur.space import Point
from jaxheur.values import frozen, static


class TabuState(NamedTuple):
    point: Point
    loss: Array
    best_point: Point
    best_loss: Array
    barred: Array  # for each gene, the steps until it may change again
    wandered: Array  # steps since the search last stood on its best point
    draws: Draw  # of the neighbours that await their losses
    move_state: Any


@frozen
class Tabu(Restarting):
    tenure: Any
    return_after: Any
    move: Move
    neighbours: int | None = static()

    def size(self, problem: Problem) -> int:
        # Discrete genes have no small moves, so a small sample would often be all uphill.
        return self.neighbours or max(2, min(8 + problem.choices, 64, problem.budget // 50))

    def is_confined_to_moves(self, problem: Problem) -> bool:
        return not self.move.covers_space and problem.start is not None

    def sample_initial_batch(self, key: Array, problem: Problem) -> Point:
        return sample_initial_points(self.move, key, self.size(problem), problem)

    def begin_run(self, key: Array, points: Point, losses: Array, problem: Problem) -> TabuState:
        here = report_best(points, losses)[:2]
        barred = jnp.zeros(problem.reals + problem.choices, jnp.int32)
        numbers = jnp.arange(-len(losses), 0, dtype=jnp.int32)
        draws = self._draw_moves(key, numbers, problem)
        move_state = self.move.init(here[0], problem)
        return TabuState(*here, *here, barred, jnp.zeros((), jnp.int32), draws, move_state)

    def propose(self, key: Array, run: TabuState, problem: Problem) -> tuple[TabuState, Point]:
        draws = self._draw_moves(key, run.draws.number + self.size(problem), problem)
        points = jax.vmap(
            lambda draw: propose_inside(self.move, run.move_state, draw, run.point, problem)
        )(draws)
        return run._replace(draws=draws), points

    def learn(
        self, key: Array, run: TabuState, points: Point, losses: Array, problem: Problem
    ) -> TabuState:
        here, best = (run.point, run.loss), (run.best_point, run.best_loss)
        changed = _mask_changed_genes(points, run.point, problem)
        # A neighbour must change some gene that is free, unless it beats the best (aspiration).
        allowed = jnp.any(changed & (run.barred == 0)[None], axis=1) | (losses < run.best_loss)
        offers = jnp.where(allowed, losses, jnp.inf)
        chosen = jnp.argmin(offers)
        moving = offers[chosen] < jnp.inf
        here = select(moving, take((points, losses), chosen), here)

        # A move of many genes at once bars none, or it would bar everything.
        is_rearranged = jnp.any(changed[chosen, problem.reals :] & problem.is_permuted)
        single = moving & (changed[chosen].sum() == jnp.where(is_rearranged, 2, 1))
        tenure = jnp.minimum(jnp.asarray(self.tenure).astype(jnp.int32), len(run.barred) // 2)
        barred = jnp.where(single & changed[chosen], tenure, jnp.maximum(run.barred - 1, 0))

        record = here[1] <= run.best_loss
        best = select(record, here, best)
        returning = run.wandered >= jnp.asarray(self.return_after).astype(jnp.int32)
        here = select(returning, best, here)
        wandered = jnp.where(record | returning, 0, run.wandered + 1)
        downhill = losses <= run.loss
        move_state = self.move.adapt(run.move_state, run.draws, downhill, here[0], problem)
        return TabuState(*here, *best, barred, wandered, run.draws, move_state)

    def standings(self, run: TabuState) -> Array:
        return run.best_loss

    def _draw_moves(self, key: Array, numbers: Array, problem: Problem) -> Draw:
        fractions = jax.random.uniform(key, (2, len(numbers)), problem.dtype)
        return draw_moves(self.move, key, numbers, fractions, jnp.zeros_like(fractions[0]), problem)


def _mask_changed_genes(points: Point, origin: Point, problem: Problem) -> Array:
    """The genes in which each point differs. Of a permutation's, only the first and the last."""
    reals, choices = (a != b[None] for a, b in zip(points, origin, strict=True))
    for genes in problem.permutations:
        counts = jnp.cumsum(choices[:, genes], axis=1, dtype=jnp.int32)
        is_end = (counts == 1) | (counts == counts[:, -1:])
        choices = choices.at[:, genes].set(choices[:, genes] & is_end)
    return jnp.concatenate([reals, choices], axis=1)


def tabu(
    neighbours: int | None = None, tenure: Any = 7, return_after: Any = 10, move: Move | None = None
) -> PopulationOptimizer:
    """Go to the best neighbour that is not tabu, even uphill. It restarts when it finds no better.

    Args:
        neighbours: how many are tried in each step. By default, 8 and one for each discrete gene.
        tenure: the steps for which a changed gene is tabu; at most half the number of genes.
        return_after: go back to the best point after this many steps without a new one.
        move: `adaptive_move()`, `uniform_move()` or your own `Move`.
    """
    if neighbours is not None:
        check_count("neighbours", neighbours)
    check_range("tenure", tenure, 0, 1e9)
    check_range("return_after", return_after, 0, 1e9)
    return Tabu(tenure, return_after, move or adaptive_move(), neighbours)
