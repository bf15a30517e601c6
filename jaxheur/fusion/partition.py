"""Splitting a batched function into kernels, and equations that JAX batches by itself."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxheur.fusion.cost_model import Backend, Plan, Target, plan_kernel
from jaxheur.fusion.jaxprs import (
    bind_equation,
    has_loop,
    inline_calls,
    list_variables,
    read_atom,
    trace_like,
)
from jaxheur.fusion.masks import Mask, Sizes, list_lane_axes, merge_masks

_MAX_PROLOGUE_GROWTH = 4  # of a result's size over that of its operands


class Region(NamedTuple):
    """Equations that run together. A candidate for a kernel also has a jaxpr and a plan."""

    equations: list[Any]
    inputs: list[Any]
    outputs: list[Any]
    jaxpr: Any = None
    plan: Plan | None = None

    @property
    def is_fused(self) -> bool:
        return self.plan is not None and self.plan.form != "jax batching"

    def evaluate(self, *operands: Any) -> list[Any]:
        values = dict(zip(self.inputs, operands, strict=True))
        for equation in self.equations:
            arguments = [read_atom(atom, values) for atom in equation.invars]
            values.update(zip(equation.outvars, bind_equation(equation, arguments), strict=True))
        return [values[variable] for variable in self.outputs]


class Partition(NamedTuple):
    jaxpr: Any
    regions: list[Region]
    masks: dict[Any, Mask]  # of each region's inputs and outputs
    empty_variables: list[Any]  # No region computes these.


def partition_jaxpr(
    jaxpr: Any, masks: Sequence[Mask], sizes: Sizes, platform: str, backend: Backend
) -> Partition:
    """Fuse everything after the prologue. Failing that, fuse each loop by itself."""
    jaxpr = inline_calls(jaxpr, platform)
    empty = [x for equation in jaxpr.eqns for x in equation.outvars if not x.aval.size]
    by_variable = dict.fromkeys([*jaxpr.constvars, *empty], merge_masks([], sizes))
    by_variable.update(zip(jaxpr.invars, masks, strict=True))

    def create_region(equations: list[Any], outputs: list[Any], *, is_candidate: bool) -> Region:
        defined = {variable for equation in equations for variable in equation.outvars}
        read = list_variables([atom for equation in equations for atom in equation.invars])
        inputs = list(dict.fromkeys(variable for variable in read if variable not in defined))
        region = Region(equations, inputs, [x for x in outputs if x in defined and x.aval.size])
        mask = merge_masks((by_variable[variable] for variable in inputs), sizes)
        by_variable.update(dict.fromkeys(region.outputs, mask))
        if not (is_candidate and region.outputs):
            return region
        target = Target(platform, backend, math.prod(list_lane_axes(mask, sizes)))
        batched = [any(by_variable[x]) and target.lane_count > 1 for x in inputs]
        traced = trace_like(region.evaluate, inputs)
        return region._replace(jaxpr=traced, plan=plan_kernel(traced, batched, target))

    def separate_equations(equations: list[Any]) -> list[Region]:
        return [
            create_region([x], [v for v in x.outvars if v in used], is_candidate=has_loop(x))
            for x in equations
        ]

    results = list(dict.fromkeys(list_variables(jaxpr.outvars)))
    used = {*results, *(x for equation in jaxpr.eqns for x in list_variables(equation.invars))}
    prologue, rest = _split_prologue(jaxpr, by_variable)
    regions, whole = separate_equations(prologue), create_region(rest, results, is_candidate=True)
    can_split = not whole.is_fused and len(rest) > 1 and any(map(has_loop, rest))
    regions += separate_equations(rest) if can_split else [whole]
    return Partition(jaxpr, regions, by_variable, empty)


def _split_prologue(jaxpr: Any, masks: dict[Any, Mask]) -> tuple[list[Any], list[Any]]:
    """The equations that run before the kernel, and the others.

    Work that all lanes share is done once. The preparation of weights compiles faster as whole
    arrays, and may use primitives that have no rule, as random numbers do.
    """
    is_batched = {variable: any(masks[variable]) for variable in (*jaxpr.constvars, *jaxpr.invars)}
    candidates, hoists_weights = [], any(map(has_loop, jaxpr.eqns))
    for equation in jaxpr.eqns:
        inputs = list_variables(equation.invars)
        if has_loop(equation) or not all(variable in is_batched for variable in inputs):
            continue
        input_size = sum(variable.aval.size for variable in inputs if is_batched[variable])
        output_size = sum(variable.aval.size for variable in equation.outvars)
        # A larger result combines weights with samples, and is cheaper inside the loop.
        prepares_weights = hoists_weights and output_size <= _MAX_PROLOGUE_GROWTH * input_size
        if not input_size or prepares_weights or equation.primitive.name.startswith("random_"):
            is_batched |= dict.fromkeys(equation.outvars, bool(input_size))
            candidates.append(equation)
    # A broadcast is free inside a kernel, so it stays there unless the prologue needs it.
    prologue, required = [], set()
    for equation in reversed(candidates):
        is_broadcast = equation.primitive.name in ("broadcast_in_dim", "iota")
        if not is_broadcast or equation.outvars[0] in required:
            required.update(list_variables(equation.invars))
            prologue.insert(0, equation)
    members = set(map(id, prologue))
    return prologue, [equation for equation in jaxpr.eqns if id(equation) not in members]
