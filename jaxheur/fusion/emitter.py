"""What both emitters share: a program as JAX operations on vectors of lanes.

A node that differs between lanes is a vector, and any other is a scalar.
"""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array, lax

from jaxheur.fusion.graph import Node
from jaxheur.fusion.schedule import Loop, Output, Program

type Values = dict[Node, Any]


@dataclasses.dataclass(frozen=True)
class Emitter(ABC):
    program: Program
    lane_count: int

    # By primitive name: a function that replaces it, and takes its operands and parameters.
    substitutes: ClassVar[Mapping[str, Callable[..., Array]]] = {}

    @abstractmethod
    def load(self, node: Node, index: Any) -> Array:
        """An element of a buffer. An index out of range may give any value."""

    @abstractmethod
    def emit_counted_loop(self, loop: Loop, values: Values) -> None:
        """Add the results of a loop with a fixed count to `values`."""

    def reduce_any(self, flags: Array) -> Array:
        return jnp.any(flags)

    def broadcast(self, value: Any) -> Array:
        return value if jnp.ndim(value) else lax.broadcast(value, (self.lane_count,))

    def read(self, node: Node, values: Values) -> Any:
        return values[node]

    def emit_block(self, statements: Sequence[Node | Loop], values: Values) -> Values:
        for statement in statements:
            if isinstance(statement, Node):
                values[statement] = self.emit_node(statement, values)
            elif statement.condition:
                self._emit_while_loop(statement, statement.condition, values)
            else:
                self.emit_counted_loop(statement, values)
        return values

    def emit_node(self, node: Node, values: Values) -> Any:
        if node.op == "constant":
            return node.attribute
        args = [self.read(arg, values) for arg in node.args]
        if node.op == "load":
            return self.load(node, args[0])
        if node.op == "convert":
            return self.convert(args[0], node.dtype)
        if node.op == "choose":
            return self.choose(*args)
        primitive, params = node.attribute
        if node.op in self.substitutes:
            return self.substitutes[node.op](*args, **params)
        return primitive.bind(*args, **params, **({"out_dtype": None} if node.op == "mul" else {}))

    def convert(self, value: Any, dtype: Any) -> Array:
        return lax.convert_element_type(value, dtype)

    def choose(self, index: Any, *options: Any) -> Array:
        if any(map(jnp.ndim, (index, *options))):
            options = tuple(map(self.broadcast, options))
        if index.dtype == bool:
            return lax.select(index, options[1], options[0])
        chosen = options[0]
        for position, option in enumerate(options[1:], 1):
            chosen = lax.select(lax.eq(index, index.dtype.type(position)), option, chosen)
        return chosen

    def read_carry(self, loop: Loop, values: Values, *, initial: bool) -> list[Array]:
        """The states' first or next values, with the shapes that they keep in the loop."""
        carry = [self.read(state.args[0 if initial else 1], values) for state in loop.states]
        pairs = zip(loop.states, carry, strict=True)
        return [self.broadcast(x) if state in self.program.varying else x for state, x in pairs]

    def emit_iteration(
        self, loop: Loop, values: Values, counter: Any, carry: Sequence[Array]
    ) -> tuple[list[Array], Values]:
        """The next carry, and all values of one iteration."""
        inner = values | dict(zip(loop.states, carry, strict=True)) | {loop.counter: counter}
        self.emit_block(loop.body, inner)
        return self.read_carry(loop, inner, initial=False), inner

    def record_results(self, loop: Loop, values: Values, carry: Sequence[Array]) -> None:
        final = dict(zip(loop.states, carry, strict=True))
        values.update({node: final[node.args[0]] for node in loop.results if node.op == "result"})

    def _emit_while_loop(self, loop: Loop, condition: Node, values: Values) -> None:
        def evaluate_condition(carry: Sequence[Array]) -> Any:
            inner = values | dict(zip(loop.states, carry, strict=True))
            return self.read(condition, self.emit_block(loop.condition_body, inner))

        def is_running(carry: Sequence[Array]) -> Array:
            active = evaluate_condition(carry)
            return self.reduce_any(active) if jnp.ndim(active) else jnp.asarray(active)

        def run_iteration(carry: Sequence[Array]) -> list[Array]:
            updated, inner = self.emit_iteration(loop, values, None, carry)
            if condition not in self.program.varying:
                return updated
            keep_if_finished = functools.partial(self.choose, inner[condition])
            return list(map(keep_if_finished, carry, updated))

        initial = self.read_carry(loop, values, initial=True)
        self.record_results(loop, values, lax.while_loop(is_running, run_iteration, initial))


def move_lanes_first(output: Output, rows: Array) -> Array:
    """A result, from an array of shape (nodes, lanes) or (nodes, iterations, lanes)."""
    shape, axis, lane_count = output.shape, output.loop_axis, rows.shape[-1]
    if axis is None:
        return rows.T.reshape(lane_count, *shape)
    rows = rows[:, output.offset :].reshape(
        *shape[:axis], *shape[axis + 1 :], shape[axis], lane_count
    )
    return jnp.moveaxis(rows, (-1, -2), (0, axis + 1))
