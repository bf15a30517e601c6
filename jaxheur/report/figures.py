"""The look of every plot, and what keeps a plot small whatever the size of its data."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

INK, GREY, PALE = "#1d2733", "#8a94a0", "#e4e8ed"
BLUE, ORANGE = "#1566c0", "#d9640f"  # They stay apart for colour-blind readers.
WIDTH = 9.0  # inches

_BUCKET_COUNT = 700
_STYLE = {
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "grid.color": PALE,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxheur",
} | {
    f"{axis}tick.{name}": value
    for axis in "xy"
    for name, value in {"color": GREY, "labelcolor": "#55606c", "labelsize": 8}.items()
}
_PATH_STEP = re.compile(r"^([ML] -?\d+\.\d\d)\d* (-?\d+\.\d\d)\d* $", re.MULTILINE)


class Plot(Figure):
    """A Matplotlib figure that needs no pyplot, and shows itself in a notebook."""

    def svg(self) -> str:
        """An `<svg>` element, in which text is text."""
        buffer = io.StringIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        with use_report_style():
            self.savefig(buffer, format="svg", dpi=160, metadata=metadata)
        document = buffer.getvalue()
        return _PATH_STEP.sub(r"\1 \2", document[document.index("<svg") :])

    def _repr_svg_(self) -> str:
        return self.svg()


@contextmanager
def use_report_style() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own settings. It is a decorator too."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        with np.errstate(all="ignore"):
            yield


def create_grid(rows: int, columns: int, height: float, **options: Any) -> tuple[Plot, np.ndarray]:
    """A plot as wide as the page, and its (rows, columns) axes."""
    plot = Plot(figsize=(WIDTH, height), layout="constrained")
    return plot, plot.subplots(rows, columns, squeeze=False, **options)


def create_panels(count: int, height: float) -> tuple[Plot, list[Axes]]:
    """A plot of `count` like axes, in rows of two or three."""
    columns = 2 if count in (1, 2, 4) else 3
    rows = -(-count // columns)
    plot, axes = create_grid(rows, columns, rows * height)
    for unused in axes.flat[count:]:
        unused.remove()
    if count == 1:
        axes[0, 0].set_subplotspec(plot.add_gridspec(1, 3, width_ratios=[1, 4, 1])[1])
    return plot, list(axes.flat[:count])


def create_response_grid(inputs: int, outputs: int) -> tuple[Plot, np.ndarray]:
    height = 0.9 + (2.0 if outputs == 1 else 1.5) * outputs
    return create_grid(outputs, inputs, height, sharex="col", sharey="row")


def format_label(name: str, width: int = 28, lines: int = 2) -> str:
    """A user's text in a small box. Between two dollar signs Matplotlib would read mathematics."""
    parts = textwrap.wrap("".join(c if c.isprintable() else " " for c in name), width)
    if len(parts) > lines:  # Its end often tells a name from its neighbours.
        rest = " ".join(parts[lines - 1 :])
        parts[lines - 1 :] = [f"{rest[: width // 2]}…{rest[-(width // 2) :]}"]
    return "\n".join(parts).replace("$", r"\$")


def mask_overflow(values: np.ndarray) -> np.ndarray:
    """Values with NaN in place of those that would overflow an axis."""
    return np.where(abs(values) < 1e150, values, np.nan)


def decimate_line(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A line through few enough points to draw, which keeps every peak of the full one."""
    y = mask_overflow(y)
    if len(y) > 2 * _BUCKET_COUNT:
        size = -(-len(y) // _BUCKET_COUNT)
        buckets = np.pad(y, (0, -len(y) % size), constant_values=np.nan).reshape(-1, size)
        missing = np.isnan(buckets)
        low = np.where(missing, np.inf, buckets).argmin(axis=1)
        high = np.where(missing, -np.inf, buckets).argmax(axis=1)
        kept = np.unique(np.array([low, high]) + size * np.arange(len(buckets)))
        x, y = x[kept], y[kept]
    return x, y


def draw_scatter(
    axes: Axes, x: np.ndarray, y: np.ndarray, keep: Sequence[int] = (), **style: Any
) -> None:
    """Dots for at most about 3,000 random rows, and for the rows in `keep`."""
    x, y = mask_overflow(x), mask_overflow(y)
    rows = np.flatnonzero(~np.isnan(x + y))
    if len(rows) > 3000:
        rows = np.r_[np.random.default_rng(0).choice(rows, 3000, replace=False), keep].astype(int)
    size = 3.5 if len(rows) < 600 else 2.2
    dots = {"color": BLUE, "alpha": 0.6, "ms": size, "mew": 0, "rasterized": True} | style
    axes.plot(x[rows], y[rows], "o", **dots)


def set_log_scale(axes: Axes, axis_name: str) -> None:
    """A log scale with plain numbers. Call it once the data is drawn."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = getattr(axes, f"{axis_name}axis")
    low, high = axis.get_view_interval()
    ticks = (1,) if high > 1000 * low else (1, 2, 5) if high > 5 * low else tuple(range(1, 10))
    axis.set_major_locator(LogLocator(subs=ticks))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(NullLocator())
