"""The answers that rollouts gave to each seed, and whether they agree on something other than its label."""

from collections import Counter, OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from verl_composition.curriculum import constants as tuned


@dataclass(slots=True)
class AnswerHistory:
    """The answers to one seed. Older rollouts count for less with each new group, because the model changes."""

    groups: int = 0
    tried: float = 0.0
    right: float = 0.0
    wrong_answers: dict[str, tuple[float, int]] = field(default_factory=dict)
    """The commonest wrong answers, each with the number of rollouts and of groups that gave it."""
    solved_unlinked: bool | None = None
    """Whether the label won the latest group in which no link led into the seed. None before there is one."""

    def add(self, tried: int, right: int, answers: Mapping[str, int]) -> None:
        fade = tuned.FADE ** min(tried / tuned.GROUP, 1)
        self.tried, self.right = self.tried * fade + tried, self.right * fade + right
        wrong_answers = {answer: (votes * fade, groups) for answer, (votes, groups) in self.wrong_answers.items()}
        for answer, times in answers.items():
            votes, groups = wrong_answers.get(answer, (0.0, 0))
            wrong_answers[answer] = votes + times, groups + 1
        if len(wrong_answers) > tuned.WRONG_ANSWERS_KEPT:
            wrong_answers = dict(sorted(wrong_answers.items(), key=_rank)[: tuned.WRONG_ANSWERS_KEPT])
        self.wrong_answers = wrong_answers

    def commonest_wrong(self) -> tuple[str | None, float, int]:
        """The commonest wrong answer, its rollouts and its groups."""
        answer, counts = min(self.wrong_answers.items(), key=_rank, default=(None, (0.0, 0)))
        return answer, *counts

    def disputes_label(self, share: float, leeway: float = 1.0) -> bool:
        """`share` of the rollouts must agree. A `leeway` above 1 keeps a borderline suspect from coming and going."""
        _, votes, groups = self.commonest_wrong()
        return groups >= tuned.AGREEING_GROUPS and votes * leeway >= self._needed(tuned.AGREEING_ROLLOUTS, share)

    def doubt(self, share: float) -> float:
        """The commonest wrong answer's share, if a few more such groups would dispute the label. Otherwise 0."""
        votes = self.commonest_wrong()[1]
        share /= tuned.LEEWAY if self.tried < tuned.FEW_ROLLOUTS else 1
        return votes / self.tried if votes >= self._needed(tuned.DOUBTING_ROLLOUTS, share) else 0.0

    def dump(self) -> list[Any]:
        wrong_answers = {answer: list(counts) for answer, counts in self.wrong_answers.items()}
        return [self.groups, self.tried, self.right, wrong_answers, self.solved_unlinked]

    @classmethod
    def load(cls, fields: list[Any]) -> "AnswerHistory":
        groups, tried, right, wrong_answers, solved_unlinked = fields
        wrong_answers = {str(answer): (float(votes), int(among)) for answer, (votes, among) in wrong_answers.items()}
        return cls(int(groups), float(tried), float(right), wrong_answers, solved_unlinked)

    def _needed(self, least: float, share: float) -> float:
        return max(least + tuned.AGREEING_PER_RIGHT * share * self.right, share * self.tried)


def _rank(item: tuple[Any, tuple[float, int]]) -> tuple[float, str]:
    answer, (votes, _) = item
    return -votes, answer


class SourceNorms:
    """How the model answers the seeds of one source, which decides how much agreement on a wrong answer is unusual.

    Where it solves nearly every seed, any repeated wrong answer stands out. On a hard source it repeats its own
    mistakes, so the rollouts must agree about as much as they do on the source's average seed, right or wrong.
    """

    def __init__(self) -> None:
        # Whole numbers, so that the sums do not depend on the order of the seeds, and a resume is exact.
        self._seeds = self._unsolved = self._agreement_per_mille = 0

    def count(self, history: AnswerHistory, times: int = 1) -> None:
        """Add a seed's answers, or take them out again with `times` -1."""
        if history.tried:
            self._seeds += times
            self._unsolved += times * (2 * history.right < history.tried)
            most = max(history.right, max(history.wrong_answers.values(), default=(0, 0))[0])
            self._agreement_per_mille += times * int(1000 * most / history.tried)

    def needed_share(self) -> float:
        easy, hard = tuned.HARD_SOURCE
        hardness = min(max((self._unsolved / self._seeds - easy) / (hard - easy), 0), 1)
        usual = self._agreement_per_mille / 1000 / self._seeds - tuned.BELOW_USUAL
        return tuned.AGREEING_SHARE + hardness * max(usual - tuned.AGREEING_SHARE, 0)


class StockAnswers:
    """Wrong answers that the model gives to many seeds, as after a collapse. They are no evidence against a label."""

    def __init__(self) -> None:
        self._latest: OrderedDict[str, str] = OrderedDict()
        """The commonest wrong answer, or "", of each recently seen seed."""
        self._seeds: Counter[str] = Counter()

    def __contains__(self, answer: str) -> bool:
        return self._seeds.get(answer, 0) >= max(tuned.STOCK_SEEDS, tuned.STOCK_SHARE * len(self._latest))

    def add(self, id_: str, answer: str) -> None:
        if id_ in self._latest or len(self._latest) >= tuned.STOCK_WINDOW:
            gone = self._latest.pop(id_) if id_ in self._latest else self._latest.popitem(last=False)[1]
            self._seeds[gone] -= 1
            if not self._seeds[gone]:
                del self._seeds[gone]
        self._latest[id_] = answer
        self._seeds[answer] += 1

    def dump(self) -> list[list[str]]:
        return list(map(list, self._latest.items()))
