"""Every optimizer's trials on one problem: how they rank, and when they reached a target."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxheur.running import statistics
from jaxheur.search.result import Result, Stop

# Fractions of the initial gap to the lowest loss: five for each of eight decades, and then none.
_TARGET_FRACTIONS = np.append(np.logspace(0, -8, 41), 0)


@dataclass(frozen=True)
class Outcomes:
    results: dict[str, Result]  # by optimizer
    target: float | None  # the problem's own, at which its trials stopped

    @functools.cached_property
    def losses(self) -> dict[str, np.ndarray]:
        """The final loss of each trial, which is +inf if it found no feasible point."""
        return {name: np.asarray(result.loss) for name, result in self.results.items()}

    @property
    def trial_count(self) -> int:
        return len(next(iter(self.losses.values())))

    @property
    def has_target(self) -> bool:
        stops = (np.asarray(result.stop) for result in self.results.values())
        return self.target is not None or any(np.any(stop == Stop.TARGET) for stop in stops)

    @property
    def has_constraints(self) -> bool:
        return any(result.violation is not None for result in self.results.values())

    @functools.cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """Each trial's outcome, where lower is better.

        Below a target only the cost matters, and without a feasible point only the violation.
        """
        losses = np.stack([*self.losses.values()])
        costs = np.stack([self.find_costs(name) for name in self.results])
        violations = np.stack([self.get_violations(name) for name in self.results])
        if np.all(costs == np.inf) and not violations.any():
            return self.losses
        ranks = statistics.rank_outcomes(losses, costs, violations)
        return dict(zip(self.results, ranks, strict=True))

    def get_violations(self, name: str) -> np.ndarray:
        violation = self.results[name].violation
        return np.zeros(self.trial_count) if violation is None else np.asarray(violation)

    def test_pairs(self, pairs: list[tuple[str, str]]) -> dict[tuple[str, str], float]:
        """The signed-rank p-value of each pair of optimizers, with Holm's correction."""
        raw = [statistics.signed_rank(self.scores[a], self.scores[b]) for a, b in pairs]
        return dict(zip(pairs, statistics.holm(raw).tolist(), strict=True))

    def find_costs(self, name: str, target: float | None = None) -> np.ndarray:
        """The evaluations with which each trial reached `target`, or +inf if it never did.

        The problem's own target, which is the default, stopped the trial. Any other is looked up
        in the history, so its cost is rounded up to the next entry.
        """
        result = self.results[name]
        if target is None or target == self.target:
            return np.where(np.asarray(result.stop) == Stop.TARGET, result.evaluations, np.inf)
        history, spent = self.get_history(name)
        losses = self.losses[name]
        if losses.dtype.kind in "iu":  # The history is rounded, but the final loss is exact.
            history = np.where(losses[:, None] > target, np.inf, history)
            history[:, -1] = losses
        return np.where((history <= target) & (history < np.inf), spent, np.inf).min(axis=1)

    def compute_success_rate(self, name: str, target: float | None = None) -> float:
        return float(np.mean(self.find_costs(name, target) < np.inf))

    def compute_expected_running_time(self, name: str, target: float | None = None) -> float:
        costs, spent = self.find_costs(name, target), np.asarray(self.results[name].evaluations)
        return statistics.compute_expected_running_time(costs, spent)

    def get_history(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The best loss so far and the evaluations spent, each of shape (trials, entries)."""
        result = self.results[name]
        return np.asarray(result.history, float), np.asarray(result.history_evaluations)

    def select_targets(self, targets: ArrayLike | None) -> np.ndarray:
        """The user's targets, checked, or else a ladder from the first losses to the lowest."""
        if targets is not None:
            values = np.asarray(targets, float).ravel()
            if not values.size or not np.isfinite(values).all():
                raise ValueError(f"targets must be one or more finite losses, not {targets}")
            return values
        histories = [row for name in self.results for row in self.get_history(name)[0]]
        histories = [row[row < np.inf] for row in histories if np.any(row < np.inf)]
        if not histories:
            return np.zeros(1)  # No trial reaches any target.
        lowest = min(map(np.min, histories)) if self.target is None else self.target
        gap = max(np.median([row[0] for row in histories]) - lowest, 0)
        return lowest + gap * _TARGET_FRACTIONS
