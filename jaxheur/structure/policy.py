"""The budget and the selection of an evolution of structures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxheur.checks import check_count, check_range
from jaxheur.structure.front import Individual
from jaxheur.structure.population import GenerationState, Lineage, LineageResult, Mutations


@dataclass(frozen=True, kw_only=True)
class EvolutionPolicy[T: Individual]:
    """The budget of `evolve_structures`. Override its methods to change the selection.

    Each method's `history` holds the generations so far, from the initial population on.
    """

    work: float = 1000.0  # in all; each lineage of each generation gets an equal part
    child_work: float = 1.0  # charged for each child, beside what is added to `lineage.meter`
    generation_count: int = 10
    front_fraction: float = 0.2  # of a lineage's work, for children of the front's points
    mutation_attempts: int = 10  # for one child, where a mutation does not apply
    seed: int = 0
    deadline: float = math.inf  # a reading of `time.monotonic`, after which no child is made

    def __post_init__(self) -> None:
        check_range("work", self.work, 0, 1e300)
        check_range("child_work", self.child_work)
        check_count("generation_count", self.generation_count)
        check_range("front_fraction", self.front_fraction, 0, 1)
        check_count("mutation_attempts", self.mutation_attempts)
        check_count("seed", self.seed, 0, 2**63 - 1)

    def select_parents(self, history: Sequence[GenerationState[T]]) -> Sequence[T]:
        """One parent for each lineage of the next generation, or none to end the evolution."""
        if len(history) > self.generation_count:
            return ()
        return history[-1].best, *history[-1].population[:-1]

    def select_survivors(
        self, history: Sequence[GenerationState[T]], results: Sequence[LineageResult[T]]
    ) -> Sequence[T]:
        """The next population, in any order. `results` are in the order of their parents."""
        return [result.best for result in results if result.best is not None]

    def get_front_fraction(self, history: Sequence[GenerationState[T]]) -> float:
        return self.front_fraction

    def select_front_parent[Structure](
        self, lineage: Lineage[T], mutations: Mutations[T, Structure]
    ) -> tuple[T, Mutations[T, Structure]]:
        """A point of `lineage.front`, and the mutations for it."""
        return lineage.front.points[lineage.rng.integers(len(lineage.front.points))], mutations

    def prepare_lineage(self, lineage: Lineage[T], parent: T) -> None:
        """Called before the first child. It may set `lineage.cache` and `lineage.work_limit`."""

    def create_seeds(
        self, history: Sequence[GenerationState[T]], count: int
    ) -> Sequence[np.random.SeedSequence]:
        return [np.random.SeedSequence([self.seed, len(history) - 1, k]) for k in range(count)]
