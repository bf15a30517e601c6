"""NAME.c: the model as straight-line code, with only the weights and neurons that are used."""

from collections.abc import Iterator

import numpy as np

from jaxheur.export.c_text import (
    format_assignment,
    format_file,
    format_function,
    format_literal,
    format_section,
    format_terms,
)
from jaxheur.export.float32 import to_float32
from jaxheur.export.names import MARK, get_input_name, quote_for_comment
from jaxheur.models.columns import Column
from jaxheur.models.graph import CONSTANT, INPUT, OUTPUT, STATE, STATE_CHANGE, Graph, Node
from jaxheur.nets.activations import ACTIVATIONS

EVAL = "void {name}_eval(const float x[], float y[])"
INIT = "void {name}_init({name}_state *state)"
STEP = "void {name}_step({name}_state *state, const float u[], float y[])"

_TITLES = {OUTPUT: "The outputs, still scaled.", STATE_CHANGE: "Advance the state."}

_ADVANCE = """\
/* Add a change to a state, and carry what rounding drops over to the next step (Kahan's sum).
 * Without this, slow poles would stall and integrators would drift. -ffast-math removes it.
 */
static inline void {name}_advance({name}_state *state, int i, float change)
{{
    const float before = state->x[i];
    const float corrected = change + state->carry[i];
    const float after = before + corrected;

    state->x[i] = after;
    state->carry[i] = corrected - (after - before);
}}"""

_DELAY = """\
/* Put a value into a ring buffer, and return the one from `length` steps ago. */
static inline float {name}_delay(float line[], long *oldest, long length, float value)
{{
    const float delayed = line[*oldest];

    line[*oldest] = value;
    *oldest = *oldest + 1 < length ? *oldest + 1 : 0;
    return delayed;
}}"""


def format_source(graph: Graph, name: str) -> str:
    body = _format_body(graph, name)
    functions = [format_function((STEP if graph.has_state else EVAL).format(name=name), body)]
    if graph.has_state:
        uses_delay = _find_used_values(graph)[INPUT] @ graph.delays > 0
        helpers = [_DELAY.format(name=name) if uses_delay else "", _ADVANCE.format(name=name)]
        functions = [*helpers, _format_init(graph, name), *functions]
    comment = f"/* {MARK} {name}.h describes the model. */"
    return format_file(comment, f'#include "{name}.h"', "#include <math.h>", *functions)


def _format_init(graph: Graph, name: str) -> str:
    def fill_array(field: str, length: int, value: float) -> list[str]:
        assignment = f"    state->{field}[i] = {format_literal(value)};"
        return [f"for (long i = 0; i < {length}; i++) {{", assignment, "}"]

    start = [f"state->x[{i}] = {format_literal(x)};" for i, x in enumerate(graph.start_state)]
    sections = [start + fill_array("carry", graph.state_count, 0.0)]
    for i in np.flatnonzero(graph.delays):
        line = fill_array(f"line{i}", graph.delays[i], graph.start_input[i])
        sections.append([f"state->oldest{i} = 0;", *line])
    return format_function(INIT.format(name=name), map("\n".join, sections))


def _format_body(graph: Graph, name: str) -> Iterator[str]:
    """The sections of the function that takes one sample."""
    is_used, array = _find_used_values(graph), get_input_name(graph)
    variables = {
        signal: [f"{array if signal == INPUT else signal}{i}" for i in range(len(mask))]
        for signal, mask in is_used.items()
    } | {CONSTANT: ["1"]}
    scaling, delays = [], []
    for i in np.flatnonzero(is_used[INPUT]):
        column, variable = graph.inputs[i], variables[INPUT][i]
        if delay := graph.delays[i]:
            arguments = f"state->line{i}, &state->oldest{i}, {delay}, {variable}_now"
            delays.append(f"const float {variable} = {name}_delay({arguments});")
            variable += "_now"
        scaling.append(f"const float {variable} = {_format_scaled(column, f'{array}[{i}]')}")
    yield format_section("Scale the inputs.", scaling) or f"(void){array};"
    yield format_section("Dead time.", delays)
    states = [f"const float x{i} = state->x[{i}];" for i in np.flatnonzero(is_used[STATE])]
    yield format_section("The state.", states)
    for node in graph.nodes:
        lines = list(_format_node(node, variables, is_used[node.name]))
        if node.name == STATE_CHANGE:
            changes = enumerate(variables[STATE_CHANGE])
            lines += [f"{name}_advance(state, {i}, {change});" for i, change in changes]
        yield format_section(_TITLES.get(node.name, "The neurons."), lines)
    outputs = [
        f"y[{i}] = {' '.join(format_terms(np.array([c.scale, c.offset]), [variable, '1']))}; "
        f"/* {quote_for_comment(c.name)} */"
        for i, (c, variable) in enumerate(zip(graph.outputs, variables[OUTPUT], strict=True))
    ]
    yield format_section("Back to the units of the training data.", outputs)


def _find_used_values(graph: Graph) -> dict[str, np.ndarray]:
    """For each value of each signal, whether it reaches an output or the next state."""
    widths = {CONSTANT: 1, INPUT: len(graph.inputs), STATE: graph.state_count}
    widths |= {node.name: len(node.matrix) for node in graph.nodes}
    is_used = {name: np.full(n, name in (OUTPUT, STATE_CHANGE)) for name, n in widths.items()}
    for node in reversed(graph.nodes):
        for source, block in node.blocks.items():
            is_used[source] |= to_float32(block[is_used[node.name]]).any(axis=0)
    return is_used


def _format_scaled(column: Column, value: str) -> str:
    terms = format_terms(np.array([1, -column.offset]), [value, "1"])
    centred = f"({' '.join(terms)})" if len(terms) > 1 else terms[0]
    return f"{centred} * {format_literal(1 / column.scale)}; /* {quote_for_comment(column.name)} */"


def _format_node(node: Node, variables: dict[str, list[str]], is_used: np.ndarray) -> Iterator[str]:
    """A variable for each used row: its weighted sum, through its activation if it has one."""
    operands = [operand for source in node.blocks for operand in variables[source]]
    for i in np.flatnonzero(is_used):
        terms = format_terms(node.matrix[i], operands)
        variable, activation = variables[node.name][i], node.activations[i]
        if activation == "linear":
            yield from format_assignment(f"const float {variable}", terms)
        else:
            yield from format_assignment(f"const float {variable}_sum", terms)
            value = ACTIVATIONS[activation].c.format(v=f"{variable}_sum")
            yield f"const float {variable} = {value}; /* {activation} */"
