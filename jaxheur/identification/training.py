"""Training a candidate by Levenberg-Marquardt.

`jh.levenberg_marquardt` is compiled for one number of weights, and here that number changes with
every candidate. So the steps are taken on the host, around the kernels, at the exact size.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs  # pyright: ignore[reportAttributeAccessIssue]

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.objective import FreeRun, Objective
from jaxheur.identification.windows import Task
from jaxheur.structure.workers import WorkMeter


class TrainingState(NamedTuple):
    """A candidate on whitened states, with all that its training needs."""

    objective: Objective
    run: FreeRun
    gains: list[np.ndarray]
    residuals: list[np.ndarray]
    size: np.ndarray
    centre: np.ndarray
    precision: np.ndarray

    @property
    def candidate(self) -> DynamicCandidate:
        return self.objective.candidate

    @staticmethod
    def create(
        task: Task, candidate: DynamicCandidate, meter: WorkMeter, noise: float | None = None
    ) -> TrainingState | None:
        """None if the candidate diverges. `noise` caps the residuals' RMS that weighs the prior."""
        candidate = candidate.apply_mask()
        objective = Objective(task, candidate, meter)
        run = objective.simulate_windows(objective.vector)
        states = objective.get_states(run)
        if not all(
            np.all(abs(part) < task.settings.max_training_magnitude) for part in states + run.errors
        ):
            return None
        changes = np.concatenate([np.diff(part, axis=0) for part in states])
        candidate, rates = candidate.whiten_states(np.concatenate(states), changes)
        meter.work += 6e-4 + 1e-7 * task.sample_count
        return TrainingState.from_objective(Objective(task, candidate, meter), rates, noise)

    @staticmethod
    def from_objective(
        objective: Objective, rates: np.ndarray, noise: float | None = None
    ) -> TrainingState:
        run = objective.simulate_windows(objective.vector)
        gains = objective.compute_gains(
            objective.candidate.prefilter_pole, objective.task.output_weights
        )
        residuals = objective.compute_residuals(run, gains)
        noise = max(
            min(noise or math.inf, _compute_rms(residuals)), objective.task.settings.min_noise
        )
        size, centre, precision = objective.compute_prior(rates)
        return TrainingState(objective, run, gains, residuals, size, centre, precision * noise**2)

    @property
    def noise(self) -> float:
        return _compute_rms(self.residuals)

    @property
    def loss(self) -> float:
        """The penalised sum of squares."""
        return (
            _sum_squares(self.residuals)
            + self.precision @ (self.objective.vector - self.centre) ** 2
        )


def _sum_squares(parts: list[np.ndarray]) -> float:
    return sum(float(part @ part) for part in parts)


def _compute_rms(parts: list[np.ndarray]) -> float:
    return math.sqrt(_sum_squares(parts) / max(sum(map(np.count_nonzero, parts)), 1))


def create_solver(
    matrix: np.ndarray, diagonal: np.ndarray, meter: WorkMeter
) -> Callable[..., np.ndarray]:
    """Solves with `matrix + diag(diagonal)`, or gives NaN if that is not positive definite."""
    matrix = matrix.copy()
    matrix.flat[:: len(matrix) + 1] += diagonal + 1e-13 * matrix.diagonal()
    factor, failed = dpotrf(matrix.T, overwrite_a=True, clean=False)
    meter.work += 3e-5 + 1e-11 * len(matrix) ** 2 * (len(matrix) + 400)
    return lambda right: right * np.nan if failed else dpotrs(factor, right)[0]


def iterate_steps(fit: TrainingState) -> Iterator[tuple[np.ndarray, float]]:
    """The vector and its penalised sum of squares: at first, and after each step that lowers it."""
    objective, run, gains, residuals, size, centre, precision = fit

    def evaluate_vector(vector: np.ndarray) -> tuple[float, np.ndarray, FreeRun, list[np.ndarray]]:
        run = objective.simulate_windows(vector)
        residuals = objective.compute_residuals(run, gains)
        loss = _sum_squares(residuals) + float(precision @ (vector - centre) ** 2)
        return (loss if loss < math.inf else math.inf), vector, run, residuals

    vector, loss, damping = objective.vector, fit.loss, 0.1 * fit.loss
    while True:
        yield vector, loss
        jacobians = objective.compute_jacobians(run, gains)
        hessian = objective.compute_hessian(jacobians)
        gradient = objective.compute_gradient(jacobians, residuals) + precision * (vector - centre)
        for damping_factor in (3, 5, 10, 20, 50, 100, 1000):
            solve = create_solver(hessian, precision + damping / size**2, objective.meter)
            step = -solve(gradient)
            predicted_gain = damping * (step / size) @ (step / size) - gradient @ step
            trial = evaluate_vector(vector + step)
            if loss - trial[0] < 0.5 * predicted_gain and trial[0] < math.inf:
                # A second-order correction, from the nonlinear part of the residuals' change.
                linear = objective.apply_jacobians(jacobians, step)
                nonlinear = [a - b - c for a, b, c in zip(trial[3], residuals, linear, strict=True)]
                correction = -solve(objective.compute_gradient(jacobians, nonlinear))
                if np.linalg.norm(correction / size) < np.linalg.norm(step / size):
                    corrected = evaluate_vector(vector + step + correction)
                    trial = min(trial, corrected, key=lambda result: result[0])
            if trial[0] < loss:
                damping *= max(0.15, 1 - (2 * min((loss - trial[0]) / predicted_gain, 1) - 1) ** 3)
                loss, vector, run, residuals = trial
                break
            damping *= damping_factor
        else:
            return


def train_weights(
    fit: TrainingState,
    steps: int,
    is_stopped: Callable[[], bool],
    tolerance: float = 1e-3,
    target_loss: float = math.inf,
) -> DynamicCandidate:
    """Descend until three steps gain less than `tolerance`, or `target_loss` is out of reach."""
    losses, vector = [], fit.objective.vector
    for step, (vector, loss) in enumerate(iterate_steps(fit)):  # noqa: B007
        losses.append(math.log(loss + 1e-300))
        gain = losses[-4] - losses[-1] if step > 3 else math.inf
        is_out_of_reach = losses[-1] - gain * (steps - step) / 3 > math.log(target_loss)
        if step >= steps or gain < tolerance or is_out_of_reach or is_stopped():
            break
    return fit.objective.unflatten_candidate(vector)
