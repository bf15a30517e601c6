"""Walking jaxprs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import jax
import jax.core
from jax.interpreters import partial_eval

ASSUMED_WHILE_COUNT = 16  # iterations of a loop whose count is known only at run time
LOOPS = frozenset(("scan", "while"))
CALLS = frozenset(
    (
        "closed_call",
        "custom_jvp_call",
        "custom_vjp_call",
        "fused_call",
        "jit",
        "remat2",
    )
)


def interpret_jaxpr[T](
    jaxpr: Any,
    operands: Sequence[T],
    apply_equation: Callable[[Any, list[T]], Sequence[T]],
    convert_constant: Callable[[Any, Any], T],
) -> list[T]:
    """Evaluate a jaxpr on values of any type. `convert_constant` gets a constant and its aval."""
    values = dict(zip(jaxpr.invars, operands, strict=True))
    for variable, constant in zip(jaxpr.constvars, jaxpr.consts, strict=True):
        values[variable] = convert_constant(constant, variable.aval)

    def read(atom: Any) -> T:
        return convert_constant(atom.val, atom.aval) if is_literal(atom) else values[atom]

    for equation in jaxpr.eqns:
        results = apply_equation(equation, [read(atom) for atom in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def get_callee(equation: Any, platform: str) -> tuple[Any, slice] | None:
    """The jaxpr that an equation merely calls, and which of its operands it passes on."""
    name, params = equation.primitive.name, equation.params
    if name == "cond" and "branches_platforms" in params:
        pairs = zip(params["branches"], params["branches_platforms"], strict=True)
        return next((b, slice(1, None)) for b, names in pairs if not names or platform in names)
    if name not in CALLS or params.get("sizes"):
        return None
    return next(params[key] for key in ("jaxpr", "call_jaxpr") if key in params), slice(None)


def list_inner_jaxprs(equation: Any, platform: str | None = None) -> list[Any]:
    """The jaxprs among an equation's parameters, or only those that run on `platform`."""
    if platform and (callee := get_callee(equation, platform)):
        return [callee[0]]
    values = [x for v in equation.params.values() for x in (v if isinstance(v, tuple) else [v])]
    return [value for value in values if hasattr(value, "eqns")]


def iterate_equations(jaxpr: Any) -> Iterator[Any]:
    """Every equation, at any depth."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in list_inner_jaxprs(equation):
            yield from iterate_equations(inner)


def has_primitive(jaxpr: Any, names: Collection[str]) -> bool:
    return any(equation.primitive.name in names for equation in iterate_equations(jaxpr))


def has_callbacks(jaxpr: Any) -> bool:
    """Whether running a jaxpr more often, or on other batch axes, could be observed."""
    names = (equation.primitive.name for equation in iterate_equations(jaxpr))
    return bool(jaxpr.effects) or any("callback" in name for name in names)


def has_loop(equation: Any) -> bool:
    inner = list_inner_jaxprs(equation)
    return equation.primitive.name in LOOPS or any(has_primitive(x, LOOPS) for x in inner)


def is_literal(atom: Any) -> bool:
    return hasattr(atom, "val")


def list_variables(atoms: Sequence[Any]) -> list[Any]:
    return [atom for atom in atoms if not is_literal(atom)]


def read_atom(atom: Any, values: dict[Any, Any]) -> Any:
    return atom.val if is_literal(atom) else values[atom]


def split_scan_operands[T](equation: Any, operands: Sequence[T]) -> list[list[T]]:
    """The constants, the initial carry and the scanned arrays."""
    remaining = iter(operands)
    return [
        [next(remaining) for _ in range(len(part))] for part in equation.params["ft_in"].unpack()
    ]


def bind_equation(equation: Any, operands: Sequence[Any]) -> list[Any]:
    """Apply an equation's primitive to JAX values."""
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return results if primitive.multiple_results else [results]


def evaluate_jaxpr(jaxpr: Any, *operands: Any) -> list[Any]:
    return jax.core.eval_jaxpr(jaxpr, jaxpr.consts, *operands)


def trace_like(function: Callable[..., Any], variables: Sequence[Any]) -> Any:
    """The jaxpr of a function whose arguments have the types of `variables`."""
    avals = [variable.aval for variable in variables]
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in avals]
    return jax.make_jaxpr(function)(*types)


def inline_calls(jaxpr: Any, platform: str) -> Any:
    """The same jaxpr, with no calls outside its loops and no dead code."""

    def evaluate(jaxpr: Any, operands: Sequence[Any]) -> list[Any]:
        def apply_equation(equation: Any, operands: list[Any]) -> list[Any]:
            callee = get_callee(equation, platform)
            return (
                evaluate(callee[0], operands[callee[1]])
                if callee
                else bind_equation(equation, operands)
            )

        return interpret_jaxpr(jaxpr, operands, apply_equation, lambda value, _: value)

    inlined = trace_like(lambda *operands: evaluate(jaxpr, operands), jaxpr.invars)
    return partial_eval.dce_jaxpr(inlined, True, instantiate=True)[0]


def propagate_flags(jaxpr: Any, flags: Sequence[bool]) -> list[bool]:
    """Which results depend on a flagged operand, as `vmap` would find."""
    return interpret_jaxpr(jaxpr, flags, propagate_through_equation, lambda *_: False)


def propagate_through_equation(equation: Any, flags: list[bool]) -> list[bool]:
    name, params, count = equation.primitive.name, equation.params, len(equation.outvars)
    if not any(flags):
        return [False] * count
    if name in CALLS:
        return propagate_flags(list_inner_jaxprs(equation)[0], flags)
    if name == "cond" and not flags[0]:
        branches = [propagate_flags(branch, flags[1:]) for branch in params["branches"]]
        return [any(options) for options in zip(*branches, strict=True)]
    if name == "scan":
        return _find_fixed_point(params["jaxpr"], *split_scan_operands(equation, flags))
    if name == "while":
        start = params["cond_nconsts"]
        end = start + params["body_nconsts"]
        carry = _find_fixed_point(params["body_jaxpr"], flags[start:end], flags[end:], [])
        if not any(propagate_flags(params["cond_jaxpr"], flags[:start] + carry)):
            return carry
    return [True] * count


def _find_fixed_point(
    body: Any, before: list[bool], carry: list[bool], after: list[bool]
) -> list[bool]:
    results = propagate_flags(body, before + carry + after)
    widened = [old or new for old, new in zip(carry, results, strict=False)]
    return (
        carry + results[len(carry) :]
        if widened == carry
        else _find_fixed_point(body, before, widened, after)
    )
