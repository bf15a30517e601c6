"""Recognising a loss by its values, which survive changes that only affect rounding."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxheur.search.compilation import jit_cached
from jaxheur.search.keys import search_key
from jaxheur.search.problem import Problem
from jaxheur.space import Point

_RANDOM_COUNT, _ANCHOR_COUNT = 8, 4
_RADII = (0.0, 1e-3, 1e-2, 1e-1)  # of the probes around an anchor, in spans
_BATCH_SIZE = 8  # One size means one compiled program.
_RELATIVE_TOLERANCE = 1e-4
_PERTURBATION_ULPS, _PERTURBATION_COUNT = 16, 8


class Probes(NamedTuple):
    """Points, and the loss at each."""

    reals: np.ndarray
    choices: np.ndarray
    losses: np.ndarray


def measure_probes(problem: Problem, best: Probes) -> Probes:
    """Evaluate random points, and points at and around the best ones.

    A penalty may cover every random point, but a search finds the region where it does not.
    """
    random, span = np.random.default_rng(0), _compute_span(problem)
    layout = jax.device_get(problem.layout)
    low, high, options = layout.low, layout.high, layout.options
    anchors = np.resize(np.argsort(best.losses)[:_ANCHOR_COUNT], _ANCHOR_COUNT)
    anchors = np.concatenate([np.repeat(anchors, len(_RADII)), np.resize(anchors, _RANDOM_COUNT)])
    reals, choices = best.reals[anchors], best.choices[anchors]
    radii = np.concatenate([np.tile(_RADII, _ANCHOR_COUNT), np.ones(_RANDOM_COUNT)])[:, None]
    lower, upper = np.maximum(reals - radii * span, low), np.minimum(reals + radii * span, high)
    reals = np.clip(
        (lower + (upper - lower) * random.random(reals.shape)).astype(low.dtype), low, high
    )
    redrawn = random.integers(options, size=choices.shape).astype(choices.dtype)
    choices = np.where(random.random(choices.shape) < radii, redrawn, choices)
    return Probes(reals, choices, evaluate_points(problem, reals, choices))


def matches_probes(problem: Problem, probes: Probes) -> bool:
    """Whether the loss has the stored values, to within the effect of rounding."""
    losses = evaluate_points(problem, probes.reals, probes.choices)
    differs = ~np.isclose(losses, probes.losses, rtol=_RELATIVE_TOLERANCE, atol=0)
    indices = np.flatnonzero(differs).tolist()
    return all(_is_rounding_error(problem, probes, index) for index in indices)


def evaluate_points(
    problem: Problem, reals: np.ndarray, choices: np.ndarray, seed: int = 0
) -> np.ndarray:
    """The loss at each point. A noisy loss gets the same key for all."""
    indices = np.resize(np.arange(len(reals)), (-(-len(reals) // _BATCH_SIZE), _BATCH_SIZE))
    batches = [(problem, reals[row], choices[row], np.uint32(seed)) for row in indices]
    evaluate = jit_cached(_evaluate_batch, *batches[0])
    return np.concatenate([evaluate(*batch) for batch in batches])[: len(reals)]


def _evaluate_batch(problem: Problem, reals: Array, choices: Array, seed: Array) -> Array:
    key = search_key(jax.random.key(seed))
    return jax.lax.map(lambda point: problem.loss(key, point), Point(reals, choices))


def _is_rounding_error(problem: Problem, probes: Probes, index: int) -> bool:
    """Whether moving one probe by a few units in the last place explains its stored loss.

    Near a zero of the loss, or for an unstable network, that far exceeds any relative tolerance.
    """
    reals, layout = probes.reals[index], problem.layout
    signs = np.random.default_rng(0).choice([-1, 1], (_PERTURBATION_COUNT // 2, len(reals)))
    magnitude = np.maximum(np.abs(reals), np.minimum(_compute_span(problem), 1) / 8)
    steps = _PERTURBATION_ULPS * np.finfo(reals.dtype).eps * magnitude
    perturbed = (reals + np.concatenate([signs, -signs]) * steps).astype(reals.dtype)
    perturbed = np.clip(perturbed, np.asarray(layout.low), np.asarray(layout.high))
    choices = np.tile(probes.choices[index], (len(perturbed), 1))
    losses = evaluate_points(problem, perturbed, choices).astype(float)
    stored, finite = float(probes.losses[index]), losses[np.isfinite(losses)]
    if stored == np.inf or not len(finite):
        return stored in losses
    # The median ignores the jump where a perturbation crosses the edge of a penalty.
    spread = np.median(np.abs(finite - finite[np.argmin(np.abs(finite - stored))]))
    return bool(np.abs(finite - stored).min() <= 4 * spread + _RELATIVE_TOLERANCE * abs(stored))


def _compute_span(problem: Problem) -> np.ndarray:
    """The width of each real gene's bounds, or 2 where that overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        span = np.subtract(np.asarray(problem.layout.high), np.asarray(problem.layout.low))
    return np.where(np.isfinite(span), span, 2)
