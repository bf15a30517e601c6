"""Which entries may be returned, given the other models that the summary shows beside them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.evaluator import ScoredCandidate


class DominanceFilter(NamedTuple):
    """Fitness is mostly linearised cross-validation, which the validation data can contradict."""

    baseline: ScoredCandidate
    front: Sequence[ScoredCandidate]
    compute_error: Callable[[DynamicCandidate], float]  # on the validation data

    def is_dominated(self, entry: ScoredCandidate) -> bool:
        """Whether the baseline, or a point of the front that costs no more, has a lower error."""
        error = self.compute_error(entry.ancestor or entry.candidate)
        competitors = [self.baseline, *(point for point in self.front if point.cost <= entry.cost)]
        return any(self.compute_error(competitor.candidate) < error for competitor in competitors)

    def drop_dominated(self, entries: Iterable[ScoredCandidate]) -> list[ScoredCandidate]:
        return [entry for entry in entries if not self.is_dominated(entry)]

    def find_most_accurate(self) -> ScoredCandidate:
        """The baseline or point with the lowest error, which is never dominated."""
        return min(self.baseline, *self.front, key=lambda e: self.compute_error(e.candidate))
