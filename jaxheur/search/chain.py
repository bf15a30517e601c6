"""Optimizers one after another, each starting from the best point so far."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur.checks import is_traced
from jaxheur.lanes import largest_in_batch
from jaxheur.search.diagnostics import compute_diagnostics
from jaxheur.search.optimizer import Optimizer, Report, select
from jaxheur.search.problem import Problem
from jaxheur.space import Point
from jaxheur.values import frozen, static


class ChainState(NamedTuple):
    stages: tuple[Any, ...]  # the state of each; zeros until it starts
    best: Point
    best_loss: Array
    stalled: Array  # whether the current stage has given up
    calls: Array  # of any stage's `init` or `step`


@frozen
class Chain(Optimizer):
    stages: tuple[Optimizer, ...]
    shares: tuple[float, ...] = static()

    @property
    def needs_residuals(self) -> bool:
        return any(stage.needs_residuals for stage in self.stages)

    @property
    def has_schedule(self) -> bool:
        return True

    def is_confined_to_moves(self, problem: Problem) -> bool:
        return any(stage.is_confined_to_moves(problem) for stage in self.stages)

    def steps(self, problem: Problem) -> int:
        return self._first_calls(problem)[-1] - 1

    def init(self, key: Array, problem: Problem) -> tuple[ChainState, Report]:
        first, report = self.stages[0].init(key, self._part(0, problem))
        shapes = [
            jax.eval_shape(self.stages[index].init, key, self._part(index, problem, report.point))
            for index in range(1, len(self.stages))
        ]
        later = [jax.tree.map(jnp.zeros_like, state) for state, _ in shapes]
        stalled, calls = jnp.asarray(report.stalled), jnp.ones((), jnp.int32)
        state = ChainState((first, *later), report.point, report.loss, stalled, calls)
        return state, report._replace(stalled=False, resets_patience=True, idle_steps=calls - 1)

    def step(self, key: Array, state: ChainState, problem: Problem) -> tuple[ChainState, Report]:
        def begin(index: int) -> tuple[ChainState, Report]:
            # The lowest draw of a noisy loss is a lucky one, so the loop's choice replaces it.
            start = problem.status.best_point if problem.noisy and problem.status else state.best
            own, report = self.stages[index].init(key, self._part(index, problem, start))
            return self._record(index, state, own, report._replace(resets_patience=True), problem)

        def advance(index: int) -> tuple[ChainState, Report]:
            part = self._part(index, problem, state.best if index else None)
            own, report = self.stages[index].step(key, state.stages[index], part)
            return select(state.stalled, wait(), self._record(index, state, own, report, problem))

        def wait() -> tuple[ChainState, Report]:
            end = jnp.min(firsts, where=firsts > calls, initial=call_count)
            idle_steps = jnp.maximum(end - calls - 1, 0)
            report = Report(state.best, state.best_loss, 0, resets_patience=True)
            return state, _to_arrays(report._replace(idle_steps=idle_steps))

        # Every lane of a batch keeps one timetable, so a stage that stalls waits out its share.
        *first_calls, call_count = self._first_calls(problem)[1:]
        firsts = jnp.array(first_calls, jnp.int32)
        calls = largest_in_batch(self._find_call(state.calls, firsts, problem))
        phase = jnp.sum(firsts <= calls) + jnp.sum(firsts < calls)
        idle = ~largest_in_batch(~state.stalled) & jnp.all(firsts != calls)
        idle |= calls >= call_count
        stages = range(len(self.stages))
        phases = [functools.partial(call, i) for i in stages for call in (begin, advance)]
        state, report = lax.switch(jnp.where(idle, 0, phase + 1), [wait, *phases[1:]])
        return state._replace(calls=calls + 1), report

    def compute_diagnostics(self, state: ChainState, problem: Problem) -> dict[str, Array]:
        """The current stage's index and diagnostics. Those that only other stages have are NaN."""
        firsts = jnp.array(self._first_calls(problem)[1:-1], jnp.int32)
        current = jnp.sum(firsts < state.calls)
        values = {}
        for index, stage in enumerate(self.stages):
            part = self._part(index, problem, state.best if index else None)
            for name, value in compute_diagnostics(stage, state.stages[index], part).items():
                values[name] = jnp.where(current == index, value, values.get(name, jnp.nan))
        return values | {"stage": current}

    def _find_call(self, calls: Array, firsts: Array, problem: Problem) -> Array:
        """This call's number. A stage that has had its share of the time yields to the next."""
        if problem.status is None:
            return calls
        calls += problem.status.omitted_steps
        ends = jnp.array(self._compute_boundaries()[1:-1], problem.dtype)
        stage = jnp.sum(firsts < calls)
        is_expired = stage < jnp.sum(ends <= problem.status.time_fraction)
        return jnp.where(is_expired, firsts[jnp.minimum(stage, len(firsts) - 1)], calls)

    def _record(
        self, index: int, state: ChainState, own: Any, report: Report, problem: Problem
    ) -> tuple[ChainState, Report]:
        """The chain's state and report after a stage's. Only the last stage stops the search."""
        report, is_last = _to_arrays(report), index == len(self.stages) - 1
        better = report.loss < state.best_loss
        best = select(better, (report.point, report.loss), (state.best, state.best_loss))
        stalled = jnp.asarray(report.stalled)
        if not is_last and problem.status is not None:
            stall_count = problem.status.stall_count + report.evaluations + report.skipped
            is_reset = report.resets_patience | (better & (not problem.noisy))
            stalled |= (stall_count >= problem.status.patience) & ~is_reset
        stages = (*state.stages[:index], own, *state.stages[index + 1 :])
        report = report._replace(
            stalled=stalled & is_last,
            resets_patience=report.resets_patience | (stalled & (not is_last)),
        )
        if not problem.noisy:
            report = report._replace(point=best[0], loss=best[1])
        return ChainState(stages, *best, stalled, state.calls), report

    def _part(self, index: int, problem: Problem, start: Point | None = None) -> Problem:
        """The problem as one stage sees it."""
        totals, status = [0, *itertools.accumulate(self.shares)], problem.status
        begin, end = (round(problem.budget * t / totals[-1]) for t in totals[index : index + 2])
        if status is not None:
            since, until = self._compute_boundaries()[index : index + 2]
            time_fraction = jnp.clip((status.time_fraction - since) / (until - since), 0, 1)
            status = status._replace(time_fraction=time_fraction)
        start = start or problem.start
        return dataclasses.replace(problem, budget=end - begin, start=start, status=status)

    def _compute_boundaries(self) -> list[float]:
        """The fraction of the time at which each stage starts, and then 1."""
        return [total / sum(self.shares) for total in (0, *itertools.accumulate(self.shares))]

    def _first_calls(self, problem: Problem) -> list[int]:
        """The number of each stage's first call, and then the number of calls in all."""
        firsts = [0]
        for index, stage in enumerate(self.stages):
            try:
                firsts.append(firsts[-1] + 1 + stage.steps(self._part(index, problem)))
            except ValueError as error:
                raise ValueError(f"stage {index + 1} of the chain: {error}") from None
        return firsts


def _to_arrays(report: Report) -> Report:
    """A report with the same dtypes in every branch of the switch."""
    dtypes = (jnp.int32, bool, jnp.int32, jnp.int32, bool, bool, jnp.int32)
    return Report(report.point, report.loss, *map(jnp.asarray, report[2:], dtypes))


def chain(*stages: Optimizer, shares: Sequence[float] | None = None) -> Optimizer:
    """Run optimizers one after another, each from the best point so far.

    `shares` splits the budget and any time limit, evenly by default.
    What a stage leaves unspent is not passed on.
    """
    if len(stages) < 2 or not all(isinstance(stage, Optimizer) for stage in stages):
        raise ValueError("chain takes two or more optimizers, such as jh.annealing()")
    shares = [1] * len(stages) if shares is None else shares
    if is_traced(shares):
        raise ValueError("shares fix the program's shape, so they cannot be traced values")
    if len(shares) != len(stages) or not all(0 < share < math.inf for share in shares):
        raise ValueError(f"shares must be {len(stages)} positive numbers, not {shares}")
    return Chain(stages, tuple(map(float, shares)))
