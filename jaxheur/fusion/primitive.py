"""The primitive behind `fuse_function`: a call that records the `vmap`s around it.

Its form is chosen when it is lowered, since only then are the lanes and the platform known. Its
parameters are the `jaxpr` of one lane, the `sizes` of the enclosing `vmap`s, the operands' `masks`
and the `backend`. Every result has a leading axis for each `vmap`.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# `jax.extend.core` exports these, but importing it adds to JAX's settings. A caller's `jit` that
# was tracing at that moment would then compile a second time.
from jax._src.core import Primitive, set_current_trace, unmapped_aval
from jax.interpreters import ad, batching, mlir, partial_eval

from jaxheur.fusion.execution import run_partition
from jaxheur.fusion.jaxprs import evaluate_jaxpr, list_variables, propagate_flags
from jaxheur.fusion.masks import Mask, Sizes, apply_vmaps, expand_axes, merge_masks
from jaxheur.fusion.partition import partition_jaxpr

fused_call = Primitive("fused_call")
fused_call.multiple_results = True


def _call_plain(
    *operands: Any, jaxpr: Any, sizes: Sizes, masks: Sequence[Mask], **_: Any
) -> list[Array]:
    results = apply_vmaps(functools.partial(evaluate_jaxpr, jaxpr), masks)(*operands)
    return [expand_axes(result, merge_masks(masks, sizes), sizes) for result in results]


def _infer_types(*operands: Any, jaxpr: Any, sizes: Sizes, **_: Any) -> list[Any]:
    avals = [variable.aval for variable in jaxpr.outvars]
    for size in reversed(sizes):
        avals = [unmapped_aval(size, 0, aval) for aval in avals]
    return avals


def _batch_call(
    operands: Any, axes: Any, *, sizes: Sizes, masks: Sequence[Mask], **params: Any
) -> tuple[list[Array], list[int | None]]:
    flags = [axis is not None for axis in axes]
    pairs = zip(operands, axes, strict=True)
    operands = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    size = operands[flags.index(True)].shape[0]
    masks = tuple((flag, *mask) for flag, mask in zip(flags, masks, strict=True))
    results = fused_call.bind(*operands, sizes=(size, *sizes), masks=masks, **params)
    # A result that does not depend on this axis stays unbatched, as `out_axes=None` requires.
    dependent = [flag or size == 0 for flag in propagate_flags(params["jaxpr"], flags)]
    results = [x if flag else x[0] for x, flag in zip(results, dependent, strict=True)]
    return results, [0 if flag else None for flag in dependent]


def _differentiate_call(
    primals: Any, tangents: Any, *, jaxpr: Any, masks: Sequence[Mask], **params: Any
) -> tuple[list[Array], list[Any]]:
    """The forward derivative is a fused function too."""
    active = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    jaxpr, nonzero = ad.jvp_jaxpr(jaxpr, active, False)
    masks = (*masks, *itertools.compress(masks, active))
    operands = *primals, *itertools.compress(tangents, active)
    results = fused_call.bind(*operands, jaxpr=jaxpr, masks=masks, **params)
    values, derivatives = results[: len(nonzero)], iter(results[len(nonzero) :])
    return values, [
        next(derivatives) if flag else ad.Zero(jax.typeof(value).to_tangent_aval())
        for value, flag in zip(values, nonzero, strict=True)
    ]


def _linearize_plain(trace: Any, *operands: Any, **params: Any) -> list[Array]:
    """Reverse mode splits the forward derivative in two, which needs its original equations."""
    with set_current_trace(trace):
        return _call_plain(*operands, **params)


def _prune_results(used_results: list[bool], equation: Any) -> Any:
    if not any(used_results):
        return None
    jaxpr, used = partial_eval.dce_jaxpr(equation.params["jaxpr"], used_results)
    masks = tuple(itertools.compress(equation.params["masks"], used))
    return equation.replace(
        invars=list(itertools.compress(equation.invars, used)),
        outvars=list(itertools.compress(equation.outvars, used_results)),
        params=equation.params | {"jaxpr": jaxpr, "masks": masks},
    )


def _split_for_checkpoint(
    saveable: Any, unknown: Sequence[bool], instantiated: Sequence[bool], equation: Any
) -> Any:
    """`jax.checkpoint` computes the values now, and the whole call again in the backward pass."""
    unknown_results = propagate_flags(equation.params["jaxpr"], unknown)
    known_part = _prune_results([not flag for flag in unknown_results], equation)
    pairs = zip(equation.invars, instantiated, strict=True)
    residuals = list_variables([atom for atom, flag in pairs if not flag])
    return known_part, equation, unknown_results, [True] * len(unknown_results), residuals


def _expand_high_primitives(*operands: Any, jaxpr: Any, **params: Any) -> list[Array]:
    """JAX expands primitives such as that of `searchsorted` just before it lowers a program."""
    return fused_call.bind(*operands, jaxpr=partial_eval.lower_jaxpr2(jaxpr), **params)


def _call_fused(*operands: Any, platform: str, **params: Any) -> list[Array]:
    partition = partition_jaxpr(platform=platform, **params)
    if not any(region.is_fused for region in partition.regions):
        return _call_plain(*operands, **params)  # The original still has its inner calls.
    return run_partition(partition, operands, params["sizes"])


def _lower_call(platform: str, context: Any, *operands: Any, **params: Any) -> Any:
    # A kernel needs fixed shapes, and would gather lanes that are spread over several devices.
    lengths = [length for aval in context.avals_in for length in aval.shape]
    is_static = all(isinstance(length, int) for length in lengths) and all(params["sizes"])
    on_one_device = getattr(context.module_context.axis_context, "num_devices", None) == 1
    function = functools.partial(_call_plain, **params)
    if is_static and on_one_device and params["backend"] != "jax":
        function = functools.partial(_call_fused, platform=platform, **params)
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


fused_call.def_impl(_call_plain)
fused_call.to_lojax = _expand_high_primitives
fused_call.def_abstract_eval(_infer_types)
batching.primitive_batchers[fused_call] = _batch_call
ad.primitive_jvps[fused_call] = _differentiate_call
partial_eval.custom_partial_eval_rules[fused_call] = _linearize_plain
partial_eval.partial_eval_jaxpr_custom_rules[fused_call] = _split_for_checkpoint
mlir.register_lowering(fused_call, mlir.lower_fun(_call_plain, multiple_results=True))
for _platform in ("cpu", "cuda", "rocm", "tpu"):
    mlir.register_lowering(fused_call, functools.partial(_lower_call, _platform), _platform)
