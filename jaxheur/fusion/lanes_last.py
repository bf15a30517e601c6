"""A CPU form for loops with matrix products too large to unroll: whole arrays, with lanes last.

A product becomes a few multiply-adds of arrays, each of which fills its vectors with lanes.
"""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxheur.fusion import linear_algebra
from jaxheur.fusion.elementary import CPU_SUBSTITUTES
from jaxheur.fusion.graph import UnsupportedError
from jaxheur.fusion.jaxprs import (
    CALLS,
    bind_equation,
    get_callee,
    interpret_jaxpr,
    iterate_equations,
    propagate_through_equation,
    split_scan_operands,
)
from jaxheur.fusion.rules import ELEMENTWISE, RULES, is_supported_dtype
from jaxheur.fusion.single_kernel import allocate_rows, call_as_single_kernel, write_row
from jaxheur.fusion.tiles import WIDE_VECTOR_WIDTH

MAX_UNROLLED_TERM_COUNT = 40  # of a product across lanes
MAX_SINGLE_LANE_TERM_COUNT = 20  # Past this, XLA's own product of one lane is faster.
_UNSUPPORTED_PREFIXES = (
    "scatter",
    "while",
    "cum",
    "random",
    "custom_linear_solve",
    *linear_algebra.RULES,
)


class _Value(NamedTuple):
    array: Any
    batched: bool  # whether it has a last axis of lanes
    aligned: tuple[Array, ...] = ()  # a large constant matrix and its transpose, in whole vectors


def check_jaxpr(jaxpr: Any) -> None:
    """Raise `UnsupportedError` unless every operation can be part of one kernel."""
    for equation in iterate_equations(jaxpr):
        name = equation.primitive.name
        is_opaque = name in CALLS and not get_callee(equation, "cpu")
        is_branch = name == "cond" and "branches_platforms" not in equation.params
        if name not in RULES or name.startswith(_UNSUPPORTED_PREFIXES) or is_opaque or is_branch:
            raise UnsupportedError(f"a loop with large matrices has a {name}")
        if not all(is_supported_dtype(variable.aval.dtype) for variable in equation.outvars):
            raise UnsupportedError(f"{name} works on keys, complex or 16-bit numbers")


def run_jaxpr(
    jaxpr: Any, batched: Sequence[bool], operands: Sequence[Array], lane_count: int
) -> list[Array]:
    """Evaluate on operands whose lanes, like those of the results, come first."""
    if lane_count == 1:
        operands = [x[0] if flag else x for x, flag in zip(operands, batched, strict=True)]
        batched = [False] * len(operands)

    def evaluate(arrays: list[Array]) -> list[Array]:
        results = _evaluate(jaxpr, list(map(_Value, arrays, batched)), lane_count)
        return [_broadcast_lanes(result, lane_count) for result in results]

    pairs = zip(operands, batched, strict=True)
    arrays = [jnp.moveaxis(array, 0, -1) if flag else array for array, flag in pairs]
    return [jnp.moveaxis(result, -1, 0) for result in call_as_single_kernel(evaluate, arrays)]


def _evaluate(jaxpr: Any, operands: Sequence[_Value], lane_count: int) -> list[_Value]:
    atoms = [*jaxpr.outvars, *(atom for equation in jaxpr.eqns for atom in equation.invars)]
    use_counts = collections.Counter(map(id, atoms))

    def apply_equation(equation: Any, operands: list[_Value]) -> list[_Value]:
        if callee := get_callee(equation, "cpu"):
            results = _evaluate(callee[0], operands[callee[1]], lane_count)
        elif equation.primitive.name == "scan":
            return _apply_scan(equation, operands, lane_count)
        else:
            batched = any(operand.batched for operand in operands)
            results = [_Value(x, batched) for x in _apply_primitive(equation, operands, lane_count)]
        # XLA would compute a shared value again for each of its users.
        return [
            _Value(lax.optimization_barrier(x.array), x.batched)
            if use_counts[id(variable)] > 1
            else x
            for variable, x in zip(equation.outvars, results, strict=True)
        ]

    return interpret_jaxpr(jaxpr, operands, apply_equation, lambda value, _: _Value(value, False))


def _broadcast_lanes(value: _Value, lane_count: int) -> Array:
    array, shape = value.array, jnp.shape(value.array)
    return (
        array
        if value.batched
        else lax.broadcast_in_dim(array, (*shape, lane_count), range(len(shape)))
    )


