"""Running a candidate on inputs that it was not trained on, to check that it stays bounded."""

import enum
from collections.abc import Iterable, Iterator

import numpy as np

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.kernels import PaddedNetwork, simulate
from jaxheur.identification.training import TrainingState
from jaxheur.identification.windows import Task
from jaxheur.structure.workers import WorkMeter


class Stability(enum.Enum):
    BOUNDED = enum.auto()
    FAR = enum.auto()  # bounded, but by much more than a linear model and the data suggest
    DIVERGENT = enum.auto()


class Probe:
    """Inputs made from the training inputs: backwards, mirrored, and held in random steps."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self.activation_set, self.settings = task.activation_set, task.settings
        training_inputs = np.concatenate([window.inputs for window in task.windows])
        length = max(len(window.outputs) for window in task.windows)
        low, high = training_inputs.min(0), training_inputs.max(0)
        rows = np.arange(length) % len(training_inputs)
        holds = np.searchsorted(np.sort(rng.integers(length, size=11)), np.arange(length))
        levels = np.vstack([low, high, rng.uniform(low, high, (10, len(low)))])
        self.typical_inputs = [
            training_inputs[::-1][rows],
            *(
                _randomise_phases(training_inputs, rng)[rows]
                for _ in range(self.settings.probe_surrogates)
            ),
        ]
        steps = rng.permuted(levels, axis=0)[holds]
        self.extreme_inputs = [
            self.settings.probe_amplitude * segment
            for segment in (self.typical_inputs[0], -training_inputs[rows], steps)
        ]
        outputs = np.concatenate([window.outputs for window in task.windows])
        self.max_magnitude = np.nan_to_num(abs(outputs)).max(axis=0)
        self.limit = np.full(len(self.max_magnitude), np.inf)

    @property
    def sample_count(self) -> int:
        return self.settings.probe_repeats * sum(map(len, self.extreme_inputs))

    def calibrate_limit(self, linear: DynamicCandidate) -> None:
        """Set the limit on the outputs from a linear model's peaks."""
        peaks = self._compute_peaks(linear, WorkMeter())[:, linear.state_count :]
        self.limit = 3 * peaks.max(axis=0) + 2 * self.max_magnitude

    def simulate_segments(
        self,
        candidate: DynamicCandidate,
        segments: Iterable[np.ndarray],
        meter: WorkMeter,
        start: np.ndarray,
    ) -> Iterator[np.ndarray]:
        """`[x, y]` over each segment of one long input in turn."""
        padded = PaddedNetwork(candidate, self.activation_set)
        for segment in segments:
            delayed = np.stack([*map(np.roll, segment.T, candidate.delays)], axis=1)
            trace = np.asarray(
                simulate(padded.net, padded.pack_weights(candidate.weights, start), delayed)
            )
            meter.work += padded.estimate_work(len(segment))
            start = trace[-1, : candidate.state_count]
            yield trace[:, padded.rows[: candidate.first_hidden_row]]

    def compute_responses(self, candidate: DynamicCandidate, meter: WorkMeter) -> np.ndarray:
        """The outputs for each input like those of training, from the log's first state."""
        runs = (
            next(self.simulate_segments(candidate, [u], meter, candidate.starts[0]))
            for u in self.typical_inputs
        )
        return np.array([run[:, candidate.state_count :] for run in runs])

    def check_stability(self, candidate: DynamicCandidate, meter: WorkMeter) -> Stability:
        peaks = self._compute_peaks(candidate, meter)
        states = peaks[:, candidate.integrators : candidate.state_count].max(axis=1, initial=0)
        # A stable mode, however slow, at most doubles when the time does.
        early, late = (half.max() for half in np.split(states, 2))
        is_bounded = peaks.max() < self.settings.max_probe_magnitude and late <= max(
            2.05 * early, 10
        )
        if not (
            is_bounded
            and abs(self.compute_responses(candidate, meter)).max()
            < self.settings.max_probe_magnitude
        ):
            return Stability.DIVERGENT
        is_far = not candidate.integrators and np.any(
            peaks[:, candidate.state_count :] > self.limit
        )
        return Stability.FAR if is_far else Stability.BOUNDED

    def _compute_peaks(self, candidate: DynamicCandidate, meter: WorkMeter) -> np.ndarray:
        runs = self.simulate_segments(
            candidate,
            self.extreme_inputs * self.settings.probe_repeats,
            meter,
            np.zeros(candidate.state_count),
        )
        return np.array([abs(run).max(axis=0) for run in runs])


def _randomise_phases(inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same values in a new order, with about the same spectrum."""
    spectrum = np.fft.rfft(inputs, axis=0)
    phases = np.exp(2j * np.pi * rng.random((len(spectrum), 1)))
    ranks = np.fft.irfft(spectrum * phases, len(inputs), axis=0).argsort(axis=0).argsort(axis=0)
    return np.take_along_axis(np.sort(inputs, axis=0), ranks, axis=0)


def needs_float64(fit: TrainingState) -> bool:
    """Whether rounding moves the outputs: the weights cancel, or the run is chaotic."""
    objective, settings = fit.objective, fit.objective.task.settings
    # Exported code adds each state's change to it, so a pole near 1 is not rounded away.
    poles = np.flatnonzero(
        (objective.rows == objective.columns) & (objective.rows < fit.candidate.state_count)
    )
    sizes = objective.vector.copy()
    sizes[poles] -= 1
    noise = np.random.default_rng(0).normal(size=len(sizes))
    rounded = objective.simulate_windows(
        objective.vector + settings.rounding_perturbation * noise * sizes
    )
    pairs = zip(rounded.errors, fit.run.errors, strict=True)
    return not all(
        abs(first - second).max() < settings.max_rounding_error for first, second in pairs
    )
