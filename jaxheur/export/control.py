"""Models as python-control systems, whose state is one vector that is zero at the start."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxheur.extras import require
from jaxheur.models.columns import Columns, scale_values, unscale_values
from jaxheur.models.data import TableLike, as_row, select_columns
from jaxheur.models.delay_line import index_flat_state, route_flat_state
from jaxheur.models.graph import Graph
from jaxheur.models.model import Model
from jaxheur.models.simulation import DynamicState, cast_leaves, evaluate_nodes, use_float64

if TYPE_CHECKING:
    from control import NonlinearIOSystem, StateSpace

_MAX_SETTLING_STEPS = 20_000  # before Newton's method takes over
_STEADY_TOLERANCE = 1e-10  # the largest change of a scaled state in one step


def to_control(model: Model) -> NonlinearIOSystem:
    """The model as a `control.NonlinearIOSystem`, in the user's units.

    The state is the network's, then the scaled inputs that are waiting out their dead time.
    Each is measured from the model's start, so a state of zeros starts as `predict` does.
    """
    control, graph = require("control", extra="control"), model.graph

    def step(state: ArrayLike, inputs: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        return _step_flat_state(graph, _to_vector(state), _to_vector(inputs))

    return control.nlsys(
        (lambda _time, state, inputs, _params: step(state, inputs)[0]) if graph.has_state else None,
        lambda _time, state, inputs, _params: step(state, inputs)[1],
        states=_count_flat_states(graph) or None,
        **_describe_system(graph),
    )


def linearize(
    model: Model, inputs: TableLike, state: DynamicState | ArrayLike | None = None
) -> StateSpace:
    """A `control.StateSpace` for small changes about an operating point, by exact derivatives.

    Args:
        inputs: one value for each input, in order or by name.
        state: a state from `model.step`, `model.initial_state` or `to_control(model)`. By default,
            the steady state at these inputs.
    """
    control = require("control", extra="control")
    values = select_columns(model.inputs, as_row(inputs), "input")[0]
    graph = cast_leaves(model.graph, values.dtype)
    with use_float64():
        vector = _find_steady_state(graph, values) if state is None else _flatten(graph, state)
        matrices = [
            np.array(m) for m in jax.tree.leaves(_differentiate_step(graph, vector, values))
        ]
    if not all(np.isfinite(matrix).all() for matrix in matrices):
        raise ValueError("the model has no finite derivative at this operating point")
    return control.ss(*matrices, **_describe_system(graph))


def _step_flat_state[A: (np.ndarray, Array)](graph: Graph, state: A, inputs: A) -> tuple[A, A]:
    """The next state and the outputs."""
    concatenate, size = inputs.__array_namespace__().concatenate, graph.state_count
    history = concatenate([scale_values(graph.inputs, inputs) - graph.start_input, state[size:]])
    delayed, next_past = (history[indices] for indices in route_flat_state(graph.delays))
    x, y = evaluate_nodes(
        graph.nodes, state[:size] + graph.start_state, delayed + graph.start_input
    )
    return concatenate([x - graph.start_state, next_past]), unscale_values(graph.outputs, y)


# The graph is an argument, so each model compiles once for all operating points.
_differentiate_step = jax.jit(jax.jacfwd(_step_flat_state, argnums=(1, 2)))


@jax.jit
def _settle_state(graph: Graph, state: Array, inputs: Array) -> Array:
    def is_moving(carry: tuple[int, Array, Array]) -> Array:
        count, previous, state = carry
        return (count < _MAX_SETTLING_STEPS) & (abs(state - previous).max() > _STEADY_TOLERANCE)

    def advance(carry: tuple[int, Array, Array]) -> tuple[int, Array, Array]:
        count, _, state = carry
        return count + 1, state, _step_flat_state(graph, state, inputs)[0]

    return jax.lax.while_loop(is_moving, advance, (0, state + jnp.inf, state))[2]


def _find_steady_state(graph: Graph, inputs: np.ndarray) -> np.ndarray:
    """Of several, the one that the model settles at. It may have no stable one."""
    start = np.zeros(_count_flat_states(graph))
    if not len(start):
        return start
    from scipy.optimize import root

    def compute_change(state: np.ndarray) -> np.ndarray:
        return _step_flat_state(graph, state, inputs)[0] - state

    def compute_jacobian(state: np.ndarray) -> np.ndarray:
        return np.array(_differentiate_step(graph, state, inputs)[0][0]) - np.eye(len(state))

    for guess in np.array(_settle_state(graph, start, inputs)), start:
        if np.isfinite(guess).all():
            state = root(compute_change, guess, jac=compute_jacobian, tol=1e-14).x
            # A state so large that its changes round away is not steady.
            if np.all(abs(compute_change(state)) + np.spacing(abs(state)) < _STEADY_TOLERANCE):
                return state
    raise ValueError(
        "found no steady state at these inputs, as happens with an integrator: "
        "give the state of the operating point too"
    )


def _flatten(graph: Graph, state: DynamicState | ArrayLike) -> np.ndarray:
    if isinstance(state, DynamicState):
        shapes = [np.shape(part) for part in state]
        expected = [(graph.state_count,), (max(graph.delays), len(graph.inputs))]
        if shapes != expected:
            raise ValueError(f"state has shapes {shapes}, but this model's has {expected}")
        past = (np.asarray(state.past) - graph.start_input)[index_flat_state(graph.delays)]
        return np.concatenate([np.asarray(state.x) - graph.start_state, past])
    if (size := np.size(state)) != (expected_size := _count_flat_states(graph)):
        raise ValueError(f"the state has {size} values, but the system needs {expected_size}")
    return _to_vector(state)


def _count_flat_states(graph: Graph) -> int:
    return graph.state_count + sum(graph.delays)


def _to_vector(values: ArrayLike) -> np.ndarray:
    return np.array(values, np.float64).ravel()


def _describe_system(graph: Graph) -> dict[str, object]:
    period = (graph.sample_period or True) if graph.has_state else None
    return {
        "inputs": _list_labels(graph.inputs),
        "outputs": _list_labels(graph.outputs),
        "dt": period,
    }


def _list_labels(columns: Columns) -> list[str]:
    """python-control reserves the dot for `system.signal`."""
    labels = [column.name.replace(".", "_") for column in columns]
    has_duplicates = len(set(labels)) < len(labels)
    return [f"{label}_{i}" for i, label in enumerate(labels, 1)] if has_duplicates else labels
