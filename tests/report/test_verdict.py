import dataclasses

import pytest

from jaxheur.models.scores import Score
from jaxheur.report.runs import run
from jaxheur.report.verdict import build_verdict


def test_verdict_has_validation_error_baseline_and_limits(dynamic):
    found = build_verdict(dynamic())
    assert (found.grade, found.warnings) == ("good", [])
    assert "RMS error in y is 0.02, or 2% of" in found.findings[0]
    assert "15 times" in found.findings[1]
    assert "u from -2 to 2" in found.limits[0]
    assert "0.5 s" in found.limits[1]


@pytest.mark.parametrize(("noise", "grade"), [(0.02, "good"), (0.07, "fair"), (2, "poor")])
def test_bad_test_data_lowers_the_grade(static, noisy_run, noise, grade):
    model = static()
    found = build_verdict(model, [noisy_run(model), noisy_run(model, noise=noise, name="late.csv")])
    assert found.grade == grade
    assert any("late.csv" in warning for warning in found.warnings) == (grade != "good")


def test_no_model_is_called_good_on_weak_evidence(static):
    quiet = {"validation": (Score(0.02, 0.05, 0.9, 100),)}
    for change in {"scores": {}}, {"scores": quiet}, {"warnings": ("It drifts.",)}:
        assert build_verdict(dataclasses.replace(static(), **change)).grade == "fair"


def test_verdict_does_not_praise_model_worse_than_constant(static):
    # An outlier in training makes the error a small fraction of the standard deviation.
    model = dataclasses.replace(static(), scores={"validation": (Score(0.02, 0.05, 7.0, 100),)})
    assert (
        build_verdict(model).headline == "The model is not shown to do much better than a constant."
    )


def test_run_names_sentinel_in_test_data(static, noisy_run):
    clean = noisy_run(static())
    measured = clean.measured.copy()
    measured[4, 0] = -9999
    assert "first -9999 at row 5" in run(clean.model, clean.inputs, measured).notes[0]
