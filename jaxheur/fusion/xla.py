"""The emitter for XLA: one kernel on a CPU, and unrolled loops on other devices."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxheur.fusion import elementary
from jaxheur.fusion.emitter import Emitter, Values, move_lanes_first
from jaxheur.fusion.graph import Node
from jaxheur.fusion.schedule import Loop, Program
from jaxheur.fusion.single_kernel import allocate_rows, call_as_single_kernel, write_row

_MAX_UNROLLED_NODE_COUNT = 600
_MAX_UNROLL = 20


@dataclasses.dataclass(frozen=True)
class _PortableEmitter(Emitter):
    buffers: dict[int, Array]  # flat, with a last axis of lanes if they are batched

    def load(self, node: Node, index: Any) -> Array:
        buffer = self.buffers[node.attribute]
        if node.args[0].op == "constant":
            return lax.index_in_dim(buffer, min(max(index, 0), len(buffer) - 1), keepdims=False)
        if not jnp.ndim(index):
            return lax.dynamic_index_in_dim(buffer, index, 0, False, allow_negative_indices=False)
        indices = (index, jnp.arange(self.lane_count, dtype=index.dtype))[: buffer.ndim]
        return buffer.at[indices].get(mode="clip", wrap_negative_indices=False)

    def select_unroll(self, loop: Loop) -> int:
        """An accelerator launches kernels at each iteration, so it gains from longer ones."""
        if any(isinstance(statement, Loop) for statement in loop.body):
            return 1
        return min(max(_MAX_UNROLLED_NODE_COUNT // max(len(loop.body), 1), 1), _MAX_UNROLL)

    def emit_counted_loop(self, loop: Loop, values: Values) -> None:
        collects, count = [node for node in loop.results if node.op == "collect"], loop.count or 0

        def run_iteration(carry: Any, _: None) -> tuple[Any, None]:
            counter, states, arrays = carry
            states, inner = self.emit_iteration(loop, values, counter, states)
            rows = [self.broadcast(self.read(node.args[0], inner)) for node in collects]
            arrays = [write_row(*pair, counter) for pair in zip(arrays, rows, strict=True)]
            return (counter + 1, states, arrays), None

        arrays = [allocate_rows(count, (self.lane_count,), node.dtype) for node in collects]
        carry = jnp.zeros((), jnp.int32), self.read_carry(loop, values, initial=True), arrays
        carry, _ = lax.scan(run_iteration, carry, length=count, unroll=self.select_unroll(loop))
        self.record_results(loop, values, carry[1])
        values.update(zip(collects, carry[2], strict=True))

    def emit_outputs(self) -> list[list[Array]]:
        values = self.emit_block(self.program.statements, {})
        return [
            [self.broadcast(self.read(node, values)) for node in output.nodes]
            for output in self.program.outputs
        ]


class _CpuEmitter(_PortableEmitter):
    substitutes = elementary.CPU_SUBSTITUTES

    def select_unroll(self, loop: Loop) -> int:
        return 1

    def read(self, node: Node, values: Values) -> Any:
        # A slice inside the loop is an address. Outside it, it would be a copy and an operand.
        if node.op == "load" and node.args[0].op == "constant":
            return self.load(node, node.args[0].attribute)
        return values[node]

    def emit_node(self, node: Node, values: Values) -> Any:
        value = super().emit_node(node, values)
        # XLA would compute a shared node again for each of its users.
        return lax.optimization_barrier(value) if node in self.program.shared_nodes else value


def run_program(
    program: Program, buffers: dict[int, Array], lane_count: int, *, on_cpu: bool
) -> list[Array]:
    """Evaluate on flat buffers, of which the batched ones have a first axis of lanes."""

    def evaluate(buffers: dict[int, Array]) -> list[list[Array]]:
        emitter = _CpuEmitter if on_cpu else _PortableEmitter
        return emitter(program, lane_count, buffers).emit_outputs()

    buffers = {number: buffer.T for number, buffer in buffers.items()}
    rows = call_as_single_kernel(evaluate, buffers) if on_cpu else evaluate(buffers)
    pairs = zip(program.outputs, rows, strict=True)
    return [move_lanes_first(output, jnp.stack(nodes)) for output, nodes in pairs]
