"""The penalised least-squares problem of one candidate on one task."""

from typing import NamedTuple

import jax
import numpy as np

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.kernels import PaddedNetwork, compute_sensitivities, linearise, simulate
from jaxheur.identification.windows import Task, Window
from jaxheur.structure.workers import WorkMeter


class FreeRun(NamedTuple):
    """A candidate's free run over every window."""

    weights: np.ndarray
    packed: list[np.ndarray]
    traces: list[jax.Array]  # [x, y] at each sample, on the device
    errors: list[np.ndarray]  # simulated minus measured; 0 where there is no measurement


class Objective:
    """Residuals and Jacobians by a flat vector: the free weights, then each window's first state.

    A window's Jacobian has columns for the weights and for its own first state only.
    """

    def __init__(
        self,
        task: Task,
        candidate: DynamicCandidate,
        meter: WorkMeter,
        free: np.ndarray | None = None,
    ) -> None:
        self.task, self.candidate, self.meter = task, candidate, meter
        self.padded = PaddedNetwork(candidate, task.activation_set)
        self.rows, self.columns = np.nonzero(candidate.free if free is None else free)
        self.inputs = [jax.device_put(w.delay_inputs(candidate.delays)) for w in task.windows]
        self.vector = np.r_[candidate.weights[self.rows, self.columns], candidate.starts.ravel()]
        count, states = len(self.rows), candidate.state_count
        self.window_indices = [
            np.r_[:count, first : first + states]
            for first in range(count, len(self.vector), states)
        ]

    def unflatten_candidate(self, vector: np.ndarray) -> DynamicCandidate:
        weights, count = self.candidate.weights.copy(), len(self.rows)
        weights[self.rows, self.columns] = vector[:count]
        starts = vector[count:].reshape(self.candidate.starts.shape)
        return self.candidate.replace(weights=weights, starts=starts)

    def simulate_windows(self, vector: np.ndarray) -> FreeRun:
        candidate = self.unflatten_candidate(vector)
        packed = [self.padded.pack_weights(candidate.weights, start) for start in candidate.starts]
        traces = [
            simulate(self.padded.net, *pair) for pair in zip(packed, self.inputs, strict=True)
        ]
        errors = []
        for window, trace in zip(self.task.windows, traces, strict=True):
            self.meter.work += self.padded.estimate_work(len(window.outputs))
            error = np.asarray(trace)[:, self.padded.net.states :] - window.outputs
            errors.append(np.where(np.isnan(window.outputs), 0, error))
        return FreeRun(candidate.weights, packed, traces, errors)

    def get_states(self, run: FreeRun) -> list[np.ndarray]:
        """The states of each window, over the samples that are trained on."""
        pairs = zip(self.task.windows, run.traces, strict=True)
        return [
            np.asarray(trace)[: w.training_end, : self.candidate.state_count] for w, trace in pairs
        ]

    def compute_signals(self, run: FreeRun) -> np.ndarray:
        """`[x, u, 1, h]` at each sample that is trained on."""
        parts = zip(self.task.windows, run.packed, self.inputs, run.traces, strict=True)
        self.meter.work += 3e-4 + 1.5e-7 * self.task.sample_count
        tables = [
            self.padded.compute_signals(packed, inputs, trace)[: window.training_end]
            for window, packed, inputs, trace in parts
        ]
        return np.concatenate(tables, dtype=np.float64)

    def compute_gains(self, prefilter_pole: float, output_weights: np.ndarray) -> list[np.ndarray]:
        """For each window, the `g` that makes residuals `g[0] * e(k) - g[1] * e(k-1)`."""
        return [
            self._compute_window_gains(window, prefilter_pole, output_weights)
            for window in self.task.windows
        ]

    def _compute_window_gains(
        self, window: Window, prefilter_pole: float, output_weights: np.ndarray
    ) -> np.ndarray:
        is_used = ~np.isnan(window.outputs)
        # Inputs from before the record are not known, so what they drive is not fitted.
        unknown_count = max(self.candidate.delays) - window.history_length
        is_used[: np.clip(unknown_count, 0, window.training_end // 2)] = False
        has_predecessor = is_used & np.vstack([np.zeros_like(is_used[:1]), is_used[:-1]])
        first = np.sqrt(1 - prefilter_pole**2)
        gains = np.where(has_predecessor, 1, is_used * first), has_predecessor * prefilter_pole
        return (np.array(gains) * output_weights).astype(np.float32)

    def compute_residuals(self, run: FreeRun, gains: list[np.ndarray]) -> list[np.ndarray]:
        """For each window, flat, with the outputs of one sample next to each other."""
        residuals = []
        for window, error, (current_gain, previous_gain) in zip(
            self.task.windows, run.errors, gains, strict=True
        ):
            end = window.training_end
            residual = current_gain[:end] * error[:end]
            residual[1:] -= previous_gain[1:end] * error[: end - 1]
            residuals.append(residual.ravel())
        return residuals

    def compute_jacobians(self, run: FreeRun, gains: list[np.ndarray]) -> list[np.ndarray]:
        plans = self.padded.plan_tiles(run.weights, self.rows, self.columns)
        width, jacobians = len(self.window_indices[0]), []
        for window, gain, *arguments in zip(
            self.task.windows, gains, run.packed, self.inputs, run.traces, strict=True
        ):
            linearised = linearise(self.padded.net, *arguments)
            tiles = [compute_sensitivities(*linearised, plan, gain) for plan in plans]
            tiles = [np.asarray(tile)[: window.training_end] for tile in tiles]
            jacobian = np.concatenate(tiles, axis=2, dtype=np.float64)
            jacobians.append(jacobian.reshape(-1, jacobian.shape[2])[:, :width])
            self.meter.work += self.padded.estimate_work(len(window.outputs), len(plans))
        return jacobians

    def compute_hessian(self, jacobians: list[np.ndarray]) -> np.ndarray:
        """The Gauss-Newton Hessian `J.T @ J`. NumPy uses its symmetry to halve the work."""
        count, total = len(self.rows), np.zeros((len(self.vector),) * 2)
        for jacobian, indices in zip(jacobians, self.window_indices, strict=True):
            if len(jacobian):
                block, own = jacobian.T @ jacobian, slice(indices[count], indices[-1] + 1)
                total[:count, :count] += block[:count, :count]
                total[own, indices] = block[count:]
                total[:count, own] = block[:count, count:]
                self.meter.work += jacobian.size * (len(indices) + 40) * 2.8e-11 + 4e-5
        return total

    def compute_gradient(
        self, jacobians: list[np.ndarray], residuals: list[np.ndarray]
    ) -> np.ndarray:
        """`J.T @ residuals`."""
        total = np.zeros(len(self.vector))
        for jacobian, residual, indices in zip(
            jacobians, residuals, self.window_indices, strict=True
        ):
            total[indices] += residual @ jacobian
        return total

    def apply_jacobians(self, jacobians: list[np.ndarray], step: np.ndarray) -> list[np.ndarray]:
        """`J @ step`."""
        pairs = zip(jacobians, self.window_indices, strict=True)
        return [jacobian @ step[indices] for jacobian, indices in pairs]

    def compute_prior(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For whitened states: each entry's typical size, its prior's centre and its precision.

        The precision is relative to the residuals'. Poles are held near where they are, since
        no pole is more probable than another. The other weights are drawn towards zero.
        """
        candidate, rows, columns = self.candidate, self.rows, self.columns
        sizes = np.r_[
            rates,
            np.ones(candidate.first_hidden_row - len(rates)),
            [self.task.settings.neuron_weight_scale] * len(candidate.neurons),
        ]
        is_neuron_weight = (rows >= candidate.first_hidden_row) | (columns > candidate.bias_column)
        ridges = np.where(is_neuron_weight, candidate.neuron_ridge, candidate.linear_ridge)
        ridges[(columns == candidate.bias_column) & (rows < candidate.first_hidden_row)] = 1e-3
        is_pole = (rows < candidate.state_count) & (columns < candidate.state_count)
        starts = np.ones(candidate.starts.size)
        centre = np.where(np.r_[is_pole, starts < 0], self.vector, 0)
        size = np.r_[sizes[rows], starts]
        return size, centre, np.r_[ridges, self.task.settings.start_precision * starts] / size**2
