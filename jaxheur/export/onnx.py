"""Export to ONNX."""

import json
import os
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxheur.export.float32 import lower_to_float32, to_float32
from jaxheur.export.names import MARK, get_input_name, to_identifier
from jaxheur.export.provenance import BLANK_SIGNATURE
from jaxheur.export.result import SKIPPED, Export, finish_export
from jaxheur.export.vectors import build_vectors
from jaxheur.extras import require
from jaxheur.files import PathLike
from jaxheur.models.data import TableLike
from jaxheur.models.delay_line import route_flat_state
from jaxheur.models.graph import CONSTANT, INPUT, OUTPUT, STATE, STATE_CHANGE, Graph, Node
from jaxheur.models.model import Model
from jaxheur.nets.activations import ACTIVATIONS

# Old versions, which embedded runtimes read too.
OPSET = 13
_IR_VERSION = 7


def export_onnx(
    model: Model,
    folder: PathLike,
    name: str = "model",
    inputs: TableLike | None = None,
    self_test: bool = True,
    *,
    force: bool = False,
) -> Export:
    """Write NAME.onnx, after checking it in onnxruntime. The arguments are as for `export_c`.

    A static model maps `x` to `y`. A dynamic one is one step, from `u` and `state` to `y` and
    `next_state`, and starts from a state of zeros. All are float32, of shape (batch, width).
    """
    stem, graph, builder = to_identifier(name), lower_to_float32(model), _Builder()
    _add_graph(builder, graph)
    content = builder.serialize(stem, _collect_metadata(graph))
    vectors = build_vectors(model, inputs)
    errors = SKIPPED
    if self_test:
        errors = np.abs(_run_session(content, vectors.inputs) - vectors.outputs).max(axis=0)
    contents, description = {f"{stem}.onnx": content}, builder.format_signature()
    return finish_export(
        model, folder, contents, description, vectors, errors, model_name=name, force=force
    )


class _Builder:
    """Collects nodes: `builder.Add(a, 1.0)` adds one, and returns the name of its result."""

    def __init__(self) -> None:
        self._onnx = require("onnx", extra="onnx")
        self._nodes, self._constants = [], []
        self._inputs: dict[str, int] = {}
        self._outputs: dict[str, int] = {}

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*arguments: str | ArrayLike, result: str = "", **attributes: int) -> str:
            names = [a if isinstance(a, str) else self._add_constant(a) for a in arguments]
            result = result or f"{operator.lower()}_{len(self._nodes)}"
            self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
            return result

        return add

    def _add_constant(self, value: ArrayLike) -> str:
        array, name = np.asarray(value), f"constant_{len(self._constants)}"
        array = array if array.dtype == np.int64 else to_float32(array)
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def add_input(self, name: str, width: int) -> str:
        self._inputs[name] = width
        return name

    def add_output(self, name: str, width: int, value: str) -> None:
        self._outputs[self.Identity(value, result=name)] = width

    def slice_columns(self, value: str, start: int, stop: int) -> str:
        return self.Slice(value, *np.array([[start], [stop], [1]], np.int64))

    def concatenate(self, values: Sequence[str]) -> str:
        return self.Concat(*values, axis=1) if len(values) > 1 else values[0]

    def format_signature(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name} (batch, {width})" for name, width in ports.items())
            for ports in (self._inputs, self._outputs)
        )
        start = " Start from a state of zeros." if "state" in self._inputs else ""
        return f"From {inputs} to {outputs}, in float32.{start}"

    def serialize(self, name: str, metadata: dict[str, str]) -> bytes:
        helper, floats = self._onnx.helper, self._onnx.TensorProto.FLOAT
        inputs, outputs = (
            [helper.make_tensor_value_info(port, floats, ["batch", n]) for port, n in ports.items()]
            for ports in (self._inputs, self._outputs)
        )
        proto = helper.make_model(
            helper.make_graph(self._nodes, name, inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="jaxheur",
            doc_string=f"{self.format_signature()} {MARK} {BLANK_SIGNATURE}",
        )
        helper.set_model_props(proto, metadata)
        self._onnx.checker.check_model(proto, full_check=True)
        return proto.SerializeToString()


def _add_graph(builder: _Builder, graph: Graph) -> None:
    """The state is `[x, carry, delay lines]`, each less its value at the start."""
    inputs = builder.add_input(get_input_name(graph), len(graph.inputs))
    centred = builder.Sub(inputs, [float(column.offset) for column in graph.inputs])
    signals = {INPUT: builder.Mul(centred, [1 / column.scale for column in graph.inputs])}
    size, width = graph.state_count, 2 * graph.state_count + sum(graph.delays)
    state, x, next_lines = "", "", []
    if graph.has_state:
        state = builder.add_input("state", width)
        x = builder.slice_columns(state, 0, size)
        signals[STATE] = builder.Add(x, graph.start_state)
    if any(graph.delays):
        lines = builder.slice_columns(state, 2 * size, width)
        history = builder.concatenate([builder.Sub(signals[INPUT], graph.start_input), lines])
        delayed, *next_lines = (
            builder.Gather(history, indices, axis=1) for indices in route_flat_state(graph.delays)
        )
        signals[INPUT] = builder.Add(delayed, graph.start_input)
    for node in graph.nodes:
        signals[node.name] = _add_node(builder, node, signals)
    outputs = builder.Mul(signals[OUTPUT], [float(column.scale) for column in graph.outputs])
    outputs = builder.Add(outputs, [float(column.offset) for column in graph.outputs])
    builder.add_output("y", len(graph.outputs), outputs)
    if graph.has_state:  # Kahan's sum, as in the C.
        change = builder.Add(signals[STATE_CHANGE], builder.slice_columns(state, size, 2 * size))
        next_x = builder.Add(x, change)
        carry = builder.Sub(change, builder.Sub(next_x, x))
        builder.add_output("next_state", width, builder.concatenate([next_x, carry, *next_lines]))


def _add_node(builder: _Builder, node: Node, signals: dict[str, str]) -> str:
    sources = builder.concatenate([signals[name] for name in node.blocks if name != CONSTANT])
    sums, groups = builder.Gemm(sources, node.weights, node.bias, transB=1), []
    for name, rows in node.activation_groups:
        is_whole = len(node.activation_groups) == 1
        part = sums if is_whole else builder.slice_columns(sums, rows.start, rows.stop)
        groups.append(ACTIVATIONS[name].onnx(builder, part))
    return builder.concatenate(groups)


def _collect_metadata(graph: Graph) -> dict[str, str]:
    metadata = {
        "inputs": [column.name for column in graph.inputs],
        "outputs": [column.name for column in graph.outputs],
        "sample_period": graph.sample_period,
    }
    return {key: json.dumps(value) for key, value in metadata.items() if value}


def _run_session(content: bytes, inputs: np.ndarray) -> np.ndarray:
    # Only this variable, set before the import, stops the uploader and its device identifier.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = require("onnxruntime", extra="onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    widths = {port.name: port.shape[1] for port in session.get_inputs()}
    if "state" not in widths:
        return session.run(["y"], {"x": inputs})[0]
    state, outputs = np.zeros((1, widths["state"]), np.float32), []
    for u in inputs:
        y, state = session.run(["y", "next_state"], {"u": u[None], "state": state})
        outputs.append(y[0])
    return np.array(outputs)
