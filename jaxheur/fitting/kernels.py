"""The two compiled programs of a fit: one trains a network, and one analyses it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxheur.fitting.cross_validation import cross_validate
from jaxheur.fitting.projection import (
    Linearisation,
    Projection,
    compute_inner_products,
    evaluate_cascade,
    whiten,
)
from jaxheur.fitting.settings import FitSettings
from jaxheur.fusion.transform import fuse_function
from jaxheur.search.keys import search_key
from jaxheur.search.levenberg_marquardt import LevenbergMarquardtState, levenberg_marquardt
from jaxheur.search.optimizer import select
from jaxheur.search.problem import LeastSquares, Problem
from jaxheur.space import Real

GENE_BOUND = 8.0  # a weight of about 1,500
SAMPLE_ROWS = 64
_FLOAT32 = float(np.finfo(np.float32).eps)

type _Carry = tuple[LevenbergMarquardtState, Array, Array]  # with the progress rate and the steps

_LOSS = LeastSquares(
    # The projection has kernels of its own, so an attempt to fuse it only costs compile time.
    fuse_function(lambda genes, projection: projection.compute_residuals(genes), backend="jax"),
    lambda genes, projection: projection.compute_normal_equations(genes),
)

_OPTIONS = {
    # Products that are split among threads add up in an order that depends on the cores.
    "xla_cpu_multi_thread_eigen": False,
    "xla_backend_optimization_level": 1,  # compiles a quarter sooner, and runs as fast
}
_compile = functools.partial(jax.jit, compiler_options=_OPTIONS)


@functools.partial(_compile, static_argnums=4)
def train_genes(
    projection: Projection, genes: Array, limits: Array, checkpoint: Array, settings: FitSettings
) -> tuple[Array, Array, Array]:
    """Levenberg-Marquardt, with early stopping. Returns the genes, their loss and a checkpoint.

    `limits` holds the target sum of squares, the minimum relative progress in a step, and the step
    count at which to return. A checkpoint starts with the steps so far, and lets a later call
    continue exactly. The first call takes `create_checkpoint(genes)`.
    """
    target, tolerance, max_steps = limits
    space = Real(-GENE_BOUND, GENE_BOUND, genes.shape)
    problem = Problem.of(_LOSS, space, evaluations=2**30, args=(projection,), start=genes)
    count = problem.functions["residuals"].results.size
    # The more expensive the Jacobian, the more dampings are worth trying on it.
    optimizer = levenberg_marquardt(damping=1e-3, tries=2 if genes.size <= 60 else 3)
    key, decay = search_key(jax.random.key(0)), settings.progress_decay

    def should_continue(carry: _Carry) -> Array:
        state, progress_rate, steps = carry
        in_reach = jnp.log(state.loss * count / target) < settings.progress_horizon * progress_rate
        is_worthwhile = (steps < 4) | (in_reach & (progress_rate > tolerance))
        return is_worthwhile & (steps < max_steps) & jnp.isfinite(state.loss)

    def take_step(carry: _Carry) -> _Carry:
        state, progress_rate, steps = carry
        next_state, _ = optimizer.step(key, state, problem)
        progress = jnp.log(state.loss / next_state.loss)
        return next_state, decay * progress_rate + (1 - decay) * progress, steps + 1

    (steps, progress_rate, loss, damping), column_norms = jnp.split(checkpoint, [4])
    state, _ = optimizer.init(key, problem)
    resumed = state._replace(loss=loss, damping=damping, column_norms=column_norms)
    start = select(steps > 0, resumed, state), progress_rate, steps
    state, progress_rate, steps = lax.while_loop(should_continue, take_step, start)
    scalars = jnp.stack([steps, progress_rate, state.loss, state.damping])
    return problem.params(state.point), state.loss * count, jnp.append(scalars, state.column_norms)


def create_checkpoint(genes: np.ndarray) -> np.ndarray:
    """One flat array, since each argument of a compiled call costs time."""
    return np.zeros(4 + genes.size)


class NeuronPool(NamedTuple):
    """Candidates for a new neuron."""

    activation_indices: np.ndarray
    genes: np.ndarray  # for the inputs, the bias and each present neuron
    targets: np.ndarray  # the neuron that would read it, or -1 for the outputs


class NetworkAnalysis(NamedTuple):
    weights: Array  # (outputs, neurons + 1)
    # Means over the values in use: the squared error, the same under cross-validation, and the
    # leverage. Then the design effect, and the largest error to expect from float32 arithmetic.
    statistics: Array
    saliency: Array  # for each neuron, how much the sum of squares would rise if no output read it
    support: Array  # for each gene, the same if it were zero
    predicted_gains: Array  # for each of the pool, how much the sum of squares would fall with it
    sample: Array  # the neurons' values in the first rows


@_compile
def analyse_network(
    projection: Projection, genes: Array, damping: Array, pool: NeuronPool, fold_rows: Array | None
) -> NetworkAnalysis:
    """Analyse a network, and some candidates for a new neuron, from its linearisation.

    Cross-validation leaves out each row of indices in `fold_rows`, or else one value at a time.
    """
    fit = projection.linearise(genes)
    inputs, _, used = projection.rows
    ridge = (damping + 1e-15) * jnp.trace(fit.hessian) * jnp.eye(genes.size)
    factor = lax.linalg.cholesky(fit.hessian + ridge, symmetrize_input=False)
    inverse = whiten(factor[None], jnp.eye(genes.size)[None])[0]
    # Two orthonormal sets: what the output weights can change, and what the genes add to that.
    basis = whiten(fit.factor, projection.build_basis(fit.values))
    gene_basis = jax.vmap(inverse.dot)(fit.jacobian - jnp.einsum("knp,knr->kpr", fit.shared, basis))
    leverage = jnp.sum(basis**2, axis=1) + jnp.sum(gene_basis**2, axis=1)
    if fold_rows is None:
        left_out, design_effect = jnp.sum((fit.errors / jnp.maximum(1 - leverage, 1e-3)) ** 2), 1.0
    else:
        left_out, design_effect = cross_validate(basis, gene_basis, fit.errors, fold_rows)
    means = jnp.stack([jnp.sum(fit.errors**2), left_out, jnp.sum(leverage)]) / used.sum()

    preactivations = jnp.sinh(pool.genes) @ jnp.concatenate([inputs, fit.values])
    unlinked = jnp.zeros((len(preactivations), 0))
    trials = evaluate_cascade(
        projection.names, pool.activation_indices, preactivations, unlinked, unlinked
    )[0]
    paths = jnp.concatenate([fit.sensitivities, used[:, None]], axis=1)
    trials = trials[None] * paths[:, pool.targets]
    overlap = compute_inner_products(trials, gene_basis)
    residual_norms = (
        (trials**2).sum(2)
        - (compute_inner_products(trials, basis) ** 2).sum(2)
        - (overlap**2).sum(2)
    )
    correlations = compute_inner_products(trials, fit.errors[:, None])[:, :, 0] - overlap @ (
        inverse @ fit.gradient
    )
    predicted_gains = jnp.sum(
        correlations**2 / (jnp.maximum(residual_norms, 0) + projection.penalties[1]), axis=0
    )

    support = genes**2 / jnp.sum(inverse**2, axis=0).reshape(genes.shape)
    statistics = jnp.append(means, jnp.array([design_effect, _estimate_rounding_error(fit, genes)]))
    return NetworkAnalysis(
        fit.weights,
        statistics,
        _compute_saliency(fit),
        support,
        predicted_gains,
        fit.values[:, :SAMPLE_ROWS],
    )


def _compute_saliency(fit: Linearisation) -> Array:
    identity = jnp.broadcast_to(jnp.eye(fit.factor.shape[1]), fit.factor.shape)
    return jnp.sum(fit.weights**2 / jnp.sum(whiten(fit.factor, identity) ** 2, axis=1), axis=0)[:-1]


def _estimate_rounding_error(fit: Linearisation, genes: Array) -> Array:
    """Large terms that cancel, before or after an activation, lose their digits in float32."""
    terms = jnp.sum(abs(jnp.sinh(genes)[:, :, None] * fit.signals), axis=1)
    sizes = abs(fit.weights[:, :-1, None] * fit.values[None]) + abs(fit.sensitivities) * terms[None]
    return _FLOAT32 * jnp.sqrt(jnp.max(jnp.sum(sizes**2, axis=1)))
