"""Sharing trials among processes, devices and cores."""

import contextlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxheur.fusion.tiles import split_evenly
from jaxheur.search.keys import is_typed_key
from jaxheur.search.meshes import has_explicit_axes

_ACCELERATOR_TILE = 2**16


class Tile(NamedTuple):
    """Trials that advance together. The last tiles are padded with repeats of the last trial."""

    trials: np.ndarray
    device: Any  # a device, or a replicated sharding when each population is sharded


def count_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_devices() -> list[Any]:
    """The caller's `jax.default_device`, or else every local device of the default backend."""
    default = jax.default_device.value
    return [default] if isinstance(default, jax.Device) else jax.local_devices(backend=default)


def count_workers() -> int:
    """Threads that keep this process's hardware busy. XLA runs a small loop on one core only."""
    devices = get_devices()
    return max(len(devices), count_cores()) if devices[0].platform == "cpu" else len(devices)


def bind_settings[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """`function` under this thread's JAX settings, which other threads do not inherit."""
    # JAX exports each thread-local setting as a context manager of this one class.
    settings = [item for item in vars(jax).values() if isinstance(item, type(jax.enable_x64))]
    values = [setting.value for setting in settings]

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with contextlib.ExitStack() as stack:
            for setting, value in zip(settings, values, strict=True):
                if setting.value != value:
                    stack.enter_context(setting(value))
            return function(*args, **kwargs)

    return call


def local_trials(n: int) -> np.ndarray:
    """This process's share of the trials. All shares are equally long, for the final gather."""
    share = -(-n // jax.process_count())
    return np.minimum(jax.process_index() * share + np.arange(share), n - 1)


def plan_tiles(count: int, cpu_width: int, sharding: Any = None) -> list[Tile]:
    """Split positions 0 to `count - 1` into tiles of one width, so that one program serves all."""
    devices = get_devices()
    if sharding is not None:  # Programs that share devices can deadlock, so there is one tile.
        return [Tile(np.arange(count), jax.NamedSharding(sharding.mesh, jax.P()))]
    _, width = split_evenly(-(-count // len(devices)), _ACCELERATOR_TILE, 1)
    width = cpu_width if devices[0].platform == "cpu" else width
    return [
        Tile(np.minimum(first + np.arange(width), count - 1), devices[index % len(devices)])
        for index, first in enumerate(range(0, count, width))
    ]


def get_compiler_options(tile: Tile) -> tuple[tuple[str, Any], ...]:
    """XLA's options for a tile's device. On a CPU it uses 256-bit vectors by default."""
    device = next(iter(getattr(tile.device, "device_set", [tile.device])))
    return (("xla_cpu_prefer_vector_width", 512),) if device.platform == "cpu" else ()


def put_on_device[T](tree: T, device: Any) -> T:
    """`jax.device_put`, through the host where it would leave a mesh in an array's type."""

    def put_leaf(leaf: Any) -> Any:
        on_mesh = has_explicit_axes([jax.typeof(leaf)])
        return jax.device_put(jax.device_get(leaf) if on_mesh else leaf, device)

    return jax.tree.map(put_leaf, tree)


def join_tiles(parts: list[Any], count: int) -> Any:
    """The tiles' pytrees as one on the host, without the padding. Typed keys stay on a device."""

    def join_leaves(*leaves: Any) -> Any:
        if is_typed_key(leaves[0]):
            words = join_leaves(*map(jax.random.key_data, leaves))
            return jax.random.wrap_key_data(jax.device_put(words), dtype=leaves[0].dtype)
        return np.concatenate(leaves)[:count]

    return jax.tree.map(join_leaves, *parts)


def gather_processes(local: Any, n: int) -> Any:
    """Every process's share, joined in order on each process."""
    if jax.process_count() == 1:
        return local
    from jax.experimental.multihost_utils import process_allgather

    def gather_leaf(leaf: Any) -> Any:
        if is_typed_key(leaf):
            words = gather_leaf(np.asarray(jax.random.key_data(leaf)))
            return jax.random.wrap_key_data(jax.device_put(words), dtype=leaf.dtype)
        return process_allgather(leaf, tiled=True)[:n]

    return jax.tree.map(gather_leaf, local)
