"""Optimizers side by side at an equal budget: medians, tests, tables and plots."""

import hashlib
import itertools
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxheur.checks import check_count, check_range
from jaxheur.extras import require
from jaxheur.files import PathLike
from jaxheur.running import statistics
from jaxheur.running.checkpoints import read_seconds
from jaxheur.running.comparison_table import build_rows, explain_columns
from jaxheur.running.host_optimizer import HostOptimizer, check_host_trials, run_host_trials
from jaxheur.running.outcomes import Outcomes
from jaxheur.running.per_trial import build_search
from jaxheur.running.trials import trials
from jaxheur.running.typesetting import Cell, latex_table, markdown_table
from jaxheur.search.arguments import PerTrial
from jaxheur.search.optimizer import Optimizer
from jaxheur.search.result import Result, Stop

_TRIALS_OPTIONS = (
    "n",
    "progress",
    "time_limit",
    "checkpoint",
    "checkpoint_seconds",
    "callback",
    "tile_width",
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. Printing it gives the Markdown table."""

    results: dict[str, dict[str, Result]]  # by problem, then by optimizer
    seconds: dict[str, dict[str, float]]  # wall time of all trials, without compilation
    evaluations: int
    confidence: float = 0.95
    budgets: dict[str, int] = field(default_factory=dict)  # of problems that set their own
    targets: dict[str, float] = field(default_factory=dict)  # of problems that have one

    def losses(self, problem: str) -> dict[str, np.ndarray]:
        """Each optimizer's final loss in each trial; +inf where it found no feasible point."""
        return self._get_outcomes(problem).losses

    def compute_success_rates(self, problem: str, target: float | None = None) -> dict[str, float]:
        """The fraction of each optimizer's trials that reached `target`, or the problem's own."""
        outcomes = self._get_outcomes_with_target(problem, target)
        return {name: outcomes.compute_success_rate(name, target) for name in self._optimizers}

    def compute_expected_running_times(
        self, problem: str, target: float | None = None
    ) -> dict[str, float]:
        """The evaluations of all trials until `target`, divided by the successes; +inf if none."""
        outcomes = self._get_outcomes_with_target(problem, target)
        return {
            name: outcomes.compute_expected_running_time(name, target) for name in self._optimizers
        }

    def wilcoxon(self, problem: str) -> dict[tuple[str, str], float]:
        """The signed-rank p-value of every pair of optimizers, with Holm's correction."""
        return self._get_outcomes(problem).test_pairs(
            [*itertools.combinations(self._optimizers, 2)]
        )

    def friedman(self) -> tuple[dict[str, float], float]:
        """Each optimizer's mean rank over the problems, by its median, and Friedman's p-value."""
        if not self._can_rank:
            raise ValueError("Friedman's test needs at least 2 problems and 3 optimizers")
        medians = [[*map(np.median, x.scores.values())] for x in self._outcomes.values()]
        ranks, p_value = statistics.friedman(np.array(medians))
        return dict(zip(self._optimizers, ranks.tolist(), strict=True)), p_value

    def frame(self) -> Any:
        """A pandas data frame with a row for each trial. `seconds` is the trial's equal share."""
        pandas = require("pandas", extra="pandas")
        parts = [
            {
                "problem": problem,
                "optimizer": optimizer,
                "trial": np.arange(len(result.loss)),
                "loss": np.asarray(result.loss),
                "evaluations": np.asarray(result.evaluations),
                "skipped": np.asarray(result.skipped),
                "stop": result.reason,
                "seconds": self.seconds[problem][optimizer] / len(result.loss),
                "violation": self._get_outcomes(problem).get_violations(optimizer),
            }
            for problem, results in self.results.items()
            for optimizer, result in results.items()
        ]
        return pandas.concat(map(pandas.DataFrame, parts), ignore_index=True)

    def markdown(self) -> str:
        return markdown_table(self._build_rows(), self._build_notes())

    def latex(self) -> str:
        return latex_table(self._build_rows(), self._build_notes())

    def plot(self) -> Any:
        """A Matplotlib figure of the median best loss so far, within a band of its quartiles."""
        from jaxheur.running.comparison_plots import plot_convergence  # Matplotlib loads slowly.

        return plot_convergence(self._outcomes)

    def plot_targets(self, targets: ArrayLike | Mapping[str, ArrayLike] | None = None) -> Any:
        """A Matplotlib figure of the fraction of targets reached, against evaluations.

        Args:
            targets: losses for every problem, or a dict of them for the problems to include. By
                default, each problem has 42, down to its own target or the lowest loss found.
        """
        from jaxheur.running.comparison_plots import plot_target_fractions

        by_problem = (
            targets if isinstance(targets, Mapping) else dict.fromkeys(self.results, targets)
        )
        if not by_problem:
            raise ValueError("targets must name at least one problem")
        costs = {name: [] for name in self._optimizers}
        for problem, losses in by_problem.items():
            outcomes = self._get_outcomes(problem)
            ladder = outcomes.select_targets(losses)
            for name, parts in costs.items():
                parts.append(np.stack([outcomes.find_costs(name, target) for target in ladder]))
        budget = max(self.budgets.get(problem, self.evaluations) for problem in by_problem)
        return plot_target_fractions(costs, budget)

    __repr__ = _repr_markdown_ = markdown

    @property
    def _optimizers(self) -> list[str]:
        return list(next(iter(self.results.values())))

    @property
    def _can_rank(self) -> bool:
        return len(self.results) >= 2 and len(self._optimizers) >= 3

    @property
    def _outcomes(self) -> dict[str, Outcomes]:
        return {problem: self._get_outcomes(problem) for problem in self.results}

    def _get_outcomes(self, problem: str) -> Outcomes:
        if problem not in self.results:
            raise ValueError(f"there is no problem {problem!r}, only {list(self.results)}")
        return Outcomes(self.results[problem], self.targets.get(problem))

    def _get_outcomes_with_target(self, problem: str, target: float | None) -> Outcomes:
        outcomes = self._get_outcomes(problem)
        if target is None and not outcomes.has_target:
            raise ValueError(f"problem {problem!r} ran with no target, so pass one as target=")
        if target is not None and (np.ndim(target) or not np.isfinite(target)):
            raise ValueError(f"target must be one finite loss, not {target}")
        return outcomes

    def _build_rows(self) -> list[list[Cell]]:
        return build_rows(self._outcomes, self.seconds, self.confidence)

    def _build_notes(self) -> list[str]:
        exceptions = ", ".join(f"{budget:,} for {name}" for name, budget in self.budgets.items())
        trial_count = self._get_outcomes(next(iter(self.results))).trial_count
        notes = [
            f"Final loss of {trial_count:,} trials, each with a budget of "
            f"{self.evaluations:,} evaluations{f' ({exceptions})' if exceptions else ''}. "
            "A gradient or a Jacobian counts as one evaluation, though it costs more.",
            *explain_columns(self._outcomes, self.confidence),
        ]
        if self._can_rank:
            ranks, p_value = self.friedman()
            listed = ", ".join(f"{name} {ranks[name]:.1f}" for name in sorted(ranks, key=ranks.get))  # pyright: ignore
            notes.append(f"Mean ranks: {listed} (Friedman's test: p = {p_value:.2g}).")
        return notes


def compare(
    key: Array,
    problems: Mapping[str, tuple[Any, ...]],
    optimizers: Mapping[str, Optimizer | HostOptimizer],
    *,
    evaluations: int,
    n: int = 32,
    confidence: float = 0.95,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 30.0,
    **options: Any,
) -> Comparison:
    """Run `n` trials of each optimizer on each problem, all from the same keys.

    Args:
        problems: by name, `(loss, space)`, or `(loss, space, options)` with its own options,
            which may include `evaluations`.
        optimizers: by name. A `HostOptimizer` makes another library's optimizer a baseline.
        checkpoint: a directory, with a checkpoint of `trials` for each problem and optimizer.
            A `HostOptimizer` has none, and runs again.
        options: as for `minimize`, for every problem. They may hold a `PerTrial`.
    """
    check_count("n", n)
    check_range("confidence", confidence, 0.5, 0.9999)
    for what, named in (("problems", problems), ("optimizers", optimizers)):
        if not isinstance(named, Mapping) or not named or {*map(type, named)} != {str}:
            raise ValueError(f"{what} must be a dict from names to {what}, with at least one")
    jobs = {}
    # Everything is checked before anything runs, so that a mistake does not cost a night's work.
    for (problem, parts), (name, optimizer) in itertools.product(
        problems.items(), optimizers.items()
    ):
        if not isinstance(parts, tuple) or len(parts) not in (2, 3):
            raise ValueError(f"problem {problem!r} must be (loss, space) or (loss, space, options)")
        settings: dict[str, Any] = options | {"evaluations": evaluations} | dict(*parts[2:])
        if unsupported := [option for option in _TRIALS_OPTIONS if option in settings]:
            raise ValueError(
                f"problem {problem!r} has the option {unsupported[0]!r}, "
                "but compare passes on only the options of minimize"
            )
        if settings.get("resume") is not None:
            raise ValueError(f"problem {problem!r} has the option 'resume': use checkpoint instead")
        try:
            if isinstance(optimizer, HostOptimizer):
                check_host_trials(parts[0], parts[1], n, **settings)
            else:
                build_search(parts[0], parts[1], optimizer, n, **settings)
        except ValueError as error:
            raise ValueError(f"{name} on {problem}: {error}") from error
        jobs[problem, name] = (key, *parts[:2], optimizer), settings | {"n": n}
    if checkpoint is not None:
        _create_directory(Path(checkpoint))

    results, seconds = {name: {} for name in problems}, {name: {} for name in problems}
    for (problem, name), (arguments, settings) in jobs.items():
        if isinstance(arguments[-1], HostOptimizer):
            outcome = run_host_trials(*arguments, **settings, progress=progress)
        else:
            path = (
                None if checkpoint is None else Path(checkpoint) / _build_file_name(problem, name)
            )
            outcome = _time_trials(arguments, settings, progress, path, checkpoint_seconds)
        results[problem][name], seconds[problem][name] = outcome
    budgets = {problem: settings["evaluations"] for (problem, _), (_, settings) in jobs.items()}
    budgets = {problem: budget for problem, budget in budgets.items() if budget != evaluations}
    targets = {problem: settings.get("target") for (problem, _), (_, settings) in jobs.items()}
    targets = {
        problem: float(x) for problem, x in targets.items() if not isinstance(x, PerTrial | None)
    }
    return Comparison(results, seconds, evaluations, confidence, budgets, targets)


def _time_trials(
    arguments: tuple[Any, ...],
    settings: dict[str, Any],
    progress: bool | None,
    path: Path | None,
    checkpoint_seconds: float,
) -> tuple[Result, float]:
    """The result of `trials`, and its wall time without compilation."""
    # A search with a patience of 1 ends at once, having compiled the same program.
    patience = settings.get("patience")
    patience = PerTrial(np.ones_like(patience.value)) if isinstance(patience, PerTrial) else 1
    _check_not_interrupted(trials(*arguments, **settings | {"patience": patience}, progress=False))
    host_options: dict[str, Any] = {"checkpoint": path, "checkpoint_seconds": checkpoint_seconds}
    began = time.perf_counter()
    result = trials(*arguments, **settings, **host_options, progress=progress)
    elapsed = time.perf_counter() - began
    _check_not_interrupted(result)
    return result, elapsed if path is None else read_seconds(path)


def _create_directory(path: Path) -> None:
    try:
        path.mkdir(exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"compare's checkpoint must be a directory, and {path} cannot be: {error.strerror}"
        ) from None


def _build_file_name(problem: str, optimizer: str) -> str:
    """A valid file name. The digest separates names that differ only in case or punctuation."""
    digest = hashlib.sha256(json.dumps([problem, optimizer]).encode()).hexdigest()[:8]
    parts = [re.sub(r"\W+", "_", name, flags=re.ASCII)[:40] for name in (problem, optimizer)]
    return "-".join([*parts, digest]) + ".npz"


def _check_not_interrupted(result: Result) -> None:
    """`trials` survives Ctrl-C, but a comparison of unequal budgets would mislead."""
    if np.any(jax.device_get(result.stop) == Stop.INTERRUPTED):
        raise KeyboardInterrupt
