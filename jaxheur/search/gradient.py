"""Gradient descent within bounds, by any optax optimizer. One step is a block of iterations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxheur.checks import check_count
from jaxheur.lanes import largest_in_batch
from jaxheur.search.arguments import PerTrial
from jaxheur.search.derivatives import compute_value_and_gradient
from jaxheur.search.optax_adapter import OptaxAdapter, has_overflowed
from jaxheur.search.optimizer import Optimizer, Report, select, take
from jaxheur.search.problem import Problem
from jaxheur.space import Point
from jaxheur.values import frozen, static

_BLOCK = 64
_RETREATS = 16  # halvings of a step that fails, before the descent starts again elsewhere


class _Descent(NamedTuple):
    trial: Array  # the real genes to evaluate next
    anchor: Array  # the last ones that had a finite loss and gradient
    retreats: Array  # left before a restart
    optax_state: Any


class GradientState(NamedTuple):
    descent: _Descent
    choices: Array
    best: Array
    best_loss: Array
    iterations: Array  # made so far


@frozen
class Gradient(Optimizer):
    numbers: dict[str, Any]
    optimizer: Any = static()  # a transformation, a function that makes one, or None
    options: tuple[tuple[str, Any], ...] = static()
    block: int | None = static()

    def steps(self, problem: Problem) -> int:
        if not problem.reals:
            raise ValueError("gradient descent needs a Real in the space")
        return -(-problem.affordable_steps(1, 1) // self._block(problem))

    def init(self, key: Array, problem: Problem) -> tuple[GradientState, Report]:
        reals, choices = jax.tree.map(jnp.asarray, problem.start or _draw(key, problem))
        nothing = jnp.full((), jnp.inf, problem.dtype), jnp.zeros((), jnp.int32)
        state = GradientState(self._begin(reals, problem), choices, reals, *nothing)
        state = self._iterate(key, state, problem)
        return state, _build_report(state, 1, problem)

    def step(
        self, key: Array, state: GradientState, problem: Problem
    ) -> tuple[GradientState, Report]:
        done = largest_in_batch(state.iterations)
        until = done + jnp.clip(problem.budget - done, 0, self._block(problem))

        def on_course(state: GradientState) -> Array:
            return (state.iterations < until) & ~largest_in_batch(state.descent.retreats == 0)

        # Restarts are rare, so they sit in an outer loop, where they cost the inner one nothing.
        def descend(state: GradientState) -> GradientState:
            elsewhere = _draw(jax.random.fold_in(key, ~state.iterations), problem)
            restarted = self._begin(elsewhere.reals, problem)
            descent = select(state.descent.retreats == 0, restarted, state.descent)
            state = state._replace(descent=descent)
            return lax.while_loop(on_course, lambda s: self._iterate(key, s, problem), state)

        state = state._replace(iterations=done)
        state = lax.while_loop(lambda state: state.iterations < until, descend, state)
        return state, _build_report(state, until - done, problem)

    def _begin(self, reals: Array, problem: Problem) -> _Descent:
        """A start has nowhere to retreat to, so one failure ends it."""
        return _Descent(reals, reals, jnp.ones((), jnp.int32), self._rule(problem).init(reals))

    def _iterate(self, key: Array, state: GradientState, problem: Problem) -> GradientState:
        trial, anchor, retreats, optax_state = state.descent
        key = jax.random.fold_in(key, state.iterations)

        def objective(reals: Array) -> Array:
            return problem.loss(key, Point(reals, state.choices))

        loss, slope = compute_value_and_gradient(objective, trial)
        slope = jnp.where(jnp.isnan(slope), 0, slope)  # Such as that of a square root at zero.
        rule = self._rule(problem)
        updates, following_state = rule.update(slope, optax_state, trial, loss, objective)
        unclipped = trial + jnp.asarray(updates, problem.dtype)
        following = problem.clip(unclipped)
        usable = (loss < jnp.inf) & jnp.all(jnp.isfinite(unclipped))
        if self.optimizer is not None:  # An overflow would stay in Adam's averages for ever.
            usable &= ~has_overflowed(optax_state, following_state)
        descent = select(
            usable,
            _Descent(following, trial, jnp.asarray(_RETREATS, jnp.int32), following_state),
            _Descent(anchor + (trial - anchor) / 2, anchor, retreats - 1, optax_state),
        )
        # The lowest draw of a noisy loss says little, so there the last iterate is the answer.
        is_best = loss < (jnp.inf if problem.noisy else state.best_loss)
        best = select(is_best, (trial, loss), (state.best, state.best_loss))
        return GradientState(descent, state.choices, *best, state.iterations + 1)

    def _rule(self, problem: Problem) -> OptaxAdapter:
        rule = _resilient(problem.get_scale) if self.optimizer is None else self.optimizer
        if callable(rule):
            rule = rule(**self.numbers, **dict(self.options))
        return OptaxAdapter(_to_transformation(rule))

    def _block(self, problem: Problem) -> int:
        return self.block or max(1, min(_BLOCK, problem.budget // 16))


def _build_report(state: GradientState, evaluations: Any, problem: Problem) -> Report:
    point = Point(state.best, state.choices)
    return Report(point, state.best_loss, evaluations, is_iterate=problem.noisy)


def _draw(key: Array, problem: Problem) -> Point:
    # Without the barriers, XLA compiles the generator again for each operation that reads it.
    return lax.optimization_barrier(take(problem.sample(lax.optimization_barrier(key), 1), 0))


def _to_transformation(optimizer: Any) -> Any:
    """`optax.MultiSteps` is a class that holds a transformation."""
    is_wrapper = isinstance(optimizer, optax.MultiSteps)
    return optimizer.gradient_transformation() if is_wrapper else optimizer


def _resilient(get_scale: Callable[[Array], Array]) -> optax.GradientTransformation:
    """Rprop (Igel and Hüsken's iRprop-), with steps measured in each gene's scale."""

    def init(reals: Any) -> tuple[Array, Array]:
        return get_scale(reals) / 50, jnp.zeros_like(reals)

    def update(slope: Any, state: Any, reals: Any = None) -> tuple[Array, Any]:
        steps, last_sign = state
        agreement = jnp.sign(slope) * last_sign
        steps = jnp.where(agreement < 0, steps / 2, jnp.where(agreement > 0, steps * 1.2, steps))
        scale = get_scale(reals)
        steps = jnp.clip(steps, scale * 1e-20, scale)
        sign = jnp.where(agreement < 0, 0, jnp.sign(slope))
        return -sign * steps, (steps, sign)

    return optax.GradientTransformation(init, update)  # pyright: ignore[reportArgumentType]


def gradient(
    optimizer: optax.GradientTransformation | optax.MultiSteps | Callable[..., Any] | None = None,
    *,
    block: int | None = None,
    **settings: Any,
) -> Optimizer:
    """Gradient descent on the real genes. A value with its gradient counts as one evaluation.

    Discrete genes keep the values that they start with. A step that ends at NaN is halved until
    it does not, and a descent with no way on starts again from a random point.

    Args:
        optimizer: such as `optax.adam(1e-2)`, which sees the real genes as one flat vector. Or
            `optax.adam` itself, with `learning_rate=1e-2` among the settings: their floats are then
            leaves, and new values compile nothing. The default, Rprop, needs no learning rate.
        block: iterations between two looks at the history and the rules for stopping.
    """
    if block is not None:
        check_count("block", block)
    optimizer = _to_transformation(optimizer)
    if not callable(optimizer):
        if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
            raise ValueError(f"expected an optimizer such as optax.adam(1e-2), not {optimizer!r}")
        if settings:
            raise ValueError(
                "settings go with an optax function, as in gradient(optax.adam, learning_rate=1e-2)"
            )
    leaf = float | np.floating | np.ndarray | Array | PerTrial
    numbers = {name: value for name, value in settings.items() if isinstance(value, leaf)}
    options = tuple(item for item in settings.items() if item[0] not in numbers)
    return Gradient(numbers, optimizer, options, block)
