"""The fewest lanes at which a CPU kernel is worth running.

XLA gives each stored value a loop over the lanes. LLVM unrolls a short, light loop before it
vectorises, and so leaves it scalar. Padding a small batch can therefore make it faster.
"""

import functools

from jaxheur.fusion.graph import Node
from jaxheur.fusion.schedule import Loop, Program
from jaxheur.fusion.tiles import VECTOR_WIDTH

_UNROLL_THRESHOLD = 300  # LLVM's, in instructions of all iterations together
_PADDED_WIDTHS = (8, 16, 32, 64)
# Instructions of the costly operations. The calls are still one instruction when LLVM unrolls.
_INLINE_SIZES = {"tanh": 20, "sin": 35, "cos": 35}
_CALL_SIZES = {"exp": 20, "log": 25, "logistic": 25, "log1p": 35, "expm1": 35, "div": 4, "sqrt": 4}


def select_width(program: Program, lane_count: int) -> int:
    """The width, of at least `lane_count`, at which the program takes the least time."""
    counts = dict(program.iterate_statements())
    stored = program.shared_nodes | {
        state.args[1] for loop in counts if isinstance(loop, Loop) for state in loop.states
    }

    @functools.cache
    def measure_expression(node: Node) -> tuple[int, int]:
        """Its instructions when LLVM unrolls, and when it runs."""
        size = _INLINE_SIZES.get(node.op, 1)
        sizes = [(size, _CALL_SIZES.get(node.op, size))]
        for arg in set(node.args) & program.varying:
            is_inlined = counts.get(arg) == counts[node] and arg not in stored
            sizes.append(measure_expression(arg) if is_inlined else (1, 1))
        return sum(size for size, _ in sizes), sum(cost for _, cost in sizes)

    nodes = sorted(program.varying & counts.keys(), key=lambda node: node.number)
    sizes = {
        node: measure_expression(node) for node in nodes
    }  # Operands first, to bound recursion.

    def estimate_time(width: int) -> int:
        total = 0
        for node in stored & sizes.keys():
            size, cost = sizes[node]
            is_scalar = (size + 1) * width <= _UNROLL_THRESHOLD or width % VECTOR_WIDTH
            total += counts[node] * cost * (width if is_scalar else width // VECTOR_WIDTH)
        return total

    widths = [lane_count, lane_count + -lane_count % VECTOR_WIDTH, *_PADDED_WIDTHS]
    return min((width for width in widths if width >= lane_count), key=estimate_time)
