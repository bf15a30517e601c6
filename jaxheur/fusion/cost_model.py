"""Choosing the form in which a batch of a function runs."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from jaxheur.fusion import lanes_last
from jaxheur.fusion.graph import Node, UnsupportedError
from jaxheur.fusion.jaxprs import LOOPS, has_primitive, list_inner_jaxprs
from jaxheur.fusion.schedule import Program, build_program
from jaxheur.fusion.tiles import MAX_TILE_WIDTH, VECTOR_WIDTH, Tiling, fit_in_cache
from jaxheur.fusion.vector_width import select_width
from jaxheur.fusion.workload import count_terms, estimate_workload

type Backend = Literal["auto", "jax", "xla", "pallas"]
type Form = Literal["cpu kernel", "cpu arrays", "gpu kernel", "unrolled loops", "jax batching"]

# Limits that bound compile time. XLA's grows with the square of the weights that a loop reads.
_MAX_XLA_NODE_COUNT = 1200
_MAX_XLA_WEIGHT_COUNT = 90
_MAX_PALLAS_NODE_COUNT = 4000
_MAX_MATRIX_SIZE = 110**2  # XLA's own product of larger matrices is as fast, and uses every core.

# XLA launches kernels at each iteration of a loop, which takes some 10 µs on an H100. In that
# time, one thread evaluates roughly this many nodes.
_NODES_PER_LAUNCH = 8000

_MIN_LANE_COUNT = 4
_KERNEL_TILING = Tiling(MAX_TILE_WIDTH, VECTOR_WIDTH)


class Target(NamedTuple):
    platform: str
    backend: Backend
    lane_count: int


class Plan(NamedTuple):
    form: Form
    reason: str
    program: Program | None = None
    tiling: Tiling | None = None  # None runs all lanes at once.


def plan_kernel(jaxpr: Any, batched: Sequence[bool], target: Target) -> Plan:
    """The fastest form of a jaxpr of one lane. `batched` marks the operands that differ by lane."""
    if target.backend == "pallas" and target.platform != "cuda":
        target = target._replace(backend="auto")
    if target.backend == "jax":
        return Plan("jax batching", 'backend="jax" was requested')
    if target.backend == "auto" and not has_primitive(jaxpr, LOOPS):
        return Plan("jax batching", "it has no loop, so XLA already fuses it")
    try:
        plan = _plan_for_cpu if target.platform == "cpu" else _plan_for_accelerator
        return plan(jaxpr, batched, target)
    except UnsupportedError as error:
        return Plan("jax batching", str(error))


def _plan_for_cpu(jaxpr: Any, batched: Sequence[bool], target: Target) -> Plan:
    """Prefer scalar operations. Large matrices, and those of a single lane, stay arrays."""
    products = _list_repeated_products(jaxpr)
    sizes = [max(atom.aval.size for atom in product.invars) for product in products]
    has_single_lane = target.lane_count == 1 and target.backend == "auto"
    if 1 < target.lane_count < _MIN_LANE_COUNT and not products and target.backend == "auto":
        raise UnsupportedError(f"{target.lane_count} lanes are too few to fill a vector")
    try:
        # A Runge-Kutta step reads each matrix four times.
        if sum(sizes) > (0 if has_single_lane else 4 * _MAX_XLA_WEIGHT_COUNT):
            raise UnsupportedError("its matrix products are faster as arrays")
        program = build_program(jaxpr, batched, "cpu")
        _check_xla_size(program)
        tiling = _KERNEL_TILING
        if 1 < target.lane_count <= tiling.max_width:
            width = select_width(program, target.lane_count)
            tiling = Tiling(width, width)
            # What follows a loop can fill vectors along the samples instead.
            has_parts = len(jaxpr.eqns) > 1 or has_primitive(jaxpr, {"fused_call"})
            is_sparse = width > 2 * target.lane_count or width < VECTOR_WIDTH
            if has_parts and is_sparse and target.backend == "auto":
                raise UnsupportedError(f"{target.lane_count} lanes leave its vectors mostly empty")
        return Plan("cpu kernel", _describe_size(program), program, tiling)
    except UnsupportedError as error:
        if not products or len(jaxpr.eqns) > 1:
            raise
        reason = str(error)
    if max(sizes) > _MAX_MATRIX_SIZE:
        raise UnsupportedError(f"it multiplies by a matrix of {max(sizes):,} elements")
    lanes_last.check_jaxpr(jaxpr)
    term_count, padding = max(map(count_terms, products)), -target.lane_count % VECTOR_WIDTH
    is_narrow = term_count <= lanes_last.MAX_SINGLE_LANE_TERM_COUNT
    fills_vectors = is_narrow or target.lane_count >= 3 * padding
    if term_count > lanes_last.MAX_UNROLLED_TERM_COUNT or not fills_vectors:
        return Plan("cpu arrays", "one lane's matrices fill the vectors", tiling=Tiling(1, 1))
    return Plan("cpu arrays", reason, tiling=fit_in_cache(sum(sizes)))


def _plan_for_accelerator(jaxpr: Any, batched: Sequence[bool], target: Target) -> Plan:
    program = build_program(jaxpr, batched, target.platform)
    counts = [count for _, count in program.iterate_statements()]
    try:
        if target.platform != "cuda" or target.backend != "pallas":
            raise UnsupportedError('the GPU kernel needs CUDA and backend="pallas"')
        _check_count("scalar operations", len(counts), _MAX_PALLAS_NODE_COUNT)
        from jaxheur.fusion import pallas  # Importing Pallas takes half a second.

        pallas.check_program(program)
        plan = Plan("gpu kernel", _describe_size(program), program)
    except UnsupportedError as error:
        if has_primitive(jaxpr, {"fused_call"}):  # XLA gains nothing from splitting its arrays.
            raise
        _check_xla_size(program)
        plan = Plan("unrolled loops", str(error), program)
    launch_count = max(estimate_workload(jaxpr).iteration_count, 1)
    if sum(counts) > _NODES_PER_LAUNCH * launch_count:
        raise UnsupportedError("one thread would take longer than XLA's parallel kernels")
    return plan


def _check_xla_size(program: Program) -> None:
    repeated = {x for x, count in program.iterate_statements() if isinstance(x, Node) and count > 1}
    weights = {arg for node in repeated for arg in node.args} & program.varying - repeated
    _check_count("scalar operations in loops", len(repeated), _MAX_XLA_NODE_COUNT)
    _check_count("weights and states", len(weights), _MAX_XLA_WEIGHT_COUNT)


def _check_count(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise UnsupportedError(f"{count:,} {name} would compile too slowly; the limit is {limit:,}")


def _describe_size(program: Program) -> str:
    return f"{len(list(program.iterate_statements())):,} scalar operations"


def _list_repeated_products(jaxpr: Any, in_loop: bool = False) -> list[Any]:
    """The matrix products inside loops."""
    products = []
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        products += [equation] if in_loop and name == "dot_general" else []
        for inner in list_inner_jaxprs(equation, "cpu"):
            products += _list_repeated_products(inner, in_loop or name in LOOPS)
    return products
