"""How models and results show themselves in a notebook."""

import numpy as np

from jaxheur.checks import is_traced
from jaxheur.models.model import Model
from jaxheur.report.search_plots import plot_progress
from jaxheur.report.templates import render_template
from jaxheur.report.verdict import build_verdict
from jaxheur.search.result import Result


def model_html(model: Model) -> str:
    """The verdict and the scores, with the summary folded below them."""
    return render_template("model.html", model=model, verdict=build_verdict(model), tests=())


def result_html(result: Result) -> str | None:
    """A line and a plot of the progress. None, for plain text, if the result holds no numbers."""
    if is_traced(result) or not hasattr(result.history, "__array__"):
        return None
    drawn = np.isfinite(np.asarray(result.history)).any()
    return render_template(
        "result.html", result=repr(result), plot=plot_progress(result) if drawn else None
    )
