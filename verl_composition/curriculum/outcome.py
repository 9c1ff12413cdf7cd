"""What the rollouts of one prompt showed. It is built once from their grades, and passed on whole."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from verl_composition.chains.record import ChainRecord, record_of
from verl_composition.chains.types import Chain
from verl_composition.errors import CompositionError
from verl_composition.reward.grade import Grade

PartCounts = Mapping[str, Any]
"""The counts for one problem of a chain, such as `{"tried": 8, "right": 5, "answers": {"41": 3}}`.

`tried` counts the rollouts that answered the problem and solved every problem that it depends on. `right` counts those
of them that were right, and `answers` says how often each wrong answer was given.
"""

_MAX_ANSWER_CHARS = 200  # A longer wrong answer is cut, to keep the saved state small.


@dataclass(frozen=True)
class GroupOutcome:
    """Counts of the rollouts of one group. Rollouts that failed to run are in none of them."""

    correct: int
    total: int
    cut_off: int = 0
    """Wrong rollouts that reached the length limit."""
    tokens: int = 0
    """The tokens of all responses together."""
    timeouts: int = 0
    """Wrong rollouts that were not cut off, and on which the grader ran out of time."""
    parts: Sequence[PartCounts] | None = None
    """The counts for each problem of a chain. None unless the reward gave a verdict on each problem."""
    lucky: int | None = None
    """Rollouts whose final answer is right although an earlier problem is wrong. None if that is not known."""
    wrong_answers: Mapping[str, int] = field(default_factory=dict)
    """How often each wrong final answer was given, if the reward names the answers."""
    partly_paid: bool = False
    """The group is not mixed, but partial credit or a fractional score pays some rollouts more than others."""

    @classmethod
    def from_grades(
        cls, grades: Sequence[Grade], chain: Chain | ChainRecord | str | None = None, partial_credit: float = 0.0
    ) -> "GroupOutcome":
        """Count the grades of one prompt's rollouts. `chain` is the prompt's Chain or `chain.record`, if it has one.

        Give `partial_credit` if the run sets it. A share that the chain itself carries is read from the chain.
        """
        record = chain.record if isinstance(chain, Chain) else chain
        record = record_of({"chain": record}) if isinstance(record, str) else record
        wrong = [grade for grade in grades if not grade.correct]
        finished = [grade for grade in wrong if not grade.cut_off]
        parts, lucky = _count_parts(grades, record) if record else (None, 0)
        pays_parts = record is not None and bool(partial_credit or record.partial_credit)
        return cls(
            correct=len(grades) - len(wrong),
            total=len(grades),
            cut_off=len(wrong) - len(finished),
            tokens=sum(grade.tokens for grade in grades),
            timeouts=sum(grade.timed_out for grade in finished),
            parts=parts,
            lucky=lucky,
            wrong_answers=Counter(grade.vote for grade in finished if grade.vote is not None),
            partly_paid=pays_parts and len(wrong) == len(grades) and len({grade.score for grade in grades}) > 1,
        )

    @property
    def mixed(self) -> bool:
        """Whether some rollouts are correct and some are not."""
        return 0 < self.correct < self.total

    @property
    def pass_rate(self) -> float:
        return self.correct / self.total

    @property
    def judged(self) -> int:
        """The rollouts that say something about the problems, because they were neither cut off nor timed out."""
        return self.total - self.cut_off - self.timeouts

    def checked(self, depth: int, infer_lucky: bool = False) -> "GroupOutcome":
        """The outcome of a chain of this depth with plain, consistent counts. Raises if a count is impossible."""
        correct, total = _count("correct", self.correct), _count("total", self.total)
        if correct > total:
            raise CompositionError(f"observe: correct ({correct}) exceeds total ({total}). Both count rollouts.")
        cut_off = min(_count("cut_off", self.cut_off), total - correct)
        timeouts = min(_count("timeouts", self.timeouts), total - correct - cut_off)
        parts = None if self.parts is None else _checked_parts(self.parts, depth, total)
        lucky = None if self.lucky is None else min(_count("lucky", self.lucky), total)
        if lucky is None and parts and infer_lucky:
            lucky = _least_lucky(parts, correct, total)
        tokens = _count("tokens", self.tokens)
        return GroupOutcome(
            correct, total, cut_off, tokens, timeouts, parts, lucky, self.wrong_answers, self.partly_paid
        )


def _count_parts(grades: Sequence[Grade], record: ChainRecord) -> tuple[list[PartCounts] | None, int]:
    """The counts for each problem, and the number of lucky rollouts."""
    judged = [grade for grade in grades if not grade.cut_off and not grade.timed_out]
    rollouts = [grade.parts for grade in judged if len(grade.parts) == record.depth]
    if not rollouts:
        return None, 0
    parts: list[PartCounts] = []
    for position in range(record.depth):
        needs = record.needs(position)
        reached = [rollout[position] for rollout in rollouts if all(rollout[need].right for need in needs)]
        tried = [part for part in reached if part.right is not None]
        wrong = [part.answer for part in tried if not part.right]
        parts.append({"tried": len(tried), "right": len(tried) - len(wrong), "answers": Counter(filter(None, wrong))})
    lucky = sum(bool(tail.right) and any(part.right is False for part in earlier) for *earlier, tail in rollouts)
    return parts, lucky


def _least_lucky(parts: Sequence[PartCounts], correct: int, total: int) -> int:
    """How many correct rollouts must have had an earlier problem wrong, judging by the counts alone."""
    *earlier, tail = parts
    wrong = sum(part["tried"] - part["right"] for part in earlier)
    silent = max(total - tail["tried"] - wrong, 0)
    return max(correct - tail["right"] - silent, 0)


def _count(name: str, value: Any) -> int:
    """Trainers sum rewards, so 5.0 and numpy's numbers are accepted. 0.625 is a mean that was given by mistake."""
    try:
        if value >= 0 and value == int(value):
            return int(value)
    except (OverflowError, TypeError, ValueError):
        pass
    raise CompositionError(f"observe: {name} must be a count, whole and not negative, got {value!r}.")


