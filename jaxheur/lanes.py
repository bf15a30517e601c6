"""Taking over a caller's `vmap`, to run the batch in the form that the hardware likes.

A *lane* is one member of the batch. However many `vmap`s are nested, a kernel here sees one
leading axis of lanes, of length 1 on arguments that all lanes share.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

Function = Callable[..., Any]


def get_platform() -> str:
    """Where a program runs unless its arrays are elsewhere: "cpu", "gpu" or "tpu"."""
    device = jax.default_device.value or jax.default_backend()
    return device if isinstance(device, str) else device.platform


def count_lanes(tree: Any) -> int:
    sizes = {leaf.shape[0] for leaf in jax.tree.leaves(tree)}
    return max(sizes - {1}, default=1)


def over_lanes(kernel: Function) -> Function:
    """Turn a kernel on lanes into a function of one lane, whose `vmap` is that kernel."""
    batch = custom_vmap(kernel)

    @batch.def_vmap
    def merge_axis(size: int, mapped: list[Any], *arguments: Any) -> tuple[Any, Any]:
        stacked = jax.tree.map(lambda x, m: x if m else x[None], list(arguments), mapped)
        inner = max(leaf.shape[1] for leaf in jax.tree.leaves(stacked))

        def merge(leaf: Array) -> Array:
            if leaf.shape[:2] == (1, 1):
                return leaf[0]
            rest = leaf.shape[2:]
            return jnp.broadcast_to(leaf, (size, inner, *rest)).reshape(size * inner, *rest)

        results = batch(*jax.tree.map(merge, stacked))
        results = jax.tree.map(lambda x: x.reshape(size, inner, *x.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    def one_lane(*arguments: Any) -> Any:
        results = batch(*jax.tree.map(lambda x: jnp.asarray(x)[None], arguments))
        return jax.tree.map(lambda x: x[0], results)

    return one_lane


def lane_by_lane(function: Function) -> Function:
    """The plain kernel of a function of one lane: its ordinary `vmap`."""

    def kernel(*arguments: Any) -> Any:
        lanes = count_lanes(arguments)
        axes = jax.tree.map(lambda x: None if x.shape[0] == 1 else 0, arguments)
        arguments = jax.tree.map(lambda x: x[0] if x.shape[0] == 1 else x, arguments)
        if lanes == 1:
            return jax.tree.map(lambda x: x[None], function(*arguments))
        return jax.vmap(function, axes)(*arguments)

    return kernel


def matmul(left: Array, right: Array) -> Array:
    """`left @ right` at full precision, which accelerators do not give by default.

    A CPU does, and asking it for the highest precision selects a loop that is ten times slower.
    """
    precise = functools.partial(jnp.matmul, precision="highest")
    return lax.platform_dependent(left, right, cpu=jnp.matmul, default=precise)


def with_derivative_of(plain: Function, tuned: Function) -> Function:
    """Evaluate `tuned`, but differentiate `plain`, which gives the same values."""

    def batch_first(array: Array) -> Array:
        # Under `jit`, JAX assumes that `vmap` puts both forms' batch axes in the same place.
        # A reshape moves it to the front.
        return lax.reshape(lax.reshape(array, (1, *array.shape)), array.shape)

    function = jax.custom_jvp(lambda *arguments: jax.tree.map(batch_first, tuned(*arguments)))
    function.defjvp(lambda *both: jax.tree.map(batch_first, jax.jvp(plain, *both)))
    return function


@custom_vmap
def largest_in_batch(value: Array) -> Array:
    """The largest value in all enclosing `vmap`s, shared by every lane.

    A loop bound or a condition that lanes share stays a real branch. One that they do not share
    makes JAX compute both sides and select.
    """
    return value


@largest_in_batch.def_vmap
def _reduce_axis(size: int, mapped: list[bool], value: Array) -> tuple[Array, bool]:
    return largest_in_batch(value.max(axis=0) if mapped[0] else value), False
