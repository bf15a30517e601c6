"""Evaluating a graph's nodes on scaled values.

NumPy arrays are evaluated in NumPy, which needs no compilation, and all others in JAX.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.fusion.transform import fuse_function
from jaxheur.lanes import matmul
from jaxheur.models.delay_line import delay_inputs
from jaxheur.models.graph import CONSTANT, INPUT, OUTPUT, STATE, STATE_CHANGE, Node, Nodes
from jaxheur.nets.activation_dispatch import activate
from jaxheur.nets.activations import ACTIVATIONS

# Each activation is defined in ONNX operators too, so NumPy needs only the operators.
_NUMPY_OPERATORS = SimpleNamespace(
    Abs=np.abs,
    Clip=lambda v, low, high: np.minimum(np.maximum(v, low), high),
    Exp=np.exp,
    Mul=np.multiply,
    Neg=np.negative,
    Relu=lambda v: np.maximum(v, 0),
    Sigmoid=lambda v: 1 / (1 + np.exp(-v)),
    Sign=np.sign,
    Sin=np.sin,
    Softplus=lambda v: np.logaddexp(v, 0),
    Sub=np.subtract,
    Tanh=np.tanh,
)


class DynamicState(NamedTuple):
    """All that a dynamic model keeps between samples."""

    x: Any  # the network's states
    past: Any  # (longest delay, inputs): the last scaled inputs, oldest first


def evaluate_nodes[A: (np.ndarray, Array)](nodes: Nodes, x: A, u: A) -> tuple[A, A]:
    """The next state and the outputs, from the state and the delayed inputs.

    Each is a vector, or a matrix with a column for each sample, so that samples vectorize.
    """
    if isinstance(u, np.ndarray):
        with np.errstate(all="ignore"):  # An overflow shows in the outputs, as it does in JAX.
            return _evaluate(_apply_in_numpy, nodes, x, u)
    return _evaluate_in_jax(cast_leaves(nodes, u.dtype), x, u)


@functools.partial(jax.jit, static_argnums=1)
@fuse_function
def simulate_nodes(
    nodes: Nodes, delays: tuple[int, ...], state: DynamicState, inputs: Array
) -> Array:
    """The outputs of a free run over `inputs`, of shape (samples, inputs)."""
    delayed, _ = delay_inputs(delays, state.past, inputs)
    return jax.lax.scan(functools.partial(evaluate_nodes, nodes), state.x, delayed)[1]


@contextlib.contextmanager
def use_float64() -> Iterator[None]:
    """Give concrete values float64 in JAX, and keep them concrete inside a caller's `jit`."""
    with jax.enable_x64(), jax.core.eval_context():
        yield


def cast_leaves[T](tree: T, dtype: np.dtype) -> T:
    """A copy in `dtype`. Pass a model's arrays to JAX only through this.

    JAX caches the conversion of a NumPy array by its identity, so a call fails if it gets an array
    that an earlier call used in the other precision.
    """
    return jax.tree.map(lambda leaf: leaf.astype(dtype), tree)


def pad_rows(values: np.ndarray, min_rows: int, fill_value: float) -> np.ndarray:
    """Pad to a power of two, so that calls of different lengths share compiled programs."""
    row_count = max(min_rows, 1 << (len(values) - 1).bit_length())
    return np.pad(values, [(0, row_count - len(values)), (0, 0)], constant_values=fill_value)


def _evaluate[A: (np.ndarray, Array)](
    apply_node: Callable[..., Any], nodes: Nodes, x: A, u: A
) -> tuple[A, A]:
    xp = u.__array_namespace__()
    signals = {CONSTANT: xp.ones((1, *u.shape[1:]), u.dtype), STATE: x, INPUT: u}
    for node in nodes:
        sources = xp.concatenate([signals[name] for name, _ in node.sources])
        signals[node.name] = apply_node(node, sources)
    return x + signals.get(STATE_CHANGE, 0), signals[OUTPUT]


def _apply_in_numpy(node: Node, sources: np.ndarray) -> np.ndarray:
    values: Any = node.matrix @ sources
    for name, rows in node.activation_groups:
        if name != "linear":
            values[rows] = ACTIVATIONS[name].onnx(_NUMPY_OPERATORS, values[rows])
    return values


def _apply_in_jax(node: Node, sources: Array) -> Array:
    matrix = jnp.asarray(node.matrix)
    if sources.ndim == 1:  # In a scan, XLA runs this form several times faster than slices.
        names, genes = np.unique(node.activations, return_inverse=True)
        return activate(tuple(names.tolist()), genes.astype(np.int32), matmul(sources, matrix.T))
    sums = matmul(matrix, sources)
    return jnp.concatenate([activate((name,), None, sums[i]) for name, i in node.activation_groups])


_evaluate_in_jax = jax.jit(functools.partial(_evaluate, _apply_in_jax))
