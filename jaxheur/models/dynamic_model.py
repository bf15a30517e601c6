"""A model of a plant: outputs that depend on the history of the inputs."""

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxheur.checks import check_count, check_range, is_traced
from jaxheur.models.columns import Columns, scale_values, unscale_values
from jaxheur.models.data import TableLike, as_data, as_row, check_lengths, select_columns
from jaxheur.models.delay_line import delay_inputs
from jaxheur.models.formatting import format_count
from jaxheur.models.frame_time import read_frame_time
from jaxheur.models.graph import CONSTANT, INPUT, OUTPUT, STATE, STATE_CHANGE, Graph, Node
from jaxheur.models.labels import Label
from jaxheur.models.model import Model, check_array
from jaxheur.models.model_file import Key
from jaxheur.models.scores import Scores, compute_scores
from jaxheur.models.simulation import (
    DynamicState,
    cast_leaves,
    evaluate_nodes,
    pad_rows,
    simulate_nodes,
    use_float64,
)
from jaxheur.models.summary import format_neurons
from jaxheur.models.timeline import Timeline, build_timeline, simulate_segments
from jaxheur.models.timing import RowNumbers, check_time, format_location
from jaxheur.models.warmup import Warmup, estimate_initial_state
from jaxheur.nets.activation_dispatch import activation_names
from jaxheur.nets.network import as_samples

MAX_STATES = 64
MAX_NEURONS = 256
MAX_DELAY = 1000
_MAX_WARMUP_ROWS = 2000  # Later samples carry almost no information on the initial state.
_DEFAULT_NOISE = 0.03  # of a scaled output, for a model that stores none


