"""One optimizer refining each candidate of another: memetic search, and the second paper's."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur.checks import check_count
from jaxheur.lanes import get_platform, largest_in_batch
from jaxheur.search.breeding import as_pytree
from jaxheur.search.genetic import genetic
from jaxheur.search.gradient import gradient
from jaxheur.search.loop import Search
from jaxheur.search.memory import Memory, first_of_its_kind
from jaxheur.search.optimizer import (
    Optimizer,
    PopulationOptimizer,
    Report,
    report_best,
    select,
    take,
)
from jaxheur.search.parts import choices_of, reals_of
from jaxheur.search.problem import Problem
from jaxheur.search.result import Stop
from jaxheur.space import Point
from jaxheur.values import frozen, static

Inner = Optimizer | Callable[[Any], Optimizer]


@frozen
class Refine(Optimizer):
    """The outer optimizer hears of each candidate as the inner one left it."""

    outer: PopulationOptimizer
    inner: Inner
    evaluations: int = static()

    @property
    def needs_residuals(self) -> bool:
        return isinstance(self.inner, Optimizer) and self.inner.needs_residuals

    def is_confined_to_moves(self, problem: Problem) -> bool:
        return self.outer.is_confined_to_moves(problem)

    def steps(self, problem: Problem) -> int:
        def check_inner(point: Point) -> None:
            inner, part = self._inner_search(point, problem)
            if inner.needs_residuals and "residuals" not in problem.functions:
                raise ValueError("it needs residuals, so wrap them in jh.LeastSquares")
            inner.steps(part)

        try:
            jax.eval_shape(check_inner, Point(problem.low, problem.options))
        except ValueError as error:
            raise ValueError(f"the inner optimizer: {error}") from None
        view = self._view(problem)
        problem.affordable_steps(self.outer.size(view) * self.evaluations, 1)
        return self.outer.steps(view)

    def init(self, key: Array, problem: Problem) -> tuple[Any, Report]:
        sample_key, memory_key, refine_key, begin_key = jax.random.split(key, 4)
        view, memory = self._view(problem), self._memory(memory_key, problem)
        points = self.outer.sample_initial_batch(sample_key, view)
        memory, points, losses, report = self._score(refine_key, memory, points, problem)
        return (self.outer.begin(begin_key, points, losses, view), memory), report

    def step(self, key: Array, state: Any, problem: Problem) -> tuple[Any, Report]:
        ask_key, refine_key, tell_key = jax.random.split(key, 3)
        view = self._view(problem)
        outer_state, points = self.outer.ask(ask_key, state[0], view)
        memory, points, losses, report = self._score(refine_key, state[1], points, problem)
        return (self.outer.tell(tell_key, outer_state, points, losses, view), memory), report

    def _view(self, problem: Problem) -> Problem:
        """The problem as the outer optimizer sees it, where a refinement is one evaluation."""
        return dataclasses.replace(problem, budget=problem.budget // self.evaluations)

    def _memory(self, key: Array, problem: Problem) -> Any:
        return None

    def _score(
        self, key: Array, memory: Any, points: Point, problem: Problem
    ) -> tuple[Any, Point, Array, Report]:
        """The memory, the points and losses that the outer optimizer hears of, and the report."""
        keys = jax.random.split(key, len(points.reals))
        refined = jax.vmap(self._refine, (0, 0, None))(keys, problem.spread(points), problem)
        return memory, refined.point, refined.loss, _summary(refined)

    def _inner_search(self, start: Point, problem: Problem) -> tuple[Optimizer, Problem]:
        inner = self.inner(problem.params(start)) if callable(self.inner) else self.inner
        if not isinstance(inner, Optimizer):
            raise ValueError(f"expected an optimizer such as jh.gradient(), not {inner!r}")
        part = dataclasses.replace(
            problem, start=start, budget=self.evaluations, sharding=None, status=None
        )
        return inner, part

    def _refine(self, key: Array, start: Point, problem: Problem) -> Report:
        inner, part = self._inner_search(start, problem)
        tally = Search(part, inner, history=1).run(key).tally
        error = jnp.where(tally.stop >= Stop.OUT_OF_BOUNDS.value, tally.stop, 0)
        return Report(tally.point, tally.loss, tally.evaluations, False, tally.skipped, error)


@frozen
class RefineOnce(Refine):
    """The outer optimizer sees only the discrete genes. No chromosome is trained twice."""

    capacity: int = static()
    together: int | None = static()

    def steps(self, problem: Problem) -> int:
        if not (problem.reals and problem.choices):
            raise ValueError("remember=True needs a Choice to evolve and a Real to train")
        return super().steps(problem)

    def _view(self, problem: Problem) -> Problem:
        return choices_of(super()._view(problem))

    def _memory(self, key: Array, problem: Problem) -> Memory:
        view = self._view(problem)
        capacity = max(self.outer.size(view), min(self.capacity, view.budget))
        return Memory.empty(key, capacity, problem.dtype)

    def _score(
        self, key: Array, memory: Memory, points: Point, problem: Problem
    ) -> tuple[Memory, Point, Array, Report]:
        keys = jax.vmap(memory.key_of)(points.choices)
        known = memory.recall(keys)
        new = (known == -jnp.inf) & first_of_its_kind(keys)
        trained = self._train_new(keys, points.choices, new, problem)
        batch = Memory.empty(key, len(new), problem.dtype).store(keys, trained.loss, new)
        losses = jnp.maximum(known, batch.recall(keys))
        return memory.store(keys, trained.loss, new), points, losses, _summary(trained)

    def _train_new(self, keys: Array, chromosomes: Array, new: Array, problem: Problem) -> Report:
        """Train the new chromosomes, a few at a time. The rest report no loss and no work."""
        count = len(new)
        # A CPU gains little from a batch, and loses the chance to stop after any one chromosome.
        alone = get_platform() == "cpu" and problem.sharding is None
        together = min(self.together or (1 if alone else count), count)
        queue = jnp.flatnonzero(new, size=count + together, fill_value=count)

        def train_tile(tile: Array, reports: Report) -> Report:
            places = lax.dynamic_slice_in_dim(queue, tile * together, together)
            members = take((keys, chromosomes), jnp.minimum(places, count - 1))
            if together == 1:
                trained = self._train(*take(members, 0), problem)
            else:
                own_keys, genes = problem.spread(members)
                trained = jax.vmap(self._train, (0, 0, None))(own_keys, genes, problem)
            return jax.tree.map(lambda a, b: a.at[places].set(b, mode="drop"), reports, trained)

        zeros = jnp.zeros(count, jnp.int32)
        untrained = Report(
            Point(problem.clip(jnp.zeros((count, problem.reals), problem.dtype)), chromosomes),
            jnp.full(count, jnp.inf, problem.dtype),
            zeros,
            zeros > 0,
            zeros + self.evaluations,
            zeros,
            zeros > 0,
            zeros > 0,
            zeros,
        )
        tiles = -(-largest_in_batch(jnp.sum(new, dtype=jnp.int32)) // together)
        return lax.fori_loop(jnp.zeros_like(tiles), tiles, train_tile, untrained)

    def _train(self, key: Array, chromosome: Array, problem: Problem) -> Report:
        start = Point(lax.optimization_barrier(problem.sample(key, 1).reals[0]), chromosome)
        if problem.start is not None:
            start = select(jnp.all(chromosome == problem.start.choices), problem.start, start)
        report = self._refine(key, start, problem)
        return report._replace(point=Point(report.point.reals, chromosome))

    def _inner_search(self, start: Point, problem: Problem) -> tuple[Optimizer, Problem]:
        inner, part = super()._inner_search(start, problem)
        return inner, reals_of(part, start.choices)


def _summary(reports: Report) -> Report:
    """One report for a batch of refinements."""
    return report_best(reports.point, reports.loss)._replace(
        evaluations=jnp.sum(reports.evaluations),
        skipped=jnp.sum(reports.skipped),
        error=jnp.max(reports.error),
    )


def refine(
    outer: PopulationOptimizer,
    inner: Inner,
    *,
    evaluations: int,
    remember: bool = False,
    memory: int = 65_536,
    together: int | None = None,
) -> Optimizer:
    """Let `inner` improve each candidate of `outer`, with a budget of `evaluations` for each.

    Args:
        inner: an optimizer, or a function from a candidate's parameters to one, which lets a gene
            set a learning rate.
        remember: `outer` sees only the discrete genes, and `inner` trains the real ones from a
            start that depends on the chromosome and the seed alone. A repeat is then looked up
            instead of trained, and its share of the budget is reported as `skipped`.
        memory: how many chromosomes are remembered, and at least one generation of them.
        together: how many new chromosomes train under one `vmap`. By default that is one on a
            CPU, and the whole population elsewhere.
    """
    if not isinstance(outer, PopulationOptimizer):
        raise ValueError("outer must be a population optimizer, such as jh.genetic()")
    if not (isinstance(inner, Optimizer) or callable(inner)):
        raise ValueError(f"inner must be an optimizer such as jh.gradient(), not {inner!r}")
    check_count("evaluations", evaluations)
    check_count("memory", memory)
    if together is not None:
        check_count("together", together)
    inner = as_pytree(inner) if callable(inner) else inner
    if remember:
        return RefineOnce(outer, inner, evaluations, memory, together)
    return Refine(outer, inner, evaluations)


def memetic(population: int = 16, evaluations: int = 25) -> Optimizer:
    """A genetic algorithm whose children each take `evaluations` steps down the gradient."""
    return refine(genetic(population), gradient(), evaluations=evaluations)
