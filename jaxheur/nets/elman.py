"""The Elman network, and the relatives that differ from it only in their context."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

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
from jaxheur.space import Choice, Real, Shape


@dataclass(frozen=True)
class _ContextNetwork(RecurrentNetwork):
    """One hidden layer, fed by the inputs and a context, under a linear output layer.

    Args:
        activation: a name or an `Activation`, or a sequence from which each neuron's gene picks.
        feedback: whether the context's feedback weights are "trained" in [0, 1] or "fixed".
    """

    inputs: int
    hidden: int
    outputs: int
    activation: ActivationSpec = "tanh"
    bias: bool = True
    feedback: Literal["trained", "fixed"] = "trained"

    def __post_init__(self) -> None:
        for name in ("inputs", "hidden", "outputs"):
            check_count(name, getattr(self, name))
        if self.feedback not in ("trained", "fixed"):
            raise ValueError(f'feedback must be "trained" or "fixed", not {self.feedback!r}')
        object.__setattr__(self, "activation", freeze_activations(self.activation))

    @abstractmethod
    def _get_context_shapes(self) -> tuple[Shape, int]:
        """The shape of the context's weights, and the number of feedback weights."""

    @abstractmethod
    def _apply_context(self, weights: Arrays, state: Arrays) -> tuple[Array, Arrays]:
        """The context's part of the hidden layer's preactivation, and any state of its own."""

    def space(self, bound: float = 1.0) -> dict[str, Any]:
        context_shape, feedback_count = self._get_context_shapes()
        shapes = {
            "input": (self.hidden, self.inputs),
            "context": context_shape,
            "output": (self.outputs, self.hidden),
        }
        if self.bias:
            shapes |= {"hidden_bias": (self.hidden,), "output_bias": (self.outputs,)}
        space: dict[str, Any] = {name: Real(-bound, bound, shape) for name, shape in shapes.items()}
        if self.feedback == "trained" and feedback_count:
            space["feedback"] = Real(0.0, 1.0, (feedback_count,))
        if isinstance(self.activation, tuple):
            space["genes"] = Choice(len(self.activation), (self.hidden,))
        return space

    def initial_state(self, params: Arrays) -> Arrays:
        """Hidden neurons start at 0, and logistic ones at 0.5."""
        values = [0.5 * (name == "logistic") for name in list_activations(self.activation)]
        hidden = jnp.full(self.hidden, values[0], jnp.result_type(params["input"], float))
        for gene, value in enumerate(values):
            if value != values[0]:
                hidden = jnp.where(params["genes"] == gene, value, hidden)
        return {"hidden": hidden}

    def prepare_weights(self, params: Arrays) -> Arrays:
        """Matrices as (in, out), so that the weights of one input are contiguous."""
        return {name: params[name].T for name in self.space()}

    def compute_step(self, weights: Arrays, state: Arrays, u: Array) -> tuple[Arrays, Array]:
        from_context, context_state = self._apply_context(weights, state)
        preactivation = self._apply_layer(weights, "input", "hidden_bias", u) + from_context
        hidden = activate(list_activations(self.activation), weights.get("genes"), preactivation)
        outputs = self._apply_layer(weights, "output", "output_bias", hidden)
        return {"hidden": hidden, **context_state}, outputs

    def _apply_layer(self, weights: Arrays, matrix: str, bias: str, values: Array) -> Array:
        product = matmul(values, weights[matrix])
        return product + weights[bias] if self.bias else product


@dataclass(frozen=True)
class Elman(_ContextNetwork):
    """The context is the last hidden layer: `c(k) = feedback * x(k-1)`. Fixed feedback is 1."""

    def _get_context_shapes(self) -> tuple[Shape, int]:
        return (self.hidden, self.hidden), self.hidden

    def prepare_weights(self, params: Arrays) -> Arrays:
        weights = super().prepare_weights(params)
        if "feedback" in weights:
            weights["context"] = weights.pop("feedback")[:, None] * weights["context"]
        return weights

    def _apply_context(self, weights: Arrays, state: Arrays) -> tuple[Array, Arrays]:
        return matmul(state["hidden"], weights["context"]), {}


@dataclass(frozen=True)
class ModifiedElman(_ContextNetwork):
    """A self-connected context: `c(k) = feedback * c(k-1) + x(k-1)`. Fixed feedback is 0.5."""

    def _get_context_shapes(self) -> tuple[Shape, int]:
        return (self.hidden, self.hidden), self.hidden

    def _get_context_input(self, weights: Arrays, state: Arrays) -> Array:
        return state["hidden"]

    def initial_state(self, params: Arrays) -> Arrays:
        state = super().initial_state(params)
        return state | {"context": jnp.zeros(self._get_context_shapes()[1], state["hidden"].dtype)}

    def _apply_context(self, weights: Arrays, state: Arrays) -> tuple[Array, Arrays]:
        context = weights.get("feedback", 0.5) * state["context"]
        context += self._get_context_input(weights, state)
        return matmul(context, weights["context"]), {"context": context}


@dataclass(frozen=True)
class Jordan(ModifiedElman):
    """The outputs feed the context: `c(k) = feedback * c(k-1) + y(k-1)`. Fixed feedback is 0.5."""

    def _get_context_shapes(self) -> tuple[Shape, int]:
        return (self.hidden, self.outputs), self.outputs

    def _get_context_input(self, weights: Arrays, state: Arrays) -> Array:
        return self._apply_layer(weights, "output", "output_bias", state["hidden"])


@dataclass(frozen=True)
class DiagonalRecurrent(_ContextNetwork):
    """Each hidden neuron receives only its own last value. It has no feedback weights besides."""

    def _get_context_shapes(self) -> tuple[Shape, int]:
        return (self.hidden,), 0

    def _apply_context(self, weights: Arrays, state: Arrays) -> tuple[Array, Arrays]:
        return weights["context"] * state["hidden"], {}
