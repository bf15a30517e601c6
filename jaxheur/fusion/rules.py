"""One rule for each primitive, from tensors to tensors, and the interpreter that applies them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxheur.fusion import indexing, linear_algebra, random_numbers
from jaxheur.fusion.graph import Index, Node, is_supported_key
from jaxheur.fusion.jaxprs import (
    CALLS,
    LOOPS,
    get_callee,
    has_primitive,
    interpret_jaxpr,
    split_scan_operands,
)
from jaxheur.fusion.tensor import (
    MAX_UNROLLED_LENGTH,
    Indices,
    Scope,
    Tensor,
    insert_indices,
    replace_index,
)

# Either the tensors of the results, or the read function of a single result.
type Lowered = list[Tensor] | Callable[[Indices], Node]

ELEMENTWISE = frozenset(
    """abs acos acosh add and asin asinh atan atan2 atanh cbrt ceil cos cosh digamma div eq erf
    erf_inv erfc exp exp2 expm1 floor ge gt integer_pow is_finite le lgamma log log1p log2 logistic
    lt max min mul ne neg nextafter not one_minus_square or pow rem round rsqrt shift_left
    shift_right_arithmetic shift_right_logical sign sin sinh sqrt square sub tan tanh xor""".split()  # noqa: SIM905
)
_KEY_PRIMITIVES = frozenset(
    (
        *random_numbers.RULES,
        "broadcast_in_dim",
        "dynamic_slice",
        "reshape",
        "slice",
        "squeeze",
        "unstack",
    )
)
_MAX_STATE_COUNT = 1024  # elements in the carry of one loop


def lower_jaxpr(scope: Scope, jaxpr: Any, operands: Sequence[Tensor]) -> list[Tensor]:
    return interpret_jaxpr(
        jaxpr, operands, functools.partial(_lower_equation, scope), scope.from_constant
    )


def _lower_equation(scope: Scope, equation: Any, operands: list[Tensor]) -> list[Tensor]:
    name, avals = equation.primitive.name, [variable.aval for variable in equation.outvars]
    dtypes = [x.dtype for x in (*operands, *avals)]
    if name in _KEY_PRIMITIVES and equation.params.get("bit_width", 32) == 32:
        dtypes = [dtype for dtype in dtypes if not is_supported_key(dtype)]
    if name not in {*CALLS, *LOOPS, "cond"} and not all(map(is_supported_dtype, dtypes)):
        unsupported = next(dtype for dtype in dtypes if not is_supported_dtype(dtype))
        return _reject(scope, equation, f"{name} has no rule for {unsupported}")
    if name not in RULES:
        return _reject(scope, equation, f"the primitive {name} has no rule")
    if name in linear_algebra.RULES and not all(map(linear_algebra.is_small_matrix, operands)):
        return _reject(scope, equation, f"{name} works on a batch, or on a large matrix")
    results = RULES[name](scope, equation, *operands)
    if callable(results):
        results = [Tensor(avals[0].shape, avals[0].dtype, results)]
    for result in results:
        # Reading small arrays now keeps the recursion of later reads shallow.
        if result.size <= MAX_UNROLLED_LENGTH:
            result.list_elements()
    return results


def is_supported_dtype(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and (dtype.kind in "biu" or dtype in ("f4", "f8"))


def _reject(scope: Scope, equation: Any, reason: str) -> list[Tensor]:
    def create_tensor(aval: Any) -> Tensor:
        node = scope.graph.mark_unsupported(reason, aval.dtype, scope.depth)
        return Tensor(aval.shape, aval.dtype, lambda _: node)

    return [create_tensor(variable.aval) for variable in equation.outvars]


def _read_operands(operands: Sequence[Tensor], indices: Indices) -> list[Node]:
    return [operand[indices if operand.shape else ()] for operand in operands]


def _lower_elementwise(scope: Scope, equation: Any, *operands: Tensor) -> Lowered:
    dtype, primitive = equation.outvars[0].aval.dtype, equation.primitive
    params = {name: value for name, value in equation.params.items() if name != "out_dtype"}
    return lambda i: scope.graph.apply(
        primitive, *_read_operands(operands, i), dtype=dtype, **params
    )


def _lower_add_any(scope: Scope, equation: Any, left: Tensor, right: Tensor) -> Lowered:
    return lambda indices: left[indices] + right[indices]


def _lower_sort_order(primitive: Any, scope: Scope, equation: Any, *operands: Tensor) -> Lowered:
    """The comparison of `searchsorted`, whose operands have one kind of zero and of NaN."""

    def read(indices: Indices) -> Node:
        graph, (left, right) = scope.graph, _read_operands(operands, indices)
        ends_in_nan = graph.apply(lax.ne_p, right, right)
        if primitive is lax.lt_p:
            ends_in_nan = graph.apply(lax.and_p, ends_in_nan, graph.apply(lax.eq_p, left, left))
        return graph.apply(lax.or_p, graph.apply(primitive, left, right), ends_in_nan)

    return read


def _lower_convert(scope: Scope, equation: Any, operand: Tensor) -> Lowered:
    return lambda indices: scope.graph.convert(operand[indices], equation.params["new_dtype"])


def _lower_bitcast(scope: Scope, equation: Any, operand: Tensor) -> Lowered:
    if equation.outvars[0].aval.shape != operand.shape:
        return _reject(scope, equation, "a bitcast changes the width of its elements")
    return _lower_elementwise(scope, equation, operand)


def _lower_select(scope: Scope, equation: Any, *operands: Tensor) -> Lowered:
    def read(indices: Indices) -> Node:
        index, *options = _read_operands(operands, indices)
        return scope.graph.choose(index, options)

    return read


def _lower_clamp(scope: Scope, equation: Any, *operands: Tensor) -> Lowered:
    def read(indices: Indices) -> Node:
        low, value, high = _read_operands(operands, indices)
        return scope.graph.apply(lax.min_p, scope.graph.apply(lax.max_p, value, low), high)

    return read


def _get_identity(scope: Scope, primitive: Any, dtype: Any) -> Node:
    if dtype.kind == "f":
        low, high = -np.inf, np.inf
    else:
        low, high = (
            (False, True) if dtype.kind == "b" else (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
        )
    identities = {"add": 0, "mul": 1, "max": low, "min": high, "or": 0, "and": -1}
    return scope.graph.to_node(identities[primitive.name], dtype)


def _lower_reduction(primitive: Any, scope: Scope, equation: Any, operand: Tensor) -> Lowered:
    axes, identity = sorted(equation.params["axes"]), _get_identity(scope, primitive, operand.dtype)
    lengths = tuple(operand.shape[axis] for axis in axes)
    return lambda indices: scope.move_inside(indices).reduce(
        primitive, identity, lengths, lambda i: operand[insert_indices(indices, axes, i)]
    )


def _lower_arg_extremum(primitive: Any, scope: Scope, equation: Any, operand: Tensor) -> Lowered:
    graph, axes, dtype = scope.graph, equation.params["axes"], equation.params["index_dtype"]
    length = operand.shape[axes[0]]

    def read(indices: Indices) -> Node:
        def read_element(position: Indices) -> Node:
            return operand[insert_indices(indices, axes, position)]

        def read_position(position: Indices) -> Node:
            value = read_element(position)
            is_nan = graph.apply(lax.ne_p, value, value)  # The first NaN wins, as in JAX.
            wins = graph.apply(lax.or_p, graph.apply(lax.eq_p, value, extremum), is_nan)
            return graph.select(wins, graph.to_node(position[0]), last)

        inner, last = scope.move_inside(indices), graph.to_node(length - 1)
        identity = _get_identity(scope, primitive, operand.dtype)
        extremum = inner.reduce(primitive, identity, (length,), read_element)
        return graph.convert(inner.reduce(lax.min_p, last, (length,), read_position), dtype)

    return read


def _lower_cumulative(primitive: Any, scope: Scope, equation: Any, operand: Tensor) -> Lowered:
    graph, axis, reverse = scope.graph, equation.params["axis"], equation.params["reverse"]
    length, identity = operand.shape[axis], _get_identity(scope, primitive, operand.dtype)
    if length > MAX_UNROLLED_LENGTH and reverse:
        return _reject(scope, equation, f"{equation.primitive.name} runs backwards on a long axis")

    def read_short(indices: Indices) -> Node:
        totals, total = [], None
        for index in range(length)[:: -1 if reverse else 1]:
            value = operand[replace_index(indices, axis, index)]
            totals.append(total := graph.apply(primitive, total, value) if total else value)
        return graph.choose(indices[axis], totals[::-1] if reverse else totals)

    def read_row(indices: Indices) -> Node:
        if scope.move_inside(indices).depth > scope.depth:
            return graph.mark_unsupported("a running total has two long axes", operand.dtype, 0)
        total = graph.create_state(identity, scope.depth)
        value = operand[insert_indices(indices, [axis], (graph.get_counter(scope.depth),))]
        graph.set_next(total, graph.apply(primitive, total, value))
        return total.args[1]

    if length <= MAX_UNROLLED_LENGTH:
        return read_short
    row = Tensor(operand.shape[:axis] + operand.shape[axis + 1 :], operand.dtype, read_row)
    totals = scope.from_iterations(row, length)
    return lambda indices: totals[indices[axis], *indices[:axis], *indices[axis + 1 :]]


def _lower_dot(scope: Scope, equation: Any, left: Tensor, right: Tensor) -> Lowered:
    graph, dtype = scope.graph, equation.outvars[0].aval.dtype
    contracted, batch = equation.params["dimension_numbers"]
    lengths = tuple(left.shape[axis] for axis in contracted[0])
    batch_rank = len(batch[0])
    split = len(left.shape) - len(lengths)
    if dtype.kind == "b":
        return _reject(scope, equation, "a matrix product is Boolean")

    def read(indices: Indices) -> Node:
        def read_factor(side: int, free: Indices, inner: Indices) -> Node:
            axes, inserted = (*batch[side], *contracted[side]), (*indices[:batch_rank], *inner)
            return graph.convert((left, right)[side][insert_indices(free, axes, inserted)], dtype)

        def read_product(inner: Indices) -> Node:
            factors = (
                read_factor(0, indices[batch_rank:split], inner),
                read_factor(1, indices[split:], inner),
            )
            return graph.apply(lax.mul_p, *factors)

        zero = graph.to_node(0, dtype)
        return scope.move_inside(indices).reduce(lax.add_p, zero, lengths, read_product)

    return read


def _lower_call(scope: Scope, equation: Any, *operands: Tensor) -> Lowered:
    callee = get_callee(equation, scope.graph.platform)
    if callee is None:
        return _reject(scope, equation, "an inner fused function has a vmap of its own")
    return lower_jaxpr(scope, callee[0], operands[callee[1]])


def _lower_linear_solve(scope: Scope, equation: Any, *operands: Tensor) -> Lowered:
    counts = equation.params["const_lengths"]
    constants = operands[counts.matvec + counts.vecmat :][: counts.solve]
    return lower_jaxpr(scope, equation.params["jaxprs"].solve, constants + operands[sum(counts) :])


def _lower_cond(scope: Scope, equation: Any, index: Tensor, *operands: Tensor) -> Lowered:
    """Evaluate every branch and select, as `vmap` does."""
    if "branches_platforms" in equation.params:
        return _lower_call(scope, equation, index, *operands)
    branches = equation.params["branches"]
    if any(has_primitive(branch, {"while"}) for branch in branches):
        return _reject(scope, equation, "a while loop in an unselected branch might not end")
    results = zip(*(lower_jaxpr(scope, branch, operands) for branch in branches), strict=True)

    def merge(options: Sequence[Tensor]) -> Tensor:
        def read(indices: Indices) -> Node:
            return scope.graph.choose(index[()], [option[indices] for option in options])

        return Tensor(options[0].shape, options[0].dtype, read)

    return [merge(options) for options in results]


def _lower_loop(
    scope: Scope,
    initial: Sequence[Tensor],
    lower_body: Callable[[list[Tensor]], tuple[list[Tensor], int | Node]],
) -> list[Tensor]:
    """The final carry of a loop, whose body gives the next carry and the loop's limit."""
    graph = scope.graph
    states = [[graph.create_state(x, scope.depth) for x in t.list_elements()] for t in initial]

    def pack(elements: list[list[Node]]) -> list[Tensor]:
        pairs = zip(elements, initial, strict=True)
        return [scope.from_elements(nodes, like.shape, like.dtype) for nodes, like in pairs]

    updated, limit = lower_body(pack(states))
    for nodes, tensor in zip(states, updated, strict=True):
        for state, value in zip(nodes, tensor.list_elements(), strict=True):
            graph.set_next(state, value)
    return pack([[graph.get_result(state, limit) for state in nodes] for nodes in states])


