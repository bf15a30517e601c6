"""A network's least-squares problem, with the output weights solved for exactly.

This is variable projection (Golub and Pereyra) with Kaufman's Jacobian. What is left to search is
the hidden weights alone, and it takes far fewer steps. Rows run along the last axis.

A hidden weight is `sinh` of its gene. A step then changes a large weight in proportion, and the
penalty on the genes holds small weights down while it lets a neuron that needs it grow steep.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxheur.loops import one_kernel
from jaxheur.nets.activation_dispatch import Names, value_and_slope
from jaxheur.values import frozen, static

MAX_LINKS = 2  # the most other neurons that one neuron reads
MAX_DEPTH = 3  # the longest chain of neurons


class ScaledRows(NamedTuple):
    """Scaled data."""

    inputs: Array  # (inputs + 1, rows), the last all ones
    outputs: Array  # (outputs, rows), zero where missing
    used: Array  # (outputs, rows): 1 for a value to train on, otherwise 0


class Linearisation(NamedTuple):
    """A network near its present genes. Arrays that differ between outputs have that axis first."""

    hessian: Array
    gradient: Array
    values: Array
    signals: Array  # (neurons, genes in each, rows): what each weight multiplies
    sensitivities: Array  # each output's derivative by each neuron's weighted sum
    factor: Array
    weights: Array
    errors: Array
    jacobian: Array
    shared: Array  # the Jacobian in the whitened basis


@frozen
class Projection:
    """The penalised sum of squares of one structure, as a function of the genes.

    Each neuron's genes are for the inputs, the bias and its links, in that order.
    """

    rows: ScaledRows
    activation_indices: (
        Array | np.ndarray
    )  # each neuron's index in `names`; one past the end marks an unused slot
    sources: Array | np.ndarray  # (neurons, MAX_LINKS): the earlier neurons that each one reads
    free: Array | np.ndarray  # 1 for a gene that may change, 0 for a weight that stays at zero
    penalties: Array | np.ndarray  # on the squares of the hidden genes, and of the output weights
    names: Names = static()

    def evaluate_neurons(self, genes: Array) -> tuple[Array, Array]:
        """Each neuron's values and slopes, of shape (neurons, rows)."""
        weights = jnp.sinh(genes)
        preactivations = weights[:, :-MAX_LINKS] @ self.rows.inputs
        return evaluate_cascade(
            self.names,
            self.activation_indices,
            preactivations,
            self.sources,
            weights[:, -MAX_LINKS:],
        )

    def build_basis(self, values: Array) -> Array:
        """What each output's weights multiply: the neurons, and last a constant."""
        return jnp.concatenate([values, self.rows.inputs[-1:]])[None] * self.rows.used[:, None]

    def solve_output_weights(self, basis: Array) -> tuple[Array, Array, Array]:
        """The Cholesky factor of the basis, the best output weights, and their errors."""
        ridge = self.penalties[1] * jnp.eye(basis.shape[1])
        products = (
            compute_inner_products(basis, basis) + ridge[None],
            compute_inner_products(basis, self.rows.outputs[:, None]),
        )
        factor, weights = jax.vmap(_factor_and_solve)(*products)
        return factor, weights, jnp.einsum("kn,knr->kr", weights, basis) - self.rows.outputs

    def compute_residuals(self, genes: Array) -> tuple[Array, Array, Array]:
        _, weights, errors = self.solve_output_weights(
            self.build_basis(self.evaluate_neurons(genes)[0])
        )
        roots = jnp.sqrt(self.penalties)
        return errors, roots[0] * genes, roots[1] * weights

    def linearise(self, genes: Array) -> Linearisation:
        values, slopes = self.evaluate_neurons(genes)
        basis = self.build_basis(values)
        factor, weights, errors = self.solve_output_weights(basis)
        sensitivities = self._backpropagate(genes, slopes, weights[:, :-1, None])
        inputs = jnp.broadcast_to(self.rows.inputs, (len(genes), *self.rows.inputs.shape))
        signals = jnp.concatenate([inputs, values[self.sources]], axis=1)
        tangents = (self.free * jnp.cosh(genes))[:, :, None] * signals
        jacobian = (sensitivities[:, :, None] * tangents[None]).reshape(len(basis), genes.size, -1)
        shared = whiten(factor, compute_inner_products(basis, jacobian))
        # Remove the part of the Jacobian that a change of the output weights can reproduce.
        hessian = compute_inner_products(jacobian, jacobian).sum(axis=0) - jnp.einsum(
            "knp,knq->pq", shared, shared
        )
        hessian += self.penalties[0] * jnp.eye(genes.size)
        gradient = (
            compute_inner_products(jacobian, errors[:, None]).sum(axis=(0, 2))
            + self.penalties[0] * genes.ravel()
        )
        parts = values, signals, sensitivities, factor, weights, errors, jacobian, shared
        return Linearisation(hessian, gradient, *parts)

    def compute_normal_equations(self, genes: Array) -> tuple[Array, Array]:
        return self.linearise(genes)[:2]

    def _backpropagate(self, genes: Array, slopes: Array, weights: Array) -> Array:
        """Backpropagation, for each output in the rows where it is used."""
        reads = self.sources[None] == jnp.arange(len(genes))[:, None, None]
        links = jnp.sum(reads * jnp.sinh(genes[None, :, -MAX_LINKS:]), axis=2)
        slopes = slopes[None] * self.rows.used[:, None]
        sensitivities = slopes * weights
        for _ in range(MAX_DEPTH - 1):
            sensitivities = slopes * (weights + jax.vmap(links.dot)(sensitivities))
        return sensitivities


def compute_inner_products(a: Array, b: Array) -> Array:
    """Inner products along the last axis, for each output."""
    return jnp.einsum("kir,kjr->kij", a, b)


def _factor_and_solve(matrix: Array, right: Array) -> tuple[Array, Array]:
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return factor, cho_solve((factor, True), right)[:, 0]


def whiten(factors: Array, arrays: Array) -> Array:
    """Solve with each output's lower triangular factor."""
    return solve_triangular(factors, arrays, lower=True)


@functools.partial(jax.jit, static_argnums=0)
def evaluate_cascade(
    names: Names, activation_indices: Array, preactivations: Array, sources: Array, links: Array
) -> tuple[Array, Array]:
    """Values and slopes of neurons in turn, each driven by the inputs and by earlier neurons."""
    # One branch for each neuron is several times faster than a mix, which computes them all.
    branches: list[Callable[[Array], tuple[Array, Array]]] = [
        functools.partial(value_and_slope, (name,), None) for name in names
    ]
    branches.append(lambda v: (jnp.zeros_like(v), jnp.zeros_like(v)))

    def evaluate_neuron(values: Array, neuron: tuple[Array, ...]) -> tuple[Array, Array]:
        index, activation_index, preactivation, sources, links = neuron
        for source, link in zip(sources, links, strict=True):
            preactivation += link * lax.dynamic_index_in_dim(values, source, keepdims=False)
        value, slope = lax.switch(activation_index, branches, preactivation)
        return lax.dynamic_update_index_in_dim(values, value, index, 0), slope

    def scan_neurons(
        activation_indices: Array, preactivations: Array, *wiring: Array
    ) -> tuple[Array, Array]:
        neurons = jnp.arange(len(activation_indices)), activation_indices, preactivations, *wiring
        return lax.scan(evaluate_neuron, jnp.zeros_like(preactivations), neurons)

    return one_kernel(scan_neurons)(activation_indices, preactivations, sources, links)
