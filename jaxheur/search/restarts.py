"""A population optimizer that starts afresh when it has nothing more to find."""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxheur.lanes import largest_in_batch
from jaxheur.search.optimizer import PopulationOptimizer, select
from jaxheur.search.problem import Problem
from jaxheur.space import Point


class RestartingState(NamedTuple):
    run: Any  # the state of the method itself
    idle: Array  # steps since any of its standings fell


class Restarting(PopulationOptimizer):
    """One run after another, each from a random batch. The loop keeps the best of them all."""

    @abstractmethod
    def begin_run(self, key: Array, points: Point, losses: Array, problem: Problem) -> Any:
        """`begin`, for one run."""

    @abstractmethod
    def propose(self, key: Array, run: Any, problem: Problem) -> tuple[Any, Point]:
        """`ask`, for one run."""

    @abstractmethod
    def learn(self, key: Array, run: Any, points: Point, losses: Array, problem: Problem) -> Any:
        """`tell`, for one run."""

    @abstractmethod
    def standings(self, run: Any) -> Array:
        """Losses, of which at least one keeps falling for as long as the run is worth going on."""

    def begin(self, key: Array, points: Point, losses: Array, problem: Problem) -> RestartingState:
        run = self.begin_run(key, points, losses, problem)
        return RestartingState(run, jnp.zeros((), jnp.int32))

    def ask(
        self, key: Array, state: RestartingState, problem: Problem
    ) -> tuple[RestartingState, Point]:
        run, points = self.propose(key, state.run, problem)

        def sample_restart_batch() -> Point:
            if self.is_confined_to_moves(problem):
                return self.sample_initial_batch(key, problem)
            return _scatter(key, points, problem)

        batch = self._unless_spent(state, problem, points, sample_restart_batch)
        return state._replace(run=run), batch

    def tell(
        self, key: Array, state: RestartingState, points: Point, losses: Array, problem: Problem
    ) -> RestartingState:
        run = self.learn(key, state.run, points, losses, problem)
        fell = jnp.any(self.standings(run) < self.standings(state.run))
        going_on = RestartingState(run, jnp.where(fell, 0, state.idle + 1))
        return self._unless_spent(
            state, problem, going_on, lambda: self.begin(key, points, losses, problem)
        )

    def _unless_spent(self, state: RestartingState, problem: Problem, usual: Any, anew: Any) -> Any:
        patience = max(10, 50 * (2 + problem.reals + problem.choices) // self.size(problem))
        spent = (state.idle >= patience) | jnp.all(self.standings(state.run) == jnp.inf)
        # A real branch even under `vmap`, so that the usual step does not pay for a restart.
        return lax.cond(
            largest_in_batch(spent), lambda: select(spent, anew(), usual), lambda: usual
        )


def _scatter(key: Array, points: Point, problem: Problem) -> Point:
    """Random points. Unbounded genes stay near `points`, however far those have travelled."""
    fresh = problem.sample(key, len(points.reals))
    offsets = (fresh.reals - fresh.reals[::-1]) / problem.span[None]
    nearby = problem.clip(points.reals + offsets * problem.get_scale(points.reals))
    return Point(jnp.where(problem.is_bounded[None], fresh.reals, nearby), fresh.choices)
