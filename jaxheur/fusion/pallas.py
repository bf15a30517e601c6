"""The emitter for NVIDIA GPUs: one Pallas Mosaic GPU kernel, with one lane to a thread."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from jaxheur.fusion.emitter import Emitter, Values, move_lanes_first
from jaxheur.fusion.graph import BOOL, Node, UnsupportedError
from jaxheur.fusion.schedule import Loop, Program

BLOCK_SIZE = 128  # the threads of one warpgroup
_MAX_LOOKUP_SIZE = 128  # A table that lanes index differently is read by selecting.
_MAX_UNROLLED_NODE_COUNT = 400
_MAX_UNROLL = 8


def _floor(x: Array) -> Array:
    nearest = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
    return lax.select(nearest > x, nearest - 1, nearest)


def _log1p(x: Array, accuracy: Any = None) -> Array:
    """The ratio corrects for the rounding of `1 + x` (Goldberg, 1991)."""
    total = 1 + x
    corrected = lax.select(total > 2, lax.log(total), lax.log(total) * (x / (total - 1)))
    return lax.select(total == 1, x, corrected)


def _expm1(x: Array, accuracy: Any = None) -> Array:
    return lax.select(lax.abs(x) < 0.5, lax.tanh(x / 2) * (lax.exp(x) + 1), lax.exp(x) - 1)


def _pow(x: Array, y: Array) -> Array:
    x, y = jnp.broadcast_arrays(x, y.astype(x.dtype))
    magnitude = lax.exp(y * lax.log(lax.abs(x)))
    is_integer, is_even = _floor(y) == y, _floor(y / 2) == y / 2
    signed = lax.select((x < 0) & is_integer & ~is_even, magnitude * -1, magnitude)
    signed = lax.select((x < 0) & (x > -np.inf) & ~is_integer, lax.full_like(x, np.nan), signed)
    return lax.select((y == 0) | (x == 1) | ((x == -1) & is_even), lax.full_like(x, 1), signed)


def _integer_pow(x: Array, y: int) -> Array:
    if y < 0:
        return 1 / _integer_pow(x, -y)
    if y < 2:
        return x if y else lax.full_like(x, 1)
    return _integer_pow(x * x, y // 2) * x if y % 2 else _integer_pow(x * x, y // 2)


_SUBSTITUTES = {
    "atan": lambda x: lax.atan2(x, lax.full_like(x, 1)),
    "ceil": lambda x: _floor(x * -1) * -1,
    "cosh": lambda x: (lax.exp(x) + lax.exp(-x)) / 2,
    "expm1": _expm1,
    "floor": _floor,
    "integer_pow": _integer_pow,
    "is_finite": lambda x: lax.abs(x) < np.inf,
    "log1p": _log1p,
    "logistic": lambda x, accuracy=None: 1 / (1 + lax.exp(-x)),
    "neg": lambda x: (
        x * np.array(-1).astype(x.dtype)
    ),  # Mosaic subtracts from 0, losing the sign of 0.
    "pow": _pow,
    "sign": lambda x: lax.select(x == x, lax.sign(x), x),
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "square": lambda x: x * x,
    "tan": lambda x, accuracy=None: lax.sin(x) / lax.cos(x),
}
_NATIVE_OPS = frozenset(
    """abs add and atan2 bitcast_convert_type choose collect constant convert cos counter div eq erf
    exp exp2 ge gt le load log log2 lt max min mul ne not or rem result round rsqrt shift_left
    shift_right_logical sin sqrt state sub tanh xor""".split()  # noqa: SIM905
)


def check_program(program: Program) -> None:
    """Raise `UnsupportedError` unless Mosaic GPU can lower every node."""
    for node, _ in program.iterate_statements():
        if not isinstance(node, Node):
            continue
        if node.dtype != BOOL and node.dtype.itemsize != 4:
            raise UnsupportedError(f"the GPU kernel has no {node.dtype}")
        is_float_remainder = node.op == "rem" and node.dtype.kind == "f"
        if node.op not in {*_NATIVE_OPS, *_SUBSTITUTES} or is_float_remainder:
            raise UnsupportedError(f"the GPU kernel has no {node.op} of {node.args[-1].dtype}")
        is_lookup = node.op == "load" and node.args[0] in program.varying
        if is_lookup and program.buffers[node.attribute].size > _MAX_LOOKUP_SIZE:
            raise UnsupportedError("lanes index a large array differently")


@dataclasses.dataclass(frozen=True)
class _PallasEmitter(Emitter):
    buffers: dict[int, Any]
    destinations: dict[Node, list[tuple[Any, int]]]  # each output's reference and row
    lanes: Any  # this block's slice

    substitutes = _SUBSTITUTES

    def load(self, node: Node, index: Any) -> Array:
        reference = self.buffers[node.attribute]

        def read_row(row: Any) -> Array:
            return reference[row] if reference.ndim == 1 else reference[row, self.lanes]

        last = reference.shape[0] - 1
        if node.args[0].op == "constant":
            value = read_row(min(max(int(index), 0), last))
        elif jnp.ndim(index):
            value = self.choose(index, *map(read_row, range(last + 1)))
        else:
            value = read_row(lax.min(lax.max(index, np.int32(0)), np.int32(last)))
        return self.convert(value, node.dtype)

    def convert(self, value: Any, dtype: Any) -> Array:
        if value.dtype == dtype:
            return value
        if value.dtype == BOOL:
            return self.choose(value, dtype.type(0), dtype.type(1))
        return value != 0 if dtype == BOOL else lax.convert_element_type(value, dtype)

    def broadcast(self, value: Any) -> Array:
        # A loop's carry needs the same register layout on entry and on exit.
        return (
            value if jnp.ndim(value) else plgpu.layout_cast(super().broadcast(value), _get_layout())
        )

    def reduce_any(self, flags: Array) -> Array:
        return jnp.max(self.convert(flags, np.dtype(np.float32))) > 0

    def emit_counted_loop(self, loop: Loop, values: Values) -> None:
        def run_iteration(counter: Array, carry: list[Array]) -> list[Array]:
            carry, inner = self.emit_iteration(loop, values, counter, carry)
            for node in loop.results:
                if node.op == "collect":
                    self._store(node, inner[node.args[0]], counter)
            return carry

        count, is_innermost = loop.count or 0, all(isinstance(x, Node) for x in loop.body)
        limit = min(_MAX_UNROLLED_NODE_COUNT // max(len(loop.body), 1), _MAX_UNROLL) * is_innermost
        unroll = max((n for n in range(1, limit + 1) if count % n == 0), default=1)
        initial = self.read_carry(loop, values, initial=True)
        carry = lax.fori_loop(np.int32(0), np.int32(count), run_iteration, initial, unroll=unroll)
        self.record_results(loop, values, carry)

    def emit_kernel(self) -> None:
        values = self.emit_block(self.program.statements, {})
        for node in self.destinations:
            if node.op != "collect":
                self._store(node, values[node])

    def _store(self, node: Node, value: Any, *iteration: Array) -> None:
        for reference, row in self.destinations[node]:
            reference[row, *iteration, self.lanes] = self.broadcast(
                self.convert(value, reference.dtype)
            )


def _get_layout() -> Any:
    return plgpu.Layout.WG_STRIDED((BLOCK_SIZE,), vec_size=1)


def _get_storage_dtype(dtype: Any) -> Any:
    return np.dtype(np.int32) if dtype == BOOL else dtype


def run_program(program: Program, buffers: dict[int, Array], lane_count: int) -> list[Array]:
    """Evaluate on flat buffers, of which the batched ones have a first axis of lanes."""
    padding = -lane_count % BLOCK_SIZE

    def prepare_buffer(buffer: Array) -> Array:
        buffer = buffer.astype(_get_storage_dtype(buffer.dtype))
        return buffer if buffer.ndim == 1 else jnp.pad(buffer.T, ((0, 0), (0, padding)), "edge")

    def run_block(*references: Any) -> None:
        destinations: dict[Node, list[tuple[Any, int]]] = {}
        for output, reference in zip(program.outputs, references[len(buffers) :], strict=True):
            for row, node in enumerate(output.nodes):
                destinations.setdefault(node, []).append((reference, row))
        lanes = pl.ds(lax.axis_index("block") * BLOCK_SIZE, BLOCK_SIZE)
        inputs = dict(zip(buffers, references, strict=False))
        _PallasEmitter(program, BLOCK_SIZE, inputs, destinations, lanes).emit_kernel()

    def get_type(output: Any) -> jax.ShapeDtypeStruct:
        iterations = [] if output.loop_axis is None else [output.nodes[0].attribute]
        shape = len(output.nodes), *iterations, lane_count + padding
        return jax.ShapeDtypeStruct(shape, _get_storage_dtype(output.dtype))

    kernel = plgpu.kernel(
        run_block,
        out_type=[get_type(output) for output in program.outputs],
        grid=((lane_count + padding) // BLOCK_SIZE,),
        grid_names=("block",),
        # Lane semantics skips layout inference, which is slow on a large graph.
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
    )
    results = kernel(*map(prepare_buffer, buffers.values()))
    return [
        move_lanes_first(output, rows[..., :lane_count].astype(output.dtype))
        for output, rows in zip(program.outputs, results, strict=True)
    ]
