"""Running a search on a mesh with Auto axes, whichever axis types the caller's mesh has.

With Explicit axes, which `jax.make_mesh` gives, shardings are part of array types, and JAX refuses
the gathers and slices that optimizers apply to a sharded population.
"""

from collections.abc import Callable, Iterable
from typing import Any

import jax
from jax.sharding import AbstractMesh, AxisType, auto_axes, get_abstract_mesh, use_abstract_mesh

from jaxheur.search.custom_rules import LAZY_RULES, replace_rule


def to_auto_sharding(sharding: Any) -> jax.NamedSharding | None:
    """The same sharding on a mesh whose axes are all Auto."""
    if sharding is None:
        return None
    if not isinstance(sharding, jax.NamedSharding):
        raise ValueError(f"sharding must be a jax.NamedSharding, not {type(sharding).__name__}")
    axis_types = (AxisType.Auto,) * len(sharding.mesh.axis_names)
    return jax.NamedSharding(sharding.mesh.update(axis_types=axis_types), sharding.spec)


def call_with_auto_axes(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` with the Explicit axes of the current mesh switched to Auto."""
    if not get_abstract_mesh().explicit_axes:
        return function(*arguments)
    return auto_axes(function, out_sharding=jax.P())(*arguments)


def has_explicit_axes(types: Iterable[Any]) -> bool:
    """Whether any of these array types is on a mesh with Explicit axes."""
    return any(hasattr(aval, "sharding") and aval.sharding.mesh.explicit_axes for aval in types)


def evaluate_on_current_mesh(jaxpr: Any, *inputs: Any) -> list[Any]:
    """`eval_jaxpr` for a jaxpr that was traced with Explicit axes, on inputs that have none.

    The loss cannot be traced on the Auto mesh directly, since it may close over Explicit arrays.
    """
    mesh = get_abstract_mesh()
    values = dict(zip(jaxpr.all_invars, (*jaxpr.consts, *inputs), strict=True))

    def read_value(variable: Any) -> Any:
        return variable.val if hasattr(variable, "val") else values[variable]

    for equation in jaxpr.eqns:
        with equation.ctx.manager, use_abstract_mesh(mesh):
            operands = map(read_value, equation.invars)
            if equation.primitive.name == "jit":
                outputs = evaluate_on_current_mesh(equation.params["jaxpr"], *operands)
            else:
                parameters = {
                    name: _retype_rule(value) if name in LAZY_RULES else _retype(value)
                    for name, value in equation.params.items()
                }
                parameters = equation.primitive.get_bind_params(parameters)
                outputs = equation.primitive.bind(*operands, **parameters)
        outputs = outputs if equation.primitive.multiple_results else [outputs]
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read_value(variable) for variable in jaxpr.outvars]


def _retype_rule(rule: Any) -> Any:
    def trace_rule(*zeros: bool) -> tuple[Any, ...]:
        with use_abstract_mesh(AbstractMesh((), ())):  # An empty mesh accepts every array type.
            jaxpr, *others = rule.call_wrapped(*zeros)
        return _retype(jaxpr.replace(consts=[])), *others

    return replace_rule(rule, trace_rule)


def _retype(parameter: Any) -> Any:
    """An equation's parameter without Explicit shardings."""
    if isinstance(parameter, jax.NamedSharding):
        return None if parameter.mesh.explicit_axes else parameter
    if isinstance(parameter, tuple) and any(hasattr(item, "eqns") for item in parameter):
        items = map(_retype, parameter)
        return type(parameter)(*items) if hasattr(parameter, "_fields") else tuple(items)
    if not hasattr(parameter, "eqns"):
        return parameter
    jaxpr: Any = parameter
    shapes = [
        jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)
        for aval in jaxpr.in_avals
    ]
    return jax.make_jaxpr(lambda *inputs: evaluate_on_current_mesh(jaxpr, *inputs))(*shapes)
