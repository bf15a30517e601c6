"""Levenberg-Marquardt within bounds, trying several dampings for each Jacobian."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve

from jaxheur.checks import check_count, check_range
from jaxheur.search.derivatives import compute_normal_equations
from jaxheur.search.optimizer import Optimizer, Report, report_best, select, take
from jaxheur.search.problem import Problem
from jaxheur.space import Point
from jaxheur.values import frozen, static

_RATIO = 4.0  # between neighbouring dampings
_MAX_DAMPING = 1e8  # leaves no step worth taking
_NORM_DECAY = 0.5  # for each step, of the largest norm that a column of the Jacobian has had
_MAX_SCALE_RATIO = 1e4  # of a gene's damping scale to its column norm


class LevenbergMarquardtState(NamedTuple):
    point: Point
    loss: Array
    damping: Array  # relative to the squares of the damping scales
    column_norms: Array  # of the Jacobian: a decaying maximum over the steps
    failure_count: Array  # steps in a row without an improvement


@frozen
class LevenbergMarquardt(Optimizer):
    damping: Any
    tries: int = static()

    @property
    def needs_residuals(self) -> bool:
        return True

    def steps(self, problem: Problem) -> int:
        if not problem.reals:
            raise ValueError("Levenberg-Marquardt needs a Real in the space")
        if problem.functions["residuals"].results.size == 1 < problem.reals:
            raise ValueError("Levenberg-Marquardt needs the array of residuals, not a scalar loss")
        return problem.affordable_steps(1, 1 + self.tries)

    def init(self, key: Array, problem: Problem) -> tuple[LevenbergMarquardtState, Report]:
        sample_key, loss_key = jax.random.split(key)
        point = take(problem.first_points(sample_key, 1), 0)
        loss = problem.loss(loss_key, point)
        damping = jnp.asarray(self.damping, problem.dtype)
        norms, failure_count = jnp.zeros_like(point.reals), jnp.zeros((), jnp.int32)
        state = LevenbergMarquardtState(point, loss, damping, norms, failure_count)
        return state, Report(point, loss, 1)

    def step(
        self, key: Array, state: LevenbergMarquardtState, problem: Problem
    ) -> tuple[LevenbergMarquardtState, Report]:
        jacobian_key, loss_key, restart_key = jax.random.split(key, 3)
        hessian, gradient = compute_normal_equations(jacobian_key, state.point, problem)
        norms = jnp.sqrt(jnp.maximum(jnp.diagonal(hessian), 0))
        # Without the maximum, a gene whose effect is vanishing would take ever larger steps.
        peak_norms = jnp.maximum(_NORM_DECAY * state.column_norms, jnp.nan_to_num(norms, posinf=0))
        is_active = _mask_active_bounds(state.point.reals, gradient, problem)
        free_norms, free_peak_norms = (jnp.where(is_active, 0, x) for x in (norms, peak_norms))
        scales = _compute_scales(free_norms, free_peak_norms, problem)
        exponents = jnp.arange(self.tries, dtype=problem.dtype) - self.tries // 2
        dampings = state.damping * _RATIO**exponents
        steps = _solve_damped(hessian, gradient, scales, dampings)
        reals = problem.clip(state.point.reals[None] + jnp.where(jnp.isfinite(steps), steps, 0))
        # A point with no finite loss has no gradient to follow, so try elsewhere.
        lost = state.loss == jnp.inf
        reals = jnp.where(lost, problem.sample(restart_key, self.tries).reals, reals)
        points = Point(reals, jnp.tile(state.point.choices[None], (self.tries, 1)))
        losses = problem.losses(loss_key, points)

        best = report_best(points, losses)
        floor = float(jnp.finfo(problem.dtype).eps) / _MAX_SCALE_RATIO**2
        accepted = best.point, best.loss, jnp.maximum(dampings[jnp.argmin(losses)], floor)
        # A step also fails when it is too small to change the loss, so the damping wraps around,
        # and the search stalls only after every damping has failed.
        raised = jnp.where(state.damping < _MAX_DAMPING, state.damping * _RATIO**self.tries, floor)
        rejected = state.point, state.loss, jnp.where(lost, state.damping, raised)
        improved = best.loss < state.loss
        failure_count = jnp.where(improved | lost, 0, state.failure_count + 1)
        state = LevenbergMarquardtState(
            *select(improved, accepted, rejected), peak_norms, failure_count
        )
        stalled = failure_count > math.ceil(math.log(_MAX_DAMPING / floor, _RATIO) / self.tries)
        return state, Report(state.point, state.loss, 1 + self.tries, stalled)


def _mask_active_bounds(reals: Array, gradient: Array, problem: Problem) -> Array:
    """Which genes lie on a bound that the descent would cross."""
    return ((reals <= problem.low) & (gradient > 0)) | ((reals >= problem.high) & (gradient < 0))


def _compute_scales(norms: Array, peak_norms: Array, problem: Problem) -> Array:
    """The square root of each gene's weight in the damping term. No unit of measure affects a step.

    An unbounded gene takes its column norm (Marquardt's scaling). Bounded genes are damped equally
    in units of their spans, which keeps the weights of a saturated neuron from diverging. That is
    capped, since bounds may be far wider for one gene than for another.
    """
    is_bounded = jnp.isfinite(problem.high - problem.low) & (problem.span > 0)
    effects = jnp.where(is_bounded, norms * problem.span, 0)
    largest = effects.max()  # The squares themselves could overflow.
    mean_square = jnp.mean(jnp.square(effects / largest), where=is_bounded)
    shared = jnp.fmin(largest * jnp.sqrt(mean_square) / problem.span, _MAX_SCALE_RATIO * peak_norms)
    return jnp.where(is_bounded, shared, jnp.where(problem.span > 0, peak_norms, 0))


def _solve_damped(hessian: Array, gradient: Array, scales: Array, dampings: Array) -> Array:
    """The step at each damping. A gene whose scale is 0 does not move."""
    units = jnp.where(scales > 0, 1 / scales, 0)
    scaled = hessian * units[:, None] * units[None]
    # With less damping than this, a singular matrix would turn rounding errors into steps.
    rounding = jnp.finfo(scaled.dtype).eps * jnp.diagonal(scaled)

    def solve_one(damping: Array) -> Array:
        damped = scaled + jnp.diag(jnp.maximum(damping, rounding))
        return -units * cho_solve(cho_factor(damped, lower=True), units * gradient)

    return jax.lax.map(solve_one, dampings)  # One factor at a time bounds the memory.


def levenberg_marquardt(damping: Any = 1e-2, tries: int = 3) -> Optimizer:
    """Levenberg-Marquardt, for a loss that returns residuals. The result holds their mean square.

    Each step takes one Jacobian, counted as one evaluation, and evaluates `tries` dampings.
    Steps do not depend on the units of the genes or the residuals. Discrete genes keep the values
    that they start with.
    """
    check_range("damping", damping, 1e-30)
    check_count("tries", tries)
    return LevenbergMarquardt(damping, tries)
