"""Models with random weights, and a way to call exported C from Python."""

import ctypes
import os
import shutil
import subprocess

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.models.columns import Column
from jaxheur.models.static_model import Layer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # The tests import onnxruntime themselves.

STRICT = ["-Wall", "-Wextra", "-Wdouble-promotion", "-Wshadow", "-Wconversion", "-pedantic"]

# (offset, scale), taken in turn: plain, a pressure in pascals, nanofarads, and a large negative.
UNITS = [(0.0, 1.0), (101_325.3, 40.0), (3e-9, 1e-9), (-7e11, 2e10)]


def _columns(prefix, specs, first=0):
    """`specs` is a count, or a list of (name, offset, scale)."""
    if isinstance(specs, int):
        specs = [(f"{prefix}{i}", *UNITS[(first + i) % len(UNITS)]) for i in range(specs)]
    return tuple(Column(name, at, by, at - 2 * by, at + 2 * by) for name, at, by in specs)


@pytest.fixture
def static():
    def build(*hidden, inputs=3, outputs=2, last="linear"):
        random = np.random.default_rng(0)
        inputs, outputs = _columns("in", inputs), _columns("out", outputs, first=1)
        layers, signals = [], len(inputs)
        for names in (*hidden, [last] * len(outputs)):
            weights = random.normal(size=(len(names), signals)) / signals**0.5
            layers.append(Layer(weights, random.normal(size=len(names)) / 2, tuple(names)))
            signals = len(names)
        return jh.StaticModel(inputs=inputs, outputs=outputs, layers=tuple(layers))

    return build


@pytest.fixture
def dynamic():
    def build(activations=(), delays=(0, 3, 1), states=3, outputs=2, inputs=None, **fields):
        random = np.random.default_rng(0)
        inputs, outputs = _columns("in", inputs or len(delays)), _columns("out", outputs, first=1)
        linear, neurons = states + len(inputs) + 1, len(activations)
        state = 0.1 * random.normal(size=(states, linear + neurons))
        state[:, :states] = 0.8 * np.linalg.qr(random.normal(size=(states, states)))[0]
        state[:, linear:] *= 0.1
        drawn = {
            "hidden": 0.4 * random.normal(size=(neurons, linear)),
            "state": state,
            "output": 0.3 * random.normal(size=(len(outputs), linear + neurons)),
            "start_state": random.normal(size=states),
            "start_input": random.normal(size=len(inputs)),
        }
        given = {k: np.array(v, float) if k in drawn else v for k, v in fields.items()}
        described = {"activations": tuple(activations), "delays": delays}
        return jh.DynamicModel(inputs=inputs, outputs=outputs, **described, **drawn | given)

    return build


@pytest.fixture
def record():
    """Inputs across a model's training range, which a float holds exactly."""

    def draw(model, samples=500, hold=1):
        low, high = np.array([(column.low, column.high) for column in model.inputs]).T
        levels = np.random.default_rng(1).uniform(low, high, (samples // hold, len(low)))
        return np.repeat(levels, hold, axis=0).astype(np.float32).astype(float)

    return draw


@pytest.fixture
def compile_c():
    def run(*arguments, compiler="gcc", standard="c99"):
        if not shutil.which(compiler):
            pytest.skip(f"needs {compiler}")
        command = [compiler, f"-std={standard}", *STRICT, "-Werror", *arguments, "-lm"]
        built = subprocess.run(command, capture_output=True, text=True)
        assert built.returncode == 0, built.stderr

    return run


@pytest.fixture
def run_c(compile_c, tmp_path_factory):
    """Export a model, compile it strictly, and call it on each row. The self-test has no part."""

    def run(model, inputs):
        directory = tmp_path_factory.mktemp("c")
        jh.export_c(model, directory, "m", self_test=False)
        compile_c("-O2", "-shared", "-fPIC", directory / "m.c", "-o", directory / "m.so")
        library = ctypes.CDLL(str(directory / "m.so"))
        inputs = np.ascontiguousarray(inputs, np.float32)
        outputs = np.zeros((len(inputs), len(model.outputs)), np.float32)
        if model.kind == "static":
            function, state = library.m_eval, ()
        else:
            function, state = library.m_step, (ctypes.create_string_buffer(b"\xff" * 100_000),)
            library.m_init(*state)
        rows = (a.ctypes.data + a.strides[0] * np.arange(len(a)) for a in (inputs, outputs))
        for u, y in zip(*(addresses.tolist() for addresses in rows), strict=True):
            function(*state, ctypes.c_void_p(u), ctypes.c_void_p(y))
        return outputs

    return run


@pytest.fixture
def measure_error():
    """The worst difference from `predict`, in standard deviations of each output."""

    def measure(model, inputs, outputs):
        expected = model.predict(inputs)
        return (np.abs(outputs - expected).max(axis=0) / expected.std(axis=0)).max()

    return measure


@pytest.fixture(params=[1 - 1e-5, 1.0], ids=["slow pole", "integrator"])
def slow(request, dynamic):
    """A first-order plant, and a record on which a plain float update would drift."""
    model = dynamic(
        delays=(0,),
        states=1,
        outputs=[("level", 0.0, 1.0)],
        state=[[request.param, 1e-5, 0]],
        output=[[1, 0, 0]],
        start_state=[1.0],
    )
    return model, np.full((20_000, 1), 1.25 if request.param < 1 else 0.125)
