import dataclasses
import re
import subprocess

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.models.static_model import Layer

ALL = tuple(jh.ACTIVATIONS)


def test_each_activation_matches_on_its_own(static, run_c):
    layer = Layer(np.ones((len(ALL), 1)), np.zeros(len(ALL)), ALL)
    model = static(inputs=1, outputs=[(name, 0.0, 1.0) for name in ALL])
    model = dataclasses.replace(model, layers=(layer,))
    v = np.r_[np.arange(-6, 6, 0.125), -1000, -100, 100, 1000, np.nan][:, None]
    np.testing.assert_allclose(run_c(model, v), model.predict(v), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("hidden", [(), (ALL,), (ALL[:5], ALL[5:])], ids=len)
def test_static_models_match(static, record, run_c, measure_error, hidden):
    model = static(*hidden, inputs=4, outputs=3)
    x = record(model)
    assert measure_error(model, x, run_c(model, x)) < 1e-3


@pytest.mark.parametrize("activations", [(), ALL], ids=len)
def test_dynamic_models_match(dynamic, record, run_c, measure_error, activations):
    model = dynamic(activations)
    u = record(model, 2000, hold=5)
    assert measure_error(model, u, run_c(model, u)) < 1e-3


def test_slow_dynamics_keep_their_accuracy(slow, run_c, measure_error):
    model, u = slow
    assert measure_error(model, u, run_c(model, u)) < 1e-4


def test_integrator_may_share_its_states_with_fast_modes(dynamic, record, run_c, measure_error):
    model = dynamic(["tanh", "abs"], outputs=[("p", 0.0, 1.0), ("q", 0.0, 1.0)])
    basis = np.random.default_rng(2).normal(size=(3, 3))
    model.state[:, :3] = basis @ np.diag([1, 0.5, -0.3]) @ np.linalg.inv(basis)
    model.state[:, 3:] = basis @ (model.state[:, 3:] * [[1e-3], [1], [1]])
    u = record(model, 50_000, hold=50)
    assert measure_error(model, u, run_c(model, u)) < 2e-5


@pytest.mark.parametrize("kind", ["static", "dynamic"])
def test_unrepresentable_offset_keeps_accuracy(request, record, run_c, measure_error, kind):
    build = request.getfixturevalue(kind)
    columns = {"inputs": [("a", 1e6 + 0.03, 1.0)] + [(n, 0.0, 1.0) for n in "bc"]}
    model = build(ALL, **columns, outputs=[("p", 0.0, 1.0), ("q", 0.0, 1e-20)])
    x = record(model, 2000)
    assert measure_error(model, x, run_c(model, x)) < 1e-5


def test_insufficient_float32_resolution_warns(static, tmp_path):
    assert not jh.export_c(static(), tmp_path, self_test=False).warnings
    model = static(outputs=[("hertz", 1e9, 1.0), ("plain", 0.0, 1.0)])
    (warning,) = jh.export_c(model, tmp_path, self_test=False).warnings
    assert "'hertz'" in warning and "subtract 1e+09" in warning


def test_dead_code_is_eliminated(static, record, run_c, measure_error, tmp_path):
    model = static(["tanh", "sine", "square"])
    model.layers[1].weights[:, 1] = 0
    model.layers[0].weights[[0, 2], 1] = 0
    jh.export_c(model, tmp_path, "m", self_test=False)
    code = (tmp_path / "m.c").read_text()
    assert re.findall(r"\b([a-z]+f)\(", code) == ["tanhf"]
    assert "x[1]" not in code and " 0.0f *" not in code
    assert measure_error(model, record(model), run_c(model, record(model))) < 1e-3


def test_models_with_unused_inputs_compile(static, dynamic, record, run_c):
    constant, ringing = static(), dynamic(["tanh"])
    constant.layers[0].weights[:] = 0
    ringing.state[:, [2, 3, 4, 5, 7]] = ringing.output[:, [2, 3, 4, 5, 7]] = 0
    ringing.state[2, 2] = 1
    for model in (constant, ringing):
        x = record(model)
        np.testing.assert_allclose(run_c(model, x), model.predict(x), rtol=1e-5)


def test_two_models_link_into_one_cpp_program(static, dynamic, compile_c, tmp_path):
    jh.export_c(static(ALL), tmp_path, "map", self_test=False)
    jh.export_c(dynamic(ALL), tmp_path, "plant", self_test=False)
    (tmp_path / "main.cpp").write_text(
        '#include "map.h"\n#include "plant.h"\n#include "plant.h"\n'
        "int main() { float u[PLANT_INPUTS] = {0}, y[MAP_OUTPUTS]; plant_state s;\n"
        "plant_init(&s); plant_step(&s, u, y); map_eval(u, y); }\n"
    )
    compile_c("-c", tmp_path / "map.c", "-o", tmp_path / "map.o")
    compile_c("-c", tmp_path / "plant.c", "-o", tmp_path / "plant.o")
    cpp = {"compiler": "g++", "standard": "c++11"}
    objects = [tmp_path / "map.o", tmp_path / "plant.o"]
    compile_c(tmp_path / "main.cpp", *objects, "-o", tmp_path / "both", **cpp)
    compile_c("-fsyntax-only", tmp_path / "map.c", tmp_path / "plant.c", **cpp)
    subprocess.run([tmp_path / "both"], check=True)

    listing = subprocess.run(["nm", "-P", *objects], capture_output=True, text=True).stdout
    symbols = re.findall(r"^_?(\w+) (\w)", listing, re.MULTILINE)
    exported = {name for name, kind in symbols if kind == "T"}
    assert exported == {"map_eval", "plant_init", "plant_step"}
    assert not [name for name, kind in symbols if kind in "bBdDC"]  # No mutable globals.
    needed = {name for name, kind in symbols if kind == "U" and not name.startswith("_")}
    assert needed <= {"expf", "tanhf", "sinf", "log1pf"}


def test_values_beyond_a_float_are_rejected(static, tmp_path):
    with pytest.raises(ValueError, match="'tiny' are too large or too small"):
        jh.export_c(static(inputs=[("tiny", 0.0, 1e-60)]), tmp_path)
    model = static()
    model.layers[0].weights[0, 0] = 1e60
    with pytest.raises(ValueError, match="weight that is too large"):
        jh.export_c(model, tmp_path)
    with pytest.raises(ValueError, match="limit of 100,000 weights"):
        jh.export_c(static(["relu"] * 400, ["relu"] * 400), tmp_path)
    with pytest.raises(ValueError, match="only a model"):
        jh.export_c("plant.json", tmp_path)
    assert not list(tmp_path.iterdir())
