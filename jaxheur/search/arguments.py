"""The parts of a search's arguments that are not plain arrays: static leaves, and `PerTrial`."""

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array


@dataclasses.dataclass(frozen=True, eq=False)
class PerTrial:
    """A value that differs between the trials of `jh.trials`. Each array has a row for each trial.

    It may stand in `args`, `start`, `target` and `patience`, and for an optimizer's numbers.
    `value` is a pytree, or a list of numbers. Leaves that are not arrays are shared.
    """

    value: Any

    def __post_init__(self) -> None:
        is_sequence = isinstance(self.value, list | tuple | range)
        if is_sequence and all(isinstance(item, numbers.Number) for item in self.value):
            object.__setattr__(self, "value", np.asarray(self.value))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """All rows, so that an optimizer's range checks apply to each."""
        return np.asarray(self.value, dtype, copy=copy)


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, Array | np.ndarray | np.generic)


def has_per_trial(tree: Any) -> bool:
    return any(isinstance(leaf, PerTrial) for leaf in jax.tree.leaves(tree))


def split_static_args(args: Any) -> tuple[Any, Callable[[tuple[Any, ...]], tuple[Any, ...]] | None]:
    """The part of `args` that JAX can trace, and a function that restores the rest, if any.

    Functions and strings are static. So are the Python numbers inside an Equinox module, which
    its methods may branch on. Those also stay among the traced values, which checkpoints compare.
    """
    if not isinstance(args, tuple):
        return args, None  # `Problem.of` names the fault.
    leaves, structure = jax.tree.flatten(args)
    is_traceable = [is_array(leaf) or isinstance(leaf, int | float | complex) for leaf in leaves]
    in_module = [
        _is_equinox_module(node)
        for node in jax.tree.leaves(args, is_leaf=_is_equinox_module)
        for _ in jax.tree.leaves(node)
    ]
    is_static = [
        not traceable or (inside and not is_array(leaf))
        for leaf, traceable, inside in zip(leaves, is_traceable, in_module, strict=True)
    ]
    if not any(is_static):
        return args, None

    def restore_args(traced: tuple[Any, ...]) -> tuple[Any, ...]:
        parts = zip(leaves, traced, is_static, strict=True)
        return structure.unflatten(leaf if static else value for leaf, value, static in parts)

    pairs = zip(leaves, is_traceable, strict=True)
    return tuple(leaf if traceable else None for leaf, traceable in pairs), restore_args


def _is_equinox_module(node: Any) -> bool:
    return any(base.__module__.partition(".")[0] == "equinox" for base in type(node).__mro__)
