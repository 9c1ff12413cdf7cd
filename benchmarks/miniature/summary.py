"""The tables of the experiment."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, stdev
from typing import Any

from benchmarks.miniature.protocol import ACCURACY_MARGIN, CHAIN_DEPTHS, SHARE_MARGIN

Result = dict[str, Any]
Runs = dict[str, list[Result]]
"""For each arm, its runs in the order of their random seeds."""
Measure = Callable[[Result], float]


def total(run: Result, name: str) -> float:
    """The sum of a count over the updates that every arm makes."""
    return sum(step[name] for step in run["steps"][: run["budget"]["updates"]])


def share_of_groups(name: str) -> Measure:
    def measure(run: Result) -> float:
        steps = run["steps"][: run["budget"]["updates"]]
        return sum(step[name] * step["groups"] for step in steps) / total(run, "groups")

    return measure


def thrown_away(run: Result) -> float:
    return 1 - total(run, "kept_tokens") / total(run, "tokens")


def held_out(mark: str, name: str) -> Measure:
    return lambda run: run[mark][name]


def spread(values: Sequence[float], scale: float = 100, digits: int = 1) -> str:
    """The mean and, of several values, their standard deviation."""
    mean = f"{scale * fmean(values):.{digits}f}"
    return f"{mean} ± {scale * stdev(values):.{digits}f}" if len(values) > 1 else mean


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def sampling_table(runs: Runs) -> str:
    columns: dict[str, tuple[Measure, float, int]] = {
        "mixed %": (share_of_groups("mixed"), 100, 1),
        "all right %": (share_of_groups("solve_all"), 100, 1),
        "mean depth": (share_of_groups("mean_depth"), 1, 2),
        "tokens a kept group": (lambda run: total(run, "tokens") / total(run, "kept_groups"), 1, 0),
        "tokens thrown away %": (thrown_away, 100, 1),
        "right after a wrong link %": (lambda run: total(run, "right_after_wrong_link") / total(run, "right"), 100, 1),
    }
    return _table(runs, columns)


def accuracy_table(runs: Runs, start: Result, mark: str) -> str:
    names = {"plain": "depth_1", **{f"depth {depth}": f"depth_{depth}" for depth in CHAIN_DEPTHS}}
    names |= {"chains": "chains", "right after a wrong link": "wrong_link"}
    columns = {f"{title} %": (held_out(mark, name), 100.0, 1) for title, name in names.items()}
    if mark == "equal_tokens":
        columns["updates"] = (held_out(mark, "updates"), 1, 0)
    else:
        columns["thousand tokens"] = (held_out(mark, "tokens"), 0.001, 0)
    return _table({"warm start": [{mark: {**start["held_out"], "updates": 0, "tokens": 0}}], **runs}, columns)


def compare(ours: Sequence[float], theirs: Sequence[float], margin: float) -> str:
    """A difference counts if the means are `margin` apart and every random seed agrees on its sign."""
    differences = [one - other for one, other in zip(ours, theirs, strict=True)]
    if fmean(differences) >= margin and min(differences) > 0:
        return "higher"
    return "lower" if fmean(differences) <= -margin and max(differences) < 0 else "no difference"


def differences_table(runs: Runs) -> str:
    chains, plain = held_out("equal_tokens", "chains"), held_out("equal_tokens", "depth_1")
    measures = ((thrown_away, SHARE_MARGIN), (chains, ACCURACY_MARGIN), (plain, ACCURACY_MARGIN))
    rows = [
        [arm, *(compare([*map(of, runs["adaptive"])], [*map(of, runs[arm])], margin) for of, margin in measures)]
        for arm in runs
        if arm != "adaptive"
    ]
    return markdown(["`adaptive` against", "tokens thrown away", "held-out chains", "held-out plain"], rows)


def _table(runs: Runs, columns: dict[str, tuple[Measure, float, int]]) -> str:
    rows = [
        [
            arm,
            *(spread([measure(run) for run in results], scale, digits) for measure, scale, digits in columns.values()),
        ]
        for arm, results in runs.items()
    ]
    return markdown(["arm", *columns], rows)
