"""Cooling schedules: from the share of the budget spent to a share of the start temperature."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.checks import check_range, is_traced
from jaxheur.values import frozen

Schedule = Callable[[Array], Array]


@frozen
class GeometricCooling:
    rate: Any
    levels: Any

    def __call__(self, progress: Array) -> Array:
        levels = jnp.asarray(self.levels, progress.dtype)
        return jnp.asarray(self.rate, progress.dtype) ** jnp.floor(progress * levels)


@frozen
class PolynomialCooling:
    power: Any

    def __call__(self, progress: Array) -> Array:
        return (1 - progress) ** jnp.asarray(self.power, progress.dtype)


def check_schedule(schedule: Schedule) -> None:
    """Refuse a schedule that is NaN or negative on a grid. The search checks every other value."""
    grid: Any = np.linspace(0, 1, 33, dtype=jnp.result_type(float))[1::2]
    values = jax.vmap(schedule)(grid)
    if is_traced(values):
        return
    for progress, value in zip(grid, np.asarray(values), strict=True):
        if not value >= 0:
            raise ValueError(f"schedule({progress:g}) is {value:g}, but must be at least 0")


def geometric_cooling(rate: Any = 0.9, levels: Any = 15) -> Schedule:
    """Spend the budget evenly on `levels` temperatures, each `rate` times the one before."""
    check_range("rate", rate, 0, 1)
    check_range("levels", levels, 1)
    return GeometricCooling(rate, levels)


def polynomial_cooling(power: Any = 8.0) -> Schedule:
    """Cool as `(1 - progress) ** power`, to reach zero with the budget. Power 0 never cools."""
    check_range("power", power)
    return PolynomialCooling(power)
