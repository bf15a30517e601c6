"""What all networks share."""

from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxheur.checks import check_range
from jaxheur.space import Choice, Real


class Network(ABC):
    """A frozen description of a network. The weights are a separate pytree."""

    @abstractmethod
    def space(self, bound: float = 1.0) -> Any:
        """The weights, each within `bound` of zero, and the activation genes if there are any."""

    @abstractmethod
    def apply(self, params: Any, inputs: ArrayLike) -> Array:
        """Outputs of shape (samples, outputs) for inputs of shape (samples, inputs)."""

    def init(self, key: Array) -> Any:
        """Random parameters, with weights scaled down by the square root of their fan-in."""
        leaves, structure = jax.tree.flatten(self.space())

        def draw(key: Array, leaf: Any) -> Any:
            if not isinstance(leaf, Real | Choice):
                return leaf
            if isinstance(leaf, Choice):
                return jax.random.randint(key, leaf.shape, 0, leaf.n, jnp.int32)
            fan_in = leaf.shape[-1] if len(leaf.shape) > 1 else 1
            values = jax.random.uniform(key, leaf.shape, minval=leaf.low, maxval=leaf.high)
            return values / max(fan_in, 1) ** 0.5

        return jax.tree.unflatten(structure, map(draw, jax.random.split(key, len(leaves)), leaves))

    def check_params(self, params: Any) -> None:
        """Refuse parameters that belong to another network."""
        given = _index_by_path(params)
        for name, expected in _index_by_path(self.space()).items():
            if not isinstance(expected, Real | Choice):
                continue
            if name not in given or np.shape(given[name]) != expected.shape:
                found = f"has shape {np.shape(given[name])}" if name in given else "is missing"
                raise ValueError(f"{name} {found}, but this network needs shape {expected.shape}")
            if isinstance(expected, Choice):
                check_range(name, given[name], 0, expected.n - 1)

    def _convert_params(self, params: Any) -> Any:
        """Weights as floats. A traced gene out of range cannot be refused, so it makes them NaN."""
        space, given, in_range = _index_by_path(self.space()), _index_by_path(params), True
        for name, expected in space.items():
            if isinstance(expected, Choice):
                in_range &= jnp.all((given[name] >= 0) & (given[name] < expected.n))

        def convert_leaf(name: str, expected: Any) -> Any:
            if isinstance(expected, Choice):
                return jnp.asarray(given[name], jnp.int32)
            if not isinstance(expected, Real):
                return given.get(name, expected)
            array = jnp.asarray(given[name], jnp.result_type(given[name], float))
            return array if in_range is True else jnp.where(in_range, array, jnp.nan)

        return jax.tree.structure(self.space()).unflatten(map(convert_leaf, space, space.values()))


def _index_by_path(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {f"params{jax.tree_util.keystr(path)}": leaf for path, leaf in leaves}


def as_samples(inputs: ArrayLike, width: int) -> Array:
    """Inputs as a (samples, width) array. A single input may come as a vector."""
    inputs = jnp.asarray(inputs)
    if inputs.ndim == 1 and width == 1:
        return inputs[:, None]
    if inputs.ndim != 2 or inputs.shape[1] != width:
        raise ValueError(f"inputs must have shape (samples, {width}), not {inputs.shape}")
    return inputs
