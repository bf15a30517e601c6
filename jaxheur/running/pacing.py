"""The length of each round of `trials`, and the fraction of its time limit that a schedule sees."""

import dataclasses

_ROUND_SECONDS = 0.5  # how often the host looks at the clock, the progress bar and Ctrl-C
_MIN_ROUNDS = 20  # within a time limit
_MAX_GROWTH = 16
# The parts of the time, after compilation, between which a schedule runs at the latest. The delay
# leaves a search alone if its budget ends first. One with a checkpoint may be resumed, so it keeps
# to its budget for longer.
_START, _START_WITH_CHECKPOINT, _END = 0.05, 0.75, 0.95


@dataclasses.dataclass(frozen=True)
class Pace:
    """The plan of the next round. Times are readings of `time.monotonic`."""

    deadline: float
    has_schedule: bool
    has_checkpoint: bool
    origin: float | None = None  # the end of the first round, which compiles
    length: int = 1  # in steps
    time_fractions: tuple[float, float] = (0.0, 0.0)  # at the round's start and end

    @property
    def follows_clock(self) -> bool:
        """Whether the clock has overtaken the budget, so that the run is no longer reproducible."""
        return self.time_fractions[1] > 0

    def plan_next(self, began: float, now: float, load: float, done: int, steps: int) -> "Pace":
        """The pace after a round that spent `load` times the evaluations of its average length."""
        origin, seconds = now if self.origin is None else self.origin, max(now - began, 1e-6)
        round_seconds = min(_ROUND_SECONDS, (self.deadline - origin) / _MIN_ROUNDS)
        # A round that was partly idle understates the cost of the next stage's steps.
        ratio = round_seconds / seconds
        growth = min(ratio, max(1, ratio * load), _MAX_GROWTH)
        length = max(1, min(int(self.length * growth), steps - done))
        pace = dataclasses.replace(self, origin=origin, length=length)
        if not self.has_schedule or self.origin is None or now >= self.deadline:
            return pace
        start = _START_WITH_CHECKPOINT if self.has_checkpoint else _START
        first, last = (
            min(max(((moment - origin) / (self.deadline - origin) - start) / (_END - start), 0), 1)
            for moment in (now, now + seconds * length / self.length)
        )
        if self.follows_clock or last > (done + length) / steps:
            return dataclasses.replace(pace, time_fractions=(first, last))
        return pace