def _lower_scan(scope: Scope, equation: Any, *operands: Tensor) -> Lowered:
    length, reverse = equation.params["length"], equation.params["reverse"]
    constants, carry, sequences = split_scan_operands(equation, operands)
    if sum(tensor.size for tensor in carry) > _MAX_STATE_COUNT or not length:
        return _reject(scope, equation, "a scan is empty, or its carry is too large")
    counter, rows = scope.graph.get_counter(scope.depth), []

    def reorder(index: Index) -> Index:
        return length - 1 - index if reverse else index

    def get_row(x: Tensor) -> Tensor:
        return Tensor(x.shape[1:], x.dtype, lambda i: x[reorder(counter), *i])

    def lower_body(current: list[Tensor]) -> tuple[list[Tensor], int]:
        arguments = [*constants, *current, *map(get_row, sequences)]
        results = lower_jaxpr(scope.enter_loop(), equation.params["jaxpr"], arguments)
        rows.extend(results[len(carry) :])
        return results[: len(carry)], length

    def stack_rows(row: Tensor) -> Tensor:
        stacked = scope.from_iterations(row, length)
        return Tensor(stacked.shape, row.dtype, lambda i: stacked[reorder(i[0]), *i[1:]])

    return _lower_loop(scope, carry, lower_body) + [stack_rows(row) for row in rows]


