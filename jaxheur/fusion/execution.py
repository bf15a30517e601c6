"""Running a partition: each kernel through its emitter, and the rest under `vmap`."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.fusion import lanes_last, xla
from jaxheur.fusion.cost_model import Plan
from jaxheur.fusion.graph import is_supported_key
from jaxheur.fusion.jaxprs import is_literal, read_atom
from jaxheur.fusion.masks import Sizes, apply_to_merged_lanes, apply_vmaps, expand_axes, merge_masks
from jaxheur.fusion.partition import Partition
from jaxheur.fusion.tiles import map_tiles


def run_partition(partition: Partition, operands: Sequence[Array], sizes: Sizes) -> list[Array]:
    """The results, each with a leading axis for every enclosing `vmap`."""
    jaxpr = partition.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*jaxpr.consts, *operands], strict=True))
    values |= {x: jnp.zeros(x.aval.shape, x.aval.dtype) for x in partition.empty_variables}
    for region in partition.regions:
        arguments = [values[variable] for variable in region.inputs]
        masks = [partition.masks[variable] for variable in region.inputs]
        if region.plan and region.is_fused:
            kernel = functools.partial(_run_plan, region.jaxpr, region.plan)
            results = apply_to_merged_lanes(kernel, arguments, masks, sizes)
        else:
            results = apply_vmaps(region.evaluate, masks)(*arguments)
        values.update(zip(region.outputs, results, strict=True))

    def read_result(atom: Any) -> Array:
        mask = merge_masks([], sizes) if is_literal(atom) else partition.masks[atom]
        return expand_axes(read_atom(atom, values), mask, sizes)

    return [read_result(atom) for atom in jaxpr.outvars]


def _run_plan(
    jaxpr: Any, plan: Plan, operands: list[Array], batched: list[bool], lane_count: int
) -> list[Array]:
    def run_tile(operands: list[Array], width: int) -> list[Array]:
        if plan.program is None:
            return lanes_last.run_jaxpr(jaxpr, batched, operands, width)
        buffers = {}
        for number, buffer in plan.program.buffers.items():
            array = operands[number] if number < len(operands) else jnp.asarray(buffer.constant)
            array = jax.random.key_data(array) if is_supported_key(array.dtype) else array
            lane_axis = [width] if number in plan.program.batched_buffers else []
            buffers[number] = array.reshape(*lane_axis, buffer.size)
        if plan.form != "gpu kernel":
            return xla.run_program(plan.program, buffers, width, on_cpu=plan.form == "cpu kernel")
        from jaxheur.fusion import pallas  # Importing Pallas takes half a second.

        return pallas.run_program(plan.program, buffers, width)

    if plan.tiling is None:
        return run_tile(operands, lane_count)
    return map_tiles(run_tile, operands, batched, lane_count, plan.tiling)