def _apply_primitive(equation: Any, operands: list[_Value], lane_count: int) -> list[Array]:
    name, params, shape = equation.primitive.name, equation.params, equation.outvars[0].aval.shape
    arrays, batched = [x.array for x in operands], [x.batched for x in operands]
    if name == "dot_general" and (product := _multiply_matrices(equation, *operands)) is not None:
        return [product]
    if any(batched) and (name in ELEMENTWISE or name == "select_n"):
        arrays = [
            jnp.broadcast_to(_broadcast_lanes(x, lane_count), (*shape, lane_count))
            for x in operands
        ]
    if name in CPU_SUBSTITUTES:
        return [CPU_SUBSTITUTES[name](jnp.asarray(arrays[0]))]
    if not any(batched) or name in ELEMENTWISE or name == "select_n":
        return bind_equation(equation, arrays)
    # JAX's rules for these would move the lanes to the front and back.
    if name in ("concatenate", "stack", "split", "unstack", "squeeze"):
        return bind_equation(equation, [_broadcast_lanes(x, lane_count) for x in operands])
    if name == "broadcast_in_dim":
        axes = (*params["broadcast_dimensions"], len(shape))
        return [lax.broadcast_in_dim(arrays[0], (*shape, lane_count), axes)]
    if name == "reshape" and params["dimensions"] is None:
        return [arrays[0].reshape(*shape, lane_count)]
    in_axes = [-1 if flag else None for flag in batched]
    return jax.vmap(functools.partial(bind_equation, equation), (in_axes,), -1)(arrays)


def _multiply_matrices(equation: Any, left: _Value, right: _Value) -> Array | None:
    """A product as a sum of elementwise ones, or None where XLA's own is faster."""
    contracted, batch = equation.params["dimension_numbers"]
    result, shapes = equation.outvars[0].aval, [atom.aval.shape for atom in equation.invars]
    batched = left.batched or right.batched
    if len(contracted[0]) != 1 or batch[0] or result.dtype == bool:
        return None
    term_count = shapes[0][contracted[0][0]]
    for side, (matrix, vector) in enumerate([(left, right), (right, left)]):
        if matrix.aligned and not batched and vector.array.ndim == 1:
            aligned = matrix.aligned[contracted[side][0]]
            return (jnp.pad(vector.array, (0, len(aligned) - term_count)) @ aligned)[
                : result.size
            ].astype(result.dtype)
    is_strided = (
        len(shapes[0]) > 1 and contracted[0][0] == len(shapes[0]) - 1 and len(shapes[1]) == 1
    )
    limit = MAX_UNROLLED_TERM_COUNT if batched else MAX_SINGLE_LANE_TERM_COUNT * (not is_strided)
    if not 0 < term_count <= limit:
        return None

    def get_factor(side: int, index: int) -> Array:
        value, start = (left, right)[side], side * (len(shapes[0]) - 1)
        array = lax.index_in_dim(value.array, index, contracted[side][0], False).astype(
            result.dtype
        )
        axes = [*range(start, start + len(shapes[side]) - 1), *[result.ndim] * value.batched]
        shape = np.ones(result.ndim + batched, int)
        shape[axes] = array.shape
        return array.reshape(shape)

    terms = [get_factor(0, index) * get_factor(1, index) for index in range(term_count)]
    # Several running sums, so that a multiply-add need not wait for the one before it.
    count = min(term_count, 2 + term_count // 6 * batched)
    return functools.reduce(
        lax.add, [functools.reduce(lax.add, terms[i::count]) for i in range(count)]
    )


def _align_matrix(value: _Value) -> _Value:
    """XLA's product of a vector and a matrix is fastest where each row is whole vectors."""
    shape = jnp.shape(value.array)
    if (
        value.batched
        or value.aligned
        or len(shape) != 2
        or min(shape) <= MAX_SINGLE_LANE_TERM_COUNT
    ):
        return value
    # A few scalars cost less than another vector.
    padding = [-n % WIDE_VECTOR_WIDTH if n % WIDE_VECTOR_WIDTH > 3 else 0 for n in shape]
    padded = jnp.pad(value.array, [(0, count) for count in padding])
    return value._replace(aligned=tuple(map(lax.optimization_barrier, (padded, padded.T))))


def _apply_scan(equation: Any, operands: list[_Value], lane_count: int) -> list[_Value]:
    constants, initial, sequences = split_scan_operands(equation, operands)
    constants = [_align_matrix(constant) for constant in constants]
    flags = propagate_through_equation(equation, [operand.batched for operand in operands])
    length, carry_count = equation.params["length"], len(initial)

    def conform(values: Sequence[_Value]) -> list[Array]:
        pairs = zip(values, flags, strict=False)
        return [_broadcast_lanes(x, lane_count) if flag else x.array for x, flag in pairs]

    def run_iteration(counter: Array, carry: Any) -> Any:
        index = length - 1 - counter if equation.params["reverse"] else counter
        get_row: Callable[[Array], Array] = functools.partial(
            lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False
        )
        rows = [_Value(get_row(x.array), x.batched) for x in sequences]
        arguments = [*constants, *map(_Value, carry[0], flags), *rows]
        results = conform(_evaluate(equation.params["jaxpr"], arguments, lane_count))
        pairs = zip(carry[1], results[carry_count:], strict=True)
        return results[:carry_count], [write_row(*pair, index) for pair in pairs]

    stacked = [
        allocate_rows(length, (*variable.aval.shape[1:], *[lane_count] * flag), variable.aval.dtype)
        for variable, flag in list(zip(equation.outvars, flags, strict=True))[carry_count:]
    ]
    # With two iterations in a pass, the carry alternates between buffers and is never copied.
    final, stacked = lax.fori_loop(0, length, run_iteration, (conform(initial), stacked), unroll=2)
    return list(map(_Value, final + stacked, flags))
