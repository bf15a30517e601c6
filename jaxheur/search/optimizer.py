"""The protocol that every optimizer follows."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur.search.problem import Problem
from jaxheur.search.warm_start import sample_first_points
from jaxheur.space import Point


class Report(NamedTuple):
    """What one call of `init` or `step` found, and what it cost."""

    point: Point  # the best point that the call evaluated
    loss: Array
    evaluations: Array | int
    stalled: Array | bool = False  # the optimizer's own rule says to stop
    skipped: Array | int = 0  # evaluations saved by remembering earlier results
    error: Array | int = 0  # a `Stop` that ends the search, such as INVALID_TEMPERATURE
    resets_patience: Array | bool = False  # a new stage has begun, or is about to
    is_iterate: Array | bool = False  # of a noisy descent, whose last point is its answer
    idle_steps: Array | int = 0  # following steps that will do nothing, which the loop may omit


class Optimizer(ABC):
    """A frozen value with a pure `init` and `step`. Its numbers are pytree leaves."""

    @property
    def needs_residuals(self) -> bool:
        """Whether the loss must be a least-squares one."""
        return False

    @property
    def has_schedule(self) -> bool:
        """Whether it plans over its budget, and so follows `problem.status.time_fraction`."""
        return False

    def is_confined_to_moves(self, problem: Problem) -> bool:
        """Whether the only valid points are those that a custom `Move` reaches from the start."""
        return False

    @abstractmethod
    def steps(self, problem: Problem) -> int:
        """How many steps the problem's budget allows after `init`."""

    @abstractmethod
    def init(self, key: Array, problem: Problem) -> tuple[Any, Report]:
        """Evaluate the first points, and return the first state."""

    @abstractmethod
    def step(self, key: Array, state: Any, problem: Problem) -> tuple[Any, Report]:
        """Evaluate more points, and return the next state."""


class PopulationOptimizer(Optimizer):
    """An optimizer that proposes a batch of points, and then hears their losses.

    The points that it hears of may be improved versions of those that it proposed.
    """

    @abstractmethod
    def size(self, problem: Problem) -> int:
        """How many points there are in each batch."""

    @abstractmethod
    def begin(self, key: Array, points: Point, losses: Array, problem: Problem) -> Any:
        """The first state, from a random batch."""

    @abstractmethod
    def ask(self, key: Array, state: Any, problem: Problem) -> tuple[Any, Point]:
        """The state, and the next batch, inside the bounds."""

    @abstractmethod
    def tell(self, key: Array, state: Any, points: Point, losses: Array, problem: Problem) -> Any:
        """The state after hearing a batch's losses. A failed point has a loss of +inf."""

    def steps(self, problem: Problem) -> int:
        return problem.affordable_steps(self.size(problem), self.size(problem))

    def sample_initial_batch(self, key: Array, problem: Problem) -> Point:
        """The batch that `begin` gets. With a start, that is first and half lie around it."""
        return sample_first_points(key, self.size(problem), problem)

    def init(self, key: Array, problem: Problem) -> tuple[Any, Report]:
        sample_key, loss_key, begin_key = jax.random.split(key, 3)
        points = self.sample_initial_batch(sample_key, problem)
        losses = problem.losses(loss_key, points)
        return self.begin(begin_key, points, losses, problem), report_best(points, losses)

    def step(self, key: Array, state: Any, problem: Problem) -> tuple[Any, Report]:
        ask_key, loss_key, tell_key = jax.random.split(key, 3)
        state, points = self.ask(ask_key, state, problem)
        losses = problem.losses(loss_key, points)
        return self.tell(tell_key, state, points, losses, problem), report_best(points, losses)


def report_best(points: Point, losses: Array) -> Report:
    """The report of a batch that was evaluated in full."""
    best = jnp.argmin(losses)
    return Report(take(points, best), losses[best], len(losses))


def take[T](tree: T, index: Any) -> T:
    """Index every leaf along its first axis."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def row(array: Array, index: Array) -> Array:
    """`array[index]` for an index that is not negative. Under `vmap` it stays a plain slice."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def select[T](condition: Array, chosen: T, other: T) -> T:
    """`where` on pytrees. The condition runs along the leading axes of the leaves."""

    def where(a: Array, b: Array) -> Array:
        trailing = tuple(range(jnp.ndim(condition), jnp.ndim(a)))
        return jnp.where(jnp.expand_dims(condition, trailing), a, b)

    return jax.tree.map(where, chosen, other)
