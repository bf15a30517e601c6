import os
import shutil
import subprocess

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.export.vectors import build_vectors

needs_compiler = pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def cancelling(static):
    """Two neurons that differ in the eighth digit, and an output that is their difference."""
    model = static(["tanh", "tanh"])
    hidden, output = model.layers
    hidden.weights[1], hidden.bias[1] = hidden.weights[0], hidden.bias[0] + 1e-7
    output.weights[:] = [1e7, -1e7]
    return model


@pytest.mark.parametrize("kind", ["static", "dynamic"])
def test_self_test_detects_changed_weight(request, compile_c, tmp_path, kind):
    def self_test():
        compile_c(*directory.glob("*.c"), "-o", tmp_path / "test")
        return subprocess.run([tmp_path / "test"], capture_output=True, text=True)

    directory = tmp_path / "new" / "folder"
    result = jh.export_c(request.getfixturevalue(kind)(tuple(jh.ACTIVATIONS)), directory, "m")
    assert set(read_files(directory)) == {"m.h", "m.c", "m_vectors.h", "m_selftest.c"}
    assert self_test().returncode == 0
    assert "Self-test passed" in str(result) and "bytes" in str(result)
    assert 0 < result.errors[1] < 1e-14 and not result.warnings

    code = (directory / "m.c").read_text()
    for mutation in ("1.1f * tanhf(", "NAN * tanhf("):
        (directory / "m.c").write_text(code.replace("tanhf(", mutation))
        process = self_test()
        assert process.returncode == 1 and "FAILED" in process.stdout


@needs_compiler
def test_mismatch_leaves_the_old_files(static, cancelling, tmp_path):
    jh.export_c(static(), tmp_path, self_test=False)
    before = read_files(tmp_path)
    with pytest.raises(ValueError, match="self-test failed, so nothing was written"):
        jh.export_c(cancelling, tmp_path)
    assert read_files(tmp_path) == before
    assert jh.export_c(cancelling, tmp_path, self_test=False).errors is None
    assert read_files(tmp_path) != before


def test_full_disk_leaves_the_old_files(static, tmp_path, monkeypatch):
    jh.export_c(static(), tmp_path, self_test=False)
    before, remaining_writes = read_files(tmp_path), [None, None]

    def fsync(_):
        if not remaining_writes:
            raise OSError("No space left on device")
        remaining_writes.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        jh.export_c(static(["tanh", "tanh"]), tmp_path, self_test=False)
    assert read_files(tmp_path) == before


def test_hand_written_file_is_never_replaced(static, tmp_path):
    (tmp_path / "motor.c").write_text("int speed;")
    with pytest.raises(ValueError, match=r"motor\.c is not an earlier export"):
        jh.export_c(static(), tmp_path, "motor", self_test=False)
    assert read_files(tmp_path) == {"motor.c": b"int speed;"}


@pytest.mark.parametrize("suffix", [".c", ".h", "_vectors.h", "_selftest.c"])
def test_edited_export_needs_force(static, tmp_path, suffix):
    jh.export_c(static(), tmp_path, "motor", self_test=False)
    original, path = read_files(tmp_path), tmp_path / f"motor{suffix}"
    path.write_bytes(path.read_bytes() + b"int gain;\n")
    edited = read_files(tmp_path)
    with pytest.raises(ValueError, match=f"motor{suffix} was edited.*force=True"):
        jh.export_c(static(), tmp_path, "motor", self_test=False)
    assert read_files(tmp_path) == edited
    jh.export_c(static(), tmp_path, "motor", self_test=False, force=True)
    assert read_files(tmp_path) == original


def test_converted_line_endings_are_not_an_edit(static, tmp_path):
    for path in jh.export_c(static(), tmp_path, self_test=False).files:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    jh.export_c(static(["tanh"]), tmp_path, self_test=False)
    assert "tanhf" in (tmp_path / "model.c").read_text()


@pytest.mark.parametrize("other_name", ["motor_1", "motor 1", "motor_1_selftest"])
def test_models_with_colliding_file_names_do_not_overwrite(static, tmp_path, other_name):
    jh.export_c(static(), tmp_path, "motor-1", self_test=False)
    original = read_files(tmp_path)
    with pytest.raises(ValueError, match=f"a name other than '{other_name}'"):
        jh.export_c(static(["tanh"]), tmp_path, other_name, self_test=False)
    assert read_files(tmp_path) == original


def test_export_rejects_file_as_directory(static, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="it is a file"):
        jh.export_c(static(), tmp_path / "notes", self_test=False)


@pytest.mark.parametrize(("variable", "value"), [("PATH", ""), ("CC", "no-such"), ("CC", "false")])
def test_missing_compiler_is_reported(static, tmp_path, monkeypatch, variable, value):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, value)
    result = jh.export_c(static(), tmp_path)
    assert result.errors is None and "Self-test not run" in str(result)
    assert all(file.exists() for file in result.files)


@needs_compiler
def test_vectors_may_be_the_users_record(dynamic, record, tmp_path):
    model = dynamic()
    u = record(model, 77)
    assert "passed on 77 samples" in str(jh.export_c(model, tmp_path, inputs=u))
    u[4, 1] = np.nan
    with pytest.raises(ValueError, match="missing or huge input at sample 5"):
        jh.export_c(model, tmp_path, inputs=u)


@needs_compiler
def test_vectors_stop_where_a_model_diverges(dynamic, tmp_path):
    model = dynamic(delays=(0,), states=1, outputs=1, state=[[1.5, 0.1, 0]])
    result = jh.export_c(model, tmp_path)
    assert result.errors and "diverges" in result.warnings[0]


def test_extreme_outputs_do_not_widen_the_tolerance(static):
    model = static(["cube", "cube"], outputs=[("p", 0.0, 1.0), ("q", 0.0, 1.0)])
    model.layers[0].weights[0] *= 10
    vectors = build_vectors(model)
    assert len(vectors.inputs) == 500 and vectors.tolerances.max() < 0.01
