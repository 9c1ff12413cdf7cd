"""The tables of the experiment."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from benchmarks.miniature.protocol import ACCURACY_MARGIN, SHARE_MARGIN

Result = dict[str, Any]
Runs = dict[str, list[Result]]
"""For each arm, its runs in the order of their random seeds."""
Measure = Callable[[Result], float]

# Student's t for a 95% interval, by the number of runs.
_T = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776}


def held_out(name: str) -> Measure:
    return lambda run: run["held_out"][name]


def total(run: Result, name: str) -> float:
    return sum(period.get(name, 0) for period in run["periods"])


def ratio(count: str, of: str) -> Measure:
    """The ratio of two counts over the whole run, or NaN if the second is 0."""
    return lambda run: total(run, count) / (total(run, of) or math.nan)


def thrown_away(run: Result) -> float:
    return 1 - ratio("kept_tokens", "tokens")(run)


def interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval."""
    return fmean(values), _T[len(values)] * stdev(values) / math.sqrt(len(values))


def counts(differences: Sequence[float], margin: float) -> bool:
    """A difference counts if its mean reaches `margin` and its interval leaves out 0."""
    mean, half = interval(differences)
    return abs(mean) >= margin and abs(mean) > half


def read(file: Path) -> tuple[Runs, Result]:
    """The runs in a results.jsonl, and its warm start."""
    start, *results = map(json.loads, file.read_text().splitlines())
    runs: Runs = {}
    for result in results:
        runs.setdefault(result["arm"], []).append(result)
    return runs, start


def tables(runs: Runs, start: Result) -> dict[str, str]:
    made = {
        "Accuracy": _accuracy(runs, start),
        "Skipping and memorising": _shortcuts(runs, start),
        "Waste": _waste(runs),
    }
    # The others are compared with the arm that is nearest to the product's default.
    ours = next((arm for arm in ("adaptive-fresh", "all-answers", "adaptive") if arm in runs), "")
    return made | ({"Differences": _differences(runs, ours)} if ours else {})


def _accuracy(runs: Runs, start: Result) -> str:
    names = {"hard plain": "hard", "short plain": "short", "chains": "chains", "chains, every answer": "all_answers"}
    return _table({"warm start": [start], **runs}, {f"{title} %": held_out(name) for title, name in names.items()})


def _shortcuts(runs: Runs, start: Result) -> str:
    columns = {
        "skips where it can %": held_out("skips_where_it_can"),
        "skips where it cannot %": held_out("skips_where_it_cannot"),
        "paid for a shortcut %": ratio("shortcuts", "right_chains"),
        "training seeds right %": held_out("seeds"),
        "gives a wrong label %": held_out("wrong_labels"),
    }
    return _table({"warm start": [{**start, "periods": []}], **runs}, columns)


def _waste(runs: Runs) -> str:
    columns = {
        "tokens thrown away %": thrown_away,
        "mixed groups %": ratio("mixed", "groups"),
        "mean depth": ratio("problems", "groups"),
        "tokens a kept group": ratio("tokens", "kept_groups"),
        "updates": lambda run: total(run, "updates"),
    }
    return _table(runs, columns)


def _differences(runs: Runs, ours: str) -> str:
    """Differences in percentage points, paired by random seed. Those that count are in bold."""
    columns = {
        "hard plain": (held_out("hard"), ACCURACY_MARGIN),
        "chains": (held_out("chains"), ACCURACY_MARGIN),
        "chains, every answer": (held_out("all_answers"), ACCURACY_MARGIN),
        "tokens thrown away": (thrown_away, SHARE_MARGIN),
    }

    def cell(arm: str, measure: Measure, margin: float) -> str:
        differences = [measure(one) - measure(other) for one, other in zip(runs[ours], runs[arm], strict=True)]
        text = _shown(differences, 100, sign="+")
        return f"**{text}**" if counts(differences, margin) else text

    rows = [[f"`{arm}`", *(cell(arm, *column) for column in columns.values())] for arm in runs if arm != ours]
    return _markdown([f"`{ours}` less", *columns], rows)


def _table(runs: Runs, columns: dict[str, Measure]) -> str:
    rows = [
        [
            arm if " " in arm else f"`{arm}`",
            *(_shown([*map(measure, results)], 100 if "%" in title else 1) for title, measure in columns.items()),
        ]
        for arm, results in runs.items()
    ]
    return _markdown(["arm", *columns], rows)


def _shown(values: Sequence[float], scale: float, sign: str = "") -> str:
    values = [scale * value for value in values if not math.isnan(value)]
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else "–"
    mean, half = interval(values)
    digits = 0 if scale == 1 and mean > 20 else 1
    return f"{mean:{sign}.{digits}f} ± {half:.{digits}f}"


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
