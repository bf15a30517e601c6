"""How good a model is and where not to trust it, in plain words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxheur.models.formatting import format_percent
from jaxheur.models.model import Model
from jaxheur.models.scores import Score, Scores
from jaxheur.report.runs import Run
from jaxheur.report.views import get_view

# The largest RMSE of each grade, as a fraction of the output's standard deviation in training.
_GRADES = (
    (0.1, "good", "The model fits closely"),
    (0.3, "good", "The model follows the main behaviour"),
    (0.7, "fair", "The model is only a rough guide"),
    (math.inf, "poor", "The model explains little"),
)
_MAX_TEST_RATIO = 2.0
_WEAK_FVU = 0.5
_MAX_LISTED = 6


class Verdict(NamedTuple):
    grade: str  # "good", "fair" or "poor"
    headline: str
    findings: list[str]
    warnings: list[str]  # what went wrong
    limits: list[str]  # what the data cannot vouch for


class _WorstOutput(NamedTuple):
    """The output with the largest error for its size."""

    fraction: float
    output: int
    description: str


def build_verdict(model: Model, tests: Sequence[Run] = ()) -> Verdict:
    """The grade is that of the worst output, on the worst of the validation and test data."""
    findings, fractions = [], []
    if validation := model.scores.get("validation"):
        worst = _find_worst_output(model, validation)
        phrase = get_view(model).VALIDATION_PHRASE
        findings += [f"{phrase} the validation data, {worst.description}."]
        findings += _compare_with_linear(model, worst.output)
        fractions.append(worst.fraction)
    if tests:
        worst, name = max((_find_worst_output(model, run.scores), run.name) for run in tests)
        data_name = "the worst of the test data" if len(tests) > 1 else "the test data"
        findings.append(f"On {data_name}{_parenthesize(name)}, {worst.description}.")
        fractions.append(worst.fraction)
    warnings = [*model.warnings, *_collect_warnings(model, tests)]
    grade, headline = "fair", "The model is untested"
    if fractions:
        _, grade, headline = next(entry for entry in _GRADES if max(fractions) <= entry[0])
    if grade == "good" and not _beats_constant([validation or (), *(run.scores for run in tests)]):
        grade, headline = "fair", "The model is not shown to do much better than a constant"
    elif grade == "good" and warnings:
        grade, headline = "fair", f"{headline}, but see the warnings"
    return Verdict(grade, f"{headline}.", findings, warnings, _list_limits(model))


def _beats_constant(score_sets: Sequence[Scores]) -> bool:
    """Whether each output has a low FVU on some data set.

    An outlier inflates the standard deviation in training, so a small fraction of it is no proof.
    """
    by_output = zip(*filter(None, score_sets), strict=True)
    return not any(all(map(_is_weak, scores)) for scores in by_output)


def _is_weak(score: Score) -> bool:
    return score.fvu is None or score.fvu > _WEAK_FVU


def _find_worst_output(model: Model, scores: Scores) -> _WorstOutput:
    fractions = [score.rmse / c.scale for score, c in zip(scores, model.outputs, strict=True)]
    index = fractions.index(fraction := max(fractions))
    name = model.outputs[index].name + (", the worst output," if len(scores) > 1 else "")
    size = f"{scores[index].rmse:.3g}, or {format_percent(fraction)} of its standard deviation"
    description = f"the RMS error in {name} is {size}" if fraction < 1e4 else f"{name} diverges"
    return _WorstOutput(fraction, index, description)


def _compare_with_linear(model: Model, output: int) -> list[str]:
    if "baseline" not in model.scores:
        return []
    model_rmse, linear = (model.scores[data][output].rmse for data in ("validation", "baseline"))
    if linear > 1.1 * model_rmse > 0:
        ratio = (
            f"{linear / model_rmse:.1f}"
            if linear < 10 * model_rmse
            else f"{linear / model_rmse:,.0f}"
        )
        return [f"A linear model's error is {ratio} times as large."]
    return [f"A linear model does {'better' if linear < 0.9 * model_rmse else 'about as well'}."]


def _collect_warnings(model: Model, tests: Sequence[Run]) -> Iterator[str]:
    """What the grade alone would hide."""
    if not (validation := model.scores.get("validation")):
        return
    weakly_tested = [
        column.name
        for column, score in zip(model.outputs, validation, strict=True)
        if score.rmse < 0.3 * column.scale and _is_weak(score)
    ]
    if weakly_tested:
        names = _join_items(weakly_tested)
        yield f"The validation data is a weak check of {names}, which barely moves there."
    for run in tests:
        worse = [
            f"{column.name} ({score.rmse:.3g} against {expected.rmse:.3g})"
            for column, score, expected in zip(model.outputs, run.scores, validation, strict=True)
            if score.rmse > max(_MAX_TEST_RATIO * expected.rmse, 1e-6 * column.scale)
        ]
        if worse:
            data = f"the test data{_parenthesize(run.name)}"
            names = _join_items(worse)
            yield f"The error is far larger on {data} than on validation data: {names}."


def _list_limits(model: Model) -> list[str]:
    varying = [column for column in model.inputs if not column.constant]
    ranges = "; ".join(f"{c.name} from {c.low:.6g} to {c.high:.6g}" for c in varying)
    limits = [f"Outside the range that it was trained on: {ranges}."]
    limits += [
        f"If {column.name} is not {column.low:g}. It never varied, so the model ignores it."
        for column in model.inputs
        if column.constant
    ]
    return limits + get_view(model).list_limits(model)


def _join_items(items: list[str]) -> str:
    more = f" and {len(items) - _MAX_LISTED} more" if items[_MAX_LISTED:] else ""
    return ", ".join(items[:_MAX_LISTED]) + more


def _parenthesize(name: str) -> str:
    return f" ({name})" if name else ""
