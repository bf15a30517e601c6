"""A finished search's state, and its continuation with a larger budget."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.checks import check_count
from jaxheur.search.cma_es import CmaState
from jaxheur.search.diagnostics import compute_diagnostics
from jaxheur.search.keys import search_key
from jaxheur.search.optimizer import Optimizer, PopulationOptimizer, Report
from jaxheur.search.problem import Problem
from jaxheur.search.progress import Run
from jaxheur.search.result import Result
from jaxheur.space import Point
from jaxheur.values import frozen, static


@frozen
class SearchState:
    """What `keep_state=True` puts in `result.state`."""

    optimizer: Any  # the optimizer's own state, after its last step
    best_point: Point  # Encoding `result.params` again could round a log gene.
    start: Point | None  # with `optimizer_budget`, the problem that it was sized for
    evaluations: Array
    skipped: Array
    loss_offset: Array | None
    optimizer_budget: int = static()
    budget: int = static()  # `evaluations=` of the search


@frozen
class Resumed(Optimizer):
    """A population optimizer that takes further steps from an earlier state."""

    outer: PopulationOptimizer
    previous: SearchState

    def is_confined_to_moves(self, problem: Problem) -> bool:
        return self.outer.is_confined_to_moves(self.restore_problem(problem))

    def steps(self, problem: Problem) -> int:
        return problem.affordable_steps(1, self.outer.size(self.restore_problem(problem)))

    def init(self, key: Array, problem: Problem) -> tuple[Any, Report]:
        # The best point is evaluated again, so that the result is right even if the loss changed.
        start, state = jax.tree.map(jnp.asarray, (problem.start, self.previous.optimizer))
        if isinstance(state, CmaState):  # It sizes each restart by the budget that is left.
            remaining = jnp.full_like(state.progress.remaining_batches, self.steps(problem))
            state = state._replace(progress=state.progress._replace(remaining_batches=remaining))
        return state, Report(start, problem.loss(key, start), 1)

    def step(self, key: Array, state: Any, problem: Problem) -> tuple[Any, Report]:
        key = jax.random.fold_in(key, self.previous.budget)  # The user may pass the same key again.
        return self.outer.step(key, state, self.restore_problem(problem))

    def restore_problem(self, problem: Problem) -> Problem:
        """The problem with the budget and start that the state's shapes follow from."""
        previous = self.previous
        return dataclasses.replace(problem, budget=previous.optimizer_budget, start=previous.start)

    def compute_diagnostics(self, state: Any, problem: Problem) -> dict[str, Any]:
        return compute_diagnostics(self.outer, state, self.restore_problem(problem))


def read_state(result: Any, evaluations: int, start: Any) -> SearchState:
    """The state of the result that `resume=` names, if these options can continue it."""
    if not isinstance(result, Result) or result.state is None:
        raise ValueError("resume= needs the result of a search with keep_state=True")
    if start is not None:
        raise ValueError("resume= begins at its own best point, so it cannot be used with start=")
    if result.loss.ndim:
        raise ValueError("resume= got a batch of results: use jh.trials, jax.vmap or result.best()")
    check_count("evaluations", evaluations)
    if evaluations <= result.state.budget:
        raise ValueError(
            f"evaluations={evaluations:,} is the total budget, "
            f"so it must exceed the {result.state.budget:,} of the resumed search"
        )
    return result.state


def resume_optimizer(
    optimizer: Optimizer, previous: SearchState, problem: Problem, is_default: bool
) -> Optimizer:
    """A population goes on from its state. Any other optimizer starts again from the best point."""
    if not isinstance(optimizer, PopulationOptimizer) or optimizer.has_schedule:
        return optimizer
    resumed = Resumed(optimizer, previous)
    expected = jax.eval_shape(
        lambda: optimizer.init(search_key(jax.random.key(0)), resumed.restore_problem(problem))[0]
    )
    if _describe_shapes(expected) == _describe_shapes(previous.optimizer):
        return resumed
    if is_default:  # A larger budget may select another one.
        return optimizer
    raise ValueError(
        "resume= holds the state of another optimizer or space: "
        "to change those, use start=result.params"
    )


def build_state(optimizer: Optimizer, run: Run, problem: Problem, budget: int) -> SearchState:
    """The state of a finished run of `optimizer` on `problem`, whose total budget was `budget`."""
    if isinstance(optimizer, Resumed):
        problem = optimizer.restore_problem(problem)
    costs = run.tally.evaluations, run.tally.skipped
    points = run.tally.point, problem.start
    return SearchState(run.state, *points, *costs, run.loss_offset, problem.budget, budget)


def add_previous_costs(run: Run, previous: SearchState) -> Run:
    tally = run.tally._replace(
        evaluations=run.tally.evaluations + previous.evaluations,
        skipped=run.tally.skipped + previous.skipped,
    )
    spent = run.history_evaluations + previous.evaluations
    return run._replace(tally=tally, history_evaluations=spent)


def _describe_shapes(state: Any) -> Any:
    leaves, structure = jax.tree.flatten(state)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]
