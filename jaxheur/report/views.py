"""What a report shows differently for each kind of model. `html/KIND.html` has the captions."""

from typing import Protocol

from matplotlib.axes import Axes

from jaxheur.models.model import Model
from jaxheur.report import dynamic_view, static_view
from jaxheur.report.figures import Plot
from jaxheur.report.residuals import Check
from jaxheur.report.runs import Run


class View(Protocol):
    """The interface of the module for one kind of model."""

    VALIDATION_PHRASE: str  # starts the verdict's sentence on the validation error

    def list_limits(self, model: Model) -> list[str]:
        """Where not to trust the model, apart from the range of its inputs."""
        ...

    def check_residuals(self, run: Run, output: int) -> list[Check]: ...

    def draw_residuals(self, middle: Axes, right: Axes, run: Run, output: int) -> None:
        """The evidence for `check_residuals`, beside the histogram."""

    def plot_prediction(self, run: Run) -> Plot: ...

    def plot_behaviour(self, model: Model, run: Run | None) -> Plot:
        """The model's response to synthetic inputs."""
        ...


_VIEWS: dict[str, View] = {"static": static_view, "dynamic": dynamic_view}


def get_view(model: Model) -> View:
    return _VIEWS[model.kind]
