"""The report: one HTML page that holds all that it shows."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxheur.files import PathLike, write_file
from jaxheur.models.model import Model
from jaxheur.report import residuals
from jaxheur.report.network_plot import plot_network
from jaxheur.report.run_plots import plot_prediction, plot_residuals
from jaxheur.report.runs import Run
from jaxheur.report.search_plots import plot_front, plot_progress
from jaxheur.report.selection import find_varying_inputs, select_inputs, select_outputs
from jaxheur.report.templates import render_template
from jaxheur.report.verdict import build_verdict
from jaxheur.report.views import get_view

_MAX_RUNS = 2  # plotted, of each role


@dataclass(frozen=True)
class Page:
    """A finished report. In a notebook it shows itself."""

    html: str = field(repr=False)

    def save(self, path: PathLike) -> None:
        write_file(path, self.html.encode(errors="replace"))  # A file's name may not be Unicode.

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def page(
    model: Model,
    *,
    training: Run | Sequence[Run] = (),
    test: Run | Sequence[Run] = (),
    command: str = "",
) -> Page:
    """A report on a model, and on its runs over the data that trained it and over fresh data.

    Args:
        command: the text that repeats the work, for the foot of the page.
    """
    training, tests = ([runs] if isinstance(runs, Run) else [*runs] for runs in (training, test))
    if any(run.model is not model for run in training + tests):
        raise ValueError("a run is of another model than the page's")
    plotted = [
        (role, run, plot_prediction(run))
        for role, runs in (("Test data", tests), ("Training data", training))
        for run in runs[:_MAX_RUNS]
    ]
    examined = plotted[0][1] if plotted else None
    points = next(iter(training + tests), None)
    return Page(
        render_template(
            "page.html",
            model=model,
            cost=model.estimate_cost(),
            verdict=build_verdict(model, tests),
            tests=tests,
            plotted=plotted,
            unplotted=len(training) + len(tests) - len(plotted),
            residuals=plot_residuals(examined) if examined else None,
            checks=_check_residuals(examined) if examined else [],
            behaviour=get_view(model).plot_behaviour(model, points),
            points=points,
            inputs=len(find_varying_inputs(model)),
            shown={"inputs": len(select_inputs(model)), "outputs": len(select_outputs(model))},
            network=plot_network(model),
            progress=plot_progress(model) if model.history else None,
            front=plot_front(model) if model.front else None,
            command=command,
        )
    )


def _check_residuals(run: Run) -> list[tuple[str, residuals.Check]]:
    """Each check, with the name of its output."""
    return [
        (run.model.outputs[output].name, check)
        for output in select_outputs(run.model)
        if residuals.is_testable(run, output)
        for check in get_view(run.model).check_residuals(run, output)
    ]
