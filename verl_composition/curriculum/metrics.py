"""Turns the outcomes of one step's groups, before any filter, into metrics. It needs no bank."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.curriculum.state import State, reading
from verl_composition.formats import Format

_OUTCOMES = ("solve_all", "solve_none", "mixed")


class GroupTally:
    """Sums the outcomes by depth. Each of `depths` is logged with a share of 0 in a step that has no such group."""

    def __init__(self, depths: Iterable[int] = ()) -> None:
        self._depths = set(depths)
        self._sums: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, outcome: GroupOutcome, depth: int | None = None) -> None:
        """Count a group. One of unknown depth counts only in the overall figures."""
        if not outcome.total:
            return
        sums = self._sums[depth or 0]
        sums["groups"] += 1
        sums["mixed" if outcome.mixed else "solve_all" if outcome.correct else "solve_none"] += 1
        sums["pass_rate"] += outcome.pass_rate
        sums["rollouts"] += outcome.total
        sums["tokens"] += outcome.tokens
        sums["cut_off"] += outcome.cut_off
        sums["timeout"] += outcome.timeouts
        if outcome.mixed and outcome.correct == outcome.judged:
            sums["mixed_by_noise"] += 1
        if outcome.parts and len(outcome.parts) > 1:
            for position, part in enumerate(outcome.parts, 1):
                sums[f"tried {position}"] += part["tried"]
                sums[f"right {position}"] += part["right"]
            if outcome.lucky is not None:
                sums["lucky"] += outcome.lucky
                # A rollout that is silent about an earlier problem may have had it right or wrong.
                earlier = outcome.parts[:-1]
                wrong = sum(part["tried"] - part["right"] for part in earlier)
                known = min(wrong + min(part["right"] for part in earlier), outcome.total)
                sums["with verdicts"] += max(known, outcome.lucky)

    def end_step(self, kept: int | None = None) -> dict[str, float]:
        """The metrics since the last call. `kept` is how many groups were trained on; by default, the mixed ones."""
        overall: Counter[str] = Counter()
        for sums in self._sums.values():
            overall.update(sums)
        groups = overall["groups"]
        metrics = {"groups": float(groups)}
        if groups:
            metrics |= {name: overall[name] / groups for name in (*_OUTCOMES, "pass_rate", "mixed_by_noise")}
            metrics |= {name: overall[name] / overall["rollouts"] for name in ("cut_off", "timeout")}
            metrics |= self._by_depth(groups) | _by_position(overall)
        if kept := overall["mixed"] if kept is None else kept:
            metrics |= {
                f"{name}_per_kept_group": overall[name] / kept for name in ("rollouts", "tokens") if overall[name]
            }
        self._sums.clear()
        return metrics

    def state_dict(self) -> State:
        sums = {str(depth): dict(sums) for depth, sums in self._sums.items()}
        return {"version": Format.GROUP_TALLY.version, "sums": sums}

    def load_state_dict(self, state: State) -> None:
        with reading(state, Format.GROUP_TALLY, "the tally"):
            self._sums.clear()
            for depth, sums in state["sums"].items():
                self._sums[int(depth)].update(sums)

    def _by_depth(self, groups: float) -> dict[str, float]:
        known = {depth: sums for depth, sums in sorted(self._sums.items()) if depth}
        metrics = {f"depth_{depth}/share": 0.0 for depth in sorted(self._depths)}
        for depth, sums in known.items():
            metrics[f"depth_{depth}/share"] = sums["groups"] / groups
            metrics |= {f"depth_{depth}/{name}": sums[name] / sums["groups"] for name in _OUTCOMES}
            metrics[f"depth_{depth}/cut_off"] = sums["cut_off"] / sums["rollouts"]
        if known:
            counts = {depth: sums["groups"] for depth, sums in known.items()}
            metrics["mean_depth"] = sum(depth * count for depth, count in counts.items()) / sum(counts.values())
        return metrics


def _by_position(sums: Counter[str]) -> dict[str, float]:
    ratios = {f"position_{n}/acc": (f"right {n}", f"tried {n}") for n in range(1, MAX_DEPTH + 1)}
    ratios["right_after_wrong"] = ("lucky", "with verdicts")
    return {name: sums[some] / sums[whole] for name, (some, whole) in ratios.items() if sums[whole]}
