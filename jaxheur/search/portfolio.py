"""CMA-ES for half of the budget, and then differential evolution from random points.

CMA-ES is first since it reaches an easy target soonest. Differential evolution then solves what it
cannot: many minima along separate genes, or minima with no global trend. Unlike in a `chain`, the
second method ignores the first one's result, which would draw it into the same minimum.

Differential evolution's population is evaluated in slices, so every batch has CMA-ES's size.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur.lanes import largest_in_batch
from jaxheur.search.cma_es import CmaState
from jaxheur.search.diagnostics import compute_diagnostics
from jaxheur.search.optimizer import PopulationOptimizer
from jaxheur.search.problem import Problem
from jaxheur.space import Point
from jaxheur.values import frozen


class PortfolioState(NamedTuple):
    cma: CmaState
    evolution: Any
    children: Point  # differential evolution's current generation
    child_losses: Array
    step_index: Array


@frozen
class Portfolio(PopulationOptimizer):
    cma: Any  # `cma_es()`
    evolution: Any  # `differential_evolution()`

    def size(self, problem: Problem) -> int:
        return self.cma.size(problem)

    def steps(self, problem: Problem) -> int:
        return self.cma.steps(problem)

    def sample_initial_batch(self, key: Array, problem: Problem) -> Point:
        return self.cma.sample_initial_batch(key, problem)

    def begin(self, key: Array, points: Point, losses: Array, problem: Problem) -> PortfolioState:
        evolution, part = self._get_second_stage(problem)
        children = problem.sample(key, evolution.size(part))
        # A population with no finite loss is replaced by random points at its first step.
        no_losses = jnp.full(evolution.size(part), jnp.inf, problem.dtype)
        cma_state = self.cma.begin(key, points, losses, _halve_budget(problem))
        evolution_state = evolution.begin(key, children, no_losses, part)
        step_index = jnp.zeros((), jnp.int32)
        return PortfolioState(cma_state, evolution_state, children, no_losses, step_index)

    def ask(
        self, key: Array, state: PortfolioState, problem: Problem
    ) -> tuple[PortfolioState, Point]:
        (evolution, part), size = self._get_second_stage(problem), self.size(problem)
        is_first_stage, offset = self._locate_batch(state, problem)

        def ask_cma() -> tuple[PortfolioState, Point]:
            cma_state, points = self.cma.ask(key, state.cma, _halve_budget(problem))
            return state._replace(cma=cma_state), points

        def ask_evolution() -> tuple[PortfolioState, Point]:
            evolution_state, children = lax.cond(
                offset == 0,
                lambda: evolution.ask(key, state.evolution, part),
                lambda: (state.evolution, state.children),
            )
            points = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, offset, size), children)
            return state._replace(evolution=evolution_state, children=children), points

        return lax.cond(is_first_stage, ask_cma, ask_evolution)

    def tell(
        self, key: Array, state: PortfolioState, points: Point, losses: Array, problem: Problem
    ) -> PortfolioState:
        evolution, part = self._get_second_stage(problem)
        is_first_stage, offset = self._locate_batch(state, problem)

        def tell_cma() -> PortfolioState:
            cma_state = self.cma.tell(key, state.cma, points, losses, _halve_budget(problem))
            return state._replace(cma=cma_state)

        def tell_evolution() -> PortfolioState:
            children, child_losses = jax.tree.map(
                lambda whole, batch: lax.dynamic_update_slice_in_dim(whole, batch, offset, 0),
                (state.children, state.child_losses),
                (points, losses),
            )
            evolution_state = lax.cond(
                offset + len(losses) == len(child_losses),
                lambda: evolution.tell(key, state.evolution, children, child_losses, part),
                lambda: state.evolution,
            )
            return PortfolioState(
                state.cma, evolution_state, children, child_losses, state.step_index
            )

        following = lax.cond(is_first_stage, tell_cma, tell_evolution)
        return following._replace(step_index=state.step_index + 1)

    def compute_diagnostics(self, state: PortfolioState, problem: Problem) -> dict[str, Array]:
        """The stage, as in a `chain`, and CMA-ES's diagnostics, which are NaN after its stage."""
        is_first_stage = state.step_index <= self.steps(problem) // 2
        values = compute_diagnostics(self.cma, state.cma, problem)
        return {"stage": jnp.where(is_first_stage, 0, 1)} | {
            name: jnp.where(is_first_stage, value, jnp.nan) for name, value in values.items()
        }

    def _get_second_stage(self, problem: Problem) -> tuple[PopulationOptimizer, Problem]:
        """Differential evolution with a population of whole batches, and its problem."""
        part, size = dataclasses.replace(_halve_budget(problem), start=None), self.size(problem)
        population = size * math.ceil(self.evolution.size(part) / size)
        return dataclasses.replace(self.evolution, population=population), part

    def _locate_batch(self, state: PortfolioState, problem: Problem) -> tuple[Array, Array]:
        """Whether this batch is CMA-ES's, and otherwise its offset in the generation."""
        # All lanes of a `vmap` share the index, so that only one method runs in each step.
        index = largest_in_batch(state.step_index) - self.steps(problem) // 2
        return index < 0, index * self.size(problem) % len(state.child_losses)


def _halve_budget(problem: Problem) -> Problem:
    return dataclasses.replace(problem, budget=problem.budget // 2)
