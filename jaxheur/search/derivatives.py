"""Derivatives in whichever mode a loss supports.

A `while_loop` has no reverse mode, and a `custom_vjp` has no forward mode. An ODE solver with
adaptive steps uses one or the other, depending on its adjoint.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxheur.fusion.jaxprs import has_primitive
from jaxheur.lanes import matmul
from jaxheur.search.problem import Problem
from jaxheur.space import Point

type Function = Callable[[Array], Array]


def compute_value_and_gradient(function: Function, reals: Array) -> tuple[Array, Array]:
    """By reverse mode, or else by forward mode, whose cost grows with the number of genes."""
    if _supports_reverse_mode(function, reals):
        return jax.value_and_grad(function)(reals)
    gradient, value = jax.jacfwd(_duplicate_output(function), has_aux=True)(reals)
    return value, gradient


def compute_normal_equations(key: Array, point: Point, problem: Problem) -> tuple[Array, Array]:
    """By forward mode, or else by reverse mode, whose cost grows with the number of residuals."""

    def compute_residuals(reals: Array) -> Array:
        return problem.residuals(key, point._replace(reals=reals))

    is_given = "normal_equations" in problem.functions
    if is_given or _supports_forward_mode(compute_residuals, point.reals):
        return problem.normal_equations(key, point)
    differentiate = jax.jacrev(_duplicate_output(compute_residuals), has_aux=True)
    jacobian, residuals = differentiate(point.reals)
    return matmul(jacobian.T, jacobian), matmul(residuals, jacobian)


def _supports_reverse_mode(function: Function, reals: Array) -> bool:
    if not _uses_primitive("while", function, reals):
        return True
    try:
        jax.eval_shape(jax.grad(function), reals)
    except ValueError:  # If the cause is another one, forward mode raises it again.
        return False
    return True


def _supports_forward_mode(function: Function, reals: Array) -> bool:
    if not _uses_primitive("custom_vjp_call", function, reals):
        return True
    try:
        # JAX traces a `custom_vjp`'s tangent as this primitive, and fails only when it is used.
        return not _uses_primitive("custom_lin", lambda x: jax.jvp(function, (x,), (x,)), reals)
    except TypeError:
        return False


def _uses_primitive(name: str, function: Callable[[Array], Any], reals: Array) -> bool:
    return has_primitive(jax.make_jaxpr(function)(reals), [name])


def _duplicate_output(function: Function) -> Callable[[Array], tuple[Array, Array]]:
    def call(reals: Array) -> tuple[Array, Array]:
        value = function(reals)
        return value, value

    return call
