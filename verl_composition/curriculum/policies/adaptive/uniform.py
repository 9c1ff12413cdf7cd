"""Decides which draws are uniform ones, and estimates from their groups how well the model solves the whole bank."""

from collections import Counter, defaultdict, deque

import numpy as np

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.state import State

_ANY = ""  # Stands for the source of a draw that names none.
_DRAWS, _GROUPS, _PASS_RATES = range(3)


class UniformSample:
    """A trainer draws most from the sources that yield the fewest mixed groups, so a plain mean would follow those.

    Each source therefore has its own estimate, and these are weighed by the sources' shares of the bank's tails.
    """

    def __init__(self, pools: SeedPools, uniform_share: float) -> None:
        self._pools, self._uniform_share = pools, uniform_share
        self._shares = {name: tails / len(pools.tails) for name, tails in Counter(pools.source_of.values()).items()}
        self._due: dict[str, float] = {}
        """How many uniform draws each source is owed."""
        self._steps: deque[dict[str, list[float]]] = deque([{}], maxlen=tuned.UNIFORM_STEPS)
        """For each recent step and source: all its draws, its uniform groups, and the sum of their pass rates."""

    def takes(self, source: str | None, possible: bool) -> bool:
        """Count a draw, and say whether it is to be uniform. A source's first is, so that even step 1 has a figure."""
        name = source or _ANY
        self._sums(name)[_DRAWS] += 1
        due = self._due.get(name, 0) + self._uniform_share
        taken = possible and due > 1e-9
        self._due[name] = due - taken
        return taken

    def observe(self, tail: int, pass_rate: float) -> None:
        if tail in self._pools.source_of:
            sums = self._sums(self._pools.source_of[tail])
            sums[_GROUPS] += 1
            sums[_PASS_RATES] += pass_rate

    def end_step(self) -> dict[str, float]:
        metrics = self._metrics() if any(sums[_GROUPS] for sums in self._steps[-1].values()) else {}
        self._top_up()
        self._steps.append({})
        return metrics

    def state_dict(self) -> State:
        steps = [{name: list(sums) for name, sums in step.items()} for step in self._steps]
        return {"due": dict(self._due), "steps": steps}

    def load_state_dict(self, state: State) -> None:
        names = {_ANY, *self._shares}
        self._due = {name: float(due) for name, due in state["due"].items() if name in names}
        self._steps.clear()
        for step in state["steps"]:
            self._steps.append({name: list(map(float, sums)) for name, sums in step.items() if name in names})

    def _sums(self, name: str) -> list[float]:
        return self._steps[-1].setdefault(name, [0.0] * 3)

    def _top_up(self) -> None:
        """A source that is seldom drawn still gets its share of the uniform draws, and two in each window at least."""
        draws = {name: sums[_DRAWS] for name, sums in self._steps[-1].items()}
        total = sum(draws.values())
        for name in self._due.keys() - {_ANY} if self._uniform_share else ():
            wanted = max(self._uniform_share * self._shares[name] * total, 2 / tuned.UNIFORM_STEPS)
            missing = max(wanted - self._uniform_share * draws.get(name, 0), 0)
            self._due[name] = min(self._due[name] + missing, wanted)

    def _metrics(self) -> dict[str, float]:
        window: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
        for step in self._steps:
            for name, sums in step.items():
                window[name] += sums
        groups = {name: float(window[name][_GROUPS]) for name in sorted(window) if window[name][_GROUPS]}
        rates = {name: float(window[name][_PASS_RATES]) / count for name, count in groups.items()}
        metrics = {}
        for name in groups if len(self._shares) > 1 else ():
            if self._steps[-1].get(name, [0] * 3)[_GROUPS]:
                metrics[f"source/{name}/uniform_pass_rate"] = rates[name]
                metrics[f"source/{name}/uniform_groups"] = groups[name]
        # Draws that name no source are spread over the sources by their shares already.
        asked = {name: share for name, share in self._shares.items() if name in window and window[name][_DRAWS]}
        weights = {name: self._shares[name] for name in groups} if asked else groups
        if sum(weights.values()) >= tuned.UNIFORM_COVERAGE * sum(asked.values()):
            metrics["uniform_pass_rate"] = sum(weights[name] * rates[name] for name in rates) / sum(weights.values())
            metrics["uniform_groups"] = sum(groups.values())
        return metrics
