import dataclasses
import json
import os
import sys

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.extras import require
from jaxheur.models.static_model import Layer

runtime = pytest.importorskip("onnxruntime")

ALL = tuple(jh.ACTIVATIONS)


def open_session(model, directory):
    (path,) = jh.export_onnx(model, directory, "2 ölçü", self_test=False).files
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def simulate(step, records):
    """Run a batch of records, of shape (samples, batch, inputs), from a state of zeros."""
    state, outputs = np.zeros((records.shape[1], step.get_inputs()[1].shape[1]), np.float32), []
    for u in records.astype(np.float32):
        y, state = step.run(["y", "next_state"], {"u": u, "state": state})
        outputs.append(y)
    return np.array(outputs)


def test_each_activation_matches_on_its_own(static, tmp_path):
    layer = Layer(np.ones((len(ALL), 1)), np.zeros(len(ALL)), ALL)
    model = static(inputs=1, outputs=[(name, 0.0, 1.0) for name in ALL])
    model = dataclasses.replace(model, layers=(layer,))
    v = np.r_[np.arange(-6, 6, 0.125), -1000, -100, 100, 1000][:, None]
    (y,) = open_session(model, tmp_path).run(["y"], {"x": v.astype(np.float32)})
    np.testing.assert_allclose(y, model.predict(v), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("hidden", [(), (ALL,), (["tanh"] * 3, ["relu", "relu", "cube"])], ids=len)
def test_static_models_match(static, record, measure_error, tmp_path, hidden):
    model = static(*hidden, inputs=4, outputs=3)
    x = record(model)
    (y,) = open_session(model, tmp_path).run(["y"], {"x": x.astype(np.float32)})
    assert measure_error(model, x, y) < 1e-3


@pytest.mark.parametrize("activations", [(), ALL], ids=len)
def test_dynamic_models_match_in_batches(dynamic, record, measure_error, tmp_path, activations):
    model = dynamic(activations)
    u = record(model, 2000, hold=5)
    y = simulate(open_session(model, tmp_path), np.stack([u, u[::-1]], axis=1))
    assert measure_error(model, u, y[:, 0]) < 1e-3
    assert measure_error(model, u[::-1], y[:, 1]) < 1e-3


def test_slow_dynamics_keep_their_accuracy(slow, measure_error, tmp_path):
    model, u = slow
    assert measure_error(model, u, simulate(open_session(model, tmp_path), u[:, None])[:, 0]) < 1e-4


def test_export_checks_itself_and_keeps_the_names(dynamic, static, tmp_path):
    model = dynamic(outputs=[("°C\n", 0.0, 1.0), ("b", 0.0, 1.0)], sample_period=0.01)
    metadata = open_session(model, tmp_path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["outputs"]) == ["°C\n", "b"] and metadata["sample_period"] == "0.01"
    assert 0 < max(jh.export_onnx(model, tmp_path).errors) < 1e-5
    assert "Self-test passed on 500 samples" in str(jh.export_onnx(static(), tmp_path))


@pytest.mark.parametrize("module", ["onnx", "onnxruntime"])
def test_missing_extra_gives_the_line_to_install_it(static, tmp_path, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        jh.export_onnx(static(), tmp_path)
    assert not list(tmp_path.iterdir())


def test_telemetry_is_disabled_before_the_runtime_is_imported(static, tmp_path, monkeypatch):
    values_at_import = {}

    def record_import(module, extra):
        values_at_import[module] = os.environ.get("ORT_DISABLE_TELEMETRY")
        return require(module, extra)

    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr("jaxheur.export.onnx.require", record_import)
    jh.export_onnx(static(), tmp_path)
    assert values_at_import["onnxruntime"] == "1"


def test_export_replaces_only_an_unedited_onnx_file(static, tmp_path):
    onnx = pytest.importorskip("onnx")
    jh.export_onnx(static(), tmp_path, self_test=False)
    (path,) = jh.export_onnx(static(["tanh"]), tmp_path, self_test=False).files
    edited = onnx.load(path)
    edited.graph.name = "edited"
    onnx.save(edited, path)
    with pytest.raises(ValueError, match="was edited"):
        jh.export_onnx(static(), tmp_path, self_test=False)
