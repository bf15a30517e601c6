"""The compiled inner loop: a free run, and its exact derivatives by forward sensitivities.

The search changes sizes all the time, and each new shape must be compiled. So these programs are
small, networks are padded to a few sizes, and weights are differentiated a fixed tile at a time.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxheur.identification.candidate import MAX_STATES, DynamicCandidate
from jaxheur.lanes import matmul
from jaxheur.loops import one_kernel
from jaxheur.nets.activation_dispatch import Names, list_activations, value_and_slope
from jaxheur.nets.state_space import StateSpace

STATE_SIZES = (2, 4, 6, 8, MAX_STATES)
NEURON_SIZES = (0, 4, 8, 20)  # The largest has room for trial neurons.
TILE = 32


class PaddedNetwork:
    """Where a candidate's weights lie in the smallest compiled network that holds them."""

    def __init__(self, candidate: DynamicCandidate, activation_set: Names) -> None:
        self.state_count, self.neuron_count = candidate.state_count, len(candidate.neurons)
        inputs, outputs = len(candidate.delays), candidate.first_hidden_row - candidate.state_count
        states = next(size for size in STATE_SIZES if size >= self.state_count)
        neurons = next(size for size in NEURON_SIZES if size >= self.neuron_count)
        self.net = StateSpace(inputs, states, neurons, outputs, activation_set)
        self.shape = states + outputs + neurons, states + inputs + 1 + neurons
        self.rows, self.columns = (
            np.r_[: self.state_count, states : states + size - self.state_count]
            for size in candidate.weights.shape
        )
        self._genes = np.zeros(neurons)
        self._genes[: self.neuron_count] = [*map(activation_set.index, candidate.activations)]

    def pack_weights(self, weights: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The weights, the first state and the genes as one array, since each argument costs."""
        packed = np.zeros((self.shape[0] + 2, self.shape[1]))
        packed[self.rows[:, None], self.columns] = weights
        packed[-2, : self.state_count], packed[-1, : len(self._genes)] = start, self._genes
        return packed

    def compute_signals(self, packed: np.ndarray, inputs: Array, run: Array) -> np.ndarray:
        """`[x, u, 1, h]` at each sample."""
        return np.asarray(linearise(self.net, packed, inputs, run)[0])[self.columns].T

    def plan_tiles(
        self, weights: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> list[np.ndarray]:
        """What `compute_sensitivities` needs for these weights, and then for the first state."""
        net, count = self.net, len(rows)
        results = net.states + net.outputs
        rows, columns = self.rows[rows], self.columns[columns]
        # A weight of a neuron acts through the neuron's slope, and then its outgoing weights.
        routes = np.eye(results, self.shape[0])
        padded = self.pack_weights(weights, np.zeros(self.state_count))
        routes[:, results:] = padded[:results, self.shape[1] - net.neurons :]
        slopes = np.where(rows < results, net.states + net.inputs, rows - results + self.shape[1])
        plan = np.zeros(
            (2 * results + 2, -(-(count + self.state_count) // TILE) * TILE), np.float32
        )
        plan[:results, :count], plan[-2, :count], plan[-1, :count] = (
            routes[:, rows],
            slopes,
            columns,
        )
        plan[results : results + self.state_count, count : count + self.state_count] = np.eye(
            self.state_count
        )
        return [plan[:, start : start + TILE] for start in range(0, plan.shape[1], TILE)]

    def estimate_work(self, samples: int, tiles: int = 0) -> float:
        """About how long a core takes for a run, or for that many tiles of its derivatives."""
        net = self.net
        if tiles:
            each = 25 + 2.0 * (net.states + 2) * (net.states + net.outputs)
            return 1e-9 * samples * (tiles * each + 8 * net.neurons) + 7e-5 * (tiles + 1)
        return 1e-9 * samples * (10 + 0.3 * self.shape[0] * self.shape[1] + 18 * net.neurons) + 6e-5


def _unpack_weights(net: StateSpace, packed: Array) -> tuple[dict[str, Array], Array]:
    results, linear = net.states + net.outputs, net.states + net.inputs + 1
    params = {
        "state": packed[: net.states],
        "output": packed[net.states : results],
        "hidden": packed[results:-2, :linear],
        "genes": packed[-1, : net.neurons].astype(jnp.int32),
    }
    return params, packed[-2, : net.states]


@functools.partial(jax.jit, static_argnums=0)
def simulate(net: StateSpace, packed: Array, inputs: Array) -> Array:
    """`[x, y]` at each sample, in float64."""
    params, start = _unpack_weights(net, packed)
    return jnp.hstack(net.trajectory(params, inputs, start))


@functools.partial(jax.jit, static_argnums=0)
def linearise(net: StateSpace, packed: Array, inputs: Array, run: Array) -> tuple[Array, Array]:
    """The rows `[x, u, 1, h, h's slopes]` of a run, and each sample's derivative of `[x', y]` by x.

    From here on float32 is enough: an error in a derivative does not move a step much.
    """
    params, _ = _unpack_weights(net, packed.astype(jnp.float32))
    parts = run[:, : net.states].T, inputs.T, jnp.ones((1, len(run)))
    table = lax.optimization_barrier(jnp.vstack(parts).astype(jnp.float32))
    result_weights = jnp.vstack([params["state"], params["output"]]).T
    transitions = jnp.broadcast_to(
        result_weights[None, : net.states], (len(run), *result_weights[: net.states].shape)
    )
    values = slopes = table[:0]
    if net.neurons:
        preactivations = matmul(params["hidden"], table)
        values, slopes = value_and_slope(
            list_activations(net.activation), params["genes"][:, None], preactivations
        )
        values, slopes = lax.optimization_barrier((values, slopes))
        paths = params["hidden"][:, : net.states, None] * result_weights[-net.neurons :, None]
        transitions += matmul(slopes.T, paths.reshape(net.neurons, -1)).reshape(transitions.shape)
    # With one height for any number of neurons, they all share the program that reads the table.
    padding = jnp.zeros((2 * (NEURON_SIZES[-1] - net.neurons), len(run)), jnp.float32)
    return jnp.vstack([table, values, slopes, padding]), transitions


@jax.jit
def compute_sensitivities(table: Array, transitions: Array, plan: Array, gains: Array) -> Array:
    """The derivatives of `gains[0] * y(k) - gains[1] * y(k-1)` by one tile of weights."""
    samples, states, results = transitions.shape

    def propagate(forcing: Array, transitions: Array, plan: Array) -> tuple[Array, Array]:
        def step_sample(before: Array, k: Array) -> tuple[Array, Array]:
            after = plan[:results] * lax.dynamic_index_in_dim(forcing, k, 1, keepdims=False)[None]
            transition = lax.dynamic_index_in_dim(transitions, k, keepdims=False)
            for state in range(states):
                after += transition[state][:, None] * before[state][None]
            return after, before[states:]

        last, earlier = lax.scan(step_sample, plan[results:-2], jnp.arange(samples, dtype="uint32"))
        return earlier, last[states:]

    slopes, signals = (
        table.at[k].get(mode="promise_in_bounds") for k in plan[-2:].astype("uint32")
    )
    earlier, last = one_kernel(propagate)(slopes * signals, transitions, plan)
    current = jnp.concatenate([earlier[1:], last[None]])
    return gains[0][..., None] * current - gains[1][..., None] * earlier
