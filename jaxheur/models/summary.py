"""The parts of a model's summary, as lines of plain text."""

from collections import Counter
from collections.abc import Mapping, Sequence

from jaxheur.models.columns import Columns
from jaxheur.models.formatting import format_count
from jaxheur.models.scores import Scores

_LABELS = {"validation": "validation", "baseline": "linear baseline", "lookup": "lookup table"}


def format_neurons(activations: Sequence[str], layer_count: int = 1) -> str:
    """As '4 neurons in 2 layers (3 tanh, 1 square)'."""
    depth = f" in {layer_count} layers" if layer_count > 1 else ""
    counts = ", ".join(f"{count} {name}" for name, count in Counter(activations).most_common())
    return f"{format_count(len(activations), 'neuron')}{depth} ({counts})"


def format_ranges(columns: Columns) -> str:
    return ", ".join(f"{c.name} ({c.low:.6g} to {c.high:.6g})" for c in columns)


def format_scores(outputs: Columns, scores_by_data: Mapping[str, Scores]) -> list[str]:
    rows = []
    for index, column in enumerate(outputs):
        for label, scores in scores_by_data.items():
            score = scores[index]
            fvu = "-" if score.fvu is None else f"{score.fvu:.3g}"
            figures = f"{score.rmse:.4g}", f"{score.worst:.4g}", fvu, f"{score.samples:,}"
            rows.append((column.name, _LABELS.get(label, label), *figures))
    return _format_table(("Output", "Data", "RMSE", "Worst", "FVU", "Samples"), rows)


def format_front(points: Sequence[tuple[int, Scores, str]]) -> list[str]:
    """Each point is a cost, validation scores and a structure."""
    rows = [
        (str(number), f"{cost:,}", ", ".join(f"{score.rmse:.4g}" for score in scores), structure)
        for number, (cost, scores, structure) in enumerate(points, 1)
    ]
    return _format_table(("Point", "Cost", "Validation RMSE", "Best model at that cost"), rows)


def _format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
    return lines if rows else []
