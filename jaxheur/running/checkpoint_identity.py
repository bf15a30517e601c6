"""The description of a search that a checkpoint stores, so that it resumes no other search."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxheur.running import signatures
from jaxheur.running.checkpoint_schema import COMPONENT_IDS, get_settings
from jaxheur.running.signatures import compute_code_digest, compute_digest
from jaxheur.search.fingerprint import compute_fingerprint
from jaxheur.search.keys import search_key
from jaxheur.search.loop import Search
from jaxheur.search.optimizer import Optimizer
from jaxheur.search.problem import Problem
from jaxheur.search.traced import trace

type Identity = dict[str, Any]  # It is stored as JSON.

# The keys that must be equal, with their names in an error message.
_EXACT_KEYS = {
    "trial_count": "number of trials",
    "keys": "key",
    "budget": "budget",
    "space": "space",
    "start": "start",
    "stopping": "stopping rule or history size",
    "args": "data",
}


def describe_search(search: Search, keys: np.ndarray) -> Identity:
    """All that determines a search's results, apart from the values of its loss."""
    problem, layout = search.problem, search.problem.layout
    functions = problem.functions.values()
    start = None if problem.start is None else (problem.start.reals, problem.start.choices)
    return {
        "trial_count": len(keys),
        "keys": compute_digest(keys),
        "budget": problem.budget,
        "space": compute_digest(
            layout.low, layout.high, layout.options, layout.arrays, layout.describe_encodings()
        ),
        "start": compute_digest(start),
        "stopping": [repr(float(x)) for x in (search.target, search.patience, search.history)],
        "args": compute_digest(problem.args),
        "constants": sorted(item for f in functions for item in signatures.describe_constants(f)),
        "optimizer": _describe_setting(search.optimizer, with_variables=False),
        "optimizer_variables": _describe_setting(search.optimizer, with_variables=True),
        "environment": signatures.compute_environment_digest(),
        "loss_program": signatures.compute_program_digest(*(f.program.jaxpr for f in functions)),
        "optimizer_program": _digest_custom_optimizer(search),
    }


def find_difference(stored: Identity, current: Identity) -> str | None:
    """The name of the first part of the search that differs from the stored one."""
    for key, name in _EXACT_KEYS.items():
        if stored[key] != current[key]:
            return name
    if name := _find_setting_difference(stored["optimizer"], current["optimizer"], "optimizer"):
        return name
    if stored["environment"] == current["environment"]:
        # The same code traces the same program, so any difference is a real one.
        names = {"constants": "data", "loss_program": "loss", "optimizer_program": "optimizer"}
        return next((name for key, name in names.items() if stored[key] != current[key]), None)
    if _has_replaced_constant(stored["constants"], current["constants"]):
        return "data"
    variables = stored["optimizer_variables"], current["optimizer_variables"]
    return _find_setting_difference(*variables, "optimizer")


def _describe_setting(value: Any, with_variables: bool) -> Any:
    """A built-in component as its identifier and named settings, and anything else as text."""
    if type(value) in COMPONENT_IDS:
        settings = zip(dataclasses.fields(value), get_settings(value).items(), strict=True)
        return {
            "id": COMPONENT_IDS[type(value)],
            # Leaving out unset settings keeps checkpoints valid when an optional one is added.
            "settings": {
                name: _describe_setting(item, with_variables)
                for field, (name, item) in settings
                if item is not None and not (np.isscalar(item) and item == field.default)
            },
        }
    if type(value) in (tuple, list):
        return [_describe_setting(item, with_variables) for item in value]
    if isinstance(value, int | float | np.number):
        return repr(float(value))
    if isinstance(value, str):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):  # It may hold built-ins.
        settings = [
            _describe_setting(item, with_variables) for item in get_settings(value).values()
        ]
        return [compute_code_digest(type(value), with_variables), *settings]
    return compute_code_digest(value, with_variables)


def _find_setting_difference(stored: Any, current: Any, name: str) -> str | None:
    if stored == current:
        return None
    if isinstance(stored, dict) and isinstance(current, dict) and stored["id"] == current["id"]:
        old, new = stored["settings"], current["settings"]
        changed = sorted(key for key in old | new if old.get(key) != new.get(key))
        return f"{name}'s setting {changed[0]!r}"
    return name


def _has_replaced_constant(stored: list[list[str]], current: list[list[str]]) -> bool:
    """Whether an array has new values. An upgrade may add or drop arrays of the library's own."""
    dropped = {array_type for array_type, digest in stored if [array_type, digest] not in current}
    added = {array_type for array_type, digest in current if [array_type, digest] not in stored}
    return bool(dropped & added)


def _digest_custom_optimizer(search: Search) -> str | None:
    """The program of an optimizer that holds user code, which shows each global that it reads."""
    if compute_fingerprint(jax.tree.structure(search.optimizer)) is not None:
        return None
    traced = trace(_take_first_step, search.optimizer, search.problem, differentiable=False)
    constants = sorted(signatures.describe_constants(traced))
    return compute_digest(signatures.compute_program_digest(traced.program.jaxpr), constants)


def _take_first_step(optimizer: Optimizer, problem: Problem) -> Any:
    key = search_key(jax.random.key(0))
    return optimizer.step(key, optimizer.init(key, problem)[0], problem)
