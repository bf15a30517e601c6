"""Many seeds of one search, on every core or device."""

import contextlib
import dataclasses
import functools
import math
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import get_abstract_mesh
from tqdm.auto import tqdm

from jaxheur.checks import check_count, check_range, is_traced
from jaxheur.files import PathLike
from jaxheur.running import devices, placement
from jaxheur.running.checkpoints import Checkpoint
from jaxheur.running.pacing import Pace
from jaxheur.running.per_trial import Rows, build_search, insert_row, take_rows
from jaxheur.search.compilation import jit_cached
from jaxheur.search.keys import key_words
from jaxheur.search.loop import Run, Search
from jaxheur.search.optimizer import Optimizer
from jaxheur.search.result import Result, Stop

_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class TrialsProgress(NamedTuple):
    """What the `callback` of `trials` gets. Each array has a row for each trial of this process."""

    fraction: float  # of the steps that are done
    seconds: float  # since `trials` was called
    params: Any  # the best so far
    loss: np.ndarray
    evaluations: np.ndarray
    diagnostics: dict[str, np.ndarray] | None  # their latest values, with `diagnostics=True`


class _Round(NamedTuple):
    done: int  # steps so far
    runs: list[Run]  # of each tile
    follows_clock: bool = False


def _without_mesh[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """`trials` assigns tiles to devices itself, which a mesh from `jax.set_mesh` would forbid."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with contextlib.nullcontext() if get_abstract_mesh().empty else jax.set_mesh(None):
            return function(*args, **kwargs)

    return call


@_without_mesh
def trials(
    key: Array,
    loss: Callable[..., Any],
    space: Any,
    optimizer: Optimizer | None = None,
    *,
    evaluations: int,
    n: int,
    progress: bool | None = None,
    callback: Callable[[TrialsProgress], Any] | None = None,
    time_limit: float | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 30.0,
    tile_width: int | None = None,
    **options: Any,
) -> Result:
    """Run `minimize` from each key of `jax.random.split(key, n)`, and return the batched result.

    A time limit or Ctrl-C ends the run early with the best so far, and `stop` says so.

    Args:
        progress: show a progress bar. By default, only on a terminal.
        callback: called with a `TrialsProgress` about twice a second, and after the last step.
            It may raise `StopIteration` to end the run with the best so far.
        time_limit: in seconds, compilation included. A schedule finishes within it.
        checkpoint: a file to save to every `checkpoint_seconds`, and to resume from if it exists.
        tile_width: how many trials a CPU core runs at once. By default it follows from the
            problem alone, so that a trial's result depends on neither `n` nor the core count.
        options: as for `minimize`. A `PerTrial` among them, or in the optimizer, gives each trial
            its own row.
    """
    time_limit = math.inf if time_limit is None else time_limit
    check_count("n", n)
    check_range("time_limit", time_limit)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function, not {callback!r}")
    started_at = time.monotonic()
    search, rows = build_search(loss, space, optimizer, n, evaluations=evaluations, **options)
    if is_traced(key, search, rows):
        raise ValueError("trials runs on the host: under jit or vmap, use minimize")
    tile_width = placement.select_tile_width(search) if tile_width is None else tile_width
    check_count("tile_width", tile_width)
    with placement.select_device(search, key, n):
        keys = np.asarray(_split(key, n))[devices.local_trials(n)]
        rows = take_rows(rows, devices.local_trials(n))
        saver = None if checkpoint is None else Checkpoint.of(checkpoint, search, keys, rows)

        def report_round(latest: _Round) -> None:
            if callback is not None:
                callback(_describe_round(search, rows, latest, len(keys), started_at))

        deadline = started_at + time_limit
        host_options = tile_width, progress, report_round, deadline, saver, checkpoint_seconds
        run = _run_trials(search, keys, rows, *host_options)
        return _build_batched_result(search, devices.gather_processes(run, n), n)


def _run_trials(
    search: Search,
    keys: np.ndarray,
    rows: Rows,
    tile_width: int,
    progress: bool | None,
    report_round: Callable[[_Round], None],
    deadline: float,
    saver: Checkpoint | None,
    checkpoint_seconds: float,
) -> Run:
    """The finished runs of this process's trials."""
    stop, saved_at, latest, resumable = Stop.TIME_LIMIT, time.monotonic(), None, None
    pace = Pace(deadline, search.optimizer.has_schedule, saver is not None)
    hidden = None if progress is None else not progress
    workers = devices.count_workers()
    tiles = devices.plan_tiles(len(keys), tile_width, search.problem.sharding)
    with (
        ThreadPoolExecutor(workers) as pool,
        tqdm(total=search.steps, disable=hidden, leave=False, bar_format=_BAR) as bar,
    ):
        run_tiles = _bind_tiles(pool, tiles, search, keys, rows)
        try:
            for latest in _run_rounds(
                run_tiles, tiles, search.steps, search.problem.budget, saver, pace
            ):
                # Steps that followed the clock are never saved, so a resumed run stays exact.
                resumable = resumable if latest.follows_clock else latest
                if not bar.disable:
                    best = min(np.asarray(run.history)[:, -1].min() for run in latest.runs)
                    bar.set_postfix_str(f"best loss {best:.4g}", refresh=False)
                    bar.update(latest.done - bar.n)
                try:
                    report_round(latest)
                except StopIteration:
                    stop = Stop.INTERRUPTED
                    break
                if time.monotonic() >= deadline:
                    break
                if saver and resumable and time.monotonic() - saved_at >= checkpoint_seconds:
                    saver.save(resumable.done, resumable.runs, len(keys))
                    saved_at = time.monotonic()
        except KeyboardInterrupt:
            if resumable is None:
                raise
            stop = Stop.INTERRUPTED
            warnings.warn("trials was interrupted, and returns the best so far", stacklevel=2)
        assert latest is not None and resumable is not None
        if saver:
            saver.save(resumable.done, resumable.runs, len(keys))
        runs = [run if search.keeps_state else run._replace(state=None) for run in latest.runs]
        runs = run_tiles(_finish, runs) if search.needs_finish else runs
    run = devices.join_tiles(runs, len(keys))
    if latest.done < search.steps or latest.follows_clock:
        is_unfinished = np.isin(run.tally.stop, (Stop.BUDGET, Stop.NO_FEASIBLE_POINT))
        reasons = np.where(is_unfinished, np.int32(stop), run.tally.stop)
        run = run._replace(tally=run.tally._replace(stop=reasons))
    return run


def _describe_round(
    search: Search, rows: Rows, latest: _Round, count: int, started_at: float
) -> TrialsProgress:
    parts = [(run.tally, run.history, run.diagnostics) for run in latest.runs]
    tally, history, diagnostics = devices.join_tiles(parts, count)
    evaluations = tally.evaluations
    if previous := insert_row(search, rows).previous:
        evaluations = evaluations + np.asarray(previous.evaluations)
    return TrialsProgress(
        latest.done / search.steps if search.steps and tally.running.any() else 1.0,
        time.monotonic() - started_at,
        search.problem.params(tally.point),
        history[:, -1],
        evaluations,
        jax.tree.map(lambda values: values[:, -1], diagnostics),
    )


def _bind_tiles(
    pool: ThreadPoolExecutor,
    tiles: list[devices.Tile],
    search: Search,
    keys: np.ndarray,
    rows: Rows,
) -> Callable[..., list[Run]]:
    """A function that calls `function(search, rows, keys, [run,] *shared)` on every tile."""
    used_devices = {tile.device for tile in tiles}
    searches = {device: devices.put_on_device(search, device) for device in used_devices}
    jobs = [
        (
            searches[tile.device],
            devices.put_on_device(take_rows(rows, tile.trials), tile.device),
            keys[tile.trials],
        )
        for tile in tiles
    ]
    options, programs = devices.get_compiler_options(tiles[0]), {}

    def run_tiles(function: Callable[..., Run], runs: Any = None, *shared: Any) -> list[Run]:
        calls = jobs
        if runs is not None:
            calls = [(*job, run, *shared) for job, run in zip(jobs, runs, strict=True)]
        if function not in programs:
            programs[function] = jit_cached(function, *calls[0], compiler_options=options)

        @devices.bind_settings
        def run_tile(arguments: tuple[Any, ...]) -> Run:
            return jax.block_until_ready(programs[function](*arguments))

        return list(pool.map(run_tile, calls))

    return run_tiles


def _run_rounds(
    run_tiles: Callable[..., list[Run]],
    tiles: list[devices.Tile],
    steps: int,
    budget: int,
    saver: Checkpoint | None,
    pace: Pace,
) -> Iterator[_Round]:
    """Advance every tile by the same steps, round after round.

    A round's length follows the clock, but a step's key depends only on its number. So the clock
    changes no result, unless a time limit shortens a schedule.
    """

    def initialize_runs() -> list[Run]:
        return run_tiles(_begin)

    if saver and saver.path.exists():
        done, runs = saver.load(tiles, initialize_runs)
    else:
        done, runs = 0, initialize_runs()
    yield _Round(done, runs)
    spent, is_running = _read_progress(runs)
    while done < steps and is_running:
        until, began = min(done + _count_idle_steps(runs) + pace.length, steps), time.monotonic()
        time_fractions = np.array(pace.time_fractions, np.float32)
        runs = run_tiles(_advance, runs, np.int32(done), np.int32(until), time_fractions)
        spent_before, (spent, is_running) = spent, _read_progress(runs)
        load = np.max(spent - spent_before) / pace.length * steps / budget
        finished = _Round(until, runs, pace.follows_clock)
        done, pace = until, pace.plan_next(began, time.monotonic(), float(load), until, steps)
        yield finished


def _count_idle_steps(runs: list[Run]) -> int:
    """The next steps that every trial omits. They take no time, so a round gets them for free."""
    return min(
        0 if run.idle_steps is None else int(np.asarray(run.idle_steps).min()) for run in runs
    )


def _read_progress(runs: list[Run]) -> tuple[np.ndarray, bool]:
    """How much of its budget each trial has used, and whether any is still running."""
    tallies = jax.device_get([run.tally for run in runs])
    spent = np.concatenate([tally.evaluations + tally.skipped for tally in tallies])
    return spent, any(tally.running.any() for tally in tallies)


@jax.jit(static_argnums=1)
def _split(key: Array, n: int) -> Array:
    key_words(key)  # Names what is wrong with a bad key.
    return jax.vmap(key_words)(jax.random.split(key, n))


def _begin(search: Search, rows: Rows, keys: Array) -> Run:
    return jax.vmap(lambda row, key: insert_row(search, row).begin(key))(rows, keys)


def _advance(search: Search, rows: Rows, keys: Array, run: Run, *span: Array) -> Run:
    def advance_trial(row: Rows, key: Array, run: Run) -> Run:
        return insert_row(search, row).advance(key, run, *span)

    return jax.vmap(advance_trial)(rows, keys, run)


def _finish(search: Search, rows: Rows, keys: Array, run: Run) -> Run:
    return jax.vmap(lambda row, key, run: insert_row(search, row).finish(key, run))(rows, keys, run)


def _build_batched_result(search: Search, run: Run, n: int) -> Result:
    """As `vmap` would return it, except that the space's Python constants stay as they are."""
    result = search.result(run)

    def batched(leaf: Any, slot: Any) -> Any:
        return np.broadcast_to(leaf, (n, *leaf.shape)) if slot.source == "arrays" else leaf

    layout = search.problem.layout
    params = layout.structure.unflatten(map(batched, jax.tree.leaves(result.params), layout.slots))
    result = dataclasses.replace(result, params=params)
    return jax.tree.map(lambda x: jax.device_put(x) if isinstance(x, np.ndarray) else x, result)
