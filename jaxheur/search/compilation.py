"""The bounded cache of compiled searches. It misses unless two programs are known to be equal."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp

from jaxheur.checks import is_traced
from jaxheur.search.custom_rules import DERIVATIVE_RULES, VMAP_RULES
from jaxheur.search.fingerprint import compute_fingerprint
from jaxheur.search.optimizer import Optimizer
from jaxheur.search.traced import Program, Traced, trace

type Function = Callable[..., Any]
type CompilerOptions = tuple[tuple[str, Any], ...]

CAPACITY = 64  # Each program holds about 6 MB and 50 memory maps.

_programs: OrderedDict[Hashable, Function] = OrderedDict()  # least recently used first
_lock = threading.Lock()


def jit_cached(
    function: Function, *examples: Any, compiler_options: CompilerOptions = ()
) -> Function:
    """`jax.jit(function)` for arguments with the structure, shapes and code of `examples`.

    `function` is a module-level function of a search. The result refuses differentiation.
    """
    leaves, structure = jax.tree.flatten(examples)
    signature = function, compiler_options, tuple(map(jax.typeof, leaves))

    if (structure_key := _compute_structure_key(examples)) is not None:
        captured = []
        program = _get_or_insert(
            (signature, structure_key),
            lambda leaves: function(*structure.unflatten(leaves)),
            compiler_options,
        )
    else:
        # Only tracing reveals what user code computes now. The trace has applied every custom
        # rule, except the `vmap` rules that a caller's `vmap` may still need.
        traced = trace(function, *examples, differentiable=False)
        captured, body = traced.captured, traced.program
        ignored = DERIVATIVE_RULES | (frozenset() if is_traced(leaves, captured) else VMAP_RULES)
        fingerprint = compute_fingerprint(body.jaxpr, ignored)
        key = fingerprint and (signature, fingerprint, jax.tree.structure(body.results))
        program = _get_or_insert(key, _make_evaluator(body), compiler_options)

    def call(*arguments: Any) -> Any:
        return program([*map(_refuse_derivative, (*captured, *jax.tree.leaves(arguments)))])

    return call


def _compute_structure_key(arguments: Any) -> Hashable | None:
    """Everything but the leaves' values, or None if user code would run while tracing."""
    nodes, outer = jax.tree.flatten(arguments, is_leaf=lambda x: isinstance(x, Optimizer | Traced))
    functions = [node for node in nodes if isinstance(node, Traced)]
    optimizers = [node for node in nodes if isinstance(node, Optimizer)]
    fingerprints = (
        compute_fingerprint(jax.tree.structure(optimizers)),
        *(function.program.fingerprint for function in functions),
    )
    if any(fingerprint is None for fingerprint in fingerprints):
        return None
    return outer, fingerprints, jax.tree.structure([function.results for function in functions])


def _make_evaluator(program: Program) -> Function:
    return lambda leaves: Traced([], program)(leaves)


def _get_or_insert(key: Hashable | None, function: Function, options: CompilerOptions) -> Function:
    """The cached program for `key`, or else `function` under `jit`. A None key is not stored."""
    function.__name__ = "search"
    with _lock:
        program = _programs.pop(key, None) or jax.jit(function, compiler_options=dict(options))
        if key is not None:
            _programs[key] = program
        while len(_programs) > CAPACITY:
            # JAX's own caches refer to a function weakly, so this frees its executables.
            _programs.popitem(last=False)
    return program


def _refuse_derivative(leaf: Any) -> Any:
    is_differentiable = isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jnp.inexact)
    return _identity(leaf) if is_differentiable and is_traced(leaf) else leaf


@jax.custom_jvp
def _identity(value: jax.Array) -> jax.Array:
    return value


@_identity.defjvp
def _raise_no_derivative(primals: Any, tangents: Any) -> NoReturn:
    raise ValueError(
        "minimize has no derivative, so grad and jacfwd cannot pass through it: "
        "apply jax.lax.stop_gradient to its inputs, including the values that the loss closes over"
    )
