"""Applying activations: one for a whole layer, or the one that each neuron's gene picks."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur import lanes
from jaxheur.loops import one_kernel
from jaxheur.nets.activations import ACTIVATIONS, Activation

type Names = tuple[str, ...]
type Activations = tuple[str | Activation, ...]
type ActivationSpec = str | Activation | Sequence[str | Activation]

# `fuse_function` has its own form of these for each device.
_PRIMITIVES: dict[Any, Any] = {"tanh": jnp.tanh, "sine": jnp.sin}
_LONG_ROW = 32  # From this many samples, a branch for each neuron costs less than it saves.


def list_activations(activation: ActivationSpec) -> Activations:
    """One activation, or those that a gene chooses from, checked."""
    options = tuple(activation) if isinstance(activation, list | tuple) else (activation,)
    for option in options or ("",):
        if not isinstance(option, Activation) and option not in ACTIVATIONS:
            raise ValueError(
                f"unknown activation {option!r}: choose from {', '.join(ACTIVATIONS)}, "
                "or pass a jh.Activation"
            )
    return options  # pyright: ignore[reportReturnType]


def freeze_activations(activation: ActivationSpec) -> str | Activation | Activations:
    """A network's `activation` field: one activation, or a tuple if neurons have genes."""
    if isinstance(activation, str | Activation) or callable(activation):
        return list_activations(activation)[0]
    return list_activations(tuple(activation))


def activation_names(activation: ActivationSpec) -> Names:
    """The same for a model, which is stored and exported by its activations' names."""
    options = list_activations(freeze_activations(activation))
    for option in options:
        if isinstance(option, Activation):
            raise ValueError(
                f"activation {option.name!r} is not built in, so a model cannot store it"
            )
    return tuple(map(str, options))


def value_and_slope(names: Activations, genes: Array | None, v: Array) -> tuple[Array, Array]:
    """`names[gene](v)` and its derivative, for genes that broadcast against `v`.

    Both are selected, never blended, so an overflow in another activation cannot reach them.
    """
    entries = dict(enumerate(ACTIVATIONS[x] if isinstance(x, str) else x for x in names))

    def pick(candidates: dict[int, Any]) -> Array:
        (_, chosen), *others = candidates.items()
        for gene, candidate in others:
            chosen = jnp.where(genes == gene, candidate, chosen)
        return jnp.broadcast_to(jnp.asarray(chosen, v.dtype), v.shape)

    exponents = {gene: entry.exponent(v) for gene, entry in entries.items() if entry.exponent}
    exponential = jnp.exp(pick(exponents)) if exponents else None
    pairs = {gene: entry.evaluate(v, exponential) for gene, entry in entries.items()}
    values = pick({gene: value for gene, (value, _) in pairs.items()})
    return values, pick({gene: slope for gene, (_, slope) in pairs.items()})


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def activate(names: Activations, genes: Array | None, v: Array) -> Array:
    """`names[gene](v)`. With one name, `genes` may be None."""
    if len(names) == 1 and names[0] in _PRIMITIVES:
        return _PRIMITIVES[names[0]](v)
    return value_and_slope(names, genes, v)[0]


@activate.defjvp
def _activate_jvp(names: Activations, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, slope = value_and_slope(names, *primals)
    return value, slope * tangents[1]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def activate_rows(names: Activations, genes: Array | None, v: Array) -> Array:
    """`activate` for `v` of shape (neurons, samples), with a gene for each row.

    On a CPU each row branches to its own activation and computes no other, even under `vmap`.
    """
    return _rows(names, 1, genes, v)[0]


@activate_rows.defjvp
def _activate_rows_jvp(names: Activations, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, slope = _rows(names, 2, *primals)
    return value, slope * tangents[1]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _rows(names: Activations, parts: int, genes: Array | None, v: Array) -> tuple[Array, ...]:
    """The first `parts` of `value_and_slope`."""

    def selecting(genes: Array | None, v: Array) -> tuple[Array, ...]:
        return value_and_slope(names, None if genes is None else genes[..., None], v)[:parts]

    def branching(genes: Array, v: Array) -> tuple[Array, ...]:
        branches = [lambda v, n=name: value_and_slope((n,), None, v)[:parts] for name in names]
        return lax.map(lambda row: lax.switch(row[0], branches, row[1]), (genes, v))

    def on_cpu(genes: Array, v: Array) -> tuple[Array, ...]:
        flat = one_kernel(branching)(genes.ravel(), v.reshape(-1, v.shape[-1]))
        return tuple(part.reshape(v.shape) for part in flat)

    def kernel(genes: Array, v: Array) -> tuple[Array, ...]:
        v = jnp.broadcast_to(v, (lanes.count_lanes((genes, v)), *v.shape[1:]))
        genes = jnp.broadcast_to(genes, v.shape[:2])
        return lax.platform_dependent(genes, v, cpu=on_cpu, default=selecting)

    if v.shape[1] < _LONG_ROW or len(v) == 1 or len(set(names)) == 1:
        return selecting(genes, v)
    return lanes.with_derivative_of(selecting, lanes.over_lanes(kernel))(genes, v)
