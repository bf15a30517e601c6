"""Rules for factorising small matrices, as a Kalman filter does at every sample."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from jaxheur.fusion.graph import INDEX, Node
from jaxheur.fusion.tensor import Scope, Tensor

type Matrix = list[list[Node]]

MAX_ORDER = 8


def is_small_matrix(tensor: Tensor) -> bool:
    return len(tensor.shape) == 2 and max(tensor.shape) <= MAX_ORDER


def _to_rows(tensor: Tensor, *, transpose: bool = False) -> Matrix:
    rows = [[tensor[i, j] for j in range(tensor.shape[1])] for i in range(tensor.shape[0])]
    return _transpose(rows) if transpose else rows


def _transpose(rows: Matrix) -> Matrix:
    return [list(column) for column in zip(*rows, strict=True)]


def _to_tensor(scope: Scope, rows: Matrix) -> Tensor:
    elements = [node for row in rows for node in row]
    return scope.from_elements(elements, (len(rows), len(rows[0])), elements[0].dtype)


def _subtract_products(total: Node, left: list[Node], right: list[Node]) -> Node:
    for pair in zip(left, right, strict=True):
        total -= total.graph.apply(lax.mul_p, *pair)
    return total


def _lower_cholesky(scope: Scope, equation: Any, operand: Tensor) -> list[Tensor]:
    graph, rows = scope.graph, _to_rows(operand)
    for i, row in enumerate(rows):
        for j in range(i + 1):
            rest = _subtract_products(row[j], row[:j], rows[j][:j])
            row[j] = (
                graph.apply(lax.div_p, rest, rows[j][j])
                if j < i
                else graph.apply(lax.sqrt_p, rest, accuracy=None)
            )
    # As in JAX, all of the factor is NaN unless the matrix is positive definite.
    is_definite, nan = graph.apply(lax.gt_p, rows[-1][-1], 0), graph.to_node(np.nan, operand.dtype)
    return [_to_tensor(scope, [[graph.select(is_definite, x, nan) for x in row] for row in rows])]


def _lower_triangular_solve(
    scope: Scope, equation: Any, matrix: Tensor, right: Tensor
) -> list[Tensor]:
    params = equation.params
    transpose = params["transpose_a"] == params["left_side"]
    rows, vectors = (
        _to_rows(matrix, transpose=transpose),
        _to_rows(right, transpose=params["left_side"]),
    )
    order = list(range(len(rows)))[:: 1 if params["lower"] != transpose else -1]
    for vector in vectors:
        for position, i in enumerate(order):
            known = order[:position]
            vector[i] = _subtract_products(
                vector[i], [rows[i][j] for j in known], [vector[j] for j in known]
            )
            if not params["unit_diagonal"]:
                vector[i] = scope.graph.apply(lax.div_p, vector[i], rows[i][i])
    return [_to_tensor(scope, _transpose(vectors) if params["left_side"] else vectors)]


def _lower_lu(scope: Scope, equation: Any, operand: Tensor) -> list[Tensor]:
    """Gaussian elimination with partial pivoting. Each row carries its original index along."""
    graph, pivots = scope.graph, []
    rows = [[*row, graph.to_node(index)] for index, row in enumerate(_to_rows(operand))]
    for k in range(min(operand.shape)):
        pivot, pivot_row = graph.to_node(k), rows[k]
        for i in range(k + 1, len(rows)):
            is_larger = graph.apply(lax.abs_p, pivot_row[k]) < graph.apply(lax.abs_p, rows[i][k])
            select = functools.partial(graph.select, is_larger)
            pivot, pivot_row = (
                select(graph.to_node(i), pivot),
                list(map(select, rows[i], pivot_row)),
            )
        for i in range(k + 1, len(rows)):
            row = list(
                map(
                    functools.partial(graph.select, graph.compare_equal(pivot, i)), rows[k], rows[i]
                )
            )
            is_singular = graph.apply(lax.eq_p, pivot_row[k], 0)
            row[k] = graph.select(is_singular, row[k], graph.apply(lax.div_p, row[k], pivot_row[k]))
            for j in range(k + 1, len(row) - 1):
                row[j] = _subtract_products(row[j], [row[k]], [pivot_row[j]])
            rows[i] = row
        rows[k] = pivot_row
        pivots.append(pivot)
    vectors = [
        scope.from_elements(x, (len(x),), INDEX) for x in (pivots, [row[-1] for row in rows])
    ]
    return [_to_tensor(scope, [row[:-1] for row in rows]), *vectors]


RULES: dict[str, Callable[..., list[Tensor]]] = {
    "cholesky": _lower_cholesky,
    "lu": _lower_lu,
    "triangular_solve": _lower_triangular_solve,
}
