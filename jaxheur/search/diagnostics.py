"""Scalars that show what an optimizer is doing, read from its state after a step.

An optimizer that is not in the table may define `compute_diagnostics(state, problem)` itself.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.search.annealing import Annealing, AnnealingState
from jaxheur.search.ant_colony import AntColony
from jaxheur.search.cma_es import CmaEs, CmaState
from jaxheur.search.differential_evolution import DifferentialEvolution
from jaxheur.search.genetic import Genetic
from jaxheur.search.gradient import Gradient, GradientState
from jaxheur.search.levenberg_marquardt import LevenbergMarquardt
from jaxheur.search.moves import AdaptiveState, Draw
from jaxheur.search.optimizer import Optimizer, take
from jaxheur.search.parallel_tempering import ParallelTempering
from jaxheur.search.problem import Problem
from jaxheur.search.tabu import Tabu
from jaxheur.space import Point
from jaxheur.values import frozen

type Diagnostics = dict[str, Any]


def compute_diagnostics(optimizer: Any, state: Any, problem: Problem) -> dict[str, Array]:
    """The optimizer's diagnostics by name, as scalars of the problem's dtype."""
    if hasattr(optimizer, "compute_diagnostics"):
        values = optimizer.compute_diagnostics(state, problem)
    elif hasattr(optimizer, "outer"):  # `refine`, whose module imports the search loop
        values = compute_diagnostics(optimizer.outer, state[0], problem)
    else:
        readers = (read for kind, read in _READERS.items() if isinstance(optimizer, kind))
        values = next(readers, lambda *_: {})(optimizer, state, problem)
    return {name: jnp.asarray(value).astype(problem.dtype) for name, value in values.items()}


@frozen
class _CountingMove:
    """A move whose state also holds the fraction of the last block that was accepted."""

    move: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "move"), name)

    def init(self, point: Point, problem: Problem) -> tuple[Any, Array]:
        return self.move.init(point, problem), jnp.full((), jnp.nan, problem.dtype)

    def limit_steps(self, state: tuple[Any, Array], fraction: Array) -> tuple[Any, Array]:
        return self.move.limit_steps(state[0], fraction), state[1]

    def propose(self, state: tuple[Any, Array], *arguments: Any) -> Point:
        return self.move.propose(state[0], *arguments)

    def adapt(
        self, state: tuple[Any, Array], draws: Draw, accepted: Array, *arguments: Any
    ) -> tuple[Any, Array]:
        # The last block repeats its final number for the moves that the budget does not cover.
        counts = jnp.sum(accepted), draws.number[-1] - draws.number[0] + 1
        accepted_count, move_count = (count.astype(state[1].dtype) for count in counts)
        return self.move.adapt(state[0], draws, accepted, *arguments), accepted_count / move_count


def count_accepted_moves(optimizer: Optimizer) -> Optimizer:
    """The same optimizer, whose annealing chains record their acceptance rate."""

    def is_annealing(node: Any) -> bool:
        return isinstance(node, Annealing)

    def wrap_move(node: Any) -> Any:
        if not is_annealing(node):
            return node
        return dataclasses.replace(node, move=_CountingMove(node.move))

    return jax.tree.map(wrap_move, optimizer, is_leaf=is_annealing)


def _read_annealing(optimizer: Annealing, state: AnnealingState, problem: Problem) -> Diagnostics:
    move_count = max(optimizer._moves(problem), 1)
    progress = (state.moves.astype(problem.dtype) - 0.5) / move_count
    cooling = optimizer.get_schedule(problem)(jnp.maximum(progress, state.min_progress))
    temperature = state.start_temperature * cooling
    if problem.noisy and problem.status is not None:
        temperature = jnp.maximum(temperature, problem.status.noise)
    move_state, acceptance_rate = state.move_state
    values = {"temperature": temperature, "acceptance_rate": acceptance_rate}
    return values | _read_move(move_state, problem)


def _read_tempering(optimizer: ParallelTempering, state: Any, problem: Problem) -> Diagnostics:
    """Those of the coldest chain."""
    return _read_annealing(optimizer.chain, take(state[0], -1), optimizer._share(problem))


def _read_cma_es(optimizer: CmaEs, state: CmaState, problem: Problem) -> Diagnostics:
    population_size = optimizer.size(problem) * state.progress.batch_count
    deviations = state.distribution.deviations[: problem.reals]
    return {"population_size": population_size} | _measure_steps(deviations, problem)


def _read_move(state: Any, problem: Problem) -> Diagnostics:
    return _measure_steps(state.steps, problem) if isinstance(state, AdaptiveState) else {}


def _read_gradient(_: Gradient, state: GradientState, problem: Problem) -> Diagnostics:
    return _measure_steps(state.descent.trial - state.descent.anchor, problem)


def _measure_steps(steps: Array, problem: Problem) -> Diagnostics:
    """The real genes' mean step, as a fraction of their spans."""
    if not problem.reals:
        return {}
    is_free = problem.span > 0
    return {"step_size": jnp.mean(abs(steps) / jnp.where(is_free, problem.span, 1), where=is_free)}


def _measure_spread(points: Point, problem: Problem) -> Diagnostics:
    """The mean over the genes of how much the members differ.

    That is a real gene's standard deviation over its span, and the fraction of members whose
    discrete gene differs from the next member's.
    """
    reals = jnp.std(points.reals, axis=0) / jnp.where(problem.span > 0, problem.span, 1)
    differs = points.choices != jnp.roll(points.choices, 1, axis=0)
    choices = jnp.mean(differs.astype(problem.dtype), axis=0)
    return {"population_spread": jnp.mean(jnp.concatenate([reals, choices]))}


_READERS: dict[type, Callable[[Any, Any, Problem], Diagnostics]] = {
    Annealing: _read_annealing,
    ParallelTempering: _read_tempering,
    CmaEs: _read_cma_es,
    Tabu: lambda _, state, problem: _read_move(state.run.move_state, problem),
    DifferentialEvolution: lambda _, state, problem: _measure_spread(state.run.members, problem),
    AntColony: lambda _, state, problem: _measure_spread(state.run.points, problem),
    Genetic: lambda _, state, problem: _measure_spread(state.points, problem),
    Gradient: _read_gradient,
    LevenbergMarquardt: lambda _, state, problem: {"damping": state.damping},
}
