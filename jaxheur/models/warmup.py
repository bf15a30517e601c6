"""Estimating the initial state from the first measured outputs. All values are scaled."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.checks import is_traced
from jaxheur.models.graph import Graph, Nodes
from jaxheur.models.simulation import DynamicState, cast_leaves, simulate_nodes
from jaxheur.search.levenberg_marquardt import levenberg_marquardt
from jaxheur.search.loop import minimize
from jaxheur.space import space_like

_START_COUNT = 8  # A nonlinear model may explain the warm-up in several ways.
_STEPS_PER_START = 30


class Warmup(NamedTuple):
    inputs: np.ndarray | Array
    outputs: np.ndarray | Array  # NaN where there is no measurement
    noise: np.ndarray | Array  # the standard deviation of each output's error
    correlation: np.ndarray | Array  # between that error and the next sample's


def estimate_initial_state(graph: Graph, default: DynamicState, warmup: Warmup) -> DynamicState:
    """The most probable state before the warm-up's first sample."""
    start_count = 1 if all(node.is_linear.all() for node in graph.nodes) else _START_COUNT
    starts = np.tile(np.r_[default.x, default.past.ravel()], (start_count, 1))
    random_states = np.random.default_rng(0).normal(size=(start_count - 1, graph.state_count))
    starts[1:, : graph.state_count] = random_states
    arguments = cast_leaves((graph.nodes, warmup), warmup.inputs.dtype)
    nodes, warmup = jax.device_put(jax.lax.stop_gradient(arguments))
    residuals = functools.partial(_compute_residuals, nodes, graph.delays, warmup)
    solve = _solve_traced if is_traced(warmup) else _solve_on_host
    return _unflatten_state(graph.delays, solve(residuals, starts.astype(warmup.inputs.dtype)))


@functools.partial(jax.jit, static_argnums=1)
def _compute_residuals(
    nodes: Nodes, delays: tuple[int, ...], warmup: Warmup, vector: Array
) -> Array:
    """Residuals whose least squares give the most probable state.

    In training, states and scaled inputs have zero mean and unit variance. That is their prior
    here, so a weakly observable state stays in its usual range.
    """
    is_measured = jnp.isfinite(warmup.outputs)
    outputs = simulate_nodes(nodes, delays, _unflatten_state(delays, vector), warmup.inputs)
    errors = jnp.where(is_measured, outputs - jnp.nan_to_num(warmup.outputs), 0)
    # Whiten the errors, as a first-order autoregression.
    has_previous = is_measured & jnp.roll(is_measured, 1, axis=0).at[0].set(False)
    correlation = has_previous * warmup.correlation[None]
    innovations = (errors - correlation * jnp.roll(errors, 1, 0)) / jnp.sqrt(1 - correlation**2)
    return jnp.concatenate([jnp.ravel(innovations / warmup.noise[None]), vector])


def _unflatten_state(delays: tuple[int, ...], vector: np.ndarray | Array) -> DynamicState:
    state_count = len(vector) - max(delays) * len(delays)
    return DynamicState(vector[:state_count], vector[state_count:].reshape(-1, len(delays)))


def _solve_traced(residuals: Callable[[Array], Array], starts: np.ndarray) -> Array:
    def solve_from(start: Array) -> tuple[Array, Array]:
        problem = jax.random.key(0), residuals, space_like(start), levenberg_marquardt(1e-4)
        result = minimize(*problem, evaluations=4 * _STEPS_PER_START, start=start)
        return result.params, result.loss

    vectors, losses = jax.lax.map(solve_from, starts)
    return vectors[jnp.argmin(losses)]


def _solve_on_host(residuals: Callable[[np.ndarray], Array], starts: np.ndarray) -> np.ndarray:
    """Compiling a search takes longer than SciPy takes to finish this one."""
    from scipy.optimize import least_squares  # Slow to import, and only a warm-up needs it.

    def compute_bounded(vector: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.asarray(residuals(vector)), nan=1e30).clip(-1e30, 1e30)

    results = [least_squares(compute_bounded, x, max_nfev=_STEPS_PER_START) for x in starts]
    return min(results, key=lambda result: result.cost).x
