"""The experiment in one picture. Lines and dots are means over random seeds, and bars are 95% intervals."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from benchmarks.miniature.summary import Result, Runs, held_out, interval, thrown_away

_COLOURS = [colormaps["Paired"](index) for index in range(12)]
_DOTS = {
    "Hard plain problems": held_out("hard"),
    "Chains": held_out("chains"),
    "Tokens thrown away": thrown_away,
}


def plot(runs: Runs, start: Result, path: Path) -> None:
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    *panels, curves = figure.subplots(1, 4, width_ratios=(3, 3, 3, 4))
    for row, (results, colour) in enumerate(zip(runs.values(), _COLOURS, strict=False)):
        for axes, measure in zip(panels, _DOTS.values(), strict=True):
            mean, half = interval([100 * measure(run) for run in results])
            axes.errorbar(mean, row, xerr=half, color=colour, fmt="o")
        tokens = np.mean([np.cumsum([period.get("tokens", 0) for period in run["periods"]]) for run in results], 0)
        hard = np.mean([[period["hard"] for period in run["periods"]] for run in results], 0)
        curves.plot(tokens / 1000, 100 * hard, color=colour, marker=".")
    for axes, title in zip(panels, _DOTS, strict=True):
        axes.set(title=title, xlabel="%", ylim=(len(runs) - 0.5, -0.5))
        axes.set_yticks(range(len(runs)), list(runs) if axes is panels[0] else [""] * len(runs))
        axes.grid(axis="y", alpha=0.3)
    title = f"Hard plain, from {start['held_out']['hard']:.0%} at the start"
    curves.set(title=title, xlabel="thousand generated tokens", ylabel="%")
    for axes in (*panels, curves):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
