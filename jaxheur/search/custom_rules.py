"""Where a jaxpr stores custom transformation rules. These names are not JAX's public interface."""

import copy
from collections.abc import Callable
from typing import Any

# Functions that trace a derivative rule on first use, and memoize its jaxpr and constants.
LAZY_RULES = ("jvp_jaxpr_fun", "fwd_jaxpr_thunk")

# Pairs of (primitive name, parameter name).
DERIVATIVE_RULES = frozenset(
    [("custom_jvp_call", "jvp_jaxpr_fun"), ("remat2", "policy")]
    + [("custom_vjp_call", name) for name in ("fwd_jaxpr_thunk", "bwd", "out_trees")]
)
VMAP_RULES = frozenset(("custom_vmap_call", name) for name in ("rule", "in_tree", "out_tree"))


def replace_rule(rule: Any, function: Callable[..., Any]) -> Any:
    """A copy of one of the `LAZY_RULES` that calls `function` instead."""
    replaced = copy.copy(rule)
    replaced.f = replaced.f_transformed = function
    return replaced
