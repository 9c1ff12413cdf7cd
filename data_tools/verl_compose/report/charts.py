"""Charts as inline SVG. Titles and legends contain users' text, so the page adds them and escapes them."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from verl_compose.forecast.tables import short
from verl_compose.report.runs import Series

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_DASHES = ("solid", "dashed", "dotted")
# A line with more points than this is smoothed, and gets no markers.
_FEW_POINTS = 30
_MATPLOTLIB_SETTINGS: dict[Any, Any] = {
    "svg.hashsalt": "verl-compose",  # a fixed salt makes the same inputs give the same page
    "text.usetex": False,
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": "#b6bec8",
    "axes.labelcolor": "#5b6673",
    "axes.axisbelow": True,
    "xtick.color": "#5b6673",
    "ytick.color": "#5b6673",
    "ytick.left": False,
    "grid.color": "#e6eaee",
}


class LineStyle(NamedTuple):
    colour: str
    dashes: str = "solid"


class Line(NamedTuple):
    style: LineStyle
    points: Series
    stage_switches: Sequence[int] = ()
    intervals: Sequence[tuple[float, float]] = ()
    """Either empty, or one confidence interval for each point."""


class Chart(NamedTuple):
    title: str
    caption: str
    svg: Markup
    legend: Mapping[str, LineStyle] = {}


def line_style(index: int) -> LineStyle:
    """Use every colour, and then use them again with other dashes."""
    return LineStyle(_COLOURS[index % len(_COLOURS)], _DASHES[index // len(_COLOURS) % len(_DASHES)])


def depth_style(depth: int, deepest: int) -> LineStyle:
    darkness = 0.2 + 0.75 * (depth - 1) / max(deepest - 1, 3)
    return LineStyle(matplotlib.colors.to_hex(matplotlib.colormaps["YlGnBu"](darkness)))


@matplotlib.rc_context(_MATPLOTLIB_SETTINGS)
def over_steps(
    lines: Sequence[Line], steps: tuple[int, int], *, share: bool, smooth: bool = True, top: float | None = None
) -> Markup:
    """Plot lines over training steps. A long line is drawn faintly, under its moving mean."""
    axes = _new_axes("step")
    for line in lines:
        x, y = list(line.points), np.array(list(line.points.values()))
        if smooth and len(x) > _FEW_POINTS:
            axes.plot(x, y, color=line.style.colour, alpha=0.22, linewidth=0.7)
            y = moving_mean(x, y, line.stage_switches)
        _plot(axes, x, y, line.style, markers=len(x) == 1 or (not smooth and len(x) <= _FEW_POINTS))
        _mark_stage_switches(axes, line.stage_switches, line.style.colour)
    _show_steps(axes, steps)
    axes.update_datalim([(steps[0], 0)])
    axes.autoscale_view(scalex=False)
    axes.set_ylim(0 if axes.dataLim.y0 == 0 else None, top)
    return _svg(axes, share)


@matplotlib.rc_context(_MATPLOTLIB_SETTINGS)
def over_tokens(lines: Sequence[Line], marks: Sequence[int]) -> Markup:
    """Plot accuracy over generated tokens. The axis does not start at 0%, because runs differ by a few points."""
    axes = _new_axes("generated tokens", (5.6, 2.7))
    for line in lines:
        _plot(axes, line.points, line.points.values(), line.style, markers=len(line.points) <= _FEW_POINTS)
    for tokens in marks:
        axes.axvline(tokens, color="#5b6673", linestyle=(0, (3, 3)), linewidth=0.9)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    low, high = axes.get_ylim()
    axes.set_ylim(max(low - 0.02, -0.005), min(high + 0.02, 1.005))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 1):g}%"))
    return _svg(axes, share=False)


@matplotlib.rc_context(_MATPLOTLIB_SETTINGS)
def stacked(shares: Sequence[Line], steps: tuple[int, int], stage_switches: Sequence[int]) -> Markup:
    axes, x = _new_axes("step"), list(shares[0].points)
    # Each step reaches half a step to either side, so that a run of a single step is visible too.
    edges, below = [x[0] - 0.5, *(step + 0.5 for step in x)], np.zeros(len(x))
    for line in shares:
        above = below + list(line.points.values())
        axes.stairs(above, edges, baseline=below, fill=True, color=line.style.colour, linewidth=0)
        below = above
    _mark_stage_switches(axes, stage_switches, "#333333")
    _show_steps(axes, steps)
    axes.set_ylim(0, 1)
    return _svg(axes, share=True)


@matplotlib.rc_context(_MATPLOTLIB_SETTINGS)
def over_counts(lines: Sequence[Line], label: str, counts: Sequence[int], *, share: bool) -> Markup:
    """Plot lines over depths, or over positions in a chain."""
    axes = _new_axes(label)
    for index, line in enumerate(lines):
        x = np.array(list(line.points), dtype=float)
        if line.intervals:
            x += 0.02 * (index - (len(lines) - 1) / 2) * (max(counts) - min(counts))  # so that they do not overlap
            axes.vlines(x, *zip(*line.intervals, strict=True), color=line.style.colour, alpha=0.4, linewidth=2.5)
        _plot(axes, x, line.points.values(), line.style)
    axes.set_xticks(counts[:: 1 + len(counts) // 13])
    axes.set_ylim(0, 1.02 if share else None)
    return _svg(axes, share)


@matplotlib.rc_context(_MATPLOTLIB_SETTINGS)
def over_k(lines: Sequence[Line]) -> Markup:
    axes = _new_axes("k")
    for line in lines:
        _plot(axes, line.points, line.points.values(), line.style)
    ks = sorted({k for line in lines for k in line.points})
    axes.set_xscale("log", base=2)
    axes.set_xticks(ks, [str(k) for k in ks])
    axes.minorticks_off()
    axes.set_ylim(bottom=0)
    return _svg(axes, share=True)


def moving_mean(steps: Sequence[int], values: np.ndarray, breaks: Sequence[int]) -> np.ndarray:
    """A centred mean over about a twentieth of the points. It never reaches across a break, so a drop stays sharp."""
    reach = max(2, len(values) // 40)
    pieces = np.split(values, np.searchsorted(steps, breaks))
    return np.array([piece[max(i - reach, 0) : i + reach + 1].mean() for piece in pieces for i in range(len(piece))])


def _new_axes(x_label: str, inches: tuple[float, float] = (4.0, 2.3)) -> Axes:
    left, bottom = 0.54 / inches[0], 0.44 / inches[1]
    axes = Figure(figsize=inches).add_axes((left, bottom, 0.97 - left, 0.96 - bottom))
    axes.set_xlabel(x_label, labelpad=2)
    axes.grid(axis="y")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    return axes


def _plot(axes: Axes, x: Iterable[float], y: Iterable[float], style: LineStyle, markers: bool = True) -> None:
    axes.plot(list(x), list(y), color=style.colour, linestyle=style.dashes, marker="o" if markers else "", markersize=3)


def _mark_stage_switches(axes: Axes, steps: Sequence[int], colour: str) -> None:
    for step in steps:
        axes.axvline(step - 0.5, color=colour, linestyle=(0, (3, 3)), linewidth=0.9, gid=f"stage-switch-{step}")


def _show_steps(axes: Axes, steps: tuple[int, int]) -> None:
    axes.set_xlim(steps[0] - 0.5, steps[1] + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _svg(axes: Axes, share: bool) -> Markup:
    """Label the y axis, in percent if it shows a share, and render the chart."""
    if share:
        axes.set_ylim(-0.005 * axes.get_ylim()[1], min(max(axes.get_ylim()[1], 0.05), 1.02))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    elif axes.get_ylim()[1] >= 10_000:
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    file, no_metadata = io.StringIO(), dict.fromkeys(("Date", "Creator", "Format", "Type"))
    cast(Figure, axes.figure).savefig(file, format="svg", transparent=True, metadata=no_metadata)
    return Markup(file.getvalue()[file.getvalue().index("<svg") :])
