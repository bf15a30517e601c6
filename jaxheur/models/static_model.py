"""A model of a table: outputs that depend on the same row's inputs only."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.checks import check_count, is_traced
from jaxheur.models.columns import scale_values, unscale_values
from jaxheur.models.data import TableLike, as_row, select_columns
from jaxheur.models.graph import CONSTANT, INPUT, OUTPUT, Graph, Node, Nodes
from jaxheur.models.model import Model, check_array
from jaxheur.models.model_file import Key
from jaxheur.models.simulation import cast_leaves, evaluate_nodes, pad_rows, use_float64
from jaxheur.models.summary import format_neurons
from jaxheur.nets.activation_dispatch import activation_names
from jaxheur.nets.network import as_samples

MAX_LAYERS = 16
MAX_WIDTH = 1024
_CHUNK_ROWS = 1024  # rows at a time, so that memory does not grow with them


@dataclass(frozen=True, eq=False)
class Layer:
    """`activation(weights @ signal + bias)`, with an activation for each neuron."""

    weights: Annotated[np.ndarray, Key("weights")]  # (neurons, signals)
    bias: Annotated[np.ndarray, Key("bias")]
    activations: Annotated[tuple[str, ...], Key("activations")]


@dataclass(frozen=True, eq=False, kw_only=True)
class StaticModel(Model):
    """Dense layers between scaled inputs and scaled outputs. The last layer is the outputs'."""

    kind: ClassVar[str] = "static"

    layers: Annotated[tuple[Layer, ...], Key("layers")]
    front: Annotated[tuple[StaticModel, ...], Key("front")] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("the number of layers", len(self.layers), most=MAX_LAYERS)
        signals = len(self.inputs)
        for number, layer in enumerate(self.layers, 1):
            width = len(layer.activations)
            check_count(f"the width of layer {number}", width, most=MAX_WIDTH)
            activation_names(layer.activations)
            check_array(f"the weight matrix of layer {number}", layer.weights, (width, signals))
            check_array(f"the bias of layer {number}", layer.bias, (width,))
            signals = width
        if signals != len(self.outputs):
            raise ValueError("the last layer does not have one neuron for each output")

    def build_graph(self) -> Graph:
        count = len(self.layers)
        names = ["h"] if count == 2 else [f"h{number}_" for number in range(1, count)]
        nodes = tuple(
            Node(
                name,
                ((CONSTANT, 1), (source, layer.weights.shape[1])),
                np.column_stack([layer.bias, layer.weights]),
                tuple(layer.activations),
            )
            for (source, name), layer in zip(
                pairwise([INPUT, *names, OUTPUT]), self.layers, strict=True
            )
        )
        no_delays, zeros = (0,) * len(self.inputs), np.zeros(len(self.inputs))
        return Graph(self.inputs, self.outputs, nodes, no_delays, zeros[:0], zeros)

    @property
    def activations(self) -> tuple[str, ...]:
        """The activation of each hidden neuron. A row that only copies a value is no neuron."""
        hidden = self.graph.nodes[:-1]
        return tuple(name for n in hidden for name in compress(n.activations, ~n.is_identity))

    @property
    def structure(self) -> str:
        if not self.activations:
            return "linear" if set(self.layers[-1].activations) == {"linear"} else "no hidden layer"
        return format_neurons(self.activations, len(self.layers) - 1)

    def format_details(self) -> list[str]:
        return self.formula().splitlines()

    def predict(self, inputs: TableLike) -> Any:
        """Outputs of shape (rows, outputs), or (outputs,) for one row given as a vector.

        Arrays and data frames give float64 NumPy arrays, with NaN in a row that lacks an input.
        Under `jit`, `vmap` and `grad` the arithmetic has the precision of the traced inputs.
        """
        return self._map_rows(self._compute_outputs, inputs)

    def jacobian(self, inputs: TableLike) -> Any:
        """Each output's derivative by each input, in the user's units: (rows, outputs, inputs)."""
        return self._map_rows(self._compute_jacobians, inputs)

    def _map_rows(self, compute: Callable[[Any], Any], inputs: TableLike) -> Any:
        """Apply `compute`, which takes scaled rows, to inputs in any of the accepted forms."""
        if isinstance(inputs, list | tuple):
            inputs = jnp.asarray(inputs) if is_traced(inputs) else np.asarray(inputs)
        rank = 0 if isinstance(inputs, int | float) else getattr(inputs, "ndim", 2)
        if rank == 0 or (rank == 1 and len(self.inputs) > 1):
            return self._map_rows(compute, as_row(inputs))[0]
        if is_traced(inputs):
            values = as_samples(jnp.asarray(inputs), len(self.inputs))
            return compute(scale_values(self.inputs, values.astype(jnp.result_type(values, float))))
        values = scale_values(self.inputs, select_columns(self.inputs, inputs, "input"))
        chunks = np.split(values, range(_CHUNK_ROWS, len(values), _CHUNK_ROWS))
        results = np.concatenate([compute(rows) for rows in chunks])
        results[np.isnan(values).any(axis=1)] = np.nan
        return results

    def _compute_outputs[A: (np.ndarray, Array)](self, rows: A) -> A:
        return unscale_values(self.outputs, _evaluate_stateless(self.graph.nodes, rows))

    def _compute_jacobians(self, rows: np.ndarray | Array) -> np.ndarray | Array:
        nodes = cast_leaves(self.graph.nodes, rows.dtype)
        scales = np.array([[[y.scale / x.scale for x in self.inputs] for y in self.outputs]])
        if not isinstance(rows, np.ndarray):
            return _differentiate_rows(nodes, rows) * scales.astype(rows.dtype)
        with use_float64():
            jacobians = _differentiate_rows(nodes, pad_rows(rows, _CHUNK_ROWS, 0))
        return np.asarray(jacobians)[: len(rows)] * scales


def _evaluate_stateless[A: (np.ndarray, Array)](nodes: Nodes, inputs: A) -> A:
    return evaluate_nodes(nodes, inputs.T[:0], inputs.T)[1].T


_differentiate_rows = jax.jit(jax.vmap(jax.jacfwd(_evaluate_stateless, 1), (None, 0)))
