"""What one step of a model's exported C costs on a Cortex-M4F."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxheur.models.graph import Graph
from jaxheur.nets.activations import ACTIVATIONS

# Instructions for each part of a step, from experiments/cortex_m4.py.
INSTRUCTIONS = {"call": 3, "column": 4, "sum": 1, "weight": 2, "state": 8, "delay": 11}


@dataclass(frozen=True)
class Cost:
    """One call of the exported C."""

    instructions: int  # an estimate for a Cortex-M4F
    multiplications: int  # outside the activations
    additions: int
    activations: dict[str, int]  # how many of each, other than linear
    bytes: int  # of weights and scaling, without code
    state_bytes: int  # RAM kept between steps

    def __str__(self) -> str:
        operations = [f"{self.multiplications} multiplications", f"{self.additions} additions"]
        operations += [f"{count} {name}" for name, count in self.activations.items()]
        state = f", {self.state_bytes} bytes of state" if self.state_bytes else ""
        return (
            f"about {self.instructions} Cortex-M4F instructions a step ({', '.join(operations)}); "
            f"{self.bytes} bytes of constants{state}"
        )


def estimate_graph_cost(graph: Graph) -> Cost:
    """Weights that are zero are free."""
    activations = [name for node in graph.nodes for name in node.activations]
    return _sum_cost(count_parts(graph), activations, sum(graph.delays))


def estimate_dense_cost(inputs: int, activations: Sequence[str], outputs: int) -> Cost:
    """The cost of one dense hidden layer and linear outputs, from their sizes alone."""
    neurons = len(activations)
    weights = (inputs + outputs) * neurons or inputs * outputs
    parts = Counter(call=1, column=inputs + outputs, sum=neurons + outputs, weight=weights)
    return _sum_cost(parts, activations, 0)


def count_parts(graph: Graph) -> Counter[str]:
    """How many of each part in `INSTRUCTIONS` the graph has."""
    return Counter(
        call=1,
        column=len(graph.inputs) + len(graph.outputs),
        sum=sum(len(node.matrix) for node in graph.nodes),
        weight=sum(int(np.count_nonzero(node.weights)) for node in graph.nodes),
        state=graph.state_count,
        delay=sum(map(bool, graph.delays)),
    )


def _sum_cost(parts: Counter[str], activations: Sequence[str], total_delay: int) -> Cost:
    instructions = sum(INSTRUCTIONS[part] * count for part, count in parts.items())
    products, states, lines = parts["weight"] + parts["column"], parts["state"], parts["delay"]
    return Cost(
        instructions=instructions + sum(ACTIVATIONS[name].cost for name in activations),
        multiplications=products,
        additions=products + 4 * states,  # A compensated sum takes four.
        activations=dict(Counter(name for name in activations if name != "linear")),
        bytes=4 * (products + parts["column"] + parts["sum"] + states + lines),
        state_bytes=4 * (2 * states + total_delay + lines),
    )
