"""Types of the data and the settings that both `identify` and `fit` take."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

type TableLike = ArrayLike | Mapping[str, ArrayLike]  # A data frame is an `ArrayLike`.
type NamedWeights = tuple[tuple[str, float], ...]  # mutations' names and relative frequencies
