"""The table of activations. A new activation is one entry."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.fusion.elementary import sine_and_cosine, tanh


@dataclass(frozen=True)
class Activation:
    """An activation of your own, which a network takes wherever it takes a name.

    Args:
        function: an elementwise JAX function, such as `jax.nn.silu`.
    """

    name: str
    function: Callable[[Array], Array]

    exponent: ClassVar[None] = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.function):
            raise ValueError(
                f"Activation takes a name and a function, not {self.name!r} and {self.function!r}"
            )

    def evaluate(self, v: Array, _: Any) -> tuple[Array, Array]:
        """The value and the derivative."""
        return jax.jvp(self.function, (v,), (jnp.ones_like(v),))


@dataclass(frozen=True)
class BuiltinActivation:
    """One activation. Those that need an exponential ask for it, so that a mix takes only one."""

    evaluate: Callable[[Array, Any], tuple[Array, Any]]  # (v, exp(exponent(v))) -> value, slope
    formula: str  # for people to read; `{v}` stands for a name, or for a sum in brackets
    c: str  # a C99 expression in the float variable `{v}`, which passes a NaN on
    onnx: Callable[[Any, str], str]  # (graph, v) -> value, where `graph.Tanh(v)` adds a node
    cost: int  # instructions on a Cortex-M4F, from experiments/cortex_m4.py
    exponent: Callable[[Array], Array] | None = None


def _step(condition: Array, like: Array) -> Array:
    return condition.astype(like.dtype)


def _logistic(v: Array, exponential: Array) -> tuple[Array, Array]:
    value = 1 / (1 + exponential)
    return value, value * (1 - value)


def _tanh(v: Array, _: None) -> tuple[Array, Array]:
    value = tanh(v)
    return value, 1 - value * value


def _softplus(v: Array, exponential: Array) -> tuple[Array, Array]:
    slope = jnp.where(v > 0, 1, exponential) / (1 + exponential)
    return jnp.maximum(v, 0) + jnp.log1p(exponential), slope


ACTIVATIONS: Mapping[str, BuiltinActivation] = MappingProxyType(
    {
        "relu": BuiltinActivation(
            lambda v, _: (jnp.maximum(v, 0), _step(v > 0, v)),
            formula="max({v}, 0)",
            c="{v} < 0.0f ? 0.0f : {v}",
            onnx=lambda graph, v: graph.Relu(v),
            cost=6,
        ),
        "linear": BuiltinActivation(
            lambda v, _: (v, 1.0),
            formula="{v}",
            c="{v}",
            onnx=lambda graph, v: v,
            cost=0,
        ),
        "saturation": BuiltinActivation(
            lambda v, _: (jnp.clip(v, -1, 1), _step(abs(v) < 1, v)),
            formula="clip({v}, -1, 1)",
            c="{v} < -1.0f ? -1.0f : {v} > 1.0f ? 1.0f : {v}",
            onnx=lambda graph, v: graph.Clip(v, -1.0, 1.0),
            cost=9,
        ),
        "sign": BuiltinActivation(
            lambda v, _: (jnp.sign(v), 0.0),
            formula="sign({v})",
            c="{v} < 0.0f ? -1.0f : {v} > 0.0f ? 1.0f : {v}",
            onnx=lambda graph, v: graph.Sign(v),
            cost=4,
        ),
        "square": BuiltinActivation(
            lambda v, _: (v * v, 2 * v),
            formula="{v}^2",
            c="{v} * {v}",
            onnx=lambda graph, v: graph.Mul(v, v),
            cost=1,
        ),
        "cube": BuiltinActivation(
            lambda v, _: (v * v * v, 3 * v * v),
            formula="{v}^3",
            c="{v} * {v} * {v}",
            onnx=lambda graph, v: graph.Mul(graph.Mul(v, v), v),
            cost=2,
        ),
        "logistic": BuiltinActivation(
            _logistic,
            exponent=lambda v: -v,
            formula="1 / (1 + exp(-{v}))",
            c="1.0f / (1.0f + expf(-{v}))",
            onnx=lambda graph, v: graph.Sigmoid(v),
            cost=72,
        ),
        "tanh": BuiltinActivation(
            _tanh,
            formula="tanh({v})",
            c="tanhf({v})",
            onnx=lambda graph, v: graph.Tanh(v),
            cost=105,
        ),
        "radial": BuiltinActivation(
            lambda v, e: (e, -2 * (v * e)),
            exponent=lambda v: -v * v,
            formula="exp(-{v}^2)",
            c="expf(-{v} * {v})",
            onnx=lambda graph, v: graph.Exp(graph.Neg(graph.Mul(v, v))),
            cost=70,
        ),
        "sine": BuiltinActivation(
            lambda v, _: sine_and_cosine(v),
            formula="sin({v})",
            c="sinf({v})",
            onnx=lambda graph, v: graph.Sin(v),
            cost=68,
        ),
        "abs": BuiltinActivation(
            lambda v, _: (abs(v), jnp.sign(v)),
            formula="abs({v})",
            c="fabsf({v})",
            onnx=lambda graph, v: graph.Abs(v),
            cost=1,
        ),
        "softplus": BuiltinActivation(
            _softplus,
            exponent=lambda v: -abs(v),
            formula="log(1 + exp({v}))",
            c="({v} < 0.0f ? 0.0f : {v}) + log1pf(expf(-fabsf({v})))",
            onnx=lambda graph, v: graph.Softplus(v),
            cost=133,
        ),
        "deadzone": BuiltinActivation(
            lambda v, _: (v - jnp.clip(v, -1, 1), _step(abs(v) > 1, v)),
            formula="{v} - clip({v}, -1, 1)",
            c="{v} - ({v} < -1.0f ? -1.0f : {v} > 1.0f ? 1.0f : {v})",
            onnx=lambda graph, v: graph.Sub(v, graph.Clip(v, -1.0, 1.0)),
            cost=10,
        ),
    }
)

PAPER_ACTIVATIONS = tuple(ACTIVATIONS)[:10]
"""Üstün's (2009) ten activations, in the order of that paper's genes."""
