"""Unbounded coordinates for real and integer genes, so that a normal distribution can search them.

A coordinate equals its real gene except near a bound, where the map is a parabola whose vertex
lies on the bound. Beyond the vertex it is reflected. An optimum on a bound is then a smooth
minimum, where clipping would leave a plateau, and the interior keeps the precision of the dtype.
An integer's coordinate is reflected at its bounds, and rounded.
"""

import dataclasses
from statistics import NormalDist
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.search.problem import Problem
from jaxheur.search.variation import gaussian
from jaxheur.space import Point

_MARGIN_FRACTION = 0.01  # of the span
_INTEGER_MUTATION_RATE = 0.2  # expected number of a sample's integers that noise alone changes


@dataclasses.dataclass(frozen=True)
class Coordinates:
    """The map between points and vectors, which hold the real genes and then the integer ones."""

    problem: Problem

    @property
    def integer_indices(self) -> np.ndarray:
        """The indices of the integer genes among the discrete ones."""
        return np.flatnonzero(self.problem.is_integer)

    @property
    def is_bounded(self) -> Array:
        return self._join(self.problem.is_bounded, True)

    @property
    def min_deviations(self) -> Array:
        """Standard deviations below which a search would only spend evaluations on underflow."""
        return jnp.finfo(self.problem.dtype).eps ** 3 * self._join(self.problem.span, 1)

    def round_integers(self, mean: Array, offsets: Array, fractions: Array) -> Array:
        """Offsets from `mean` that end on integers, from a fraction for each discrete gene.

        Averaging rounded offsets keeps the mean away from the steps between integers. Noise is
        added first, so that integers keep changing. A lower limit on the distribution would
        instead oppose its adaptation, and collapse the real genes that correlate with an integer.
        """
        if not len(self.integer_indices):
            return offsets
        rate = _INTEGER_MUTATION_RATE / len(self.integer_indices)
        deviation = 0.5 / NormalDist().inv_cdf(1 - rate / 2)
        noise = deviation * gaussian(fractions[:, self.integer_indices])
        columns = np.s_[:, self.problem.reals :]
        centre = mean[None][columns]
        return offsets.at[columns].set(jnp.round(centre + offsets[columns] + noise) - centre)

    def get_scale(self, vector: Array) -> Array:
        """The largest useful step from `vector`, along each axis."""
        problem = self.problem
        reals = problem.get_scale(vector[: problem.reals])
        return self._join(reals, problem.options[self.integer_indices])

    def reflect(self, vectors: Array) -> Array:
        """Equivalent coordinates between the two vertices."""
        low, high, margin = self._get_bounds(vectors.shape)
        lowest, highest = low - margin, high + margin
        vectors = jnp.where(vectors < lowest, 2 * lowest - vectors, vectors)
        return jnp.where(vectors > highest, jnp.maximum(2 * highest - vectors, lowest), vectors)

    def decode(self, vectors: Array, choices: Array) -> Point:
        """The population at `vectors`, inside the bounds, with the unordered genes of `choices`."""
        problem, vectors = self.problem, self.reflect(vectors)
        low, high, margin = self._get_bounds(vectors.shape)
        above, below = vectors - (low - margin), high + margin - vectors
        genes = jnp.where(above < 2 * margin, low + above * (above / (4 * margin)), vectors)
        genes = jnp.where(below < 2 * margin, high - below * (below / (4 * margin)), genes)
        if len(self.integer_indices):
            integers = jnp.round(genes[:, problem.reals :]).astype(choices.dtype)
            choices = choices.at[:, self.integer_indices].set(integers)
        return problem.clip_point(Point(genes[:, : problem.reals], choices))

    def encode(self, point: Point) -> Array:
        """The coordinates of a point or a population."""
        genes = self._join(point.reals, point.choices[..., self.integer_indices])
        low, high, margin = self._get_bounds(genes.shape)
        above, below = genes - low, high - genes
        near_low = low + margin * (2 * jnp.sqrt(above / margin) - 1)
        near_high = high - margin * (2 * jnp.sqrt(below / margin) - 1)
        return jnp.where(above < margin, near_low, jnp.where(below < margin, near_high, genes))

    def _get_bounds(self, shape: tuple[int, ...]) -> list[Array]:
        """The lower and upper bounds, and how far the parabola extends on each side of them."""
        problem = self.problem
        low = self._join(problem.low, 0)
        high = self._join(problem.high, problem.options[self.integer_indices] - 1)
        margin = self._join(_MARGIN_FRACTION * problem.span, 0)
        return [jnp.broadcast_to(vector, shape) for vector in (low, high, margin)]

    def _join(self, reals: Array, integers: Any) -> Array:
        shape = (*reals.shape[:-1], len(self.integer_indices))
        integers = jnp.broadcast_to(jnp.asarray(integers).astype(reals.dtype), shape)
        return jnp.concatenate([reals, integers], axis=-1)
