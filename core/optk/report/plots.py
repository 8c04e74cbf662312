"""Line charts, with users' text shown as it was typed."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optk.storage import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label such as `$x$` must not be typeset as a formula
    "svg.fonttype": "none",  # keep text as text: the browser has fonts for every script
    "svg.hashsalt": "optk",
    "pdf.fonttype": 42,  # TrueType, since publishers refuse matplotlib's Type 3 fonts
    "legend.handlelength": 3.5,  # long enough to show a dash pattern
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# Okabe and Ito's palette for colour-blind readers, without its yellow, which is too pale on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#000000", "#56B4E9", "#D55E00")
_DASHES = ("-", (0, (3, 2)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.5)))
_MARKERS = "os^vDP<>X"
_MAX_MARKED_POINTS = 12  # a longer line is drawn without markers
_PNG_DPI = 200
_FIGURE_INCHES = (5.5, 3.6)  # one chart, as wide as the text of a single-column paper
_NARROW_LOG_RANGE = 100  # within this ratio, the powers of ten are too few to label an axis
_CHARACTERS_PER_INCH = 13
_LEGEND_ROW_INCHES = 0.22
_LEGEND_PADDING = 10  # characters that an entry needs beside its name


@dataclass(frozen=True)
class Line:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    spread: Sequence[float] = ()  # a band is shaded this far above and below each y
    style: int | None = None  # for `line_style`; by default, the line's place in its chart


@dataclass(frozen=True)
class Chart:
    x_name: str
    y_name: str
    lines: Sequence[Line]
    log_x: bool = False


@contextmanager
def figure(width: float, height: float) -> Iterator["Figure"]:
    """Provide a figure to draw and save within the block, without a window or global state."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def line_style(number: int) -> dict[str, Any]:
    """Return a colour, a dash pattern and a marker. Their cycles have no common factor.

    Lines that coincide stay visible: dashes lie on a wider solid line, and markers are hollow.
    """
    dashes = _DASHES[number % len(_DASHES)]
    is_solid = dashes == "-"
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": dashes,
        "linewidth": 2.0 if is_solid else 1.4,
        "zorder": 2 if is_solid else 2.1,
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 4.5,
        "markerfacecolor": "none",
    }


def draw(canvas: "Figure", charts: Sequence[Chart]) -> None:
    """Draw up to three charts in a row, above one shared legend."""
    columns = 2 if len(charts) == 4 else min(len(charts), 3)
    rows = math.ceil(len(charts) / columns)
    canvas.set_size_inches(4.2 * max(columns, 2), 3.5 * rows + 0.3)
    handles: dict[str, Line2D] = {}
    for place, chart in enumerate(charts, 1):
        handles |= _draw_chart(canvas.add_subplot(rows, columns, place), chart)
    _add_legend(canvas, handles)


def _draw_chart(axes: "Axes", chart: Chart) -> dict[str, "Line2D"]:
    """Draw one chart, and return its lines by name, for a legend."""
    from matplotlib.ticker import LogLocator

    axes.set(xlabel=chart.x_name, ylabel=chart.y_name)
    axes.grid(alpha=0.25)
    handles = {}
    for place, line in enumerate(chart.lines):
        style = line_style(place if line.style is None else line.style)
        if len(line.x) > _MAX_MARKED_POINTS:
            style["marker"] = ""
        (handles[line.name],) = axes.plot(line.x, line.y, **style)
        if any(line.spread):
            low = [y - spread for y, spread in zip(line.y, line.spread, strict=True)]
            high = [y + spread for y, spread in zip(line.y, line.spread, strict=True)]
            axes.fill_between(line.x, low, high, color=style["color"], alpha=0.2, linewidth=0)
    if chart.log_x and (values := [x for line in chart.lines for x in line.x]):
        axes.set_xscale("log")
        if max(values) < _NARROW_LOG_RANGE * min(values):
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    return handles


def _add_legend(canvas: "Figure", handles: Mapping[str, "Line2D"]) -> None:
    """Put a legend below the charts, in as many columns as fit. The figure grows by its rows."""
    if len(handles) < 2:
        return
    entry_width = max(map(len, handles)) + _LEGEND_PADDING
    fitting = int(canvas.get_figwidth() * _CHARACTERS_PER_INCH / entry_width)
    rows = math.ceil(len(handles) / max(fitting, 1))
    canvas.set_figheight(canvas.get_figheight() + rows * _LEGEND_ROW_INCHES)
    options: dict[str, Any] = {"loc": "outside lower center", "frameon": False}
    canvas.legend(handles.values(), handles.keys(), ncols=math.ceil(len(handles) / rows), **options)


def write_figures(folder: Path, charts: Mapping[str, Chart]) -> None:
    """Write each chart with its own legend, as NAME.pdf and NAME.png."""
    folder.mkdir(exist_ok=True)
    for name, chart in charts.items():
        with figure(*_FIGURE_INCHES) as canvas:
            _add_legend(canvas, _draw_chart(canvas.add_subplot(), chart))
            for suffix in ("png", "pdf"):
                with replacing(folder / f"{name}.{suffix}") as scratch:
                    # The tight box widens the picture if a long name in the legend needs it.
                    canvas.savefig(scratch, dpi=_PNG_DPI, bbox_inches="tight")


def svg(charts: Sequence[Chart]) -> str:
    """Return the charts as an <svg> element, without the XML prolog, to embed in a page."""
    with figure(1, 1) as canvas:
        draw(canvas, charts)
        text = io.StringIO()
        canvas.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
