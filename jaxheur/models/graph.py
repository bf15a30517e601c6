"""The graph that every model lowers to: one sample's work, as affine maps and activations.

The inputs are scaled and delayed, and become the signal `INPUT`. Each node then computes one more
signal from earlier ones. The signal `OUTPUT` is unscaled, and `STATE_CHANGE` is added to `STATE`.
"""

import functools
import itertools
from dataclasses import replace

import numpy as np

from jaxheur.models.columns import Columns
from jaxheur.values import frozen, static

# The signals that exist before the first node, and the two that are read after the last.
CONSTANT, INPUT, STATE = "1", "u", "x"
OUTPUT, STATE_CHANGE = "out", "dx"


@frozen
class Node:
    """The signal `activations(matrix @ concatenate(sources))`, with an activation for each row."""

    name: str = static()
    # Each source's name and width. Exported C adds the terms in this order.
    sources: tuple[tuple[str, int], ...] = static()
    matrix: np.ndarray
    activations: tuple[str, ...] = static()

    @functools.cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        """The columns of `matrix` for each source. The block of `CONSTANT` is the bias."""
        ends = itertools.accumulate(width for _, width in self.sources)
        pairs = zip(self.sources, ends, strict=True)
        return {name: self.matrix[:, end - width : end] for (name, width), end in pairs}

    @property
    def weights(self) -> np.ndarray:
        """`matrix` without the bias."""
        return np.hstack([block for name, block in self.blocks.items() if name != CONSTANT])

    @property
    def bias(self) -> np.ndarray:
        return self.blocks[CONSTANT][:, 0]

    @property
    def is_linear(self) -> np.ndarray:
        """For each row, whether it has no activation."""
        return np.equal(self.activations, "linear")

    @property
    def is_identity(self) -> np.ndarray:
        """For each row, whether it only copies one value, for a later node to read."""
        weights = self.weights
        is_copy = (np.count_nonzero(weights, axis=1) == 1) & (weights.sum(axis=1) == 1)
        return is_copy & (self.bias == 0) & self.is_linear

    @functools.cached_property
    def activation_groups(self) -> tuple[tuple[str, slice], ...]:
        """The consecutive rows that share an activation."""
        groups, start = [], 0
        for name, group in itertools.groupby(self.activations):
            groups.append((name, slice(start, start := start + len(list(group)))))
        return tuple(groups)

    def replace_blocks(self, blocks: dict[str, np.ndarray]) -> Node:
        return replace(self, matrix=np.hstack(list((self.blocks | blocks).values())))


type Nodes = tuple[Node, ...]


@frozen
class Graph:
    """A model's equations. A static model is the case with no state and no delay."""

    inputs: Columns = static()
    outputs: Columns = static()
    nodes: Nodes  # in the order of evaluation
    delays: tuple[int, ...] = static()  # of each input, in samples
    start_state: np.ndarray
    start_input: np.ndarray  # the scaled inputs before the first sample
    sample_period: float | None = static(default=None)

    @property
    def state_count(self) -> int:
        return len(self.start_state)

    @property
    def has_state(self) -> bool:
        return self.state_count > 0

    def get_node(self, name: str) -> Node:
        return next(node for node in self.nodes if node.name == name)
