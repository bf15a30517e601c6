"""`fuse_function`, and the report of what it does."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import jax
from jax import Array
from jax.interpreters import partial_eval
from jax.sharding import get_abstract_mesh

from jaxheur.fusion.cost_model import Backend, Form
from jaxheur.fusion.jaxprs import (
    evaluate_jaxpr,
    has_callbacks,
    iterate_equations,
    list_inner_jaxprs,
)
from jaxheur.fusion.masks import apply_vmaps, list_lane_axes
from jaxheur.fusion.partition import partition_jaxpr
from jaxheur.fusion.primitive import fused_call
from jaxheur.lanes import get_platform


class FusionDecision(NamedTuple):
    """The form in which one part of a fused function runs, and why."""

    form: Form
    reason: str


def fuse_function[F: Callable[..., Any]](function: F, *, backend: Backend = "auto") -> F:
    """The same function, which `jit` compiles into one kernel for all lanes of any `vmap`.

    A part that cannot be fused, or would not gain, keeps JAX's own batching. `explain_fusion`
    tells which happened. Reverse-mode derivatives come from the original function.

    Args:
        backend: "auto" follows the cost model. "xla" also fuses a function with no loop,
            "pallas" does so as one kernel on an NVIDIA GPU, and "jax" turns fusion off.
            A search takes its loss's backend.
    """
    if backend not in (backends := get_args(Backend.__value__)):
        raise ValueError(f"backend must be one of {', '.join(backends)}, not {backend!r}")

    @functools.wraps(function, updated=())
    def call_fused(*args: Any, **kwargs: Any) -> Any:
        traced_output = []

        def call_original() -> list[Array]:
            leaves, structure = jax.tree.flatten(function(*args, **kwargs))
            traced_output[:] = [None if isinstance(x, Array) else x for x in leaves], structure
            return [leaf for leaf in leaves if isinstance(leaf, Array)]

        # The arguments are traced as closed-over values, so any of them may be a Python object.
        arrays = iter(_call_jaxpr(jax.make_jaxpr(call_original)(), backend))
        constants, structure = traced_output
        return structure.unflatten(next(arrays) if x is None else x for x in constants)

    return call_fused  # pyright: ignore[reportReturnType]


def _call_jaxpr(closed: Any, backend: Backend) -> list[Array]:
    meshes = [get_abstract_mesh(), *(jax.typeof(x).sharding.mesh for x in closed.consts)]
    if has_callbacks(closed) or not all(mesh.empty for mesh in meshes):
        return evaluate_jaxpr(closed)
    return fused_call.bind(
        *closed.consts,
        jaxpr=partial_eval.convert_constvars_jaxpr(closed),
        sizes=(),
        masks=((),) * len(closed.consts),
        backend=find_backend(closed) if backend == "auto" else backend,
    )


def find_backend(jaxpr: Any) -> Backend:
    """The first backend other than "auto" that a fused function inside a jaxpr asks for."""
    requests = (x.params["backend"] for x in iterate_equations(jaxpr) if x.primitive is fused_call)
    return next((request for request in requests if request != "auto"), "auto")


def explain_fusion(
    function: Callable[..., Any], *args: Any, platform: str | None = None
) -> list[FusionDecision]:
    """How the fused functions inside `jit(function)(*args)` would run, in program order.

    Args:
        platform: "cpu", "cuda" or "tpu". By default, that of JAX's default device.
    """
    platform = platform or get_platform().replace("gpu", "cuda")
    return _list_decisions(partial_eval.lower_jaxpr2(jax.make_jaxpr(function)(*args)), platform)


def _list_decisions(jaxpr: Any, platform: str) -> list[FusionDecision]:
    decisions = []
    for equation in jaxpr.eqns:
        if equation.primitive is fused_call:
            decisions += _explain_call(equation.params, platform)
        else:
            inner = list_inner_jaxprs(equation, platform)
            decisions += [decision for x in inner for decision in _list_decisions(x, platform)]
    return decisions


def _explain_call(params: dict[str, Any], platform: str) -> list[FusionDecision]:
    partition, decisions = partition_jaxpr(platform=platform, **params), []
    for region in partition.regions:
        if region.plan:
            decisions.append(FusionDecision(region.plan.form, region.plan.reason))
        if region.plan and not region.is_fused:  # Its loops may hold other fused functions.
            masks = [partition.masks[variable] for variable in region.inputs]
            types = [
                jax.ShapeDtypeStruct((*list_lane_axes(mask, params["sizes"]), *x.shape), x.dtype)
                for x, mask in zip(region.jaxpr.in_avals, masks, strict=True)
            ]
            batched = jax.make_jaxpr(apply_vmaps(region.evaluate, masks))(*types)
            decisions += _list_decisions(batched, platform)
    return decisions