def _lower_while(scope: Scope, equation: Any, *operands: Tensor) -> Lowered:
    params, inner = equation.params, scope.enter_loop()
    body_start = params["cond_nconsts"]
    carry_start = body_start + params["body_nconsts"]
    if sum(tensor.size for tensor in operands[carry_start:]) > _MAX_STATE_COUNT:
        return _reject(scope, equation, "the carry of a while loop is too large")

    def lower_body(current: list[Tensor]) -> tuple[list[Tensor], Node]:
        (condition,) = lower_jaxpr(inner, params["cond_jaxpr"], [*operands[:body_start], *current])
        arguments = [*operands[body_start:carry_start], *current]
        return lower_jaxpr(inner, params["body_jaxpr"], arguments), condition[()]

    if params["cond_jaxpr"].outvars[0].aval.shape:
        return _reject(scope, equation, "a while loop is batched inside the function")
    return _lower_loop(scope, operands[carry_start:], lower_body)


_REDUCTIONS = {"sum": lax.add_p, "prod": lax.mul_p, "max": lax.max_p, "min": lax.min_p}
RULES: dict[str, Callable[..., Lowered]] = {
    **dict.fromkeys(ELEMENTWISE, _lower_elementwise),
    **dict.fromkeys(CALLS, _lower_call),
    **{
        f"reduce_{name}": functools.partial(_lower_reduction, primitive)
        for name, primitive in (_REDUCTIONS | {"and": lax.and_p, "or": lax.or_p}).items()
    },
    **{
        f"cum{name}": functools.partial(_lower_cumulative, primitive)
        for name, primitive in _REDUCTIONS.items()
    },
    **indexing.RULES,
    **linear_algebra.RULES,
    **random_numbers.RULES,
    "add_any": _lower_add_any,
    "argmax": functools.partial(_lower_arg_extremum, lax.max_p),
    "argmin": functools.partial(_lower_arg_extremum, lax.min_p),
    "bitcast_convert_type": _lower_bitcast,
    "clamp": _lower_clamp,
    "cond": _lower_cond,
    "convert_element_type": _lower_convert,
    "custom_linear_solve": _lower_linear_solve,
    "dot_general": _lower_dot,
    "le_to": functools.partial(_lower_sort_order, lax.le_p),
    "lt_to": functools.partial(_lower_sort_order, lax.lt_p),
    "scan": _lower_scan,
    "select_n": _lower_select,
    "while": _lower_while,
}
