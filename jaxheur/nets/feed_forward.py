"""A feed-forward network of any depth."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxheur.checks import check_count
from jaxheur.lanes import matmul
from jaxheur.nets.activation_dispatch import (
    ActivationSpec,
    activate_rows,
    freeze_activations,
    list_activations,
)
from jaxheur.nets.network import Network, as_samples
from jaxheur.space import Choice, Real

_FEW_INPUTS = 4


@dataclass(frozen=True)
class FeedForward(Network):
    """Dense layers. The parameters are a list with one dict for each layer.

    Args:
        hidden: the width of the hidden layer, or of each of several.
        activation: a name or an `Activation`, or a sequence from which each neuron's gene picks.
        output_activation: the same, for the output layer.
    """

    inputs: int
    hidden: int | Sequence[int]
    outputs: int
    activation: ActivationSpec = "tanh"
    output_activation: ActivationSpec = "linear"
    bias: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.hidden, list):
            object.__setattr__(self, "hidden", tuple(self.hidden))
        for name in ("activation", "output_activation"):
            object.__setattr__(self, name, freeze_activations(getattr(self, name)))
        check_count("inputs", self.inputs)
        for width, _ in self._layers:
            check_count("a layer's width", width)

    @property
    def _layers(self) -> list[tuple[int, ActivationSpec]]:
        widths = self.hidden if isinstance(self.hidden, Sequence) else (self.hidden,)
        return [(w, self.activation) for w in widths] + [(self.outputs, self.output_activation)]

    def space(self, bound: float = 1.0) -> list[dict[str, Any]]:
        layers, fan_in = [], self.inputs
        for width, activation in self._layers:
            layer: dict[str, Any] = {"weights": Real(-bound, bound, (width, fan_in))}
            if self.bias:
                layer["bias"] = Real(-bound, bound, (width,))
            if isinstance(activation, tuple):
                layer["genes"] = Choice(len(activation), (width,))
            layers.append(layer)
            fan_in = width
        return layers

    def apply(self, params: Any, inputs: ArrayLike) -> Array:
        self.check_params(params)
        return self._forward(params, as_samples(inputs, self.inputs))

    @functools.partial(jax.jit, static_argnums=0)
    def _forward(self, params: Any, inputs: Array) -> Array:
        # Samples run along the last axis, where they fill the vector registers.
        signal = inputs.T
        for layer, (_, activation) in zip(self._convert_params(params), self._layers, strict=True):
            preactivation = _apply_weights(layer["weights"], signal)
            if self.bias:
                preactivation += _apply_weights(layer["bias"][:, None], jnp.ones_like(signal[:1]))
            signal = activate_rows(list_activations(activation), layer.get("genes"), preactivation)
        return signal.T


def _apply_weights(weights: Array, signal: Array) -> Array:
    """`weights @ signal`. A few inputs go one at a time, as outer products.

    XLA turns those into multiplications, which fuse, and their gradients into matrix-vector
    products, which are its fastest sums over the samples.
    """
    if len(signal) > _FEW_INPUTS:
        return matmul(weights, signal)
    terms = [matmul(weights[:, i : i + 1], signal[i : i + 1]) for i in range(len(signal))]
    return functools.reduce(jnp.add, terms)
