"""From a jaxpr to a program: the graph's live nodes, ordered and grouped into loops."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jaxheur.fusion.graph import Buffer, Graph, Index, Node, UnsupportedError, find_reachable
from jaxheur.fusion.jaxprs import ASSUMED_WHILE_COUNT
from jaxheur.fusion.rules import is_supported_dtype, lower_jaxpr
from jaxheur.fusion.tensor import Scope, Tensor, insert_indices, iterate_indices

_MAX_OUTPUT_ROW_COUNT = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Loop:
    count: int | None
    condition: Node | None
    counter: Node
    states: list[Node]
    results: list[Node]  # of the kinds "result" and "collect"
    body: "list[Node | Loop]"
    condition_body: "list[Node | Loop]"


class Output(NamedTuple):
    """One result. If it has a loop axis, each node collects that axis from iteration `offset`."""

    shape: tuple[int, ...]
    dtype: Any
    nodes: list[Node]
    loop_axis: int | None = None
    offset: int = 0


@dataclasses.dataclass(frozen=True)
class Program:
    statements: list[Node | Loop]
    outputs: list[Output]
    buffers: dict[int, Buffer]  # those that are read, by number
    batched_buffers: frozenset[int]
    varying: frozenset[Node]  # the nodes that differ between lanes

    @functools.cached_property
    def shared_nodes(self) -> frozenset[Node]:
        """The computed values that differ between lanes and have several users."""
        counts = collections.Counter(arg for node in self.varying for arg in set(node.args))
        return frozenset(node for node in self.varying if counts[node] > 1 and node.op != "load")

    def iterate_statements(self) -> Iterator[tuple[Node | Loop, int]]:
        """Each statement at any depth, with the number of times that it runs."""
        stack = [(statement, 1) for statement in self.statements]
        while stack:
            statement, count = stack.pop()
            yield statement, count
            if isinstance(statement, Loop):
                count *= statement.count or ASSUMED_WHILE_COUNT
                stack += [(inner, count) for inner in statement.body]


def build_program(jaxpr: Any, batched: Sequence[bool], platform: str) -> Program:
    """Lower a jaxpr of one lane, or raise `UnsupportedError`."""
    graph = Graph(platform)
    scope = Scope(graph)
    operands = [scope.from_buffer(variable.aval) for variable in jaxpr.invars]
    try:
        outputs = [_lower_output(scope, x) for x in lower_jaxpr(scope, jaxpr, operands)]
    except RecursionError:
        raise UnsupportedError("it has too long a chain of operations on large arrays") from None
    roots = [node for output in outputs for node in output.nodes]
    live = sorted(find_reachable(roots), key=_get_number)
    for node in live:
        if node.op == "unsupported":
            raise UnsupportedError(node.attribute[0])
        if not is_supported_dtype(node.dtype):
            raise UnsupportedError(f"it has values of type {node.dtype}")
    loads = [node for node in live if node.op == "load"]
    buffers = {node.attribute: graph.buffers[node.attribute] for node in loads}
    batched_buffers = frozenset(i for i in buffers if i < len(batched) and batched[i])
    varying = _find_dependents([x for x in loads if x.attribute in batched_buffers], live)
    return Program(_schedule_block(roots, 0), outputs, buffers, batched_buffers, varying)


def _get_number(node: Node) -> int:
    return node.number


def _lower_output(scope: Scope, tensor: Tensor) -> Output:
    """Loop over the longest axis that suits a loop, and unroll the others."""
    shape = tensor.shape
    assert tensor.size, "Empty results are not computed by a kernel."
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        row_shape = shape[:axis] + shape[axis + 1 :]
        if math.prod(row_shape) > _MAX_OUTPUT_ROW_COUNT:
            raise UnsupportedError(f"a result of shape {shape} is too large")

        def read_row(index: Index, axis: int = axis, row_shape: Any = row_shape) -> list[Node]:
            return [tensor[insert_indices(i, [axis], (index,))] for i in iterate_indices(row_shape)]

        if loop := scope.read_in_loop(shape[axis], read_row):
            row, offset = loop
            count = shape[axis] + offset
            nodes = [scope.graph.create_node("collect", (x,), x.dtype, count, depth=0) for x in row]
            return Output(shape, tensor.dtype, nodes, axis, offset)
    return Output(shape, tensor.dtype, tensor.list_elements())


def _find_dependents(sources: list[Node], nodes: list[Node]) -> frozenset[Node]:
    users = collections.defaultdict(list)
    for node in nodes:
        for arg in node.args:
            users[arg].append(node)
        if node.op == "result" and node.attribute is None:
            # Lanes leave this loop at different iterations, so its states differ too.
            states = find_reachable(list(node.args), node.depth + 1)
            users[node.args[1]] += [
                x for x in states if x.op == "state" and x.depth == node.depth + 1
            ]
    found, stack = set(sources), list(sources)
    while stack:
        stack += (new := set(users[stack.pop()]) - found)
        found |= new
    return frozenset(found)


def _ends_loop(node: Node) -> bool:
    return node.op in ("result", "collect")


def _schedule_block(roots: list[Node], depth: int) -> list[Node | Loop]:
    """The statements at `depth` that compute `roots`, given the states and the outer nodes."""

    @functools.cache
    def list_inputs(node: Node) -> list[Node]:
        if node.op == "state":
            return []
        nodes = find_reachable(list(node.args), depth + 1) if _ends_loop(node) else node.args
        return [x for x in nodes if x.depth == depth]

    stack = [node for node in roots if node.depth == depth]
    found = set(stack)
    while stack:
        stack += (new := set(list_inputs(stack.pop())) - found)
        found |= new

    # A node's stage is the number of loops that must run, one after another, before it exists.
    stages: dict[Node, int] = {}
    groups = collections.defaultdict(list)
    for node in sorted(found, key=_get_number):
        stages[node] = max((stages[x] for x in list_inputs(node)), default=0) + _ends_loop(node)
        if node.op not in ("state", "counter"):
            limit = (node.attribute, *node.args[1:]) if _ends_loop(node) else None
            groups[stages[node], limit].append(node)
    statements: list[Node | Loop] = []
    for (_, limit), nodes in sorted(groups.items(), key=lambda x: (x[0][0], x[0][1] is None)):
        statements += [_schedule_loop(nodes, depth)] if limit else nodes
    return statements


def _schedule_loop(results: list[Node], depth: int) -> Loop:
    first, roots = results[0], [arg for node in results for arg in node.args]
    reachable = sorted(find_reachable(roots, depth + 1), key=_get_number)
    states = [node for node in reachable if node.op == "state" and node.depth == depth + 1]
    return Loop(
        first.attribute,
        first.args[1] if first.attribute is None else None,
        first.graph.get_counter(depth),
        states,
        results,
        _schedule_block(roots + [state.args[1] for state in states], depth + 1),
        _schedule_block(list(first.args[1:]), depth + 1),
    )
