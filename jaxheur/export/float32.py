"""Passes over a graph that prepare it for single precision."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxheur.models.columns import Columns
from jaxheur.models.graph import CONSTANT, INPUT, OUTPUT, STATE, STATE_CHANGE, Graph, Node
from jaxheur.models.model import Model

TOLERANCE = 1e-3  # of a column's standard deviation
MAX_WEIGHTS = 100_000
_SLOW_POLE_DISTANCE = 3e-3  # from 1
_MAX_MAGNITUDE = 1e34  # A float reaches 3e38, and sums and small differences need some margin.


def lower_to_float32(model: Model) -> Graph:
    """The model's graph, rearranged to lose little accuracy when its numbers are rounded."""
    if not isinstance(model, Model):
        raise ValueError(f"only a model from fit, identify or load can be exported, not {model!r}")
    _check_limits(model.graph)
    return _decouple_slow_modes(_round_offsets(model.graph))


def to_float32(values: np.ndarray | float) -> np.ndarray:
    """Without the subnormal numbers that many processors trap on."""
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, 0, values).astype(np.float32)


def collect_resolution_warnings(columns: Columns) -> Iterator[str]:
    """One for each column whose offset leaves a float too few digits for its variation."""
    for column in columns:
        error = float(np.spacing(np.float32(max(abs(column.low), abs(column.high))))) / 2
        if not column.constant and error > TOLERANCE * column.scale:
            yield (
                f"a float rounds {column.name!r} by up to {error:.2g}, which is "
                f"{error / column.scale:.2g} of its standard deviation: "
                f"subtract {column.offset:.7g} from it and train again"
            )


def _round_offsets(graph: Graph) -> Graph:
    """Move the rounding error of each offset into the biases, where it is small.

    The scaling itself stays out of the weights, where the offset would cancel against the signal.
    """
    inputs, input_shift = _round_columns(graph.inputs)
    outputs, output_shift = _round_columns(graph.outputs)

    def shift_bias(node: Node) -> Node:
        bias = node.bias - node.blocks[INPUT] @ input_shift if INPUT in node.blocks else node.bias
        bias = bias + node.is_linear * output_shift if node.name == OUTPUT else bias
        return node.replace_blocks({CONSTANT: bias[:, None]})

    nodes, start_input = tuple(map(shift_bias, graph.nodes)), graph.start_input + input_shift
    return replace(graph, inputs=inputs, outputs=outputs, nodes=nodes, start_input=start_input)


def _round_columns(columns: Columns) -> tuple[Columns, np.ndarray]:
    """The columns with rounded offsets, and how much that adds to their scaled values."""
    rounded = tuple(replace(c, offset=float(to_float32(c.offset))) for c in columns)
    shifts = [(a.offset - b.offset) / a.scale for a, b in zip(columns, rounded, strict=True)]
    return rounded, np.array(shifts)


def _decouple_slow_modes(graph: Graph) -> Graph:
    """Rotate the state, so that no fast mode feeds a slow one.

    Where they share states, rounding the fast modes' large weights moves the slow poles.
    """
    if graph.state_count < 2:
        return graph
    change = graph.get_node(STATE_CHANGE).blocks[STATE]
    if (np.abs(np.linalg.eigvals(change)) >= _SLOW_POLE_DISTANCE).all():
        return graph
    from scipy.linalg import schur

    def is_fast(real: float, imaginary: float) -> bool:
        return abs(complex(real, imaginary)) >= _SLOW_POLE_DISTANCE

    triangular, basis, *_ = schur(change, sort=is_fast)  # pyright: ignore[reportArgumentType]
    identity = np.eye(len(basis))

    def rotate_node(node: Node) -> Node:
        if node.name == STATE_CHANGE:
            # Adding 1 rounds a pole that is within 1e-16 of an integrator to exactly that.
            block = (triangular + identity) - identity
            return replace(node, matrix=basis.T @ node.matrix).replace_blocks({STATE: block})
        blocks = {name: block @ basis for name, block in node.blocks.items() if name == STATE}
        return node.replace_blocks(blocks)

    nodes = tuple(map(rotate_node, graph.nodes))
    return replace(graph, nodes=nodes, start_state=basis.T @ graph.start_state)


def _check_limits(graph: Graph) -> None:
    for column in graph.inputs + graph.outputs:
        sizes = (column.offset, column.low, column.high, column.scale, 1 / column.scale)
        if max(map(abs, sizes)) > _MAX_MAGNITUDE:
            raise ValueError(
                f"the values of {column.name!r} are too large or too small for a float: "
                "train on them in other units"
            )
    matrices = [node.matrix for node in graph.nodes]
    if sum(matrix.size for matrix in matrices) > MAX_WEIGHTS:
        raise ValueError(f"the model is past the limit of {MAX_WEIGHTS:,} weights for an export")
    if any(
        (abs(a) > _MAX_MAGNITUDE).any() for a in (*matrices, graph.start_state, graph.start_input)
    ):
        raise ValueError("the model has a weight that is too large for a float")
