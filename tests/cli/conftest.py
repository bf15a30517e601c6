import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.cli.main import main
from jaxheur.models.columns import Column
from jaxheur.models.static_model import Layer


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    def parse_csv(self):
        assert self.status == 0, self.err
        return np.loadtxt(self.out.splitlines()[1:], delimiter=",", ndmin=2)

    def fails_with(self, *words):
        """Whether it failed with a message of one or two lines that holds all the words."""
        message = self.err[self.err.index("error:") :]
        assert self.status != 0
        assert len(message.splitlines()) <= 2
        assert "Traceback" not in self.err
        assert all(word in message for word in words), message
        return True


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Two models, and files that they fit exactly.

    lag.json is y(k + 1) = 0.9 y(k) + 0.1 u(k), every 0.5 s, from y(0) = 0. Its log starts at 3.
    square.json is y = (a + 2 b)^2.
    """
    monkeypatch.chdir(tmp_path)
    a, b, u, y = (Column(name, 0.0, 1.0, -1.0, 1.0) for name in "abuy")
    jh.DynamicModel(
        inputs=(u,),
        outputs=(y,),
        activations=(),
        hidden=np.zeros((0, 3)),
        state=np.array([[0.9, 0.1, 0.0]]),
        output=np.array([[1.0, 0.0, 0.0]]),
        delays=(0,),
        start_state=np.zeros(1),
        start_input=np.zeros(1),
        sample_period=0.5,
        noise=(1e-6,),
    ).save("lag.json")
    hidden = Layer(np.array([[1.0, 2.0]]), np.zeros(1), ("square",))
    last = Layer(np.ones((1, 1)), np.zeros(1), ("linear",))
    jh.StaticModel(inputs=(a, b), outputs=(y,), layers=(hidden, last)).save("square.json")

    inputs, outputs = np.repeat(np.random.default_rng(0).uniform(-1, 1, 20), 10).tolist(), [3.0]
    for value in inputs[:-1]:
        outputs.append(0.9 * outputs[-1] + 0.1 * value)
    rows = [f"{k / 2},{u},{y}\n" for k, (u, y) in enumerate(zip(inputs, outputs, strict=True))]
    Path("log.csv").write_text("time,u,y\n" + "".join(rows))
    Path("table.csv").write_text("a,b,y\n1,0.5,4\n0,1,4\n2,0,4\n0,0,0\n")
    return tmp_path


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def run(line, *more):
        try:
            status = main([*line.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return CommandResult(status, *capsys.readouterr())

    return run


@pytest.fixture
def process(working_directory):
    """Run a command in a process of its own, after some Python that prepares it."""

    def run(line, before="", stdout=subprocess.PIPE, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
        environment |= {"XDG_CACHE_HOME": str(working_directory / "cache"), **variables}
        code = f"import runpy\n{before}\nrunpy.run_module('jaxheur', run_name='__main__')"
        done = subprocess.run(
            [sys.executable, "-c", code, *line.split()],
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=environment,
            timeout=300,
        )
        return CommandResult(done.returncode, done.stdout, done.stderr)

    return run
