"""Digests of data, programs and Python code, which are equal from one process to the next."""

import functools
import hashlib
import importlib.metadata
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxheur.search.fingerprint import get_package, read_closure
from jaxheur.search.keys import is_typed_key

# Distributions whose upgrade may change a traced program without changing what it computes.
_TRACED_LIBRARIES = ("jax", "jaxlib", "numpy", "optax", "evosax", "flax", "equinox")
_LIBRARIES = {*_TRACED_LIBRARIES, *sys.stdlib_module_names, "jaxheur", "scipy"}
_PLAIN_TYPES = (types.NoneType, bool, int, float, complex, str, bytes)
_MAX_DEPTH = 32


def to_plain_array(leaf: Any) -> Any:
    """A typed key as its words, and any other leaf unchanged."""
    return jax.random.key_data(leaf) if is_typed_key(leaf) else leaf


def compute_digest(*values: Any) -> str:
    """The SHA-256 of the dtype, shape and content of each leaf."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(values):
        array = np.asarray(to_plain_array(leaf))
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def compute_environment_digest() -> str:
    """A digest of all that may change a program's equations, apart from the user's code."""
    return compute_digest(_digest_installed_code(), jax.default_backend())


@functools.cache
def _digest_installed_code() -> str:
    installed = (importlib.metadata.distributions(name=name) for name in _TRACED_LIBRARIES)
    versions = [distribution.version for matches in installed for distribution in matches]
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return compute_digest(versions, [path.read_bytes() for path in sources])


def compute_program_digest(*jaxprs: Any) -> str:
    """A digest of the equations, in any order: iterating over a set must not change it."""
    descriptions = []
    for jaxpr in (inner for outer in jaxprs for inner in _iterate_jaxprs(outer)):
        for equation in jaxpr.eqns:
            operands = [
                np.asarray(operand.val).tolist() if hasattr(operand, "val") else str(operand.aval)
                for operand in equation.invars
            ]
            parameters = [
                (name, value)
                for name, value in equation.params.items()
                if name != "name" and all(isinstance(x, _PLAIN_TYPES) for x in _unnest(value))
            ]
            descriptions.append(repr((equation.primitive.name, operands, parameters)))
    return compute_digest("\n".join(sorted(descriptions)))


def describe_constants(function: Any) -> list[list[str]]:
    """The type and digest of each array that a `Traced` function closes over, at any depth."""
    inner = [array for jaxpr in _iterate_jaxprs(function.program.jaxpr) for array in jaxpr.consts]
    return [[f"{x.dtype}{x.shape}", compute_digest(x)] for x in (*function.captured, *inner)]


def _iterate_jaxprs(jaxpr: Any) -> Iterator[Any]:
    yield jaxpr
    for equation in jaxpr.eqns:
        for value in _unnest(tuple(equation.params.values())):
            if hasattr(value, "eqns"):
                yield from _iterate_jaxprs(value)


def _unnest(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _unnest(item)]
    return [value]


def compute_code_digest(value: Any, with_variables: bool) -> str:
    """A digest of a value that jaxheur does not define, such as an optax optimizer or a function.

    A library's function counts by its name and closure, and a user's by its bytecode.
    `with_variables` adds the closure of a user's function and the globals that it names.
    """
    return compute_digest(*_iterate_tokens(value, with_variables, ()))


def _iterate_tokens(value: Any, with_variables: bool, ancestors: tuple[int, ...]) -> Iterator[Any]:
    if isinstance(value, _PLAIN_TYPES):
        yield repr(value)
    elif isinstance(value, jax.Array | np.ndarray | np.generic):
        yield value if value.dtype != object else "object array"
    elif id(value) not in ancestors and len(ancestors) < _MAX_DEPTH:
        for part in _get_parts(value, with_variables):
            yield from _iterate_tokens(part, with_variables, (*ancestors, id(value)))


def _get_parts(value: Any, with_variables: bool) -> list[Any]:
    if isinstance(value, tuple | list):
        return [len(value), *value]
    if isinstance(value, dict):
        return sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, set | frozenset):
        return sorted(repr(item) for item in value if isinstance(item, _PLAIN_TYPES))
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod | jax.stages.Wrapped):
        return [value.__wrapped__]  # pyright: ignore[reportAttributeAccessIssue]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, types.FunctionType):
        return _get_function_parts(value, with_variables)
    if isinstance(value, type) and not _is_library(value):
        # Annotations and the methods that `dataclass` generates differ between Python versions.
        names = [name for name in vars(value) if name == "__call__" or not name.startswith("__")]
        members = {name: vars(value)[name] for name in names}
        return [members, [base for base in value.__bases__ if not _is_library(base)]]
    if hasattr(value, "__name__") or isinstance(value, np.dtype):
        return [getattr(value, "__name__", None) or str(value)]
    return [type(value), getattr(value, "__dict__", None)]


def _get_function_parts(function: types.FunctionType, with_variables: bool) -> list[Any]:
    if _is_library(function):
        closure = {} if get_package(function) == "jax" else read_closure(function)
        return [function.__name__, closure]
    parts = [function.__code__, function.__defaults__, function.__kwdefaults__]
    if not with_variables:
        return parts
    names = _collect_names(function.__code__)
    variables = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    variables |= read_closure(function)
    # Of a namespace, only the attributes that the code names can matter.
    for name, item in variables.items():
        if isinstance(item, types.ModuleType) and item.__name__.partition(".")[0] in _LIBRARIES:
            continue
        if not callable(item) and hasattr(item, "__dict__") and not hasattr(item, "dtype"):
            variables[name] = {key: getattr(item, key) for key in names if hasattr(item, key)}
    return [*parts, variables]


def _collect_names(code: types.CodeType) -> set[str]:
    inner = [item for item in code.co_consts if isinstance(item, types.CodeType)]
    return set(code.co_names).union(*map(_collect_names, inner))


def _is_library(value: Any) -> bool:
    return get_package(value) in _LIBRARIES
