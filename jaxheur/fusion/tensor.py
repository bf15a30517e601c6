"""Arrays as functions from an index to a node, so that slicing and stacking cost nothing."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxheur.fusion.graph import (
    INDEX,
    WORD,
    Buffer,
    Graph,
    Index,
    Node,
    find_reachable,
    is_supported_key,
)

type Indices = tuple[Index, ...]
type Shape = tuple[int, ...]

MAX_UNROLLED_LENGTH = 32  # A longer axis becomes a loop.
_MIN_LOOP_LENGTH = 9  # A shorter one is unrolled even where it runs along a scan.
_MAX_RUNNING_SUM_LENGTH = 2048  # Past this, one float32 accumulator loses too many digits.


class Tensor:
    """`tensor[indices]` is a node. An index is an integer, or a node if it varies at run time."""

    def __init__(self, shape: Shape, dtype: Any, read: Callable[[Indices], Node]) -> None:
        self.shape, self.dtype, self._read = tuple(shape), dtype, functools.cache(read)
        self.is_buffer = False

    def __getitem__(self, indices: Sequence[Index]) -> Node:
        pairs = zip(indices, self.shape, strict=True)
        return self._read(tuple(0 if length == 1 else index for index, length in pairs))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def list_elements(self) -> list[Node]:
        return [self[indices] for indices in iterate_indices(self.shape)]


def iterate_indices(shape: Sequence[int]) -> Iterator[Shape]:
    return itertools.product(*map(range, shape))


def flatten_index(indices: Sequence[Index], shape: Sequence[int]) -> Index:
    return sum(index * math.prod(shape[axis + 1 :]) for axis, index in enumerate(indices))


def replace_index(indices: Indices, axis: int, index: Index) -> Indices:
    return (*indices[:axis], index, *indices[axis + 1 :])


def insert_indices(indices: Indices, axes: Sequence[int], inserted: Indices) -> Indices:
    """`indices`, with `inserted` placed so that they end up at `axes`."""
    remaining, by_axis = iter(indices), dict(zip(axes, inserted, strict=True))
    rank = len(indices) + len(axes)
    return tuple(by_axis[axis] if axis in by_axis else next(remaining) for axis in range(rank))


@dataclasses.dataclass(frozen=True)
class Scope:
    """A graph, and the number of loops around the code that is being lowered into it."""

    graph: Graph
    depth: int = 0

    def enter_loop(self) -> "Scope":
        return Scope(self.graph, self.depth + 1)

    def move_inside(self, indices: Indices) -> "Scope":
        """The scope of an element, which lies inside every loop that its indices depend on."""
        depths = [index.depth for index in indices if isinstance(index, Node)]
        return Scope(self.graph, max([self.depth, *depths]))

    def from_buffer(self, aval: Any, constant: Any = None) -> Tensor:
        if is_supported_key(aval.dtype):  # Its buffer holds `jax.random.key_data`.
            words = self.from_buffer(jax.ShapeDtypeStruct((*aval.shape, 2), WORD), constant)
            return self.from_words(words, aval.dtype)
        graph, number, shape, dtype = self.graph, len(self.graph.buffers), aval.shape, aval.dtype
        graph.buffers.append(Buffer(aval.size, constant))

        def read(indices: Indices) -> Node:
            index = graph.to_node(flatten_index(indices, shape))
            return graph.create_node("load", (index,), dtype, number)

        tensor = Tensor(shape, dtype, read)
        tensor.is_buffer = True
        return tensor

    def from_words(self, words: Tensor, dtype: Any) -> Tensor:
        """Random keys, from an array with a last axis of two words."""

        def read(indices: Indices) -> Node:
            return self.graph.create_node("key", (words[*indices, 0], words[*indices, 1]), dtype)

        return Tensor(words.shape[:-1], dtype, read)

    def from_elements(self, elements: Sequence[Node], shape: Shape, dtype: Any) -> Tensor:
        def read(indices: Indices) -> Node:
            for axis, index in enumerate(indices):
                if isinstance(index, Node):
                    rows = [tensor[replace_index(indices, axis, i)] for i in range(shape[axis])]
                    return self.graph.choose(index, rows)
            return elements[flatten_index(indices, shape)]  # pyright: ignore

        tensor = Tensor(shape, dtype, read)
        return tensor

    def from_constant(self, value: Any, aval: Any) -> Tensor:
        if aval.size > MAX_UNROLLED_LENGTH or not isinstance(aval.dtype, np.dtype):
            return self.from_buffer(aval, value)
        elements = [self.graph.to_node(x, aval.dtype) for x in np.asarray(value).ravel()]
        return self.from_elements(elements, aval.shape, aval.dtype)

    def to_index(self, node: Node, maximum: int) -> Index:
        """An integer of any type as an index, clamped to [0, maximum]."""
        graph, maximum = self.graph, min(maximum, np.iinfo(node.dtype).max)
        node = graph.apply(lax.min_p, graph.apply(lax.max_p, node, 0), maximum)
        return int(node.attribute) if node.op == "constant" else graph.convert(node, INDEX)

    def read_in_loop(
        self, length: int, read: Callable[[Index], list[Node]]
    ) -> tuple[list[Node], int] | None:
        """The elements of an axis at each iteration of a loop, or None to unroll the axis.

        A scan's output exists only during its own iteration. So where the axis starts part of the
        way through a scan, element 0 is read at a later iteration, which is returned too.
        """
        if length < _MIN_LOOP_LENGTH:
            return None
        counter = self.graph.get_counter(self.depth)
        nodes = find_reachable(read(counter), counter.depth)
        inner = [node for node in nodes if node.depth == counter.depth]
        offset = max((x.attribute[1] for x in inner if x.op == "unsupported"), default=0)
        if length <= MAX_UNROLLED_LENGTH and not offset and all(x.op != "state" for x in inner):
            return None
        return read(counter - offset), offset

    def reduce(
        self, primitive: Any, identity: Node, lengths: Shape, read: Callable[[Indices], Node]
    ) -> Node:
        """Combine the elements of all indices below `lengths` with a binary primitive."""
        if not lengths:
            return read(())
        graph, length = self.graph, lengths[0]

        def read_row(index: Index) -> list[Node]:
            scope = self.move_inside((index,))
            return [scope.reduce(primitive, identity, lengths[1:], lambda i: read((index, *i)))]

        loop = self.read_in_loop(length, read_row)
        if loop is None:
            terms = [read_row(index)[0] for index in range(length)] or [identity]
            return functools.reduce(functools.partial(graph.apply, primitive), terms)
        (term,), offset = loop
        counter = graph.get_counter(self.depth)
        total = graph.create_state(identity, self.depth)
        term = graph.select(counter >= offset, term, identity) if offset else term
        if primitive is not lax.add_p or length <= _MAX_RUNNING_SUM_LENGTH:
            graph.set_next(total, graph.apply(primitive, total, term))
            return graph.get_result(total, length + offset)
        partial_sum = graph.create_state(identity, self.depth)
        period = 2 ** (length.bit_length() // 2)
        flush = graph.compare_equal(counter % period, 0)
        graph.set_next(total, total + graph.select(flush, partial_sum, identity))
        graph.set_next(partial_sum, graph.select(flush, identity, partial_sum) + term)
        return graph.get_result(total, length + offset) + graph.get_result(
            partial_sum, length + offset
        )

    def from_iterations(self, row: Tensor, length: int) -> Tensor:
        """The stack of a loop's `row` over its iterations. Nothing is stored."""
        graph, counter = self.graph, self.graph.get_counter(self.depth)

        @functools.cache
        def delay(node: Node, condition: Node | bool = True) -> Node:
            state = graph.create_state(graph.to_node(0, node.dtype), self.depth)
            graph.set_next(state, graph.select(condition, node, state))
            return state

        def read(indices: Indices) -> Node:
            if not isinstance(row.dtype, np.dtype):
                return graph.mark_unsupported("a scan returns random keys", row.dtype, self.depth)
            iteration, rest = indices[0], indices[1:]
            base, offset = iteration.split_offset() if isinstance(iteration, Node) else (None, 0)
            if base is counter and -MAX_UNROLLED_LENGTH <= offset <= 0:
                if offset == 0:
                    return row[rest]
                if is_static(rest):
                    return delay(tensor[iteration + 1, *rest])
            if base is None and is_static(rest):
                condition = iteration == length - 1 or graph.compare_equal(counter, iteration)
                return graph.get_result(delay(row[rest], condition), length)
            if not is_static(rest):
                axis = next(axis for axis, i in enumerate(indices) if axis and isinstance(i, Node))
                if tensor.shape[axis] <= MAX_UNROLLED_LENGTH:
                    rows = [replace_index(indices, axis, i) for i in range(tensor.shape[axis])]
                    return graph.choose(indices[axis], [tensor[i] for i in rows])
            reason = "the outputs of a scan are read out of order"
            depth = self.move_inside(indices).depth
            return graph.mark_unsupported(
                reason, row.dtype, depth, max(offset, 0) * (base is counter)
            )

        tensor = Tensor((length, *row.shape), row.dtype, read)
        return tensor


def is_static(indices: Indices) -> bool:
    return not any(isinstance(index, Node) for index in indices)
