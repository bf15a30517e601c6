"""CMA-ES (Hansen and Ostermeier, 2001) with active updates, and restarts that grow the population.

It adapts a factor of the covariance matrix directly, as Beyer and Sendhoff (2017) do, so it needs
no matrix decomposition. The covariance's learning rates follow Akimoto and Hansen (2020), whose
formulas also cover a diagonal covariance.

A generation is one or more batches of a fixed size. Each batch is ranked by itself, and the update
averages over the batches. The population can therefore grow while every array keeps its shape.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxheur.checks import check_count, check_range
from jaxheur.lanes import largest_in_batch, matmul
from jaxheur.search.coordinates import Coordinates
from jaxheur.search.optimizer import PopulationOptimizer, select
from jaxheur.search.problem import Problem, index_below
from jaxheur.search.variation import fractions, gaussian, stray
from jaxheur.space import Point
from jaxheur.values import frozen, static

# A step size is a standard deviation as a fraction of a gene's span.
_GLOBAL_STEP_SIZE = 0.2
_MAX_STEP_SIZE = 1 / 3  # Reflection makes a wider distribution uniform, which cannot adapt.
_MIN_PROBE_STEP_SIZE = 1e-5
_MAX_FULL_DIMENSION = 100
_RANK_MU_SCALE = 1.5  # on the published learning rate, tuned on instances 1 to 5 of BBOB
_POOL_SIZE = 16  # generations whose best choices are sampled
_MUTATION_RATE = 0.4  # expected number of redrawn choices in a point
_FLAT_STALL_WEIGHT = 4  # of a generation whose losses are equal, towards a restart
_MIN_GAP_FRACTION = 1e-3  # of a run's distance from the best loss, that counts as progress


class Distribution(NamedTuple):
    """A sample is `mean + deviations * (factor @ noise)`, with standard normal noise."""

    mean: Array
    deviations: Array  # They include the global step size, often called sigma.
    factor: Array  # with rows of unit length; a vector if the covariance is diagonal
    step_path: Array  # Both evolution paths are in the coordinates of the noise.
    covariance_path: Array
    choice_pool: Array  # the best choices of the latest generations, newest first


class Generation(NamedTuple):
    """Sums and minima over the batches that the current generation has evaluated."""

    batch_index: Array
    mean_noise: Array  # This mean and the next are weighted by rank.
    mean_offset: Array
    factor_gradient: Array  # the rank-mu update of the factor
    best_choices: Array
    best_loss: Array
    median_loss: Array  # the mean of the batches' medians


class RunProgress(NamedTuple):
    """What decides when the current run ends, and the population of the next."""

    batch_count: Array  # in each generation
    generation_count: Array
    stall_count: Array  # weighted count of the generations since either reference loss fell
    reference_losses: Array  # the run's best and median loss, when each last fell
    best_loss: Array  # of all runs
    remaining_batches: Array  # in the budget


class CmaState(NamedTuple):
    distribution: Distribution
    generation: Generation
    progress: RunProgress
    noise: Array  # of the batch that awaits its losses
    directions: Array  # `factor @ noise`
    offsets: Array  # from the mean


class LearningRates(NamedTuple):
    """The parameters of the update, with their usual symbols."""

    selection_mass: Array  # mu_eff
    step_path: Array  # c_sigma
    damping: Array  # d_sigma
    covariance_path: Array  # c_c
    rank_one: Array  # c_1
    rank_mu: Array  # c_mu
    negative_weight: Array  # minus the sum of the negative weights


@frozen
class CmaEs(PopulationOptimizer):
    step_size: Any
    population_growth: Any
    population: int | None = static()
    diagonal: bool | None = static()

    def size(self, problem: Problem) -> int:
        return self.population or 4 + int(3 * math.log(problem.reals + problem.choices))

    def steps(self, problem: Problem) -> int:
        problem.refuse_permutations("cma_es")
        return super().steps(problem)

    def sample_initial_batch(self, key: Array, problem: Problem) -> Point:
        """Random points, or the start followed by its neighbours at increasing distances."""
        size, start = self.size(problem), problem.start
        if start is None:
            return problem.sample(key, size)
        coordinates, step_sizes = Coordinates(problem), self._get_probe_step_sizes(problem)
        centre = coordinates.encode(start)
        normal, mutations = fractions(key, size, [len(centre), problem.choices], problem)
        offsets = step_sizes[:, None] * coordinates.get_scale(centre)[None] * gaussian(normal)
        choices = _perturb_choices(start.choices, mutations, step_sizes[:, None], problem)
        probes = coordinates.decode(centre[None] + offsets, choices)
        return jax.tree.map(lambda batch, first: batch.at[0].set(first), probes, start)

    def begin(self, key: Array, points: Point, losses: Array, problem: Problem) -> CmaState:
        coordinates, size = Coordinates(problem), len(losses)
        vectors, best = coordinates.encode(points), jnp.argmin(losses)
        if problem.start is None:
            weights = jnp.asarray(_compute_weights(size)[0], problem.dtype)[_rank_losses(losses)]
            mean = jnp.where(coordinates.is_bounded, matmul(weights, vectors), vectors[best])
            step_size = _GLOBAL_STEP_SIZE if self.step_size is None else self.step_size
        else:
            # The longest step that did no harm. The shortest steps measure the loss's noise.
            is_harmless = losses <= jnp.max(losses[:3])
            mean = vectors[best]
            step_size = jnp.max(self._get_probe_step_sizes(problem), where=is_harmless, initial=0)
        mutations = jax.random.uniform(key, (_POOL_SIZE, problem.choices), problem.dtype)
        pool = _perturb_choices(points.choices[best], mutations, step_size, problem)
        distribution = self._create_distribution(mean, step_size, pool, problem)
        progress = _start_run(1, jnp.full_like(losses[0], jnp.inf), self.steps(problem))
        batch = [jnp.zeros_like(vectors)] * 3
        return CmaState(distribution, _start_generation(distribution), progress, *batch)

    def ask(self, key: Array, state: CmaState, problem: Problem) -> tuple[CmaState, Point]:
        mean, deviations, factor, _, _, choice_pool = state.distribution
        # Float32 is fine enough for noise, and several times faster to draw than float64.
        size, gene_count = self.size(problem), len(mean) + problem.choices
        draws = jax.random.uniform(key, (size * (gene_count + problem.choices),), jnp.float32)
        normal, picks, mutations = jnp.split(draws, [size * len(mean), size * gene_count])
        noise, picks, mutations = (
            flat.astype(problem.dtype).reshape(size, -1)
            for flat in (gaussian(normal), picks, mutations)
        )
        directions = _apply_factor(factor, noise)
        choices = jnp.take_along_axis(choice_pool, index_below(_POOL_SIZE, picks), axis=0)
        choices = stray(choices, mutations, _MUTATION_RATE, problem)
        coordinates = Coordinates(problem)
        offsets = coordinates.round_integers(mean, deviations[None] * directions, picks)
        points = coordinates.decode(mean[None] + offsets, choices)
        return state._replace(noise=noise, directions=directions, offsets=offsets), points

    def tell(
        self, key: Array, state: CmaState, points: Point, losses: Array, problem: Problem
    ) -> CmaState:
        distribution, progress = state.distribution, state.progress
        rates = _compute_rates(distribution.factor, len(losses), progress.batch_count)
        generation = _add_batch(state, points.choices, losses, rates)
        progress = progress._replace(remaining_batches=progress.remaining_batches - 1)
        updated = _update_distribution(distribution, generation, rates, problem)
        distribution, generation, progress = select(
            generation.batch_index == progress.batch_count,
            (updated, _start_generation(updated), _update_progress(progress, generation)),
            (distribution, generation, progress),
        )
        state = state._replace(distribution=distribution, generation=generation, progress=progress)

        gene_count = problem.reals + problem.choices
        stall_limit = 40 + 120 * gene_count // (len(losses) * progress.batch_count)
        has_failed = (progress.generation_count > 0) & (progress.reference_losses[0] == jnp.inf)
        has_ended = (progress.stall_count > stall_limit) | has_failed
        # A real branch even under `vmap`, so that the usual step does not pay for a restart.
        return lax.cond(
            largest_in_batch(has_ended),
            lambda: select(has_ended, self._restart(key, state, has_failed, problem), state),
            lambda: state,
        )

    def _restart(
        self, key: Array, state: CmaState, has_failed: Array, problem: Problem
    ) -> CmaState:
        """A new run from a random point, with a larger population (Auger and Hansen, 2005)."""
        coordinates, progress = Coordinates(problem), state.progress
        points = problem.sample(key, _POOL_SIZE)
        mean = coordinates.encode(points)[0]
        # Unbounded genes keep the distance that they have travelled.
        previous = state.distribution.mean
        nearby = previous + _GLOBAL_STEP_SIZE * coordinates.get_scale(previous) * state.noise[0]
        mean = jnp.where(coordinates.is_bounded, mean, nearby)
        distribution = self._create_distribution(mean, _GLOBAL_STEP_SIZE, points.choices, problem)
        growth = jnp.where(has_failed, 1, jnp.asarray(self.population_growth, problem.dtype))
        # The rest of the budget must cover as many generations as the last run took.
        batch_count = jnp.clip(
            progress.remaining_batches // jnp.maximum(progress.generation_count, 1),
            1,
            jnp.ceil(growth * progress.batch_count.astype(problem.dtype)).astype(jnp.int32),
        )
        progress = _start_run(batch_count, progress.best_loss, progress.remaining_batches)
        return state._replace(distribution=distribution, progress=progress)

    def _create_distribution(
        self, mean: Array, step_size: Any, choice_pool: Array, problem: Problem
    ) -> Distribution:
        is_diagonal = len(mean) > _MAX_FULL_DIMENSION if self.diagonal is None else self.diagonal
        factor = jnp.ones_like(mean) if is_diagonal else jnp.eye(len(mean), dtype=mean.dtype)
        scale = Coordinates(problem).get_scale(mean)
        deviations, path = jnp.asarray(step_size, mean.dtype) * scale, jnp.zeros_like(mean)
        return Distribution(mean, deviations, factor, path, path, choice_pool)

    def _get_probe_step_sizes(self, problem: Problem) -> Array:
        """The step size of each point in the first batch of a search with a start."""
        if self.step_size is not None:
            return jnp.full(self.size(problem), self.step_size, problem.dtype)
        step_sizes = np.geomspace(_MIN_PROBE_STEP_SIZE, _GLOBAL_STEP_SIZE, self.size(problem) - 1)
        return jnp.asarray(np.append(0, step_sizes), problem.dtype)


def _compute_weights(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights by rank for the better half of a batch and for the worse half. Each sums to 1."""
    weights = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
    positive, negative = np.maximum(weights, 0), np.maximum(-weights, 0)
    return positive / positive.sum(), negative / negative.sum()


