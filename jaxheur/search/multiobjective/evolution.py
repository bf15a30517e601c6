"""The multiobjective search: an elitist evolution of one population, in the manner of NSGA-II."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur.checks import check_count
from jaxheur.fusion.transform import fuse_function
from jaxheur.search.arguments import has_per_trial
from jaxheur.search.compilation import jit_cached
from jaxheur.search.constraints import flatten_constraints
from jaxheur.search.keys import search_key
from jaxheur.search.multiobjective.front import ParetoFront
from jaxheur.search.multiobjective.hypervolume import OBJECTIVE_COUNTS
from jaxheur.search.multiobjective.offspring import compute_differential_rate, create_offspring
from jaxheur.search.multiobjective.survival import select_survivors
from jaxheur.search.objective import build_problem
from jaxheur.search.optimizer import take
from jaxheur.search.problem import Problem
from jaxheur.space import Point
from jaxheur.values import frozen, static

_MAX_DEFAULT_POPULATION = 100
_MIN_POPULATION = 4


class Population(NamedTuple):
    points: Point
    losses: Array
    violation: Array
    is_differential: Array  # the operator that created each member


@frozen
class Evolution:
    problem: Problem  # Its residuals are the objectives, followed by the violation.
    size: int = static()

    def run(self, key: Array) -> tuple[Population, Array]:
        """The last population and its ranks, by rank and then by the first objective."""
        key = search_key(key)
        points = self.problem.first_points(jax.random.fold_in(key, 0), self.size)
        members = self._evaluate_points(key, points, jnp.arange(self.size) % 2 == 1)
        members, ranks = lax.fori_loop(
            1,
            self.problem.budget // self.size,
            lambda index, state: self._run_generation(jax.random.fold_in(key, index), *state),
            self._select_members(members),
        )
        return take((members, ranks), jnp.lexsort((members.losses[:, 0], ranks)))

    def _run_generation(
        self, key: Array, members: Population, ranks: Array
    ) -> tuple[Population, Array]:
        rate = compute_differential_rate(members.is_differential, self.problem)
        offspring = create_offspring(key, members.points, ranks, rate, self.problem)
        children = self._evaluate_points(key, *offspring)
        # A child comes first, so it replaces a member with equal losses and can cross a plateau.
        return self._select_members(
            jax.tree.map(lambda *parts: jnp.concatenate(parts), children, members)
        )

    def _evaluate_points(self, key: Array, points: Point, is_differential: Array) -> Population:
        values = jax.vmap(fuse_function(Problem.residuals), (None, None, 0))(
            self.problem, key, points
        )
        losses, violation = values[:, :-1], values[:, -1]
        losses = jnp.where(jnp.isfinite(losses).all(axis=1, keepdims=True), losses, jnp.inf)
        return Population(points, losses, violation, is_differential)

    def _select_members(self, members: Population) -> tuple[Population, Array]:
        survivors, ranks = select_survivors(members.losses, members.violation, self.size)
        return take(members, survivors), ranks


def minimize_multiobjective(
    key: Array,
    losses: Callable[..., Any],
    space: Any,
    *,
    evaluations: int,
    constraints: Callable[..., Any] | None = None,
    args: tuple[Any, ...] = (),
    start: Any = None,
    population: int | None = None,
) -> ParetoFront:
    """Search a space for the Pareto front of two to five objectives. Works under `jit` and `vmap`.

    Args:
        losses: `losses(params, *args)` returns a vector, or a tuple of scalars, to minimize.
        evaluations: the budget, which is never exceeded. Only whole generations run.
        constraints: `constraints(params, *args)` is feasible where all its entries are at most 0.
        start: parameters to put in the first population, shaped like the space.
        population: the number of rows in the result. By default it is the square root of
            `evaluations`, and at most 100.
    """
    check_count("evaluations", evaluations, least=_MIN_POPULATION)
    if population is None:
        population = max(_MIN_POPULATION, min(math.isqrt(evaluations), _MAX_DEFAULT_POPULATION))
    check_count("population", population, least=_MIN_POPULATION)
    if population > evaluations:
        raise ValueError(f"population={population:,} exceeds evaluations={evaluations:,}")
    if constraints is not None and not callable(constraints):
        raise ValueError(f"constraints must be one function, not {type(constraints).__name__}")
    if has_per_trial((space, args, start)):
        raise ValueError("PerTrial works only in jh.trials: here, use jax.vmap")

    def compute_values(*arguments: Any) -> tuple[Array, Array]:
        limits = flatten_constraints(0.0 if constraints is None else constraints(*arguments))
        violation = jnp.max(jnp.where(jnp.isnan(limits), jnp.inf, limits), initial=0)
        return _to_objectives(losses(*arguments)), violation

    # Residuals are the form in which a `Problem` holds a function that returns a vector.
    problem, _ = build_problem(
        compute_values, space, needs_residuals=True, evaluations=evaluations, args=args, start=start
    )
    evolution = Evolution(problem, int(population))
    return _build_front(problem, *jit_cached(_run_evolution, evolution, key)(evolution, key))


def _run_evolution(evolution: Evolution, key: Array) -> tuple[Population, Array, Array]:
    members, ranks = evolution.run(key)
    spent = evolution.problem.budget // evolution.size * evolution.size
    return members, ranks == 0, jnp.int32(spent)


def _build_front(problem: Problem, members: Population, valid: Array, spent: Array) -> ParetoFront:
    def add_row_axis(leaf: Any, slot: Any) -> Any:
        return (
            jnp.broadcast_to(leaf, (len(valid), *leaf.shape)) if slot.source == "arrays" else leaf
        )

    layout, leaves = problem.layout, jax.tree.leaves(problem.params(members.points))
    params = layout.structure.unflatten(map(add_row_axis, leaves, layout.slots))
    return ParetoFront(params, members.losses, valid, members.violation, spent)


def _to_objectives(values: Any) -> Array:
    parts = values if isinstance(values, tuple | list) else [values]
    if not jax.tree_util.all_leaves(parts):
        raise ValueError(
            f"losses must return a vector or a tuple, not {jax.tree.structure(values)}"
        )
    shapes = [jnp.shape(part) for part in parts]
    count = sum(map(math.prod, shapes))
    if count not in OBJECTIVE_COUNTS or max(map(len, shapes)) > 1:
        advice = ": use jh.minimize for one" if count == 1 else ""
        found = " and ".join(map(str, shapes))
        raise ValueError(f"losses must return 2 to 5 objectives, not shape {found}{advice}")
    if any(map(jnp.iscomplexobj, parts)):
        raise ValueError("losses must return real numbers, not complex ones")
    return jnp.concatenate([jnp.ravel(jnp.asarray(part, float)) for part in parts])
