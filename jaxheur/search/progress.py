"""The state of a search between two steps, and the updates of its best point and counters."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxheur.search.noise import Evidence
from jaxheur.search.optimizer import Report, select
from jaxheur.search.problem import Problem
from jaxheur.search.result import Stop
from jaxheur.space import Point


class Tally(NamedTuple):
    """Best point, counters and stop reason."""

    point: Point
    loss: Array
    evaluations: Array
    skipped: Array
    improved_at: Array
    stop: Array  # what to report if the search ends here

    @property
    def running(self) -> Array:
        return (self.stop == Stop.BUDGET.value) | (self.stop == Stop.NO_FINITE_LOSS.value)


class Run(NamedTuple):
    """A search between two steps."""

    state: Any
    tally: Tally
    history: Array
    history_evaluations: Array
    evidence: Evidence | None = None  # of a noisy loss
    loss_offset: Array | None = None  # of an integer loss
    idle_steps: Array | None = None  # that may be omitted next, while a chain waits for a stage
    diagnostics: dict[str, Array] | None = None  # at the steps of `history`
    violation: Array | None = None  # This and `aux` are set when the search ends.
    aux: Any = None


def check_bounds(report: Report, problem: Problem) -> Report:
    """A point outside the space never becomes the result, and ends the search."""
    is_outside = (report.loss < jnp.inf) & ~problem.contains(report.point)
    return report._replace(
        loss=jnp.where(is_outside, jnp.inf, report.loss),
        error=jnp.where(is_outside, Stop.OUT_OF_BOUNDS.value, report.error),
    )


def add_costs(tally: Tally, report: Report) -> Tally:
    evaluations = tally.evaluations + jnp.asarray(report.evaluations, jnp.int32)
    skipped = tally.skipped + jnp.asarray(report.skipped, jnp.int32)
    improved_at = jnp.where(report.resets_patience, evaluations + skipped, tally.improved_at)
    return tally._replace(evaluations=evaluations, skipped=skipped, improved_at=improved_at)


def keep_lowest(tally: Tally, report: Report) -> Tally:
    improved = report.loss < tally.loss
    best = select(improved, (report.point, report.loss), (tally.point, tally.loss))
    return replace_best(tally, *best, improved)


def replace_best(tally: Tally, point: Point, loss: Array, improved: Any) -> Tally:
    improved_at = jnp.where(improved, tally.evaluations + tally.skipped, tally.improved_at)
    return tally._replace(point=point, loss=loss, improved_at=improved_at)


def replace_last_entry(run: Run, tally: Tally, loss: Array) -> Run:
    """The run with a final tally, and a history that ends with it."""
    is_last = run.history_evaluations == run.history_evaluations[-1]
    return run._replace(
        tally=tally,
        history=jnp.where(is_last, loss, run.history),
        history_evaluations=jnp.where(is_last, tally.evaluations, run.history_evaluations),
    )
