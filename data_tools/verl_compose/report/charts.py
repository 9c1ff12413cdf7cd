"""Charts as inline SVG. They hold numbers only: titles and legends, which hold users' names, are the page's."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from verl_compose.forecast.tables import short
from verl_compose.report.runs import Series

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_DASHES = ("solid", "dashed", "dotted")
_FEW_POINTS = 30
_STYLE: dict[Any, Any] = {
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


@dataclass(frozen=True)
class Look:
    colour: str
    dashes: str = "solid"


@dataclass(frozen=True)
class Line:
    look: Look
    points: Series
    marks: Sequence[int] = ()
    intervals: Sequence[tuple[float, float]] = ()
    """One for each point, if any."""


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup
    legend: Mapping[str, Look] = field(default_factory=dict)


def look_of(index: int) -> Look:
    lap, place = divmod(index, len(_COLOURS))
    return Look(_COLOURS[place], _DASHES[lap % len(_DASHES)])


def depth_look(depth: int, deepest: int) -> Look:
    return Look(
        matplotlib.colors.to_hex(matplotlib.colormaps["YlGnBu"](0.2 + 0.75 * (depth - 1) / max(deepest - 1, 3)))
    )


def over_steps(
    lines: Sequence[Line], steps: tuple[int, int], *, share: bool, smooth: bool = True, top: float | None = None
) -> Markup:
    """Lines over training steps. A long one is drawn faintly, under its moving mean."""
    with _axes("step", share) as (axes, svg):
        for line in lines:
            x, y = list(line.points), np.array(list(line.points.values()))
            if smooth and len(x) > _FEW_POINTS:
                axes.plot(x, y, color=line.look.colour, alpha=0.22, linewidth=0.7)
                y = moving_mean(x, y, line.marks)
            marker = "o" if len(x) == 1 or (not smooth and len(x) <= _FEW_POINTS) else ""
            axes.plot(x, y, color=line.look.colour, linestyle=line.look.dashes, marker=marker, markersize=3)
            _mark(axes, line.marks, line.look.colour)
        _span(axes, steps)
        axes.update_datalim([(steps[0], 0)])
        axes.autoscale_view(scalex=False)
        axes.set_ylim(0 if axes.dataLim.y0 == 0 else None, top)
    return _markup(svg)


def stacked(shares: Sequence[Line], steps: tuple[int, int], marks: Sequence[int]) -> Markup:
    with _axes("step", share=True) as (axes, svg):
        x = list(shares[0].points)
        # Each step fills the width from half a step before it to half a step after, so that a lone one shows.
        edges, below = [x[0] - 0.5, *(step + 0.5 for step in x)], np.zeros(len(x))
        for line in shares:
            above = below + list(line.points.values())
            axes.stairs(above, edges, baseline=below, fill=True, color=line.look.colour, linewidth=0)
            below = above
        _mark(axes, marks, "#333333")
        _span(axes, steps)
        axes.set_ylim(0, 1)
    return _markup(svg)


def over_counts(lines: Sequence[Line], label: str, counts: Sequence[int], *, share: bool) -> Markup:
    """Lines over depths or positions."""
    with _axes(label, share) as (axes, svg):
        for index, line in enumerate(lines):
            x, y = np.array(list(line.points), dtype=float), list(line.points.values())
            if line.intervals:
                x += 0.02 * (index - (len(lines) - 1) / 2) * (max(counts) - min(counts))  # side by side
                axes.vlines(x, *zip(*line.intervals, strict=True), color=line.look.colour, alpha=0.4, linewidth=2.5)
            axes.plot(x, y, color=line.look.colour, linestyle=line.look.dashes, marker="o", markersize=3)
        axes.set_xticks(counts[:: 1 + len(counts) // 13])
        axes.set_ylim(0, 1.02 if share else None)
    return _markup(svg)


def over_k(lines: Sequence[Line]) -> Markup:
    with _axes("k", share=True) as (axes, svg):
        for line in lines:
            x, y = list(line.points), list(line.points.values())
            axes.plot(x, y, color=line.look.colour, linestyle=line.look.dashes, marker="o", markersize=3)
        ks = sorted({k for line in lines for k in line.points})
        axes.set_xscale("log", base=2)
        axes.set_xticks(ks, [str(k) for k in ks])
        axes.minorticks_off()
        axes.set_ylim(bottom=0)
    return _markup(svg)


def moving_mean(steps: Sequence[int], values: np.ndarray, breaks: Sequence[int]) -> np.ndarray:
    """A centred mean over about a twentieth of the points. It never reaches across a break, so a drop stays sharp."""
    reach = max(2, len(values) // 40)
    means = []
    for piece in np.split(values, np.searchsorted(steps, breaks)):
        totals, places = np.concatenate([[0], np.cumsum(piece)]), np.arange(len(piece))
        start, end = np.maximum(places - reach, 0), np.minimum(places + reach + 1, len(piece))
        means.append((totals[end] - totals[start]) / (end - start))
    return np.concatenate(means)


@contextmanager
def _axes(x_label: str, share: bool) -> Iterator[tuple[Axes, io.StringIO]]:
    with matplotlib.rc_context(_STYLE):
        figure, svg = Figure(figsize=(4.0, 2.3)), io.StringIO()
        axes = figure.add_axes((0.135, 0.19, 0.835, 0.77))
        axes.set_xlabel(x_label, labelpad=2)
        axes.grid(axis="y")
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        yield axes, svg
        if share:
            axes.set_ylim(-0.005 * axes.get_ylim()[1], min(max(axes.get_ylim()[1], 0.05), 1.02))
            axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        elif axes.get_ylim()[1] >= 10_000:
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
        figure.savefig(
            svg, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )


def _mark(axes: Axes, steps: Sequence[int], colour: str) -> None:
    for step in steps:
        axes.axvline(step - 0.5, color=colour, linestyle=(0, (3, 3)), linewidth=0.9, gid=f"stage-switch-{step}")


def _span(axes: Axes, steps: tuple[int, int]) -> None:
    axes.set_xlim(steps[0] - 0.5, steps[1] + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _markup(svg: io.StringIO) -> Markup:
    text = svg.getvalue()
    return Markup(text[text.index("<svg") :])
