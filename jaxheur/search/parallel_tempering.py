"""Parallel tempering (Geyer, 1991): annealing chains on a ladder of temperatures, which swap."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.checks import check_count, check_range
from jaxheur.search.annealing import AnnealingState, annealing
from jaxheur.search.moves import Move
from jaxheur.search.optimizer import Optimizer, Report, report_best, take
from jaxheur.search.problem import Problem
from jaxheur.search.schedules import Schedule
from jaxheur.values import frozen, static

TemperingState = tuple[AnnealingState, Array]  # the chains, hottest first, and the steps taken


@frozen
class ParallelTempering(Optimizer):
    chain: Any
    ratio: Any
    replicas: int | None = static()

    @property
    def has_schedule(self) -> bool:
        return True

    def is_confined_to_moves(self, problem: Problem) -> bool:
        return self.chain.is_confined_to_moves(problem)

    def steps(self, problem: Problem) -> int:
        problem.affordable_steps(self._count(problem), 1)
        return self.chain.steps(self._share(problem))

    def init(self, key: Array, problem: Problem) -> tuple[TemperingState, Report]:
        keys = problem.spread(jax.random.split(key, self._count(problem)))
        chains, reports = jax.vmap(self.chain.init, (0, None))(keys, self._share(problem))
        rungs = self._compute_rungs(problem)
        chains = chains._replace(start_temperature=jnp.median(chains.start_temperature) * rungs)
        return (chains, jnp.zeros((), jnp.int32)), _together(reports)

    def step(
        self, key: Array, state: TemperingState, problem: Problem
    ) -> tuple[TemperingState, Report]:
        chains, done = state
        keys = jax.random.split(key, self._count(problem) + 1)
        chains, reports = jax.vmap(self.chain.step, (0, 0, None))(
            problem.spread(keys[1:]), chains, self._share(problem)
        )
        if problem.permutations:  # Feedback would bring every chain to one temperature.
            hottest = chains.start_temperature[0]
            chains = chains._replace(start_temperature=hottest * self._compute_rungs(problem))
        progress = (done + 1).astype(problem.dtype) / self.steps(problem)
        progress = jnp.clip(progress, chains.min_progress[0], 1)
        temperatures = chains.start_temperature * self.chain.get_schedule(problem)(progress)
        sources = swaps(keys[0], chains.loss, temperatures, done % 2)
        point, loss = take((chains.point, chains.loss), sources)
        return (chains._replace(point=point, loss=loss), done + 1), _together(reports)

    def _compute_rungs(self, problem: Problem) -> Array:
        """Each chain's temperature, as a fraction of the hottest."""
        exponents = -jnp.arange(self._count(problem), dtype=problem.dtype)
        return jnp.asarray(self.ratio, problem.dtype) ** exponents

    def _count(self, problem: Problem) -> int:
        each = 400 * (problem.reals + problem.choices)
        return self.replicas or max(2, min(problem.budget // each, 8))

    def _share(self, problem: Problem) -> Problem:
        """The problem as one chain sees it."""
        count, status = self._count(problem), problem.status
        if status is not None:
            status = status._replace(
                patience=status.patience // count, stall_count=status.stall_count // count
            )
        budget = problem.budget // count
        return dataclasses.replace(problem, budget=budget, sharding=None, status=status)


def swaps(key: Array, losses: Array, temperatures: Array, parity: Array) -> Array:
    """The rung from which each rung takes its point, after the even or the odd pairs have met."""
    hot, cold = temperatures[:-1], temperatures[1:]
    chance = jax.random.uniform(key, hot.shape, losses.dtype)
    # Metropolis: a worse point goes down with probability exp(-rise * (1 / cold - 1 / hot)).
    allowance = jnp.where(cold > 0, -jnp.log1p(-chance) * cold / (1 - cold / hot), 0)
    rungs = jnp.arange(len(losses), dtype=jnp.int32)
    swapped = ((rungs[:-1] % 2 == parity) & (losses[:-1] <= losses[1:] + allowance)).astype("int32")
    return rungs + jnp.pad(swapped, (0, 1)) - jnp.pad(swapped, (1, 0))


def _together(reports: Report) -> Report:
    evaluations = jnp.sum(jnp.asarray(reports.evaluations))
    report = report_best(reports.point, reports.loss)
    return report._replace(evaluations=evaluations, error=jnp.max(jnp.asarray(reports.error)))


def parallel_tempering(
    replicas: int | None = None,
    ratio: Any = 2.0,
    temperature: Any = "auto",
    schedule: Schedule | None = None,
    move: Move | None = None,
) -> Optimizer:
    """Chains at several temperatures. After each block of moves, neighbours may swap their points.

    Args:
        replicas: how many chains share the budget. By default 2 to 8, as the budget allows.
        ratio: between the temperatures of neighbouring chains.
        temperature: of the hottest chain, as in `annealing`.
        schedule: cools the whole ladder. With `polynomial_cooling(0)` it stays as it is.
        move: as in `annealing`.
    """
    if replicas is not None:
        check_count("replicas", replicas, least=2)
    check_range("ratio", ratio, 1)
    return ParallelTempering(annealing(temperature, schedule, move), ratio, replicas)
