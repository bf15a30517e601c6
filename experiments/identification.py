"""The logs on which accuracy.py measures `jaxheur identify`, their published records and peers.

Each measured set is a directory with train*.csv and test*.csv, whose inputs are named u... and
outputs y.... An error is the RMSE in the set's unit if it has a published record. Otherwise it is
the RMSE over the output's standard deviation, averaged over outputs.
"""

import functools
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import jaxheur as jh
from jaxheur.benchmarks.processes import PROCESSES, process

FIRST_PLANT_SEED = 1000  # Development used the seeds below it.
SEGMENT_STRIDE = 250  # samples between the starts of runs that have a horizon


class LogOptions(NamedTuple):
    warmup: int = 20
    seed_count: int = 5
    # The best black-box RMSE for each test file on nonlinearbenchmark.org, April 2026.
    published: Mapping[str, float] = {}
    unit: str = "V"
    horizon: int | None = None  # for a plant that is unstable, so that no free run is meaningful


SILVERBOX = {
    "test_multisine": 0.289,
    "test_arrow_full": 0.334,
    "test_arrow_no_extrapolation": 0.257,
}
MEASURED = {
    "cascaded_tanks": LogOptions(50, 5, {"test": 0.306}),
    "ced": LogOptions(10, 5, {"test_1": 0.062, "test_2": 0.047}),
    "silverbox": LogOptions(50, 3, SILVERBOX, "mV"),
    "wiener_hammerstein": LogOptions(50, 3, {"test": 0.241}, "mV"),
    "emps": LogOptions(20, 3, {"test": 4.61}, "mm"),
    "hair_dryer": LogOptions(),
    "ball_beam": LogOptions(),
    "steam_generator": LogOptions(),
    "glass_furnace": LogOptions(),
    "tclab": LogOptions(),
    "robot_arm": LogOptions(),
    "dc_generator": LogOptions(),
    "industrial_dryer": LogOptions(),
    "debutanizer": LogOptions(),
    "battery": LogOptions(20, 3),
    "bouc_wen": LogOptions(500, 3),
    "wh_process_noise": LogOptions(50, 3),
    "steering_mirror": LogOptions(100, 3),
    "nanodrone": LogOptions(50, 3, horizon=50),
}


class LogRecord(NamedTuple):
    inputs: np.ndarray
    outputs: np.ndarray
    expected: np.ndarray  # what a prediction is scored against: the outputs, or noise-free ones


class LogProblem(NamedTuple):
    training: list[LogRecord]
    tests: dict[str, LogRecord]
    options: LogOptions

    def write_arguments(self, path: Path) -> list[object]:
        """Write the training records beside `path`, and return the command's arguments."""
        inputs, outputs = (
            ",".join(f"{prefix}{index + 1}" for index in range(values.shape[1]))
            for prefix, values in zip("uy", self.training[0], strict=False)
        )
        files = [path.with_name(f"train_{index}.csv") for index in range(len(self.training))]
        for file, record in zip(files, self.training, strict=True):
            np.savetxt(
                file, np.hstack(record[:2]), "%.9g", ",", "\n", f"{inputs},{outputs}", "", ""
            )
        columns = "--inputs", inputs, "--outputs", outputs
        return ["identify", *files, *columns, "--warmup", self.options.warmup]

    def compute_errors(self, model: jh.DynamicModel) -> tuple[dict[str, float], float]:
        """The error on each test record, and the geometric mean of the relative errors."""
        return self._score_predictor(model.predict)

    def get_goals(self, peers: object) -> dict[str, float]:
        return {self._format_label(test): goal for test, goal in self.options.published.items()}

    def run_peers(
        self, seed: int, path: Path, sysid_python: str | None
    ) -> dict[str, tuple[dict[str, float], float]]:
        """The errors and seconds of a linear model and of jax-sysid, for the first seed only."""
        if seed:
            return {}
        inputs, outputs, _ = map(list, zip(*self.training, strict=True))
        started_at = time.perf_counter()
        linear = jh.identify(inputs, outputs, warmup=self.options.warmup, activations="linear")
        peers = {"linear": (self.compute_errors(linear)[0], time.perf_counter() - started_at)}

        def predict_with_sysid(test_inputs: np.ndarray, warmup: np.ndarray) -> np.ndarray:
            problem, prediction = path.with_suffix(".npz"), path.with_suffix(".npy")
            np.savez(problem, u=inputs[0], y=outputs[0], test_u=test_inputs, warmup=warmup)
            script = Path(__file__).with_name("sysid_peer.py")
            subprocess.run([str(sysid_python), script, problem, prediction], check=True)
            return np.load(prediction)

        if sysid_python and len(self.training) == len(self.tests) == 1:  # It takes one record.
            started_at = time.perf_counter()
            errors = self._score_predictor(predict_with_sysid)[0]
            peers["jax-sysid"] = errors, time.perf_counter() - started_at
        return peers

    def _score_predictor(
        self, predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> tuple[dict[str, float], float]:
        warmup, _, published, unit, horizon = self.options
        errors, relative_errors = {}, []
        for test, (inputs, outputs, expected) in self.tests.items():
            length = len(inputs) if horizon is None else warmup + horizon
            residuals = [
                predict(inputs[start : start + length], outputs[start : start + warmup])[warmup:]
                - expected[start + warmup : start + length]
                for start in range(0, len(inputs) - length + 1, SEGMENT_STRIDE)
            ]
            rmse = np.sqrt(np.mean(np.concatenate(residuals) ** 2, axis=0))
            rmse[np.isnan(rmse)] = np.inf
            relative_errors.append(float(np.mean(rmse / expected[warmup:].std(axis=0))))
            absolute_error = float(rmse.mean()) * (1e3 if unit.startswith("m") else 1)
            errors[self._format_label(test)] = absolute_error if published else relative_errors[-1]
        return errors, geometric_mean(relative_errors)

    def _format_label(self, test: str) -> str:
        label = test.removeprefix("test").strip("_")
        return f"{label} ({self.options.unit})".strip() if self.options.published else label


def read_record(path: Path) -> LogRecord:
    table = np.genfromtxt(path, delimiter=",", names=True)
    inputs, outputs = (
        np.column_stack([table[name] for name in table.dtype.names if name.startswith(prefix)])
        for prefix in "uy"
    )
    return LogRecord(inputs, outputs, outputs)


def read_problem(directory: Path, options: LogOptions, seed: int) -> LogProblem:
    training = [read_record(path) for path in sorted(directory.glob("train*.csv"))]
    if not training:
        raise FileNotFoundError(f"{directory} has no train*.csv")
    tests = {path.stem: read_record(path) for path in sorted(directory.glob("test*.csv"))}
    return LogProblem(training, tests, options)


def generate_problem(name: str, seed: int) -> LogProblem:
    training, test = (LogRecord(*process(name, FIRST_PLANT_SEED + 2 * seed + k)) for k in (0, 1))
    return LogProblem([training], {"test": test}, LogOptions(warmup=50))


def list_problems(data: Path | None) -> dict[str, tuple[range, Callable[[int], LogProblem]]]:
    """Each problem's seeds, and a function from a seed to its data."""
    measured = {
        name: (range(options.seed_count), functools.partial(read_problem, data / name, options))
        for name, options in MEASURED.items()
        if data
    }
    return measured | {n: (range(5), functools.partial(generate_problem, n)) for n in PROCESSES}