@dataclass(frozen=True, eq=False, kw_only=True)
class DynamicModel(Model):
    """A `StateSpace` network between scaled, delayed inputs `u` and scaled outputs `y`.

        h  = activations(hidden @ [x, u, 1])
        x' = state @ [x, u, 1, h]
        y  = output @ [x, u, 1, h]

    Arrays and data frames give float64 NumPy arrays. Under `jit`, `vmap` and `grad` the
    arithmetic has the precision of the traced values.
    """

    kind: ClassVar[str] = "dynamic"

    activations: Annotated[tuple[str, ...], Key("activations")]
    hidden: Annotated[np.ndarray, Key("hidden")]
    state: Annotated[np.ndarray, Key("state")]
    output: Annotated[np.ndarray, Key("output")]
    # Each input's dead time in samples: u_i(k) is input i at k - delay.
    delays: Annotated[tuple[int, ...], Key("delays")]
    start_state: Annotated[np.ndarray, Key("start_state")]  # x(0) when there is no warm-up
    # The scaled inputs before the first sample, which fill the delays.
    start_input: Annotated[np.ndarray, Key("start_input")]
    sample_period: Annotated[float | None, Key("sample_period")] = None  # in seconds
    # Whether the commands resample each file to `sample_period`, as they did in training.
    resamples_files: Annotated[bool, Key("resample")] = False
    # Each scaled output's usual error, which weighs a warm-up.
    noise: Annotated[tuple[float, ...], Key("noise")] = ()
    # Between that error and the next sample's.
    noise_correlation: Annotated[tuple[float, ...], Key("noise_correlation")] = ()
    front: Annotated[tuple[DynamicModel, ...], Key("front")] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        states, neurons, inputs = self.start_state.size, len(self.activations), len(self.inputs)
        check_count("the number of states", states, most=MAX_STATES)
        check_count("the number of neurons", neurons, least=0, most=MAX_NEURONS)
        activation_names(self.activations or "linear")
        linear = states + inputs + 1
        if not neurons and not self.hidden.size:  # JSON keeps no width for an empty matrix.
            object.__setattr__(self, "hidden", np.zeros((0, linear)))
        check_array("hidden", self.hidden, (neurons, linear))
        check_array("state", self.state, (states, linear + neurons))
        check_array("output", self.output, (len(self.outputs), linear + neurons))
        check_array("start_state", self.start_state, (states,))
        check_array("start_input", self.start_input, (inputs,))
        if len(self.delays) != inputs:
            raise ValueError("the delays are not one for each input")
        for delay in self.delays:
            check_count("a delay", delay, least=0, most=MAX_DELAY)
        if {len(self.noise), len(self.noise_correlation)} - {0, len(self.outputs)}:
            raise ValueError("the noise is not one number for each output")
        check_range("noise", np.array(self.noise), 1e-30, 1e30)
        check_range("noise_correlation", np.array(self.noise_correlation), 0, 1 - 1e-6)
        if self.sample_period is not None:
            check_range("sample_period", self.sample_period, 1e-30, 1e30)
        elif self.resamples_files:
            raise ValueError("resample is true, but there is no sample_period to resample to")

    def enable_resampling(self, period: float) -> DynamicModel:
        """The model and its front, marked as trained on logs that were resampled to `period`."""
        front = tuple(point.enable_resampling(period) for point in self.front)
        return replace(self, sample_period=period, resamples_files=True, front=front)

    def build_graph(self) -> Graph:
        states, neurons = len(self.state), len(self.activations)
        sources = ((STATE, states), (INPUT, len(self.inputs)), (CONSTANT, 1))
        nodes = []
        if neurons:
            nodes.append(Node("h", sources, self.hidden, tuple(self.activations)))
            sources += (("h", neurons),)
        # A float32 holds a slow pole's distance from 1, but not the pole itself.
        change = self.state - np.eye(*self.state.shape)
        for name, matrix in (OUTPUT, self.output), (STATE_CHANGE, change):
            nodes.append(Node(name, sources, matrix, ("linear",) * len(matrix)))
        start = self.start_state, self.start_input
        return Graph(
            self.inputs, self.outputs, tuple(nodes), tuple(self.delays), *start, self.sample_period
        )

    @property
    def structure(self) -> str:
        neurons = format_neurons(self.activations) if self.activations else "linear"
        return f"{format_count(len(self.state), 'state')}, {neurons}"

    def format_details(self) -> list[str]:
        period = self.sample_period
        remark = ", to which the commands resample each file" if self.resamples_files else ""
        lines = [f"Sample period: {period:.6g} s{remark}"] if period else []
        for column, delay in zip(self.inputs, self.delays, strict=True):
            if delay:
                seconds = f" ({delay * period:.4g} s)" if period else ""
                lines.append(
                    f"Dead time of {column.name}: {format_count(delay, 'sample')}{seconds}"
                )
        return lines

    def predict(
        self,
        inputs: TableLike,
        warmup: TableLike | None = None,
        *,
        state: DynamicState | None = None,
    ) -> Any:
        """Run freely, and return outputs of shape (samples, outputs).

        A row that lacks an input gives NaN, and the run goes on with that input's last value.
        A time column or index of `inputs` must have the model's sample period, and no gaps.

        Args:
            warmup: the measured outputs of the first few samples, which set the first state.
            state: the first state itself. With neither, the run starts at `start_state`.
        """
        if warmup is not None and state is not None:
            raise ValueError("give a warm-up or a state, not both")
        state = self.initial_state(inputs, warmup) if state is None else state
        traced = is_traced(inputs, state)
        values = self._read_scaled(self.inputs, inputs, "input", traced)
        nodes, state = cast_leaves((self.graph.nodes, state), values.dtype)
        simulate = functools.partial(simulate_nodes, nodes, self.graph.delays, state)
        if traced:
            return unscale_values(self.outputs, simulate(values))
        with use_float64():
            outputs = np.array(simulate(pad_rows(self._hold_last(values), 1024, 0)))
        outputs = outputs[: len(values)]
        outputs[np.isnan(values).any(axis=1)] = np.nan
        return unscale_values(self.outputs, outputs)

    def score(self, inputs: TableLike, outputs: TableLike, warmup: int = 0) -> Scores:
        """The free-run error on each output, after `warmup` samples that only set the state."""
        values = self._read_columns(self.inputs, inputs, "input")
        measured = self._read_columns(self.outputs, outputs, "output")
        check_lengths(values, measured)
        check_count("warmup", warmup, least=0, most=max(len(values) - 1, 0))
        prediction = self.predict(values, measured[:warmup])
        measured[np.isnan(values).any(axis=1)] = np.nan
        return compute_scores(prediction[warmup:], measured[warmup:])

    def initial_state(
        self, inputs: TableLike | None = None, warmup: TableLike | None = None
    ) -> DynamicState:
        """The state before the first sample: the steady start, or the one that fits a warm-up.

        `warmup` holds the measured outputs of the first samples of `inputs`, and may hold NaN.
        """
        past = np.tile(self.start_input, (max(self.delays), 1))
        start = DynamicState(self.start_state.copy(), past)
        if warmup is None:
            return start
        traced = is_traced(inputs, warmup)
        measured = self._read_scaled(self.outputs, warmup, "output", traced)
        if not len(measured):
            return start
        if inputs is None:
            raise ValueError("warmup was given without the inputs of the same samples")
        values = self._read_scaled(self.inputs, inputs, "input", traced)
        if len(measured) > len(values):
            raise ValueError(
                f"the warm-up has {format_count(len(measured), 'row')}, "
                f"the inputs only {len(values):,}"
            )
        measured = measured[:_MAX_WARMUP_ROWS]
        values = values[: len(measured)]
        if not traced:
            values = pad_rows(self._hold_last(values), 64, 0)
            measured = pad_rows(measured, 64, np.nan)
        noise = np.array(self.noise or [_DEFAULT_NOISE] * len(self.outputs))
        correlation = np.array(self.noise_correlation or [0.0] * len(self.outputs))
        samples = Warmup(values, measured, noise, correlation)
        with contextlib.nullcontext() if traced else use_float64():
            return estimate_initial_state(self.graph, start, samples)

    def step(self, state: DynamicState, u: TableLike) -> tuple[DynamicState, Any]:
        """Take one sample of the inputs, and return the next state and this sample's outputs."""
        traced = is_traced(state, u)
        values = self._read_scaled(self.inputs, as_row(u), "input", traced)
        xp = values.__array_namespace__()
        x, past = xp.asarray(state.x, values.dtype), xp.asarray(state.past, values.dtype)
        delayed, past = delay_inputs(self.delays, past, values)
        x, y = evaluate_nodes(self.graph.nodes, x, delayed[0])
        return DynamicState(x, past), unscale_values(self.outputs, y)

    def read_timeline(
        self,
        row_count: int,
        inputs: TableLike,
        time: ArrayLike | None,
        warmup: int,
        rows: RowNumbers,
        source: str,
    ) -> Timeline:
        time = self._read_time(inputs, row_count) if time is None else time
        seconds = None if time is None else as_data({"time": time}, "time").values[:, 0]
        return build_timeline(row_count, seconds, self.sample_period, warmup, rows, source)

    def predict_record(
        self, inputs: np.ndarray, measured: np.ndarray, timeline: Timeline
    ) -> np.ndarray:
        return simulate_segments(self.predict, inputs, measured, timeline)

    def _read_time(self, data: TableLike, row_count: int) -> np.ndarray | None:
        return read_frame_time(data, row_count, self._labels, self.sample_period)

    @functools.cached_property
    def _labels(self) -> tuple[Label, ...]:
        return tuple(column.label for column in self.inputs + self.outputs)

    def _read_columns(self, columns: Columns, data: TableLike, role: str) -> np.ndarray:
        """As `select_columns`, and check the time column or index of `data`, if it has one."""
        values = select_columns(columns, data, role)
        try:
            time = self._read_time(data, len(values))
            if time is not None and (jumps := check_time(time, self.sample_period)[1]).any():
                raise ValueError(
                    f"time has a gap before {format_location(int(jumps.argmax()) + 1)}: "
                    "use jh.report.run(model, inputs), which handles gaps"
                )
        except ValueError as error:
            raise ValueError(f"{error}. To ignore the time, pass the {role}s as an array") from None
        return values

    def _read_scaled(self, columns: Columns, data: TableLike, role: str, traced: bool) -> Any:
        if not traced:
            return scale_values(columns, self._read_columns(columns, data, role))
        values = as_samples(
            jnp.asarray(data) if is_traced(data) else self._read_columns(columns, data, role),
            len(columns),
        )
        return scale_values(columns, values.astype(jnp.result_type(values, float)))

    def _hold_last(self, values: np.ndarray) -> np.ndarray:
        """Scaled inputs, with each missing one replaced by the one before it."""
        if not np.isnan(values).any():
            return values
        values = np.vstack([self.start_input, values])
        rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
        return np.take_along_axis(values, np.maximum.accumulate(rows), axis=0)[1:]
