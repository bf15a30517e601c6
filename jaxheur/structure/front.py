"""The Pareto front of error against cost, as a search keeps it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from jaxheur.models.front import find_pareto_front


class Individual(Protocol):
    """An evaluated structure. Lower is better for all three."""

    @property
    def fitness(self) -> float: ...

    @property
    def error(self) -> float: ...

    @property
    def cost(self) -> float: ...


@dataclass(frozen=True)
class ParetoArchive[T: Individual]:
    """Individuals that each have a lower error than all cheaper ones, cheapest first."""

    points: tuple[T, ...] = ()
    gain: float = 1.0  # A costlier point is significant if it lowers the error to this fraction.

    def get_best_error(self, max_cost: float) -> float:
        errors = (point.error for point in self.points if point.cost <= max_cost)
        return min(errors, default=math.inf)

    def is_improved_by(self, individual: Individual) -> bool:
        return individual.error < self.gain * self.get_best_error(individual.cost)

    def add_points(self, individuals: Iterable[T]) -> ParetoArchive[T]:
        """This ignores `gain`, so the result does not depend on how additions are grouped."""
        return ParetoArchive(find_pareto_front([*self.points, *individuals]), self.gain)

    def drop_insignificant(self) -> ParetoArchive[T]:
        return ParetoArchive(find_pareto_front(self.points, gain=self.gain), self.gain)


def sort_by_fitness[T: Individual](individuals: Iterable[T]) -> list[T]:
    return sorted(individuals, key=lambda individual: individual.fitness)
