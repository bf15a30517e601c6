"""Rules for JAX's default generator, Threefry (Salmon and others, 2011), with the same bits.

A key is a node of two words, which exists only while a jaxpr is lowered.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from jaxheur.fusion.graph import WORD, Index, Node, split_key
from jaxheur.fusion.tensor import Indices, Scope, Tensor, flatten_index

type Read = Callable[[Indices], Node]

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_KEY_PARITY = 0x1BD11BDA


def _hash_counter(key: Node, counter: Index) -> tuple[Node, Node]:
    """Threefry-2x32 with 20 rounds, of the two words 0 and `counter`."""
    graph, words = key.graph, split_key(key)
    schedule = *words, graph.apply(lax.xor_p, graph.apply(lax.xor_p, *words), _KEY_PARITY)
    first, second = schedule[0], schedule[1] + graph.convert(graph.to_node(counter), WORD)
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            high = graph.apply(lax.shift_left_p, second, rotation)
            low = graph.apply(lax.shift_right_logical_p, second, 32 - rotation)
            first = first + second
            second = graph.apply(lax.xor_p, first, graph.apply(lax.or_p, high, low))
        first = first + schedule[group % 3]
        second = second + graph.apply(lax.add_p, schedule[(group + 1) % 3], np.uint32(group))
    return first, second


def _hash_position(key: Tensor, shape: Any, indices: Indices) -> tuple[Node, Node]:
    rank = len(key.shape)
    return _hash_counter(key[indices[:rank]], flatten_index(indices[rank:], shape))


def _lower_split(scope: Scope, equation: Any, key: Tensor) -> Read:
    shape = equation.params["shape"]
    return lambda i: scope.graph.create_node("key", _hash_position(key, shape, i), key.dtype)


def _lower_fold_in(scope: Scope, equation: Any, key: Tensor, data: Tensor) -> Read:
    def read(indices: Indices) -> Node:
        words = _hash_counter(key[indices[: len(key.shape)]], data[indices[: len(data.shape)]])
        return scope.graph.create_node("key", words, key.dtype)

    return read


def _lower_bits(scope: Scope, equation: Any, key: Tensor) -> Read:
    shape = equation.params["shape"]
    return lambda indices: scope.graph.apply(lax.xor_p, *_hash_position(key, shape, indices))


def _lower_wrap(scope: Scope, equation: Any, words: Tensor) -> list[Tensor]:
    return [scope.from_words(words, equation.outvars[0].aval.dtype)]


def _lower_unwrap(scope: Scope, equation: Any, key: Tensor) -> Read:
    return lambda i: scope.graph.choose(i[-1], list(split_key(key[i[:-1]])))


RULES: dict[str, Callable[..., Any]] = {
    "random_bits": _lower_bits,
    "random_fold_in": _lower_fold_in,
    "random_split": _lower_split,
    "random_unwrap": _lower_unwrap,
    "random_wrap": _lower_wrap,
}
