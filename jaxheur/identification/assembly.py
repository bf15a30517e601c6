"""Converting a candidate to a model in the user's own columns and units."""

import numpy as np

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.objective import Objective
from jaxheur.identification.probe import Probe
from jaxheur.identification.records import Log
from jaxheur.identification.windows import Task
from jaxheur.models.dynamic_model import DynamicModel
from jaxheur.models.scores import Scores, compute_scores
from jaxheur.structure.workers import WorkMeter


def build_model(
    log: Log,
    candidate: DynamicCandidate,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    **fields: object,
) -> DynamicModel:
    """Constant inputs get columns of zero weights. `start` is a state and its inputs."""
    is_varying = np.array([not column.constant for column in log.inputs])
    states, hidden = candidate.state_count, candidate.first_hidden_row
    bias = states + len(is_varying)
    weights = np.zeros((len(candidate.weights), bias + 1 + len(candidate.neurons)))
    weights[:, np.r_[:states, states + np.flatnonzero(is_varying), bias : weights.shape[1]]] = (
        candidate.weights
    )
    delays, start_input = np.zeros(len(is_varying), int), np.zeros(len(is_varying))
    start_state, start_input[is_varying] = start or (np.zeros(states), 0)
    delays[is_varying] = candidate.delays
    return DynamicModel(
        inputs=log.inputs,
        outputs=log.outputs,
        activations=candidate.activations,
        hidden=weights[hidden:, : bias + 1],
        state=weights[:states],
        output=weights[states:hidden],
        delays=tuple(delays.tolist()),
        start_state=start_state,
        start_input=start_input,
        sample_period=log.sample_period,
        **fields,  # pyright: ignore[reportArgumentType]
    )


def compute_cost(log: Log, candidate: DynamicCandidate) -> int:
    """The instructions for one step, once every free weight has been trained."""
    dense = candidate.replace(weights=candidate.free * 0.5).apply_mask()
    return build_model(log, dense).cost


def compute_errors(task: Task, candidate: DynamicCandidate) -> list[np.ndarray]:
    """Each window's free-run errors, with NaN where there is no measurement."""
    objective = Objective(task, candidate, WorkMeter())
    pairs = zip(task.windows, objective.simulate_windows(objective.vector).errors, strict=True)
    return [np.where(np.isnan(window.outputs), np.nan, error) for window, error in pairs]


def score_free_run(log: Log, task: Task, candidate: DynamicCandidate, validation: bool) -> Scores:
    """The free-run error in the user's units, on the validation or the training samples."""
    spans = [
        slice(w.training_end, None) if validation else slice(w.warmup_length, w.training_end)
        for w in task.windows
    ]
    errors, measured = (
        np.concatenate([part[span] for part, span in zip(parts, spans, strict=True)])
        * [column.scale for column in log.outputs]
        for parts in (compute_errors(task, candidate), [window.outputs for window in task.windows])
    )
    return compute_scores(measured + errors, measured)


def find_steady_start(
    task: Task, probe: Probe, candidate: DynamicCandidate
) -> tuple[np.ndarray, np.ndarray]:
    """The log's first state if that was steady, or else the steady state for the mean input."""

    def settle_state(state: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        constant_inputs = [np.tile(inputs, (len(probe.extreme_inputs[0]), 1))] * 2
        *_, run = probe.simulate_segments(candidate, constant_inputs, WorkMeter(), state)
        # The run may end in a limit cycle, so take a mean.
        end = run[-len(run) // 4 :, : candidate.state_count].mean(axis=0)
        end[: candidate.integrators] = state[: candidate.integrators]
        return end

    first_state, first_inputs = candidate.starts[0], task.windows[0].inputs[0]
    steady_state = settle_state(first_state, first_inputs)
    output_rows = candidate.weights[candidate.state_count : candidate.first_hidden_row]
    output_change = output_rows[:, : candidate.state_count] @ (steady_state - first_state)
    if not task.windows[0].history_length and abs(output_change).max() < 0.3:
        return steady_state, first_inputs
    mean_state = np.where(np.arange(candidate.state_count) < candidate.integrators, first_state, 0)
    steady_state = settle_state(mean_state, first_inputs * 0)
    return (steady_state if abs(steady_state).max() < 4 else mean_state), first_inputs * 0
