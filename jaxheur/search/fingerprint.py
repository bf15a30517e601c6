"""Fingerprints: hashable values that are equal only if two programs behave identically.

A library function is identified by its code and its closure. A user's function that JAX calls
while tracing may read any global, so a value that contains one has no fingerprint.
"""

import dataclasses
import functools
import hashlib
import inspect
import types
import weakref
from collections.abc import Hashable
from typing import Any

import jax
import jax.core
import numpy as np

from jaxheur.search.keys import is_typed_key

type Parameters = frozenset[tuple[str, str]]  # (primitive name, parameter name)

# Packages whose functions read no mutable global while JAX traces them.
_LIBRARIES = {"builtins", "functools", "numpy", "jax", "jaxlib", "optax", "evosax", "jaxheur"}
# JAX's bookkeeping inside the closures of custom rules: classes, and names of memo variables.
_BOOKKEEPING_CLASSES = {"DebugInfo", "Store", "EqualStore", "Trace"}
_BOOKKEEPING_VARIABLES = {"cells", "sentinel"}
# What `functools.wraps` copies from a function, which the wrapper also holds.
_COPIED_ATTRIBUTES = {*functools.WRAPPER_ASSIGNMENTS, "_jit_info"}
# Classes that have one instance for each value.
_INTERNED_CLASSES = {"Primitive", "Enum", "BaseMesh", "P", "PartitionSpec"}


class Fingerprint:
    """A nested tuple whose hash is computed once."""

    def __init__(self, parts: Hashable) -> None:
        self._parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self._parts == other._parts


def compute_fingerprint(value: Any, ignored: Parameters = frozenset()) -> Fingerprint | None:
    """The fingerprint of a jaxpr or a pytree structure, or None if it contains user code.

    `ignored` lists equation parameters that cannot affect the caller's use of the program.
    """
    try:
        return Fingerprint(_Encoder(ignored).encode(value, ()))
    except (_OpaqueValueError, RecursionError):
        return None


def get_package(value: Any) -> str:
    """The top-level package that defines a function, a class or an instance's class."""
    if isinstance(value, types.FunctionType):
        module = value.__globals__.get("__name__")  # `functools.wraps` overwrites `__module__`.
    elif isinstance(value, type | types.BuiltinFunctionType):
        module = value.__module__
    else:
        module = type(value).__module__
    return str(module).partition(".")[0]


def read_closure(function: types.FunctionType) -> dict[str, Any]:
    """The free variables of a function that are bound, by name."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():
            variables[name] = cell.cell_contents
    return variables


class _OpaqueValueError(Exception):
    """A value's behaviour cannot be determined without running it."""


