"""A model's inputs and outputs: their names, their scaling and the range seen in training."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from jax import Array

from jaxheur.models.labels import Label
from jaxheur.models.model_file import Key


@dataclass(frozen=True)
class Column:
    """An input or an output. The network sees `(value - offset) / scale`."""

    name: Annotated[str, Key("name")]
    offset: Annotated[float, Key("offset")]
    scale: Annotated[float, Key("scale")]
    low: Annotated[float, Key("low")]  # the range seen in training
    high: Annotated[float, Key("high")]
    # From a file's row of units. A unit in brackets is part of `name`..
    unit: Annotated[str, Key("unit")] = ""

    def __post_init__(self) -> None:
        if not np.isfinite([self.offset, self.scale, self.low, self.high]).all():
            raise ValueError(f"column {self.name!r} has a scaling or range that is not finite")
        if not self.scale > 0:
            raise ValueError(f"the scale of column {self.name!r} must be positive")
        if self.low > self.high:
            raise ValueError(f"the range of column {self.name!r} is reversed")

    @staticmethod
    def from_values(name: str, values: np.ndarray) -> Column:
        """The column that gives these values a mean of 0 and a variance of 1."""
        values = values[~np.isnan(values)]
        if not len(values):
            raise ValueError(f"column {name!r} has no values: they are all missing")
        low, high = float(values.min()) + 0, float(values.max()) + 0  # Adding zero turns -0 to 0.
        size = max(abs(low), abs(high))
        if high - low <= 8 * np.spacing(size):  # Differences this small are rounding.
            return Column(name, low, 1.0, low, low)
        relative = values / size  # The squares of very large or small values would overflow.
        return Column(name, float(relative.mean() * size), float(relative.std() * size), low, high)

    @property
    def label(self) -> Label:
        return Label(self.name, self.unit)

    @property
    def constant(self) -> bool:
        """Whether it never varied in training. Such an input keeps its index, with no weight."""
        return self.low == self.high


Columns = tuple[Column, ...]


def scale_values[A: (np.ndarray, Array)](columns: Columns, values: A) -> A:
    """Values in the user's units, with columns last, as the network sees them."""
    offsets, scales = _stack_scaling(columns, values)
    return (values - offsets) / scales


def unscale_values[A: (np.ndarray, Array)](columns: Columns, values: A) -> A:
    """The network's values, with columns last, in the user's units."""
    offsets, scales = _stack_scaling(columns, values)
    return values * scales + offsets


def _stack_scaling(columns: Columns, values: np.ndarray | Array) -> np.ndarray:
    pairs = np.array([(column.offset, column.scale) for column in columns], values.dtype)
    return pairs.T.reshape(2, *[1] * (values.ndim - 1), len(columns))
