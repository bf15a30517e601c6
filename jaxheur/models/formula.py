"""A graph as equations that a person can read and type in elsewhere."""

import itertools
from collections.abc import Sequence

import numpy as np

from jaxheur.models.graph import CONSTANT, INPUT, OUTPUT, STATE, STATE_CHANGE, Graph


def format_formula(graph: Graph, digits: int) -> str:
    """Scaled inputs `s`, neurons `h`, the outputs in the user's units, and the next states `x`."""
    names = [column.name for column in graph.inputs + graph.outputs]
    s, h, x = (_find_unused_prefix(prefix, names) for prefix in "shx")
    signals = {
        INPUT: [f"{s}{index + 1}" for index in range(len(graph.inputs))],
        STATE: [f"{x}{index + 1}" for index in range(graph.state_count)],
    }
    # Offsets keep more digits: they may be far larger than the range that they centre.
    lines = [
        f"{signal} = ({c.name}{f'[k-{delay}]' if delay else ''} {'+' if c.offset < 0 else '-'} "
        f"{abs(c.offset):.{digits + 5}g}) / {c.scale:.{digits}g}"
        for signal, c, delay in zip(signals[INPUT], graph.inputs, graph.delays, strict=True)
        if not c.constant
    ]
    neuron_names = (f"{h}{number}" for number in itertools.count(1))
    for node in graph.nodes:
        operands = [value for name in node.blocks if name != CONSTANT for value in signals[name]]
        is_inlined = node.name in (OUTPUT, STATE_CHANGE) and node.is_linear.all()
        values = signals[node.name] = []
        rows = zip(node.activations, node.weights, node.bias, node.is_identity, strict=True)
        for activation, weights, bias, is_identity in rows:
            total = _format_sum(weights, operands, bias, digits)
            if is_inlined or is_identity:
                values.append(f"({total})" if is_inlined else operands[weights.argmax()])
            else:
                values.append(next(neuron_names))
                value = total if activation == "linear" else f"{activation}({total})"
                lines.append(f"{values[-1]} = {value}")
    for c, signal in zip(graph.outputs, signals[OUTPUT], strict=True):
        lines.append(f"{c.name} = {c.offset:.{digits + 5}g} + {c.scale:.{digits}g} * {signal}")
    for state, change in zip(signals[STATE], signals.get(STATE_CHANGE, ()), strict=True):
        lines.append(f"{state}[k+1] = {state} + {change}")
    return "\n".join(lines)


def _format_sum(weights: np.ndarray, operands: Sequence[str], bias: float, digits: int) -> str:
    terms = [(w, f" * {operand}") for w, operand in zip(weights, operands, strict=True) if w]
    terms += [(bias, "")] if bias or not terms else []
    text = " ".join(f"{'-' if w < 0 else '+'} {abs(w):.{digits}g}{rest}" for w, rest in terms)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _find_unused_prefix(prefix: str, names: Sequence[str]) -> str:
    while any(name.startswith(prefix) and name[len(prefix) :].isdigit() for name in names):
        prefix += "_"
    return prefix
