"""An Elman network in factored form: linear neurons carry the state, and a few others bend it."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxheur.checks import check_count
from jaxheur.lanes import matmul
from jaxheur.nets.activation_dispatch import (
    ActivationSpec,
    activate,
    freeze_activations,
    list_activations,
)
from jaxheur.nets.recurrent import Arrays, RecurrentNetwork
from jaxheur.space import Choice, Real


@dataclass(frozen=True)
class StateSpace(RecurrentNetwork):
    """A linear state-space model with one layer of neurons, which may be empty.

        h  = f(hidden @ [x, u, 1])
        x' = state @ [x, u, 1, h]
        y  = output @ [x, u, 1, h]

    `activation` is a name or an `Activation`, or a sequence from which each neuron's gene picks.
    """

    inputs: int
    states: int
    neurons: int
    outputs: int
    activation: ActivationSpec = "tanh"

    def __post_init__(self) -> None:
        for name, least in (("inputs", 1), ("states", 1), ("neurons", 0), ("outputs", 1)):
            check_count(name, getattr(self, name), least)
        object.__setattr__(self, "activation", freeze_activations(self.activation))

    def space(self, bound: float = 1.0) -> dict[str, Any]:
        linear = self.states + self.inputs + 1
        space: dict[str, Any] = {
            "hidden": Real(-bound, bound, (self.neurons, linear)),
            "state": Real(-bound, bound, (self.states, linear + self.neurons)),
            "output": Real(-bound, bound, (self.outputs, linear + self.neurons)),
        }
        if isinstance(self.activation, tuple):
            space["genes"] = Choice(len(self.activation), (self.neurons,))
        return space

    def initial_state(self, params: Arrays) -> Array:
        return jnp.zeros(self.states, jnp.result_type(params["state"]))

    def prepare_weights(self, params: Arrays) -> Arrays:
        """Matrices as (in, out). One product gives both the next state and the outputs."""
        both = jnp.concatenate([params["state"], params["output"]]).T
        return params | {"hidden": params["hidden"].T, "both": both}

    def compute_step(self, weights: Arrays, state: Array, u: Array) -> tuple[Array, Array]:
        bias_row = self.states + self.inputs

        def apply_affine(matrix: Array) -> Array:
            driven = matrix[bias_row] + matmul(u, matrix[self.states : bias_row])
            return driven + matmul(state, matrix[: self.states])

        both = apply_affine(weights["both"])
        if self.neurons:
            activations = list_activations(self.activation)
            hidden = activate(activations, weights.get("genes"), apply_affine(weights["hidden"]))
            both += matmul(hidden, weights["both"][bias_row + 1 :])
        return both[: self.states], both[self.states :]