def _compute_rates(factor: Array, batch_size: int, batch_count: Array) -> LearningRates:
    dimension, count = max(len(factor), 1), batch_count.astype(factor.dtype)
    population = count * batch_size
    mass = count / float(np.sum(_compute_weights(batch_size)[0] ** 2))
    parameters_per_gene = (dimension + 1) / 2 if factor.ndim == 2 else 1
    step_path = (mass + 2) / (dimension + mass + 5)
    # The usual damping adds `step_path` too, which costs a tenth more evaluations on a sphere.
    damping = 1 + 2 * jnp.maximum(jnp.sqrt((mass - 1) / (dimension + 1)) - 1, 0)
    rank_one = 1 / (2 * (parameters_per_gene + 1) * (dimension + 1) ** 0.75 + mass / 2)
    rank_mu = rank_one * (mass + 1 / mass - 2 + population / (2 * population + 10))
    rank_mu = jnp.minimum(_RANK_MU_SCALE * rank_mu, 1 - rank_one)
    # The second limit keeps the covariance positive definite.
    negative_weight = jnp.minimum(
        1 + rank_one / rank_mu, (1 - rank_one - rank_mu) / (dimension * rank_mu)
    )
    covariance_path = jnp.minimum(jnp.sqrt(mass * rank_one), 1)
    return LearningRates(
        mass,
        step_path,
        damping,
        covariance_path,
        rank_one,
        rank_mu,
        negative_weight,
    )