class _Identity:
    """Compares by identity, and keeps its object alive so that the id is not reused."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value


# An inner `jit` returns the same jaxpr at each call, so a large one is encoded only once.
_JAXPR_MEMO: weakref.WeakKeyDictionary[Any, dict[Parameters, Fingerprint]] = (
    weakref.WeakKeyDictionary()
)


def is_known_immutable(jaxpr: Any) -> bool:
    """Whether an earlier fingerprint showed that a jaxpr holds no NumPy array."""
    return jaxpr in _JAXPR_MEMO


class _Encoder:
    """Converts values to nested tuples. `ancestors` holds the ids of the enclosing callables."""

    def __init__(self, ignored: Parameters) -> None:
        self.ignored = ignored
        self.volatile_count = 0  # NumPy arrays and callbacks, which must stay out of the memo

    def encode(self, value: Any, ancestors: tuple[int, ...]) -> Hashable:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return kind, value
        if isinstance(value, jax.core.AbstractValue | np.dtype):
            return kind, value
        if kind is inspect.Signature:  # JAX stores it beside the function that it describes.
            return None
        if isinstance(value, jax.core.Tracer) or get_package(value) not in _LIBRARIES:
            raise _OpaqueValueError
        if isinstance(value, int | float | complex | np.generic | np.ndarray | jax.Array):
            return self._encode_array(value)
        if isinstance(value, type | types.BuiltinFunctionType | np.ufunc):
            return value
        class_names = {base.__name__ for base in kind.__mro__}
        if class_names & _BOOKKEEPING_CLASSES:
            return None
        if class_names & _INTERNED_CLASSES:
            return value
        if isinstance(value, tuple | list):
            return kind, *(self.encode(item, ancestors) for item in value)
        if isinstance(value, dict):
            return kind, self.encode(list(value.items()), ancestors)
        if hasattr(value, "eqns"):
            return self._encode_jaxpr(value)
        if id(value) in ancestors:
            return "cycle", ancestors.index(id(value))
        if (parts := _get_parts(value)) is not None:
            return kind, self.encode(parts, (*ancestors, id(value)))
        # A closure's objects may be new at each trace, and then their identity would never match.
        has_value = kind.__eq__ is not object.__eq__ or kind is object
        if callable(value) or not kind.__hash__ or (ancestors and not has_value):
            raise _OpaqueValueError
        return kind, value

    def _encode_array(self, value: Any) -> Hashable:
        self.volatile_count += isinstance(value, np.ndarray)
        dtype = getattr(value, "dtype", type(value))
        if is_typed_key(value):
            with jax.ensure_compile_time_eval():
                value = jax.random.key_data(value)
        array = np.asarray(value)
        if array.dtype == object:
            raise _OpaqueValueError
        return str(dtype), array.shape, hashlib.sha256(array.tobytes()).digest()

    def _encode_jaxpr(self, jaxpr: Any) -> Fingerprint:
        if known := _JAXPR_MEMO.get(jaxpr, {}).get(self.ignored):
            return known
        volatile_count, indices = self.volatile_count, {}

        def encode_variables(*variables: Any) -> Hashable:
            # Only literals have a `val`. Importing their class from `jax.extend` adds to JAX's
            # settings, and a caller's `jit` that was tracing then would compile a second time.
            return tuple(
                (v.aval, np.asarray(v.val).tobytes())
                if hasattr(v, "val")
                else (v.aval, indices.setdefault(v, len(indices)))
                for v in variables
            )

        parts = [self.encode(jaxpr.consts, ()), encode_variables(*jaxpr.constvars, *jaxpr.invars)]
        for equation in jaxpr.eqns:
            parameters = tuple(
                (name, self._encode_callback(item) if name == "callback" else self.encode(item, ()))
                for name, item in equation.params.items()
                if (equation.primitive.name, name) not in self.ignored
            )
            variables = encode_variables(*equation.invars, *equation.outvars)
            parts.append((equation.primitive, equation.ctx, parameters, variables))
        fingerprint = Fingerprint((*parts, encode_variables(*jaxpr.outvars)))
        if self.volatile_count == volatile_count:
            _JAXPR_MEMO.setdefault(jaxpr, {})[self.ignored] = fingerprint
        return fingerprint

    def _encode_callback(self, value: Any) -> Hashable:
        """A callback reads its variables at run time, so it must have the same variables."""
        self.volatile_count += 1
        if isinstance(value, jax.tree_util.PyTreeDef):
            return value
        if isinstance(value, types.MethodType):
            return value.__func__, _Identity(value.__self__)
        if get_package(value) == "jax" and dataclasses.is_dataclass(value):
            return type(value), *map(self._encode_callback, _get_parts(value))
        if not isinstance(value, types.FunctionType):
            return _Identity(value)
        if get_package(value) == "jax":  # a wrapper, which is new at each trace
            contents = [item for item in read_closure(value).values() if type(item) is not dict]
            constants = [item for item in read_closure(value).values() if type(item) is dict]
            return value.__code__, *map(self._encode_callback, contents), self.encode(constants, ())
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        variables = value.__code__, value.__globals__, *(value.__closure__ or ()), *defaults
        return tuple(map(_Identity, variables))


def _get_parts(value: Any) -> Any:
    """What determines a library object's behaviour, or None if it is not a composite."""
    if isinstance(value, types.FunctionType):
        skipped = _BOOKKEEPING_VARIABLES if get_package(value) == "jax" else ()
        closure = {name: item for name, item in read_closure(value).items() if name not in skipped}
        code = value.__code__
        return code.co_filename, code, closure, value.__defaults__, value.__kwdefaults__
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, jax.tree_util.PyTreeDef):
        return value.node_data(), value.children()
    if type(value).__name__ == "WrappedFun":
        return value.f, value.transforms, value.params
    if isinstance(value, jax.stages.Wrapped):
        return (value.__wrapped__,)  # pyright: ignore[reportAttributeAccessIssue]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if type(value).__name__ == "Unhashable":  # JAX's wrapper of a `nondiff_argnums` argument
        return (value.val,)
    if callable(value) and hasattr(value, "__dict__"):
        return {name: item for name, item in vars(value).items() if name not in _COPIED_ATTRIBUTES}
    return None
