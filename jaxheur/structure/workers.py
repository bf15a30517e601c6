"""Running a search's jobs on every core, with a time limit, Ctrl-C and progress."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
from tqdm import tqdm

from jaxheur.checks import check_range
from jaxheur.running.devices import count_cores
from jaxheur.structure.blas import limit_blas_threads


@contextmanager
def _configure_jax() -> Iterator[None]:
    """Enable float64 in this thread, and prefer the CPU: an accelerator runs small steps slower."""
    try:
        device = jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS excludes the CPU.
        device = jax.local_devices()[0]
    with jax.enable_x64(), jax.default_device(device):
        yield


@dataclass
class WorkMeter:
    """One job's work, counted from what it computes. A clock would make results vary."""

    work: float = 0.0


class Workers:
    """A context in which JAX has float64, and the first Ctrl-C only asks the search to stop.

    Compiled calls release Python's lock, so threads use all cores. Results keep the order of
    their jobs, so a search that runs to its end does not depend on how many cores there are.
    """

    def __init__(self, time_limit: float | None = None, progress: bool = True) -> None:
        if time_limit is not None:
            check_range("time_limit", time_limit)
        self._deadline = time.monotonic() + (math.inf if time_limit is None else time_limit)
        self._progress = progress
        self._reason: str | None = None

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._stack.enter_context(_configure_jax())
        # BLAS threads would compete with the pool's, and change the order of summation.
        self._stack.enter_context(limit_blas_threads())
        if threading.current_thread() is threading.main_thread() and (
            signal.getsignal(signal.SIGINT) is signal.default_int_handler
        ):
            signal.signal(signal.SIGINT, self._interrupt)
            self._stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        layout = "{percentage:3.0f}%|{bar:30}| {elapsed} {desc}"
        hidden = None if self._progress else True  # None shows it on a terminal only.
        bar = tqdm(total=1, bar_format=layout, leave=False, disable=hidden)
        self._bar = self._stack.enter_context(bar)
        self._pool = ThreadPoolExecutor(count_cores())
        self._stack.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self._reason = "an error"  # Jobs that watch `stopped` end early.
        self._stack.close()

    @property
    def stopped(self) -> bool:
        """Whether to end with the best result so far. A long job should poll this."""
        if self._reason is None and time.monotonic() >= self._deadline:
            self._reason = "the time limit"
        return self._reason is not None

    @property
    def notes(self) -> tuple[str, ...]:
        """A note for the summary, if the search was cut short."""
        text = f"The search was stopped early by {self._reason}: this is the best model so far."
        return (text,) if self._reason else ()

    def map[Item, Result](
        self, job: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """`job(item)` for each item, even once stopped."""

        def run_job(item: Item) -> Result:
            with _configure_jax():  # The settings belong to the thread.
                return job(item)

        return list(self._pool.map(run_job, items))

    def run_jobs[Item, Result](
        self,
        job: Callable[[Item, np.random.Generator, WorkMeter], Result | None],
        items: Iterable[Item],
        seeds: Iterable[np.random.SeedSequence],
        *,
        always: bool = False,
    ) -> tuple[list[Result | None], float]:
        """Each item's result and the total work. Each job has its own random numbers and meter.

        A job gives None if a matrix is singular or, unless `always`, if it is due after a stop.
        """

        def run_job(pair: tuple[Item, np.random.SeedSequence]) -> tuple[Result | None, float]:
            meter, result = WorkMeter(), None
            if always or not self.stopped:
                # Candidates that overflow or that are degenerate are expected, and are dropped.
                with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
                    result = job(pair[0], np.random.default_rng(pair[1]), meter)
            return result, meter.work

        outcomes = self.map(run_job, zip(items, seeds, strict=True))
        return [result for result, _ in outcomes], sum(work for _, work in outcomes)

    def show_progress(self, fraction: float, text: str = "") -> None:
        """Show how much of the work is done, and a few words on the best so far."""
        self._bar.n = min(fraction, 1)
        self._bar.set_description_str(text)

    def _interrupt(self, *_: object) -> None:
        if self._reason == "Ctrl-C":
            raise KeyboardInterrupt
        self._reason = "Ctrl-C"
