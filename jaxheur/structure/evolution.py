"""The evolution of structures: lineages that hill-climb side by side, with selection between them.

A child that is fitter than its parent replaces it, and every child is offered to a Pareto front.
Lineages share nothing within a generation, so the number of threads changes no result.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxheur.structure.front import Individual, ParetoArchive, sort_by_fitness
from jaxheur.structure.policy import EvolutionPolicy
from jaxheur.structure.population import (
    Evaluator,
    GenerationState,
    Initializer,
    Lineage,
    LineageResult,
    Mutations,
)
from jaxheur.structure.workers import Workers, WorkMeter


def evolve_structures[T: Individual, Structure](
    initial_population: Sequence[T | Initializer[T]],
    mutations: Mutations[T, Structure],
    evaluate: Evaluator[T, Structure],
    policy: EvolutionPolicy[T] | None = None,
    *,
    time_limit: float | None = None,
    progress: bool = True,
) -> list[GenerationState[T]]:
    """Evolve a family of models whose size and shape vary. Returns every generation.

    The functions run in threads, with JAX in float64 on the CPU. Without a time limit, the policy's
    seed gives one result on any number of cores.

    Args:
        initial_population: for each lineage, an individual, which is any object with a `fitness`,
            an `error` and a `cost`; or a function from the `Lineage` to one.
        mutations: maps each `mutate(parent, lineage)` to its relative frequency, or is a function
            from a parent to such a mapping. `mutate` returns a structure, or None if it does not
            apply.
        evaluate: `evaluate(structure, parent, lineage)` trains and scores a child. It returns an
            individual, or None to discard the child.
        policy: the budget, the seed and the selection.
        time_limit: in seconds. This and Ctrl-C end the evolution with the generations so far.
        progress: show a bar, if standard error is a terminal.
    """
    if not len(initial_population):
        raise ValueError("initial_population is empty, but it needs at least one individual")
    policy, history = policy or EvolutionPolicy(), []
    with Workers(time_limit, progress) as workers:
        evolution = StructureEvolution(mutations, evaluate, policy, workers)
        for generation in evolution.iterate_generations(initial_population, ParetoArchive()):
            history.append(generation)
            workers.show_progress(generation.work / (policy.work or 1))
    return history


@dataclass(frozen=True)
class StructureEvolution[T: Individual, Structure]:
    """`evolve_structures`, on workers that the caller shares with the other stages of a search."""

    mutations: Mutations[T, Structure]
    evaluate: Evaluator[T, Structure]
    policy: EvolutionPolicy[T]
    workers: Workers

    def is_stopped(self) -> bool:
        return self.workers.stopped or time.monotonic() > self.policy.deadline

    def iterate_generations(
        self, initial_population: Sequence[T | Initializer[T]], front: ParetoArchive[T]
    ) -> Iterator[GenerationState[T]]:
        """The initial population, without its initializers, and then each generation."""
        individuals = sort_by_fitness(_drop_initializers(initial_population))
        history, parents = [GenerationState(tuple(individuals), front, 0.0)], initial_population
        yield history[0]
        while parents:
            history.append(self._run_generation(history, parents))
            yield history[-1]
            has_ended = self.is_stopped() or not history[-1].population
            parents = () if has_ended else self.policy.select_parents(history)

    def _run_generation(
        self, history: Sequence[GenerationState[T]], parents: Sequence[T | Initializer[T]]
    ) -> GenerationState[T]:
        policy, previous = self.policy, history[-1]
        work_limit = policy.work / policy.generation_count / len(parents)
        front_fraction = policy.get_front_fraction(history)

        def run_lineage(
            index: int, rng: np.random.Generator, meter: WorkMeter
        ) -> LineageResult[T] | None:
            lineage = Lineage(index, rng, meter, work_limit, previous.population, previous.front)
            if callable(parent := parents[index]):
                # The first initializer runs even after a stop, so that there is a result.
                parent = None if index and self.is_stopped() else parent(lineage)
            return None if parent is None else self._climb(lineage, parent, front_fraction)

        seeds = policy.create_seeds(history, len(parents))
        outcomes, work = self.workers.run_jobs(run_lineage, range(len(parents)), seeds, always=True)
        results = [
            outcome or LineageResult(None if callable(parent) else parent, previous.front)
            for parent, outcome in zip(parents, outcomes, strict=True)
        ]
        front = previous.front.add_points(p for result in results for p in result.front.points)
        population = sort_by_fitness(policy.select_survivors(history, results))
        return GenerationState(tuple(population), front.drop_insignificant(), previous.work + work)

    def _climb(self, lineage: Lineage[T], best: T, front_fraction: float) -> LineageResult[T]:
        """Improve the parent, and then the front."""
        lineage.front = lineage.front.add_points([best])
        if not self.is_stopped():
            self.policy.prepare_lineage(lineage, best)
        while self._has_work(lineage, 1 - front_fraction):
            child = self._create_child(lineage, best, self.mutations)
            if child is not None and child.fitness < best.fitness:
                best = child
        lineage.is_improving_front = True
        while lineage.front.points and self._has_work(lineage, 1):
            self._create_child(lineage, *self.policy.select_front_parent(lineage, self.mutations))
        return LineageResult(best, lineage.front)

    def _has_work(self, lineage: Lineage[T], fraction: float) -> bool:
        return lineage.meter.work < fraction * lineage.work_limit and not self.is_stopped()

    def _create_child(
        self, lineage: Lineage[T], parent: T, mutations: Mutations[T, Structure]
    ) -> T | None:
        """Mutate and evaluate, and offer the child to the lineage's front."""
        lineage.meter.work += self.policy.child_work
        weights = mutations if isinstance(mutations, Mapping) else mutations(parent)
        options, bounds = list(weights), np.cumsum(list(weights.values()))
        if not options or not bounds[-1] > 0 or min(weights.values()) < 0:
            raise ValueError(
                f"mutations needs frequencies of at least 0 with a positive sum, "
                f"not {list(weights.values())}"
            )
        for _ in range(self.policy.mutation_attempts):
            mutate = options[np.searchsorted(bounds, lineage.rng.random() * bounds[-1], "right")]
            if (structure := mutate(parent, lineage)) is not None:
                child = self.evaluate(structure, parent, lineage)
                if child is None or np.isnan([child.fitness, child.error]).any():
                    return None  # NaN has no order, so it would corrupt every later sort.
                lineage.front = lineage.front.add_points([child])
                return child
        return None


def _drop_initializers[T: Individual](members: Sequence[T | Initializer[T]]) -> list[T]:
    return [member for member in members if not callable(member)]