def _start_generation(distribution: Distribution) -> Generation:
    zero = jnp.zeros((), distribution.mean.dtype)
    vector = jnp.zeros_like(distribution.mean)
    return Generation(
        batch_index=jnp.zeros((), jnp.int32),
        mean_noise=vector,
        mean_offset=vector,
        factor_gradient=jnp.zeros_like(distribution.factor),
        best_choices=distribution.choice_pool[0],
        best_loss=zero + jnp.inf,
        median_loss=zero,
    )


def _add_batch(state: CmaState, choices: Array, losses: Array, rates: LearningRates) -> Generation:
    """The generation with one more batch."""
    distribution, generation, progress, noise, directions, offsets = state
    ranks, count = _rank_losses(losses), progress.batch_count.astype(noise.dtype)
    positive, negative = (
        jnp.asarray(weights, noise.dtype)[ranks] / count for weights in _compute_weights(len(ranks))
    )
    # A bad sample counts by its direction alone, which limits how much variance it removes.
    squared_norms = jnp.maximum(jnp.sum(noise**2, axis=1), jnp.finfo(noise.dtype).eps)
    weights = positive - rates.negative_weight * negative * noise.shape[1] / squared_norms
    gradient = _sum_outer_products(weights[:, None] * directions, noise, distribution.factor)
    best = jnp.argmin(losses)
    return Generation(
        generation.batch_index + 1,
        generation.mean_noise + matmul(positive, noise),
        generation.mean_offset + matmul(positive, offsets),
        generation.factor_gradient + gradient,
        jnp.where(losses[best] < generation.best_loss, choices[best], generation.best_choices),
        jnp.minimum(losses[best], generation.best_loss),
        generation.median_loss + jnp.sum(losses, where=ranks == len(ranks) // 2) / count,
    )


def _update_distribution(
    distribution: Distribution, generation: Generation, rates: LearningRates, problem: Problem
) -> Distribution:
    """The distribution of the next generation."""
    mean, deviations, factor, step_path, covariance_path, choice_pool = distribution
    coordinates, dimension = Coordinates(problem), max(len(mean), 1)

    def extend_path(path: Array, rate: Array, step: Array) -> Array:
        return (1 - rate) * path + jnp.sqrt(rate * (2 - rate) * rates.selection_mass) * step

    mean += generation.mean_offset

    # Cumulative step-size adaptation compares the path's length with that of a random walk.
    step_path = extend_path(step_path, rates.step_path, generation.mean_noise)
    expected_length = math.sqrt(dimension) * (1 - 1 / (4 * dimension) + 1 / (21 * dimension**2))
    length_ratio = jnp.linalg.norm(step_path) / expected_length
    deviations *= jnp.exp(jnp.minimum(rates.step_path / rates.damping * (length_ratio - 1), 1))

    # While the step size is far too small, its growth must not stretch the covariance too.
    step = jnp.where(length_ratio < 1.4 + 2 / (dimension + 1), generation.mean_noise, 0)
    covariance_path = extend_path(covariance_path, rates.covariance_path, step)

    # To first order, the factor changes by half as much as the covariance.
    path = covariance_path[None]
    rank_one = _sum_outer_products(_apply_factor(factor, path), path, factor) - factor
    rank_mu = generation.factor_gradient - (1 - rates.negative_weight) * factor
    factor += (rates.rank_one * rank_one + rates.rank_mu * rank_mu) / 2

    # Moving each row's length into `deviations` lets each gene have its own limits.
    lengths = jnp.linalg.norm(factor, axis=1) if factor.ndim == 2 else abs(factor)
    reflected = coordinates.reflect(mean)
    # A gene with no bounds is limited only against overflow, since it may have far to travel.
    max_deviations = jnp.maximum(
        _MAX_STEP_SIZE * coordinates.get_scale(reflected),
        jnp.where(coordinates.is_bounded, 0, jnp.finfo(mean.dtype).max ** 0.5),
    )
    deviations = jnp.clip(deviations * lengths, coordinates.min_deviations, max_deviations)
    # Where the mean is reflected, the distribution is reflected with it.
    divisors = jnp.where(reflected == mean, lengths, -lengths)
    factor /= divisors[:, None] if factor.ndim == 2 else divisors

    choice_pool = jnp.concatenate([generation.best_choices[None], choice_pool[:-1]])
    return Distribution(reflected, deviations, factor, step_path, covariance_path, choice_pool)


def _start_run(batch_count: Any, best_loss: Array, remaining_batches: Any) -> RunProgress:
    zero, no_losses = jnp.zeros((), jnp.int32), jnp.full(2, jnp.inf, best_loss.dtype)
    return RunProgress(
        zero + batch_count, zero, zero, no_losses, best_loss, zero + remaining_batches
    )


def _update_progress(progress: RunProgress, generation: Generation) -> RunProgress:
    """Count a generation. The test of progress depends on neither the loss's unit nor its offset.

    A run that is converging to a worse minimum than an earlier run's ends without polishing it.
    """
    losses = jnp.stack([generation.best_loss, generation.median_loss])
    best_loss = jnp.minimum(progress.best_loss, generation.best_loss)
    rounding = 4 * jnp.finfo(losses.dtype).eps * abs(losses)
    tolerance = rounding + _MIN_GAP_FRACTION * (generation.best_loss - best_loss)
    has_fallen = losses + tolerance < progress.reference_losses
    # While the losses still differ, the run may be adapting its covariance instead of converged.
    is_flat = generation.median_loss <= generation.best_loss + tolerance[0]
    stall_count = progress.stall_count + jnp.where(is_flat, _FLAT_STALL_WEIGHT, 1)
    return progress._replace(
        generation_count=progress.generation_count + 1,
        stall_count=jnp.where(has_fallen.any(), 0, stall_count),
        reference_losses=jnp.where(has_fallen, losses, progress.reference_losses),
        best_loss=best_loss,
    )


def _perturb_choices(choices: Array, mutations: Array, step_size: Any, problem: Problem) -> Array:
    """Copies of `choices`. The fraction that is redrawn reaches 1 at the global step size."""
    draws = mutations * _GLOBAL_STEP_SIZE / jnp.asarray(step_size, mutations.dtype)
    return jnp.where(draws < 1, index_below(problem.options[None], draws), choices[None])


def _rank_losses(losses: Array) -> Array:
    """The rank of each loss, from 0. Of equal losses, the earlier one has the lower rank."""
    if len(losses) > 64:
        return jnp.argsort(jnp.argsort(losses))
    # For a small batch, comparing all pairs is several times faster than XLA's sort.
    is_earlier = np.tri(len(losses), k=-1, dtype=bool)
    precedes = jnp.where(
        is_earlier, losses[None] <= losses[:, None], losses[None] < losses[:, None]
    )
    return jnp.sum(precedes, axis=1, dtype=jnp.int32)


def _apply_factor(factor: Array, rows: Array) -> Array:
    return matmul(rows, factor.T) if factor.ndim == 2 else rows * factor[None]


def _sum_outer_products(left: Array, right: Array, factor: Array) -> Array:
    """The sum over pairs of rows, or only its diagonal if `factor` is diagonal."""
    return matmul(left.T, right) if factor.ndim == 2 else jnp.sum(left * right, axis=0)


def cma_es(
    population: int | None = None,
    step_size: Any = None,
    diagonal: bool | None = None,
    population_growth: Any = 2.0,
) -> PopulationOptimizer:
    """The covariance matrix adaptation evolution strategy, with bounds and restarts.

    Args:
        population: the points in each batch, and in each generation of the first run.
            By default it is `4 + floor(3 * ln(genes))`.
        step_size: the first run's initial standard deviation, as a fraction of each gene's span.
            By default it is measured around the `start`, or is 0.2 if there is none.
        diagonal: adapt one variance for each gene and no correlations, in linear time and memory.
            By default this holds above 100 genes.
        population_growth: the factor by which each restart grows the population.
    """
    if population is not None:
        check_count("population", population, least=4)
    if step_size is not None:
        check_range("step_size", step_size, 1e-20, 1)
    if diagonal is not None and not isinstance(diagonal, bool):
        raise ValueError(f"diagonal must be True, False or None, not {diagonal!r}")
    check_range("population_growth", population_growth, 1, 100)
    return CmaEs(step_size, population_growth, population, diagonal)