def _checked_parts(parts: Sequence[PartCounts], depth: int, total: int) -> list[PartCounts]:
    if isinstance(parts, str) or not isinstance(parts, Sequence) or len(parts) != depth:
        raise CompositionError(
            f"observe: parts must be a list of {depth}, one for each of chain.seed_ids, got {parts!r:.200}."
        )
    return [_checked_part(part, f"parts[{position}]", total) for position, part in enumerate(parts)]


def _checked_part(part: PartCounts, name: str, total: int) -> PartCounts:
    if not isinstance(part, Mapping) or not isinstance(answers := part.get("answers") or {}, Mapping):
        example = {"tried": 8, "right": 5, "answers": {"41": 3}}
        raise CompositionError(f"observe: {name} must be like {example}, got {part!r:.200}.")
    tried, right = (_count(f"{name}[{key!r}]", part.get(key)) for key in ("tried", "right"))
    if not right <= tried <= total:
        raise CompositionError(f"observe: {name} needs right ({right}) <= tried ({tried}) <= total ({total}).")
    wrong: dict[str, int] = {}
    for key, times in answers.items():
        # JSON cannot hold a lone surrogate, so it is replaced.
        text = "" if key is None else str(key)[:_MAX_ANSWER_CHARS].strip().encode(errors="replace").decode()
        wrong[text] = wrong.get(text, 0) + _count(f"{name}['answers'][{key!r}]", times)
    if (given := sum(wrong.values())) > tried - right:
        raise CompositionError(f"observe: {name} counts {given} wrong answers, but only {tried - right} were wrong.")
    return {"tried": tried, "right": right, "answers": {text: n for text, n in wrong.items() if text and n}}
