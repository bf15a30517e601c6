"""Choosing the result of a noisy search from fresh draws, instead of from its lowest draw.

At intervals, a validation compares two candidates with the current result, and then estimates the
winner's loss from draws that took no part in the choice.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur.search.keys import key_words, loss_key
from jaxheur.search.optimizer import Optimizer, PopulationOptimizer, Report, select, take
from jaxheur.search.problem import Problem
from jaxheur.space import Point
from jaxheur.values import frozen

_MIN_DRAWS, _MAX_DRAWS, _MAX_FINAL_BATCHES = 4, 64, 8
_RESERVE_DIVISOR = 5  # A fifth of the budget goes to fresh draws.
_FINAL_DIVISOR = 32  # of the evaluations spent, for each of the two final estimates
_AVERAGE_POWER = 4  # The t-th point's weight in the average grows as t**(_AVERAGE_POWER - 1).


class Estimate(NamedTuple):
    """The mean of fresh draws at one point. It is +inf if any draw is not finite."""

    mean: Array
    standard_error: Array


class Evidence(NamedTuple):
    """The candidates since the last validation, and the estimates of the current result."""

    candidate: Point  # the point with the lowest draw, or a descent's last iterate
    candidate_loss: Array  # +inf if there is none
    is_iterate: Array
    average: Point  # of the real genes of each step's point, with the latest discrete genes
    average_count: Array
    estimate: Estimate
    reference: Estimate  # at the last significant improvement
    selection_loss: Array  # an independent estimate, made when the search ends


@dataclasses.dataclass(frozen=True)
class Validator:
    """How a noisy search spends its fresh draws."""

    draw_count: int  # for one estimate
    final_batches: int  # of `draw_count` draws, for each of the two final estimates
    validation_count: int  # the most validations between steps
    batch_size: int  # draws under one `vmap`
    can_average: bool

    @staticmethod
    def of(problem: Problem, optimizer: Optimizer) -> "Validator":
        budget = problem.budget
        draws = max(_MIN_DRAWS, min(budget // 200, _MAX_DRAWS))
        final_batches = max(1, min(budget // (_FINAL_DIVISOR * draws), _MAX_FINAL_BATCHES))
        spare_batches = budget // (_RESERVE_DIVISOR * draws) - 3 - 2 * final_batches
        # No wider than the optimizer's own batches, so that the peak memory stays the same.
        width = optimizer.size(problem) if isinstance(optimizer, PopulationOptimizer) else 1
        batch_size = max(size for size in range(1, min(width, draws) + 1) if draws % size == 0)
        can_average = not optimizer.is_confined_to_moves(problem)
        return Validator(draws, final_batches, max(spare_batches // 3, 0), batch_size, can_average)

    @property
    def final_cost(self) -> int:
        """The most evaluations that the last choice and the final estimates take."""
        return (2 + 2 * self.final_batches) * self.draw_count

    @property
    def reserve(self) -> int:
        """The evaluations that the optimizer does not get."""
        return (1 + 3 * self.validation_count) * self.draw_count + self.final_cost

    def initialize(self, key: Array, point: Point, problem: Problem) -> Evidence:
        """Evidence for the first point, at a cost of `draw_count` evaluations."""
        estimate = self._estimate(key, point, problem)
        no_loss, count = jnp.full_like(estimate.mean, jnp.inf), jnp.zeros((), jnp.int32)
        return Evidence(point, no_loss, count > 0, point, count, estimate, estimate, no_loss)

    def observe(self, evidence: Evidence, report: Report, problem: Problem) -> Evidence:
        """Add one step's point to the candidates."""
        is_iterate = jnp.asarray(report.is_iterate)
        replaces = is_iterate | evidence.is_iterate | (report.loss < evidence.candidate_loss)
        candidate, loss = select(
            replaces, (report.point, report.loss), (evidence.candidate, evidence.candidate_loss)
        )
        reals = report.point.reals
        if self.can_average:
            count = evidence.average_count.astype(problem.dtype)
            weight = _AVERAGE_POWER / (count + _AVERAGE_POWER)
            reals = problem.clip((1 - weight) * evidence.average.reals + weight * reals)
        updated = evidence._replace(
            candidate=candidate,
            candidate_loss=loss,
            is_iterate=is_iterate,
            average=Point(reals, report.point.choices),
            average_count=evidence.average_count + 1,
        )
        return select((report.loss < jnp.inf) & (report.evaluations > 0), updated, evidence)

    def validate(
        self, key: Array, evidence: Evidence, current: Point, problem: Problem
    ) -> tuple[Evidence, Point, Array]:
        """The next result and whether it is significantly better, for 3 * `draw_count`."""
        point, estimates = self._choose_and_estimate(key, evidence, current, (1, 1, 1), problem)
        estimate, reference = take(estimates, 2), evidence.reference
        margin = self._compute_quantile(2) * math.sqrt(2) * estimate.standard_error
        improved = estimate.mean + margin < reference.mean
        # After a restart, the average lies between two basins.
        is_stale = estimates.mean[1] > estimates.mean[0] + margin
        evidence = evidence._replace(
            candidate_loss=jnp.full_like(evidence.candidate_loss, jnp.inf),
            average_count=jnp.where(is_stale, 0, evidence.average_count),
            estimate=estimate,
            reference=select(improved, estimate, reference),
        )
        return evidence, point, improved

    def finalize(
        self, key: Array, evidence: Evidence, current: Point, spent: Array, problem: Problem
    ) -> tuple[Evidence, Point, Array]:
        """The result with two independent estimates, and a cost in proportion to `spent`."""
        choice = (evidence.candidate_loss < jnp.inf).astype(jnp.int32)
        final = jnp.clip(spent // (_FINAL_DIVISOR * self.draw_count), 1, self.final_batches)
        batches = choice, choice, final, final
        point, estimates = self._choose_and_estimate(key, evidence, current, batches, problem)
        evidence = evidence._replace(estimate=take(estimates, 2), selection_loss=estimates.mean[3])
        return evidence, point, 2 * (choice + final) * self.draw_count

    def compute_upper_bound(self, evidence: Evidence) -> Array:
        """A loss that the true one exceeds about once in 700 validations."""
        mean, standard_error = evidence.estimate
        return mean + self._compute_quantile(3) * standard_error

    def compute_noise(self, evidence: Evidence) -> Array:
        """The standard deviation of one draw at the current result, or 0 if it is unknown."""
        noise = evidence.estimate.standard_error * math.sqrt(self.draw_count)
        return jnp.where(noise < jnp.inf, noise, 0)

    def _compute_quantile(self, z_score: float) -> float:
        """About the quantile of Student's t that has the tail probability of a normal `z_score`."""
        degrees = self.draw_count - 1
        return math.sqrt(degrees * math.expm1(z_score**2 * (degrees - 1.5) / (degrees - 1) ** 2))

    def _choose_and_estimate(
        self, key: Array, evidence: Evidence, current: Point, batches: Any, problem: Problem
    ) -> tuple[Point, Estimate]:
        """The winner, and an estimate from each of `batches`: two of candidates, then the winner's.

        They share one loop, since each further call of the loss would be compiled again.
        """
        parts = evidence.candidate, evidence.average, current
        points = jax.tree.map(lambda *genes: jnp.stack(genes), *parts)
        batches = jnp.array(batches, jnp.int32)

        def estimate_next(index: Array, estimates: Estimate) -> Estimate:
            point = take(points, jnp.where(index < 2, index, self._choose(evidence, estimates)))
            estimate = self._estimate(_offset_key(key, index, 0), point, problem, batches[index])
            return jax.tree.map(lambda all_, one: all_.at[index].set(one), estimates, estimate)

        unknown = jnp.full(len(batches), jnp.inf, problem.dtype)
        estimates = lax.fori_loop(0, len(batches), estimate_next, Estimate(unknown, unknown))
        return take(points, self._choose(evidence, estimates)), estimates

    def _choose(self, evidence: Evidence, estimates: Estimate) -> Array:
        """The index of the best among the candidate, the average and the current result."""
        means, errors = jax.tree.map(jnp.append, take(estimates, slice(2)), evidence.estimate)
        error = math.sqrt(2) * jnp.min(errors)  # of a difference
        # Few draws cannot rank points that are nearly equal, so there the method's own answer
        # wins: a descent's last iterate, or the average, which has cancelled most of the noise.
        preference = jnp.where(
            evidence.is_iterate,
            jnp.array([self._compute_quantile(3), 0, 0], means.dtype),
            jnp.array([0, 1, 0], means.dtype),
        )
        scores = means - preference * jnp.where(error < jnp.inf, error, 0)
        return jnp.argmin(scores).astype(jnp.int32)

    def _estimate(self, key: Array, point: Point, problem: Problem, batches: Any = 1) -> Estimate:
        count = batches * self.draw_count
        capacity = count if isinstance(count, int) else self.final_batches * self.draw_count

        def draw_batch(index: Array, draws: Array) -> Array:
            numbers = index * self.batch_size + jnp.arange(self.batch_size, dtype=index.dtype)
            keys = jax.vmap(_offset_key, (None, None, 0))(key, 0, numbers)
            return draws.at[index].set(jax.vmap(problem.loss, (0, None))(keys, point))

        draws = jnp.zeros((capacity // self.batch_size, self.batch_size), problem.dtype)
        draws = lax.fori_loop(0, count // self.batch_size, draw_batch, draws).ravel()
        return _summarize_draws(draws, jnp.arange(capacity, dtype=jnp.int32) < count)


@frozen
class _WithKey:
    """One of a problem's functions, which ignores the key of each evaluation."""

    function: Any
    key: Array

    @property
    def results(self) -> Any:
        return self.function.results

    @property
    def program(self) -> Any:
        return self.function.program

    def __call__(self, _: Array, *arguments: Any) -> Any:
        return self.function(loss_key(self.key), *arguments)


def share_key(problem: Problem, key: Array) -> Problem:
    """The problem whose evaluations all get one key: common random numbers."""
    # The offset keeps it apart from the keys that the loop's own draws derive from `key`.
    shared = _offset_key(key, 2**30, 0)
    functions: Any = {name: _WithKey(f, shared) for name, f in problem.functions.items()}
    return dataclasses.replace(problem, functions=functions)


def _offset_key(key: Array, first: Any, second: Any) -> Array:
    """Another key, as from consecutive seeds. Each split would add a generator to compile."""
    return key_words(key) + jnp.stack([jnp.asarray(x).astype(jnp.uint32) for x in (first, second)])


def _summarize_draws(draws: Array, is_drawn: Array) -> Estimate:
    # Centred and scaled, so that neither an offset nor a unit makes a sum round or overflow.
    offsets = jnp.where(is_drawn, draws - draws[0], 0)
    scale = jnp.max(jnp.abs(offsets))
    scaled = offsets / jnp.where(scale > 0, scale, 1)
    count = jnp.sum(is_drawn).astype(draws.dtype)
    mean = jnp.sum(scaled) / count
    variance = jnp.sum((scaled - mean) ** 2, where=is_drawn) / (count - 1)
    estimate = Estimate(draws[0] + scale * mean, scale * jnp.sqrt(variance / count))
    is_finite = jnp.all(draws < jnp.inf) & (count > 0)
    return jax.tree.map(lambda value: jnp.where(is_finite, value, jnp.inf), estimate)
