"""The rows and the caption of a comparison's table."""

import numpy as np

from jaxheur.running import statistics
from jaxheur.running.outcomes import Outcomes
from jaxheur.running.typesetting import Cell

_TOO_FEW = "too few trials"
_DIGIT_COUNTS = range(3, 8)  # Float32 holds about seven digits.


def build_rows(
    problems: dict[str, Outcomes], seconds: dict[str, dict[str, float]], confidence: float
) -> list[list[Cell]]:
    """A header, and a row for each optimizer on each problem."""
    shows_targets = any(outcomes.has_target for outcomes in problems.values())
    shows_constraints = any(outcomes.has_constraints for outcomes in problems.values())
    rows = []
    for problem, outcomes in problems.items():
        verdicts, digits = _compare_with_best(outcomes, confidence), _count_digits(outcomes)
        for name, losses in outcomes.losses.items():
            is_bold, p_text = verdicts[name]
            low, high = statistics.median_interval(losses, confidence)
            interval = _TOO_FEW if low == -np.inf else f"{low:.{digits}g} to {high:.{digits}g}"
            row = {
                "Problem": Cell(problem),
                "Optimizer": Cell(name),
                "Median": Cell(f"{np.median(losses):.{digits}g}", is_bold),
                f"{100 * confidence:g}% interval": Cell(interval),
                "p": Cell(p_text),
                "Evaluations": Cell(f"{np.median(outcomes.results[name].evaluations):,.0f}"),
            }
            if shows_constraints:
                row["Feasible"] = Cell(_describe_feasibility(outcomes, name))
            if shows_targets:
                success, running_time = _describe_success(outcomes, name)
                row |= {"Success": Cell(success), "ERT": Cell(running_time)}
            if all(x.has_target for x in problems.values()):
                del row["Evaluations"]  # ERT says more, and a page has no room for both.
            rows.append(row | {"Seconds": Cell(f"{seconds[problem][name]:.2f}")})
    return [[*map(Cell, rows[0])], *([*row.values()] for row in rows)]


def explain_columns(problems: dict[str, Outcomes], confidence: float) -> list[str]:
    """The sentences of the caption that define the columns."""
    notes = []
    if any(outcomes.has_constraints for outcomes in problems.values()):
        notes.append(
            "Feasible counts the trials that find a feasible point. The others have an infinite "
            "loss, and rank last, by their violation."
        )
    if any(outcomes.has_target for outcomes in problems.values()):
        notes.append(
            f"Success counts the trials that reach the target{_list_targets(problems)}; they rank "
            "by their evaluations, ahead of all others. ERT, the expected running time, is the "
            "evaluations of all trials divided by the successes."
        )
    outcomes = next(iter(problems.values()))
    if (required := _count_required_trials(outcomes, confidence)) <= outcomes.trial_count:
        notes.append(
            "p is Wilcoxon's signed-rank test against the best median, with Holm's correction "
            "over those tests. Bold marks the best, and those not significantly different."
        )
    else:
        notes.append(
            f"Bold marks the best median. A test of significance needs at least {required} trials."
        )
    return [*notes, "Seconds are the wall time of all trials, without compilation."]


def _list_targets(problems: dict[str, Outcomes]) -> str:
    targets = {name: f"{x.target:g}" for name, x in problems.items() if x.target is not None}
    if len(distinct := {*targets.values()}) == 1:
        return f" of {distinct.pop()}"
    listed = ", ".join(f"{target} for {name}" for name, target in targets.items())
    return f" ({listed})" if listed else ""


def _describe_feasibility(outcomes: Outcomes, name: str) -> str:
    if not outcomes.has_constraints:
        return ""
    return f"{np.sum(outcomes.losses[name] < np.inf)}/{outcomes.trial_count}"


def _describe_success(outcomes: Outcomes, name: str) -> tuple[str, str]:
    if not outcomes.has_target:
        return "", ""
    success_count = np.sum(outcomes.find_costs(name) < np.inf)
    running_time = outcomes.compute_expected_running_time(name)
    return f"{success_count}/{outcomes.trial_count}", f"{running_time:,.0f}"


def _count_digits(outcomes: Outcomes) -> int:
    """The fewest significant digits that print different medians differently."""
    medians = [np.median(losses) for losses in outcomes.losses.values()]
    return max(_DIGIT_COUNTS, key=lambda digits: len({f"{x:.{digits}g}" for x in medians}))


def _count_required_trials(outcomes: Outcomes, confidence: float) -> int:
    return statistics.count_required_trials(len(outcomes.results) - 1, confidence)


def _compare_with_best(outcomes: Outcomes, confidence: float) -> dict[str, tuple[bool, str]]:
    """For each optimizer, whether it is the best or tied with it, and its p-value as text."""
    scores = outcomes.scores
    best = min(scores, key=lambda name: (np.median(scores[name]), np.mean(scores[name])))
    tests = outcomes.test_pairs([(name, best) for name in scores if name != best])
    verdicts = {best: (True, "")}
    for (name, _), p_value in tests.items():
        if outcomes.trial_count >= _count_required_trials(outcomes, confidence):
            verdicts[name] = p_value > 1 - confidence, f"{p_value:.2g}"
        else:  # A test that cannot reject is no evidence of a tie.
            verdicts[name] = np.array_equal(scores[name], scores[best]), _TOO_FEW
    return verdicts
