"""A model as a diagram, with each neuron's activation drawn inside it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Circle

from jaxheur.models.graph import INPUT, OUTPUT, STATE, STATE_CHANGE, Graph
from jaxheur.models.model import Model
from jaxheur.nets.activation_dispatch import value_and_slope
from jaxheur.nets.activations import ACTIVATIONS
from jaxheur.report.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    WIDTH,
    Plot,
    format_label,
    use_report_style,
)

_MAX_NODES = 16  # in a column
_RADIUS = 0.16  # inches, as are all lengths here
_PITCH = 0.54
_PREACTIVATIONS = np.linspace(-2.5, 2.5, 41, dtype=np.float32)


class _Node(NamedTuple):
    name: str
    activation: str = "linear"
    is_state: bool = False


# The weights from one column of nodes to another, as (to, from).
_Links = dict[tuple[int, int], np.ndarray]


@use_report_style()
def plot_network(model: Model) -> Plot:
    """Blue weights are positive, orange ones negative, and heavier lines are larger."""
    columns, links = _lay_out_graph(model.graph)
    height = _PITCH * min(max(map(len, columns)), _MAX_NODES) + 0.6
    plot = Plot(figsize=(WIDTH, height))
    axes = plot.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height / 2, -height / 2))
    axes.set_axis_off()
    coordinates = []
    for index, x in enumerate(np.linspace(1.9, WIDTH - 1.9, len(columns))):
        nodes = columns[index][:_MAX_NODES]
        ys = _PITCH * (np.arange(len(nodes)) - (len(nodes) - 1) / 2) - 0.25
        coordinates.append([(x, y) for y in ys])
        side = -1 if index == 0 else int(index == len(columns) - 1)
        for node, y in zip(nodes, ys, strict=True):
            _draw_node(axes, node, x, y, side)
        if hidden_count := len(columns[index]) - len(nodes):
            axes.text(x + 0.2, ys[-1] + 0.5, f"and {hidden_count:,} more", color=GREY, size=8)
    # Links that bypass a column lie under the others.
    for (source, target), weights in sorted(
        links.items(), key=lambda link: link[0][0] - link[0][1]
    ):
        _draw_links(
            axes, weights, coordinates[source], coordinates[target], bypass=target - source > 1
        )
    if model.graph.has_state:
        _draw_feedback(axes, coordinates[0][-1], coordinates[-1][-1], height / 2 - 0.15)
    return plot


def _lay_out_graph(graph: Graph) -> tuple[list[list[_Node]], _Links]:
    """Inputs and states come first, then a column for each hidden node, then what they lead to."""
    state_numbers = range(1, graph.state_count + 1)
    first = [
        _Node(f"{column.name} (k-{delay})" if delay else column.name)
        for column, delay in zip(graph.inputs, graph.delays, strict=True)
    ] + [_Node(f"state {number}", is_state=True) for number in state_numbers]
    names = [column.name for column in graph.outputs]
    last = list(map(_Node, names, graph.get_node(OUTPUT).activations))
    last += [_Node(f"next state {number}", is_state=True) for number in state_numbers]
    hidden = [node for node in graph.nodes if node.name not in (OUTPUT, STATE_CHANGE)]
    columns = [first, *([_Node(name, name) for name in n.activations] for n in hidden), last]
    # Each signal's column, and its first row there.
    positions = {INPUT: (0, 0), STATE: (0, len(graph.inputs))}
    positions |= {node.name: (index, 0) for index, node in enumerate(hidden, 1)}
    positions |= {OUTPUT: (len(hidden) + 1, 0), STATE_CHANGE: (len(hidden) + 1, len(names))}
    links: _Links = {}
    for node in graph.nodes:
        for signal in filter(positions.get, node.blocks):
            (source, left), (target, top) = positions[signal], positions[node.name]
            block = node.blocks[signal]
            if (signal, node.name) == (STATE, STATE_CHANGE):
                block = block + np.eye(len(block))
            zeros = np.zeros((len(columns[target]), len(columns[source])))
            weights = links.setdefault((source, target), zeros)
            weights[top : top + len(block), left : left + block.shape[1]] = block
    return columns, links


def _draw_node(axes: Axes, node: _Node, x: float, y: float, side: int) -> None:
    """`side` is -1 in the first column, 1 in the last, and 0 between."""
    if side and node.activation == "linear":
        fill = "white" if node.is_state else INK
        axes.add_patch(Circle((x, y), 0.07, fc=fill, ec=INK, lw=1, zorder=3))
    else:
        axes.add_patch(Circle((x, y), _RADIUS, fc="white", ec=INK, lw=0.8, zorder=3))
        curve = _sample_activations()[node.activation]
        rise = (curve - curve.min()) / np.ptp(curve) - 0.5
        axes.plot(
            x + _PREACTIVATIONS * _RADIUS / 3.8, y - rise * _RADIUS, color=INK, lw=1.2, zorder=4
        )
    if side:
        ha = "left" if side > 0 else "right"
        axes.text(x + 0.2 * side, y, format_label(node.name, 22), ha=ha, va="center")
    else:
        box = {"fc": "white", "ec": "none", "pad": 0.5, "alpha": 0.85}
        axes.text(x, y + _RADIUS + 0.03, node.name, ha="center", va="top", size=8, bbox=box)


def _draw_links(axes: Axes, weights: np.ndarray, starts: list, ends: list, bypass: bool) -> None:
    weights = weights[: len(ends), : len(starts)]
    targets, sources = np.nonzero(weights)
    if not len(targets):
        return
    values = weights[targets, sources]
    sizes = np.sqrt(abs(values) / abs(values).max())
    alphas = (0.12 + 0.6 * sizes) * (0.6 if bypass else 1)
    lines = LineCollection(
        [[starts[source], ends[target]] for source, target in zip(sources, targets, strict=True)],
        colors=[to_rgba(BLUE if v > 0 else ORANGE, a) for v, a in zip(values, alphas, strict=True)],
        linewidths=0.3 + (0.8 if bypass else 1.6) * sizes,
        linestyles="dashed" if bypass else "solid",
    )
    axes.add_collection(lines)


def _draw_feedback(axes: Axes, state: tuple, next_state: tuple, bottom: float) -> None:
    (left, top), (right, start) = state, next_state
    axes.plot([right, right, left], [start + 0.15, bottom, bottom], color=GREY, lw=1, zorder=0)
    arrow = {"arrowstyle": "->", "color": GREY, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (left, top + 0.15), (left, bottom), arrowprops=arrow, zorder=0)
    box = {"fc": "white", "ec": "none"}
    axes.text(WIDTH / 2, bottom, "one sample later", ha="center", va="center", size=8, bbox=box)


@functools.cache
def _sample_activations() -> dict[str, np.ndarray]:
    def values(v: jax.Array) -> jax.Array:
        return jnp.stack([value_and_slope((name,), None, v)[0] for name in ACTIVATIONS])

    return dict(zip(ACTIVATIONS, np.asarray(jax.jit(values)(_PREACTIVATIONS)), strict=True))
