"""First points that find the scale on which a `start` can be improved."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.search.permutations import mutate_permutations
from jaxheur.search.problem import Problem
from jaxheur.search.variation import add_rounded, replace_integers
from jaxheur.space import Point

_SMALLEST_RADIUS = 1e-5  # of a real gene's scale


def mask_local_points(count: int) -> np.ndarray:
    """Which of `sample_first_points` lie around the start."""
    return np.arange(count) % 2 == 1


def sample_first_points(key: Array, count: int, problem: Problem) -> Point:
    """`problem.first_points`. With a start, every second one lies around it instead.

    Their distances from it are evenly spaced on a log scale. The other points stay uniform, so
    that a search can leave a poor start.
    """
    points = problem.first_points(key, count)
    if problem.start is None or count < 2:
        return points
    start = jax.tree.map(lambda genes: jnp.broadcast_to(genes[0], genes.shape), points)
    smallest = _SMALLEST_RADIUS if problem.reals else 1 / problem.choices
    radii = smallest ** ((np.arange(count) // 2 + 0.5) / (count // 2))
    radii = jnp.asarray(radii[:, None], problem.dtype)
    shape = count, problem.reals + problem.choices
    fractions = jax.random.uniform(jax.random.fold_in(key, 1), shape, problem.dtype)
    real_fractions, fractions = jnp.split(fractions, [problem.reals], axis=1)

    def move_integers() -> Array:
        step = radii * (2 * fractions - 1) * problem.options[None].astype(problem.dtype)
        return add_rounded(start.choices, step, jnp.full_like(step, 0.5), problem)

    reals = start.reals + radii * (2 * real_fractions - 1) * problem.get_scale(start.reals)
    is_redrawn = fractions < radii
    choices = jnp.where(is_redrawn, points.choices, start.choices)
    local = Point(problem.clip(reals), replace_integers(choices, move_integers, problem))
    local = mutate_permutations(key, local, start, is_redrawn, problem)
    is_local = mask_local_points(count)[:, None]
    return jax.tree.map(lambda near, far: jnp.where(is_local, near, far), local, points)


def estimate_step_fraction(points: Point, losses: Array, problem: Problem) -> Array:
    """The step that suits the start, as a fraction of the real genes' scale, or 1 with no start.

    It is the distance to the best other point of `sample_first_points`: the longest step that
    still descends, or the shortest one if none does.
    """
    if problem.start is None or len(losses) < 2 or not problem.reals:
        return jnp.ones((), problem.dtype)
    start, best = points.reals[0], points.reals[1 + jnp.argmin(losses[1:])]
    scale = problem.get_scale(start)
    distance = jnp.max(jnp.where(scale > 0, abs(best - start) / scale, 0))
    # Equal losses, on a plateau or where the loss fails, give no evidence for a short step.
    is_informative = (losses[1:].min() != losses[0]) & (losses[1:].min() < jnp.inf)
    return jnp.where(is_informative, jnp.clip(distance, _SMALLEST_RADIUS, 1), 1)
