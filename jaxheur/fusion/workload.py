"""How much work a jaxpr does, from its shapes alone."""

import math
from typing import Any, NamedTuple

from jaxheur.fusion.jaxprs import ASSUMED_WHILE_COUNT, LOOPS, list_inner_jaxprs


class Workload(NamedTuple):
    operation_count: int  # elements computed, where a product's are its multiply-adds
    iteration_count: int  # of all loops together


def estimate_workload(jaxpr: Any) -> Workload:
    operation_count = iteration_count = 0
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, list_inner_jaxprs(equation, "cpu")
        if not inner:
            size = max((atom.aval.size for atom in equation.outvars), default=0)
            operation_count += size * (count_terms(equation) if name == "dot_general" else 1)
            continue
        body = max(map(estimate_workload, inner))
        repeats = equation.params.get("length", ASSUMED_WHILE_COUNT) if name in LOOPS else 1
        operation_count += (
            repeats * body.operation_count * math.prod(equation.params.get("sizes", ()))
        )
        iteration_count += repeats * (body.iteration_count + (name in LOOPS))
    return Workload(operation_count, iteration_count)


def count_terms(product: Any) -> int:
    """The number of terms in each sum of a `dot_general`."""
    (contracted_axes, _), _ = product.params["dimension_numbers"]
    return math.prod(product.invars[0].aval.shape[axis] for axis in contracted_axes)
