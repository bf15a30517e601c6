"""A function traced once, with the arrays that it closed over as pytree leaves."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.core
import numpy as np

from jaxheur.search.custom_rules import LAZY_RULES, replace_rule
from jaxheur.search.fingerprint import (
    Fingerprint,
    compute_fingerprint,
    is_known_immutable,
    read_closure,
)
from jaxheur.search.meshes import evaluate_on_current_mesh, has_explicit_axes
from jaxheur.values import frozen, static


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """A jaxpr, which equals another only if both are known to behave identically."""

    jaxpr: Any
    results: Any

    @functools.cached_property
    def fingerprint(self) -> Fingerprint | None:
        return compute_fingerprint(self.jaxpr)

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Program)
            and self.fingerprint is not None
            and self.fingerprint == other.fingerprint
            and jax.tree.structure(self.results) == jax.tree.structure(other.results)
        )


@frozen
class Traced:
    """A function as a pytree, whose leaves are the arrays that it closed over.

    `jit` reuses its program when those arrays change, and never serves one that was compiled
    for values that the function no longer sees.
    """

    captured: list[Any]
    program: Program = static()

    @property
    def results(self) -> Any:
        """The shapes and dtypes that a call returns."""
        return self.program.results

    def __call__(self, *arguments: Any) -> Any:
        inputs = *self.captured, *jax.tree.leaves(arguments)
        jaxpr = self.program.jaxpr
        if has_explicit_axes(jaxpr.in_avals) and not has_explicit_axes(map(jax.typeof, inputs)):
            flat = evaluate_on_current_mesh(jaxpr, *inputs)
        else:
            flat = jax.core.eval_jaxpr(jaxpr, (), *inputs)
        return jax.tree.unflatten(jax.tree.structure(self.results), flat)


def trace(function: Callable[..., Any], *examples: Any, differentiable: bool = True) -> Traced:
    """Trace a function on example arguments, with a snapshot of the NumPy arrays that it reads.

    With `differentiable=False`, custom derivative rules and the arrays they hold are dropped.
    """
    leaves, structure = jax.tree.flatten(examples)

    # JAX caches traces by function and retains argument trees, so it gets a new, flat function.
    def call_flat(*leaves: Any) -> Any:
        return function(*structure.unflatten(leaves))

    jaxpr, results = jax.make_jaxpr(call_flat, return_shape=True)(*leaves)
    body = _copy_arrays(jaxpr.replace(consts=[]), _keep_rule if differentiable else _drop_rule)
    program = Program(body, results)
    if differentiable and program.fingerprint is None:  # A user's rule may read NumPy arrays.
        program = Program(_copy_arrays(body, _copy_rule_arrays), results)
    return Traced(_copy_arrays(list(jaxpr.consts), _keep_rule), program)


def _copy_arrays(value: Any, convert_rule: Callable[[Any], Any]) -> Any:
    """`value` with copies of its NumPy constants, or `value` itself if it has none.

    A constant either aliases the user's array or is its conversion to 32 bits. JAX reuses such a
    conversion for as long as it is alive, even after the user's array has changed.
    """
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, tuple | list):
        items = [_copy_arrays(item, convert_rule) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if not hasattr(value, "eqns") or (convert_rule is _keep_rule and is_known_immutable(value)):
        return value
    equations = [_copy_parameters(equation, convert_rule) for equation in value.eqns]
    consts = _copy_arrays(value.consts, convert_rule)
    unchanged = all(new is old for new, old in zip(equations, value.eqns, strict=True))
    if unchanged and consts is value.consts:
        return value
    return value.replace(eqns=equations, consts=consts)


def _copy_parameters(equation: Any, convert_rule: Callable[[Any], Any]) -> Any:
    changes = {}
    for name, value in equation.params.items():
        copied = convert_rule(value) if name in LAZY_RULES else _copy_arrays(value, convert_rule)
        if copied is not value:
            changes[name] = copied
    return equation.replace(params=equation.params | changes) if changes else equation


def _keep_rule(rule: Any) -> Any:
    return rule


def _drop_rule(rule: Any) -> Any:
    return replace_rule(rule, _raise_no_rule)


def _copy_rule_arrays(rule: Any) -> Any:
    """A rule that copies the constants that it traces, in its result and in JAX's memo."""

    def trace_rule(*zeros: bool) -> Any:
        result = _copy_arrays(rule.call_wrapped(*zeros), _keep_rule)
        memo = read_closure(rule.f).get("cells", {})
        memo.update({key: _copy_arrays(entry, _keep_rule) for key, entry in memo.items()})
        return result

    return replace_rule(rule, trace_rule)


def _raise_no_rule(*_: Any) -> NoReturn:
    raise ValueError("a function traced with differentiable=False has no derivative")
