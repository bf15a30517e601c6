"""The tables on which accuracy.py measures `jaxheur fit` with 10 neurons, their goals and peer.

Each measured set is a directory with train.csv and test.csv, whose outputs come last. An error is
the test FVU. The peer is scikit-learn's `MLPRegressor` with 10 tanh neurons and standardised data:
the best of 5 L-BFGS runs by training error.
"""

import functools
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import jaxheur as jh
from jaxheur.benchmarks import hwang

NEURON_COUNT, POINT_COUNT = 10, 225
SEEDS = range(100, 103)  # Each draws new training points.
HWANG_GOALS = {
    "simple_interaction": 1e-10,
    "radial": 5e-6,
    "additive": 5e-7,
    "harmonic": 2e-4,
    "complicated_interaction": 2e-3,
}
# Each is the inputs' ranges, and a function of the inputs.
FUNCTIONS = {
    "diode": ([(0.3, 0.75), (260, 360)], lambda v, t: 1e-12 * np.expm1(v / (1.1e-4 * t))),
    "valve": ([(0, 100), (1e5, 6e5)], lambda lift, p: np.maximum(lift - 12, 0) * np.sqrt(p)),
    "tyre": (
        [(-0.4, 0.4), (2e3, 7e3)],
        lambda slip, load: load * np.sin(1.6 * np.arctan(14 * slip)),
    ),
    "derating": (
        [(20, 150), (0, 9e3)],
        lambda heat, rpm: np.clip(7 - heat / 20, 0, 1) * np.minimum(300, 1.2e6 / (rpm + 1)),
    ),
    "crystal": ([(-40, 85)], lambda t: 1e7 + 1e-3 * (t - 26) ** 3 - 2.5 * (t - 26)),
    "cell_voltage": (
        [(0.02, 1), (-30, 30), (270, 320)],
        lambda charge, amps, t: (
            3.4 + 0.7 * charge - 0.6 * np.exp(-25 * charge) - 4e-3 * amps * np.exp(8 - t / 37)
        ),
    ),
}
MEASURED = {  # the number of outputs
    "pmsyrm_flux": 2,
    "airfoil": 1,
    "energy_heating": 1,
    "power_plant": 1,
    "nist_hahn1": 1,
    "nist_enso": 1,
}


class TableProblem(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray

    def write_arguments(self, path: Path) -> list[object]:
        """Write the training rows beside `path`, and return the command's arguments."""
        inputs, outputs = (
            ",".join(f"{prefix}{index + 1}" for index in range(values.shape[1]))
            for prefix, values in (("x", self.x), ("y", self.y))
        )
        file, header = path.with_name("train.csv"), f"{inputs},{outputs}"
        np.savetxt(file, np.hstack([self.x, self.y]), "%.17g", ",", header=header, comments="")
        return ["fit", file, "--inputs", inputs, "--outputs", outputs, "--neurons", NEURON_COUNT]

    def compute_errors(self, model: jh.StaticModel) -> tuple[dict[str, float], float]:
        """The FVU of each output, and the mean of their roots."""
        errors = self._compute_fvu(model.predict(self.test_x))
        return errors, float(np.mean(np.sqrt([*errors.values()])))

    def get_goals(self, peers: dict[str, tuple[dict[str, float], float]]) -> dict[str, float]:
        if self.name in HWANG_GOALS:
            return {"": HWANG_GOALS[self.name]}
        fraction = 0.1 if self.name in FUNCTIONS else 1
        return {key: fraction * fvu for errors, _ in peers.values() for key, fvu in errors.items()}

    def run_peers(
        self, seed: int, path: Path, sysid_python: str | None
    ) -> dict[str, tuple[dict[str, float], float]]:
        """The errors and seconds of scikit-learn."""
        from sklearn.neural_network import MLPRegressor  # Only the peer needs it.

        started_at = time.perf_counter()
        x, test_x = ((part - self.x.mean(0)) / self.x.std(0) for part in (self.x, self.test_x))
        y = ((self.y - self.y.mean(0)) / self.y.std(0)).squeeze()
        options = {"activation": "tanh", "solver": "lbfgs", "max_iter": 5000, "tol": 1e-9}
        create_network = functools.partial(MLPRegressor, hidden_layer_sizes=NEURON_COUNT, **options)
        with warnings.catch_warnings(action="ignore"):  # It warns when it reaches `max_iter`.
            networks = [create_network(random_state=5 * seed + k).fit(x, y) for k in range(5)]
        scaled = max(networks, key=lambda network: network.score(x, y)).predict(test_x)
        prediction = self.y.mean(0) + self.y.std(0) * scaled.reshape(len(test_x), -1)
        return {"scikit-learn": (self._compute_fvu(prediction), time.perf_counter() - started_at)}

    def _compute_fvu(self, prediction: np.ndarray) -> dict[str, float]:
        fvu = np.mean((prediction - self.test_y) ** 2, axis=0) / self.test_y.var(axis=0)
        return {f"y{k + 1}" if len(fvu) > 1 else "": float(value) for k, value in enumerate(fvu)}


def read_problem(directory: Path, output_count: int, seed: int) -> TableProblem:
    files = (directory / f"{part}.csv" for part in ("train", "test"))
    tables = (np.loadtxt(file, delimiter=",", skiprows=1) for file in files)
    parts = (part for table in tables for part in np.hsplit(table, [-output_count]))
    return TableProblem(directory.name, *parts)


def generate_problem(name: str, seed: int) -> TableProblem:
    rng = np.random.default_rng(seed)
    x = rng.random((POINT_COUNT, 2))
    if name in hwang.SURFACES:
        with jax.enable_x64():
            test_x = np.asarray(hwang.grid())
            y, test_y = (np.asarray(hwang.SURFACES[name](points)) for points in (x, test_x))
        return TableProblem(name, x, y, test_x, test_y)
    # One stream serves the functions in turn, so a function's points follow those before it.
    samples = {
        key: [rng.uniform(*np.transpose(ranges), (count, len(ranges))) for count in (400, 10_000)]
        for key, (ranges, _) in FUNCTIONS.items()
    }
    (x, test_x), function = samples[name], FUNCTIONS[name][1]
    return TableProblem(name, x, function(*x.T)[:, None], test_x, function(*test_x.T)[:, None])


def list_problems(data: Path | None) -> dict[str, tuple[range, Callable[[int], TableProblem]]]:
    """Each problem's seeds, and a function from a seed to its data."""
    generated = {n: functools.partial(generate_problem, n) for n in (*hwang.SURFACES, *FUNCTIONS)}
    measured = {
        n: functools.partial(read_problem, data / n, k) for n, k in MEASURED.items() if data
    }
    return {name: (SEEDS, create) for name, create in (generated | measured).items()}
