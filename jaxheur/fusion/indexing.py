"""Rules for primitives that only move elements, from a result's indices to an operand's."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from jax import lax

from jaxheur.fusion.graph import INDEX, Index, Node
from jaxheur.fusion.tensor import (
    MAX_UNROLLED_LENGTH,
    Indices,
    Scope,
    Tensor,
    flatten_index,
    insert_indices,
    iterate_indices,
    replace_index,
)

type Read = Callable[[Indices], Node]


def _lower_identity(scope: Scope, equation: Any, *operands: Tensor) -> list[Tensor]:
    return list(operands)


def _lower_iota(scope: Scope, equation: Any) -> Read:
    graph, params = scope.graph, equation.params
    return lambda i: graph.convert(graph.to_node(i[params["dimension"]]), params["dtype"])


def _lower_broadcast(scope: Scope, equation: Any, operand: Tensor) -> Read:
    return lambda i: operand[[i[axis] for axis in equation.params["broadcast_dimensions"]]]


def _lower_transpose(scope: Scope, equation: Any, operand: Tensor) -> Read:
    return lambda indices: operand[insert_indices((), equation.params["permutation"], indices)]


def _lower_reshape(scope: Scope, equation: Any, operand: Tensor) -> Read:
    """Axes are regrouped only between common boundaries, so an unchanged axis keeps its index."""
    order = equation.params.get("dimensions") if equation.primitive.name == "reshape" else None
    order = order or range(len(operand.shape))
    source, target = [operand.shape[axis] for axis in order], equation.outvars[0].aval.shape

    def read(indices: Indices) -> Node:
        pending = [pair for pair in zip(indices, target, strict=True) if pair[1] != 1]
        result: list[Index] = []
        while len(result) < len(source):
            group, lengths = [], [source[len(result)]]
            while (size := math.prod(length for _, length in group)) != math.prod(lengths):
                if size < math.prod(lengths):
                    group.append(pending.pop(0))
                else:
                    lengths.append(source[len(result) + len(lengths)])
            flat = flatten_index([index for index, _ in group], [length for _, length in group])
            for axis, length in enumerate(lengths):
                index = flat // math.prod(lengths[axis + 1 :])
                result.append(index % length if axis else index)
        return operand[insert_indices((), order, tuple(result))]

    return read


def _lower_slice(scope: Scope, equation: Any, operand: Tensor) -> Read:
    starts = equation.params["start_indices"]
    strides = equation.params["strides"] or [1] * len(starts)
    return lambda indices: operand[
        [
            i * int(stride) + int(start)
            for i, stride, start in zip(indices, strides, starts, strict=True)
        ]
    ]


def _lower_reverse(scope: Scope, equation: Any, operand: Tensor) -> Read:
    axes = equation.params["dimensions"]
    return lambda indices: operand[
        [operand.shape[axis] - 1 - i if axis in axes else i for axis, i in enumerate(indices)]
    ]


def _lower_tile(scope: Scope, equation: Any, operand: Tensor) -> Read:
    return lambda indices: operand[[i % n for i, n in zip(indices, operand.shape, strict=True)]]


def _lower_split(scope: Scope, equation: Any, operand: Tensor) -> list[Tensor]:
    axis, avals = equation.params["axis"], [variable.aval for variable in equation.outvars]
    starts = itertools.accumulate((aval.shape[axis] for aval in avals), initial=0)

    def read(start: int, indices: Indices) -> Node:
        return operand[replace_index(indices, axis, indices[axis] + start)]

    pairs = zip(avals, starts, strict=False)
    return [Tensor(aval.shape, aval.dtype, functools.partial(read, start)) for aval, start in pairs]


def _lower_unstack(scope: Scope, equation: Any, operand: Tensor) -> list[Tensor]:
    def read(position: int, indices: Indices) -> Node:
        return operand[insert_indices(indices, [equation.params["axis"]], (position,))]

    return [
        Tensor(variable.aval.shape, operand.dtype, functools.partial(read, position))
        for position, variable in enumerate(equation.outvars)
    ]


def _lower_stack(scope: Scope, equation: Any, *operands: Tensor) -> Read:
    axis = equation.params["axis"]

    def read(indices: Indices) -> Node:
        index, rest = indices[axis], indices[:axis] + indices[axis + 1 :]
        if isinstance(index, Node):
            return scope.graph.choose(index, [operand[rest] for operand in operands])
        return operands[index][rest]

    return read


def _overlay(
    scope: Scope,
    background: Callable[[], Node],
    window: Tensor,
    offsets: Indices,
    enabled: Node | bool = True,
) -> Node:
    """`window[offsets]` where the offsets lie inside it, and the background elsewhere."""
    for offset, length in zip(offsets, window.shape, strict=True):
        enabled = enabled & (offset >= 0) & (offset < length) if length else False
    if isinstance(enabled, Node):
        return scope.graph.select(enabled, window[offsets], background())
    return window[offsets] if enabled else background()


def _lower_concatenate(scope: Scope, equation: Any, *operands: Tensor) -> Read:
    axis = equation.params["dimension"]
    starts = list(itertools.accumulate((x.shape[axis] for x in operands), initial=0))

    def read(indices: Indices) -> Node:
        index, node = indices[axis], None
        for operand, (start, end) in zip(operands, itertools.pairwise(starts), strict=True):
            if start < end and (isinstance(index, Node) or start <= index < end):
                value = operand[replace_index(indices, axis, index - start)]
                node = scope.graph.select(index >= start, value, node) if node else value
        assert node
        return node

    return read


def _lower_pad(scope: Scope, equation: Any, operand: Tensor, fill: Tensor) -> Read:
    def read(indices: Indices) -> Node:
        offsets, enabled = [], True
        for index, (low, _, interior) in zip(
            indices, equation.params["padding_config"], strict=True
        ):
            shifted, stride = index - int(low), int(interior) + 1
            offsets.append(shifted // stride)
            if interior:
                enabled &= scope.graph.compare_equal(shifted % stride, 0) & (shifted >= 0)
        return _overlay(scope, lambda: fill[()], operand, tuple(offsets), enabled)

    return read


def _prepare_lookup(scope: Scope, operand: Tensor) -> Tensor:
    """A small computed array is indexed by selecting, instead of being computed once more."""
    if operand.is_buffer or operand.size > MAX_UNROLLED_LENGTH:
        return operand
    return scope.from_elements(operand.list_elements(), operand.shape, operand.dtype)


def _clamp_starts(scope: Scope, starts: Any, shape: Any, window: Any) -> list[Index]:
    triples = zip(starts, shape, window, strict=True)
    return [scope.to_index(x[()], n - size) if n > size else 0 for x, n, size in triples]


def _lower_dynamic_slice(scope: Scope, equation: Any, operand: Tensor, *starts: Tensor) -> Read:
    clamped = _clamp_starts(scope, starts, operand.shape, equation.params["slice_sizes"])
    source = _prepare_lookup(scope, operand)
    return lambda indices: source[[start + i for start, i in zip(clamped, indices, strict=True)]]


def _lower_dynamic_update(
    scope: Scope, equation: Any, operand: Tensor, update: Tensor, *starts: Tensor
) -> Read:
    clamped = _clamp_starts(scope, starts, operand.shape, update.shape)

    def read(indices: Indices) -> Node:
        offsets = tuple(i - start for i, start in zip(indices, clamped, strict=True))
        return _overlay(scope, lambda: operand[indices], update, offsets)

    return read


def _locate_window(
    scope: Scope,
    table: Tensor,
    row: Indices,
    axes: tuple[Any, Any, Any],
    maxima: list[int],
) -> tuple[list[Index], Node | bool]:
    """The clamped start of a gather's or scatter's window, and whether it was within bounds.

    `axes` has the operand's indexed axes, its batch axes, and the batch axes of `table`.
    """
    graph, starts, in_bounds = scope.graph, list[Index]([0] * len(maxima)), True
    for column, axis in enumerate(axes[0]):
        index = table[*row, column]
        starts[axis] = scope.to_index(index, maxima[axis])
        clamped = graph.convert(graph.to_node(starts[axis], INDEX), index.dtype)
        unchanged = graph.apply(lax.eq_p, clamped, index)
        in_bounds &= bool(unchanged.attribute) if unchanged.op == "constant" else unchanged
    for axis, table_axis in zip(axes[1], axes[2], strict=True):
        starts[axis] = row[table_axis]
    return starts, in_bounds


def _lower_gather(scope: Scope, equation: Any, operand: Tensor, table: Tensor) -> Read:
    params, source = equation.params, _prepare_lookup(scope, operand)
    numbers = params["dimension_numbers"]
    axes = (
        numbers.start_index_map,
        numbers.operand_batching_dims,
        numbers.start_indices_batching_dims,
    )
    maxima = [n - size for n, size in zip(operand.shape, params["slice_sizes"], strict=True)]
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)

    def read(indices: Indices) -> Node:
        row = tuple(i for axis, i in enumerate(indices) if axis not in numbers.offset_dims)
        window = tuple(indices[axis] for axis in numbers.offset_dims)
        starts, in_bounds = _locate_window(scope, table, row, axes, maxima)
        offsets = insert_indices(window, dropped, (0,) * len(dropped))
        value = source[[start + offset for start, offset in zip(starts, offsets, strict=True)]]
        if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
            return value
        fill = scope.graph.to_node(params["fill_value"], operand.dtype)
        return scope.graph.select(in_bounds, value, fill)

    return read


def _lower_scatter(
    primitive: Any, scope: Scope, equation: Any, operand: Tensor, table: Tensor, updates: Tensor
) -> Read:
    numbers = equation.params["dimension_numbers"]
    axes = (
        numbers.scatter_dims_to_operand_dims,
        numbers.operand_batching_dims,
        numbers.scatter_indices_batching_dims,
    )
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    lengths = tuple(updates.shape[axis] for axis in numbers.update_window_dims)
    window_shape: Any = insert_indices(lengths, dropped, (1,) * len(dropped))
    maxima = [n - size for n, size in zip(operand.shape, window_shape, strict=True)]
    clips = equation.params["mode"] == lax.GatherScatterMode.CLIP

    def apply_row(previous: Node, row: Indices, indices: Indices) -> Node:
        def read_update(offsets: Indices) -> Node:
            kept = tuple(i for axis, i in enumerate(offsets) if axis not in dropped)
            value = updates[insert_indices(row, numbers.update_window_dims, kept)]
            return scope.graph.apply(primitive, previous, value) if primitive else value

        starts, in_bounds = _locate_window(scope, table, row, axes, maxima)
        offsets = tuple(i - start for i, start in zip(indices, starts, strict=True))
        window = Tensor(window_shape, operand.dtype, read_update)
        return _overlay(scope, lambda: previous, window, offsets, clips or in_bounds)

    def read(indices: Indices) -> Node:
        if math.prod(table.shape[:-1]) > MAX_UNROLLED_LENGTH or (
            primitive is None and equation.params["update_jaxpr"] is not None
        ):
            reason = "a scatter has many indices, or applies a function"
            return scope.graph.mark_unsupported(reason, operand.dtype, scope.depth)
        node = operand[indices]
        for row in iterate_indices(table.shape[:-1]):
            node = apply_row(node, row, indices)
        return node

    return read


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("copy", "name", "optimization_barrier", "stop_gradient"), _lower_identity),
    "broadcast_in_dim": _lower_broadcast,
    "concatenate": _lower_concatenate,
    "dynamic_slice": _lower_dynamic_slice,
    "dynamic_update_slice": _lower_dynamic_update,
    "gather": _lower_gather,
    "iota": _lower_iota,
    "pad": _lower_pad,
    "platform_index": lambda scope, equation: lambda _: scope.graph.to_node(0),
    "reshape": _lower_reshape,
    "rev": _lower_reverse,
    "scatter": functools.partial(_lower_scatter, None),
    "scatter-add": functools.partial(_lower_scatter, lax.add_p),
    "scatter-max": functools.partial(_lower_scatter, lax.max_p),
    "scatter-min": functools.partial(_lower_scatter, lax.min_p),
    "scatter-mul": functools.partial(_lower_scatter, lax.mul_p),
    "scatter-sub": functools.partial(_lower_scatter, lax.sub_p),
    "slice": _lower_slice,
    "split": _lower_split,
    "squeeze": _lower_reshape,
    "stack": _lower_stack,
    "tile": _lower_tile,
    "transpose": _lower_transpose,
    "unstack": _lower_unstack,
}
