"""What the rollouts that reached each Seed answered, and whether they agree on something other than its label."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from verl_composition.curriculum import constants as tuned


@dataclass(slots=True)
class Account:
    """One Seed's groups. The sums of rollouts fade with each later group, since the policy changes."""

    groups: int = 0
    tried: float = 0.0
    right: float = 0.0
    rivals: dict[str, tuple[float, int]] = field(default_factory=dict)
    """The commonest wrong answers, each with its rollouts and the groups that they were in."""
    solved_unlinked: bool | None = None
    """Whether the label won the latest group in which no link led into the Seed. None before there is one."""

    def add(self, tried: int, right: int, answers: Mapping[str, int]) -> None:
        fade = tuned.FADE ** min(tried / tuned.GROUP, 1)
        self.tried, self.right = self.tried * fade + tried, self.right * fade + right
        rivals = {answer: (votes * fade, groups) for answer, (votes, groups) in self.rivals.items()}
        for answer, times in answers.items():
            votes, groups = rivals.get(answer, (0.0, 0))
            rivals[answer] = votes + times, groups + 1
        if len(rivals) > tuned.RIVALS:
            rivals = {answer: rivals[answer] for answer in sorted(rivals, key=_ranking(rivals))[: tuned.RIVALS]}
        self.rivals = rivals

    def leader(self) -> tuple[str | None, float, int]:
        """The commonest wrong answer, its rollouts and its groups."""
        if not self.rivals:
            return None, 0.0, 0
        answer = min(self.rivals, key=_ranking(self.rivals))
        return answer, *self.rivals[answer]

    def disputes_label(self, leeway: float = 1.0) -> bool:
        """With a `leeway` above 1 it takes less, so that a suspect near the bounds does not come and go."""
        _, votes, groups = self.leader()
        return groups >= tuned.AGREEING_GROUPS and votes * leeway >= self._needed(tuned.AGREEING_ROLLOUTS)

    def doubt(self) -> float:
        """The leader's share of the rollouts, if a few more groups like these would dispute the label. Otherwise 0."""
        votes = self.leader()[1]
        return votes / self.tried if votes >= self._needed(tuned.DOUBTING_ROLLOUTS) else 0.0

    def dump(self) -> list[Any]:
        rivals = {answer: list(counts) for answer, counts in self.rivals.items()}
        return [self.groups, self.tried, self.right, rivals, self.solved_unlinked]

    @classmethod
    def load(cls, fields: list[Any]) -> "Account":
        groups, tried, right, rivals, solved_unlinked = fields
        rivals = {str(answer): (float(votes), int(among)) for answer, (votes, among) in rivals.items()}
        return cls(int(groups), float(tried), float(right), rivals, solved_unlinked)

    def _needed(self, least: float) -> float:
        return max(least + tuned.AGREEING_PER_RIGHT * self.right, tuned.AGREEING_SHARE * self.tried)


def _ranking(rivals: Mapping[str, tuple[float, int]]) -> Callable[[str], tuple[float, str]]:
    return lambda answer: (-rivals[answer][0], answer)


class Habits:
    """Wrong answers that the policy gives to many Seeds alike, as a collapsed one does. They say nothing of a label."""

    def __init__(self) -> None:
        self._latest: OrderedDict[str, str] = OrderedDict()
        """The commonest wrong answer, or "", of each Seed that was seen of late."""
        self._seeds: Counter[str] = Counter()

    def __contains__(self, answer: str) -> bool:
        return self._seeds.get(answer, 0) >= max(tuned.HABIT_SEEDS, tuned.HABIT_SHARE * len(self._latest))

    def add(self, id_: str, answer: str) -> None:
        if id_ in self._latest or len(self._latest) >= tuned.HABIT_WINDOW:
            gone = self._latest.pop(id_) if id_ in self._latest else self._latest.popitem(last=False)[1]
            self._seeds[gone] -= 1
            if not self._seeds[gone]:
                del self._seeds[gone]
        self._latest[id_] = answer
        self._seeds[answer] += 1

    def dump(self) -> list[list[str]]:
        return list(map(list, self._latest.items()))
