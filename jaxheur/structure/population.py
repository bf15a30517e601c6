"""What an evolution of structures passes to its mutations, its evaluator and its policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxheur.structure.front import Individual, ParetoArchive, sort_by_fitness
from jaxheur.structure.workers import WorkMeter


@dataclass(frozen=True)
class GenerationState[T: Individual]:
    """The state of an evolution between two generations."""

    population: tuple[T, ...]  # fittest first
    front: ParetoArchive[T]
    work: float  # since the evolution began

    @property
    def best(self) -> T:
        """The fittest individual of the population and the front."""
        return sort_by_fitness([*self.population, *self.front.points])[0]


@dataclass
class Lineage[T: Individual]:
    """One parent's job within a generation. It belongs to one thread, so it may be changed."""

    index: int
    rng: np.random.Generator
    meter: WorkMeter
    work_limit: float
    population: tuple[T, ...]  # of the generation before, for crossover
    front: ParetoArchive[T]  # that generation's, with this lineage's children
    is_improving_front: bool = False  # whether parents now come from the front
    cache: object = None  # for the mutations and the evaluator; it is dropped with the lineage


class LineageResult[T: Individual](NamedTuple):
    best: T | None  # None if the lineage had no parent, and could not create one
    front: ParetoArchive[T]


type Initializer[T: Individual] = Callable[[Lineage[T]], T | None]
type Mutation[T: Individual, Structure] = Callable[[T, Lineage[T]], Structure | None]
type MutationWeights[T: Individual, Structure] = Mapping[Mutation[T, Structure], float]
type Mutations[T: Individual, Structure] = (
    MutationWeights[T, Structure] | Callable[[T], MutationWeights[T, Structure]]
)
type Evaluator[T: Individual, Structure] = Callable[[Structure, T, Lineage[T]], T | None]
