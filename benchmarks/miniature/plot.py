"""The experiment in one picture. Lines and dots are means over random seeds; bands and bars span the seeds."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.miniature.protocol import CHAIN_DEPTHS
from benchmarks.miniature.summary import Result, Runs, thrown_away

_COLOURS = ("#7f7f7f", "#56b4e9", "#e69f00", "#009e73", "#d55e00", "#0072b2", "#cc79a7")
_SMOOTHING = 5


def plot(runs: Runs, start: Result, path: Path) -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    mixed, waste, accuracy = figure.subplots(1, 3, width_ratios=(4, 3, 4))
    depths = np.array([1, *CHAIN_DEPTHS])
    before = np.array([start["held_out"][f"depth_{depth}"] for depth in depths])
    for number, ((arm, results), colour) in enumerate(zip(runs.items(), _COLOURS, strict=True)):
        updates = results[0]["budget"]["updates"]
        window = min(_SMOOTHING, updates)
        shares = [[100 * step["mixed"] for step in run["steps"][:updates]] for run in results]
        smooth = np.array([np.convolve(share, np.ones(window) / window, "valid") for share in shares])
        steps = np.arange(window, updates + 1)
        mixed.plot(steps, smooth.mean(0), color=colour, label=arm)
        mixed.fill_between(steps, smooth.min(0), smooth.max(0), color=colour, alpha=0.15, linewidth=0)

        wasted = np.array([[100 * thrown_away(run)] for run in results])
        waste.barh([arm], wasted.mean(0), xerr=_span(wasted), color=colour)

        after = np.array([[run["equal_tokens"][f"depth_{depth}"] for depth in depths] for run in results])
        gains = 100 * (after - before)
        accuracy.errorbar(depths + (number - 3) * 0.09, gains.mean(0), _span(gains), color=colour, fmt="o")

    mixed.set(title="Mixed groups", xlabel="update", ylabel=f"% of groups, mean of {_SMOOTHING} updates", ylim=(0, 100))
    waste.set(title="Generated tokens thrown away", xlabel="%", xlim=(0, 100))
    waste.invert_yaxis()
    accuracy.set(title="Held-out accuracy for equal tokens", ylabel="points gained on the warm start")
    accuracy.set_xticks(depths, ["plain", *map(str, depths[1:-1]), f"{depths[-1]}, never trained"])
    accuracy.set_xlabel("depth")
    accuracy.axhline(0, color="black", linewidth=0.6)
    for axes in (mixed, waste, accuracy):
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*mixed.get_legend_handles_labels(), loc="outside lower center", ncols=len(runs), frameon=False)
    figure.savefig(path, dpi=110)


def _span(values: np.ndarray) -> np.ndarray:
    return np.abs([values.min(0), values.max(0)] - values.mean(0))
