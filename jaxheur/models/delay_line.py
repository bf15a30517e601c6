"""Dead time. `past` has shape (longest delay, inputs), and holds the last inputs, oldest first."""

import functools

import numpy as np
from jax import Array


def delay_inputs[A: (np.ndarray, Array)](
    delays: tuple[int, ...], past: A, inputs: A
) -> tuple[A, A]:
    """Each column of `inputs`, (samples, inputs), after its delay; and the next `past`."""
    if not len(past):
        return inputs, past
    concatenate = inputs.__array_namespace__().concatenate
    history = concatenate([past, inputs])
    columns = [history[len(past) - delay :, i : i + 1] for i, delay in enumerate(delays)]
    delayed = concatenate([column[: len(inputs)] for column in columns], axis=1)
    return delayed, history[len(inputs) :]


def index_flat_state(delays: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The index of `past` that gives a flat state: each input's last values, newest first."""
    pairs = [(-1 - age, column) for column, delay in enumerate(delays) for age in range(delay)]
    rows, columns = np.array(pairs, np.int64).reshape(-1, 2).T
    return rows, columns


@functools.lru_cache(maxsize=16)
def route_flat_state(delays: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The indices in `[inputs, flat state]` of the delayed inputs, and of the next flat state."""
    index, past = index_flat_state(delays), np.zeros((max(delays), len(delays)), np.int64)
    past[index] = len(delays) + np.arange(sum(delays))
    delayed, next_past = delay_inputs(delays, past, np.arange(len(delays), dtype=np.int64)[None])
    return delayed[0], next_past[index]
