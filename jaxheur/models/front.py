"""The front of error against cost, and the bounds that select a point of it."""

import math
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Protocol

import numpy as np

from jaxheur.checks import check_range
from jaxheur.errors import ArgumentError


class _HasCost(Protocol):
    @property
    def cost(self) -> float: ...


MaxError = float | Sequence[float] | None


def find_pareto_front[T: _HasCost](
    models: Iterable[T], error: Callable[[T], float] = attrgetter("error"), gain: float = 1.0
) -> tuple[T, ...]:
    """The models with an error below `gain` times that of the one before, cheapest first."""
    front: list[T] = []
    for model in sorted(models, key=lambda model: (model.cost, error(model))):
        if error(model) < (gain * error(front[-1]) if front else math.inf):
            front.append(model)
    return tuple(front)


def check_bounds(outputs: int, max_cost: float | None, max_error: MaxError) -> None:
    """Reject invalid bounds. Call it before a search, not after."""
    if max_cost is not None:
        check_range("max_cost", max_cost)
    if max_error is not None:
        check_range("max_error", np.asarray(max_error))
        if np.shape(max_error) not in ((), (1,), (outputs,)):
            raise ArgumentError(
                "max_error", f"needs one number, or one for each of {outputs} outputs"
            )
