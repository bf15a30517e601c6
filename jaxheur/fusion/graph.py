"""A graph of scalar operations, in which equal expressions are one node.

A loop is not a node. Each nesting depth has one iteration counter, and a *state* is a recurrence
over that counter. A *result* reads a state after the last iteration. States of equal depth can
refer to each other, so a sum over a scan's outputs is just one more state of the scan's loop.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

INDEX = np.dtype(np.int32)
BOOL = np.dtype(bool)
WORD = np.dtype(np.uint32)
_MAX_NODE_COUNT = 60_000  # Bounds the time spent on a function that is too large to gain.

_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_CONSTANT_FOLDS: dict[str, Callable[..., Any]] = _COMPARISONS | {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
}


class UnsupportedError(Exception):
    """A function has no fused form. The message gives the reason."""


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Node:
    """One scalar. Its operators do index arithmetic, and accept Python integers.

    | `op` | `args` | `attribute` |
    |---|---|---|
    | constant | | the value |
    | load | flat index | the buffer's number |
    | choose | index, then the options | |
    | key | a random key's two words | |
    | counter | | |
    | state | initial value, next value | |
    | result | state, and a `while` loop's condition | the iteration count, or None |
    | collect | the value at each iteration | the iteration count |
    | unsupported | | the reason, and the counter offset that would lift it |
    | a primitive's name | operands | the primitive and its parameters |
    """

    graph: Graph
    op: str
    args: tuple[Node, ...]
    dtype: Any
    attribute: Any
    depth: int  # the number of loops around it
    number: int  # increases from operands to their users

    def __add__(self, other: Index) -> Node:
        if isinstance(other, Node):
            return self.graph.apply(lax.add_p, self, other)
        base, offset = self.split_offset()
        return self.graph.apply(lax.add_p, base, offset + other) if offset + other else base

    def __sub__(self, other: Index) -> Node:
        return (
            self.graph.apply(lax.sub_p, self, other) if isinstance(other, Node) else self + -other
        )

    def __rsub__(self, other: int) -> Node:
        return self.graph.apply(lax.sub_p, other, self)

    def __mul__(self, other: int) -> Node:
        return self if other == 1 else self.graph.apply(lax.mul_p, self, other)

    def __floordiv__(self, other: int) -> Node:
        return self if other == 1 else self.graph.apply(lax.div_p, self, other)

    def __mod__(self, other: int) -> Node:
        return self.graph.apply(lax.rem_p, self, other)

    def __lt__(self, other: Index) -> Node:
        return self.graph.apply(lax.lt_p, self, other)

    def __ge__(self, other: Index) -> Node:
        return self.graph.apply(lax.ge_p, self, other)

    def __and__(self, other: Node | bool) -> Node | bool:
        return (
            self.graph.apply(lax.and_p, self, other) if isinstance(other, Node) else other and self
        )

    __radd__, __rand__ = __add__, __and__

    def split_offset(self) -> tuple[Node, int]:
        """An integer node as another node plus a constant."""
        if self.op == "add" and self.args[1].op == "constant":
            return self.args[0], int(self.args[1].attribute)
        return self, 0


type Index = int | Node


class Buffer(NamedTuple):
    """An array that nodes load from: an operand of the function, or a constant."""

    size: int
    constant: Any = None


class Graph:
    """Creates nodes, and lists the arrays that they load from."""

    def __init__(self, platform: str) -> None:
        self.platform = platform
        self.buffers: list[Buffer] = []  # The operands come first.
        self._nodes: dict[Hashable, Node] = {}

    def create_node(
        self,
        op: str,
        args: tuple[Node, ...],
        dtype: Any,
        attribute: Any = None,
        *,
        depth: int | None = None,
        key: Hashable = None,
    ) -> Node:
        """The node with these fields. `key` stands for an attribute that does not compare."""
        key = op, args, dtype, depth, attribute if key is None else key
        if key not in self._nodes:
            if len(self._nodes) >= _MAX_NODE_COUNT:
                raise UnsupportedError(f"it has more than {_MAX_NODE_COUNT:,} scalar operations")
            depth = max((arg.depth for arg in args), default=0) if depth is None else depth
            self._nodes[key] = Node(self, op, args, dtype, attribute, depth, len(self._nodes))
        return self._nodes[key]

    def to_node(self, value: Any, dtype: Any = INDEX) -> Node:
        """A node as it is, or a constant of `dtype`."""
        if isinstance(value, Node):
            return value
        value = np.asarray(value).astype(dtype)[()]
        return self.create_node("constant", (), value.dtype, value, key=value.tobytes())

    def apply(self, primitive: Any, *operands: Any, dtype: Any = None, **params: Any) -> Node:
        """An elementwise primitive. Python numbers take the dtype of the last node among them."""
        name = primitive.name
        operand_dtype = [x.dtype for x in operands if isinstance(x, Node)][-1]
        args = tuple(self.to_node(operand, operand_dtype) for operand in operands)
        dtype = dtype or (BOOL if name in _COMPARISONS else operand_dtype)
        if name in _CONSTANT_FOLDS and all(arg.op == "constant" for arg in args):
            with np.errstate(all="ignore"):
                return self.to_node(_CONSTANT_FOLDS[name](*(x.attribute for x in args)), dtype)
        return self.create_node(name, args, dtype, (primitive, params), key=tuple(params.items()))

    def convert(self, node: Node, dtype: Any) -> Node:
        if node.dtype == dtype:
            return node
        # NumPy and XLA differ on floats that an integer cannot hold.
        if node.op == "constant" and (node.dtype.kind in "biu" or np.dtype(dtype).kind == "f"):
            with np.errstate(over="ignore"):
                return self.to_node(node.attribute, dtype)
        return self.create_node("convert", (node,), np.dtype(dtype))

    def choose(self, index: Index, options: list[Node]) -> Node:
        """`options[index]`, for an integer or Boolean index. Out of range it is unspecified."""
        if isinstance(index, Node) and index.op == "constant":
            index = int(index.attribute)
        if not isinstance(index, Node) or len(set(options)) == 1:
            return options[0 if isinstance(index, Node) else min(max(index, 0), len(options) - 1)]
        if all(option.op == "key" for option in options):
            words = zip(*(option.args for option in options), strict=True)
            return self.create_node(
                "key", tuple(self.choose(index, [*x]) for x in words), options[0].dtype
            )
        return self.create_node("choose", (index, *options), options[0].dtype)

    def select(self, condition: Node | bool, on_true: Node, on_false: Node) -> Node:
        return self.choose(condition, [on_false, on_true])

    def compare_equal(self, first: Index, second: Index) -> Node | bool:
        if isinstance(first, Node) or isinstance(second, Node):
            return self.apply(lax.eq_p, first, second)
        return first == second

    def get_counter(self, depth: int) -> Node:
        """The iteration number of a loop that has `depth` loops around it."""
        return self.create_node("counter", (), INDEX, depth=depth + 1)

    def create_state(self, initial: Node, depth: int) -> Node:
        """A recurrence, which stays constant until `set_next` defines it."""
        if initial.op == "key":
            words = tuple(self.create_state(word, depth) for word in initial.args)
            return self.create_node("key", words, initial.dtype)
        state = self.create_node("state", (), initial.dtype, depth=depth + 1, key=len(self._nodes))
        state.args = initial, state
        return state

    def set_next(self, state: Node, value: Node) -> None:
        if state.op != "key":
            state.args = state.args[0], value
            return
        for word, next_word in zip(state.args, split_key(value), strict=True):
            self.set_next(word, next_word)

    def get_result(self, state: Node, limit: int | Node) -> Node:
        """A state after `limit` iterations, or once the condition `limit` is false."""
        if state.op == "key":
            words = tuple(self.get_result(word, limit) for word in state.args)
            return self.create_node("key", words, state.dtype)
        if state.args[1] is state:
            return state.args[0]
        args, count = ((state, limit), None) if isinstance(limit, Node) else ((state,), limit)
        return self.create_node("result", args, state.dtype, count, depth=state.depth - 1)

    def mark_unsupported(self, reason: str, dtype: Any, depth: int, offset: int = 0) -> Node:
        """A value that cannot be computed. It is an error only if an output depends on it."""
        return self.create_node("unsupported", (), dtype, (reason, offset), depth=depth)


def split_key(node: Node) -> tuple[Node, ...]:
    """A key's words. Those of a key that has no rule depend on it, and so are unsupported too."""
    return (
        node.args if node.op == "key" else (node.graph.create_node("convert", (node,), WORD),) * 2
    )


def is_supported_key(dtype: Any) -> bool:
    return str(dtype) == "key<fry>" and jax.threefry_partitionable.value


def find_reachable(roots: list[Node], min_depth: int = 0) -> set[Node]:
    """`roots` and their operands, recursively. Nodes below `min_depth` end the search."""
    found, stack = set(roots), list(roots)
    while stack:
        node = stack.pop()
        if node.depth >= min_depth:
            stack += (new := set(node.args) - found)
            found |= new
    return found
