import importlib
import json
import types
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def accuracy(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module("accuracy")


def test_compare_weights_each_problem_equally(accuracy, tmp_path):
    results = {
        "before": {"a/0": 0.1, "a/1": 0.1, "b/0": 0.5, "exact/0": 1e-15, "unpaired/0": 9.0},
        "after": {"a/0": 0.2, "a/1": 0.8, "b/0": 1.0, "exact/0": 1e-9},
    }
    for run, errors in results.items():
        for name, error in errors.items():
            path = tmp_path / run / f"{name}.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            measurement = accuracy.Measurement({}, error, {}, {}, 1.0, 1.0, 0, 0, 0, 1.0)
            path.write_text(json.dumps(measurement._asdict()))
    ratio = accuracy.compare_runs(tmp_path / "before", tmp_path / "after")
    assert ratio == pytest.approx((4 * 2 * 1) ** (1 / 3))


@pytest.mark.parametrize("horizon", [None, 30])
def test_log_errors_exclude_warmup(accuracy, horizon):
    logs, signal = accuracy.identification, np.random.default_rng(0).normal(size=(600, 1))
    options = logs.LogOptions(10, published={"test": 1.0}, unit="mV", horizon=horizon)
    problem = logs.LogProblem([], {"test": logs.LogRecord(signal, signal, signal)}, options)

    def predict(inputs, warmup):
        return inputs + np.where(np.arange(len(inputs)) < len(warmup), 100, 0.25)[:, None]

    errors, relative_error = problem.compute_errors(types.SimpleNamespace(predict=predict))
    assert errors == {"(mV)": pytest.approx(250)}
    assert relative_error == pytest.approx(0.25 / signal[10:].std())
