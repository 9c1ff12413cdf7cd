"""The built-in reward: a verdict for each problem of a row, and the score that follows from them."""

from fractions import Fraction
from typing import Any

import orjson

from verl_composition.answers.boxes import after_thinking, final_answer
from verl_composition.answers.identity import vote_key
from verl_composition.chains.record import ChainRecord
from verl_composition.chains.wording import ANSWER
from verl_composition.errors import CompositionError
from verl_composition.reward.closing import closing_answers
from verl_composition.reward.comparison import Verdict, compare, is_copy
from verl_composition.reward.context import AnswerFormat, RowContext, context_of, readable_record
from verl_composition.reward.grade import PartGrade
from verl_composition.reward.links import LinkCounts, stated_values

RESULT_KEYS = ("score", "acc", "no_answer", "timeout", "links", "link_acc", "wrong_link")
_MAX_KEY_CHARS = 200
"""Vote keys are cut to this length, so that a huge box does not bloat the results and the logs."""
_NO_CONTEXT, _NO_LINKS = RowContext(), LinkCounts()


class Scorecard:
    """Reads one response to one row, and grades its earlier problems.

    The verdict on the final answer may come from another scorer, so the methods take it as `final`.
    """

    def __init__(self, response: str | None, extra_info: Any, partial_credit: float | None = None) -> None:
        self.record = record = readable_record(extra_info)
        self.context = context = context_of(extra_info) or _NO_CONTEXT
        if partial_credit is None:
            partial_credit = context.partial_credit or (record.partial_credit if record else 0.0)
        elif not 0 <= partial_credit <= 1:
            raise CompositionError(f"partial_credit must be from 0 to 1, got {partial_credit!r}.")
        self.partial_credit = partial_credit
        self.response = response = response or ""
        self.every_answer = record is not None and record.label == "all" and record.depth > 1
        self.timed_out = False
        self.links, stated = stated_values(response, record) if record else (_NO_LINKS, [])
        self.earlier: list[PartGrade]
        if record and self.every_answer:
            text = self.text_after_thinking() or ""
            *answers, self.last_box = closing_answers(text, record, self.tail_is_listed())
            self.earlier = [self.judge(one, record.parts[index].answer, index) for index, one in enumerate(answers)]
        else:
            self.last_box = final_answer(response, context.thinking_open)
            self.earlier = _verdicts_from_symbols(stated, record) if record else []

    def text_after_thinking(self) -> str | None:
        """What follows the thinking, or None if it never ends."""
        return after_thinking(self.response, self.context.thinking_open)

    def tail_is_listed(self) -> bool:
        """Whether the closing list has a line for the last problem too, as it does where the prompt asks for a box."""
        if not (self.record and self.every_answer):
            return False
        return AnswerFormat.BOX in self.context.asked or not (self.context.asked or self.record.own_format)

    def judge(self, answer: str | None, gold: object, index: int = -1) -> PartGrade:
        """Grade the answer to one problem. After a time-out nothing more is compared, to bound a response's cost."""
        verdict = None if answer is None or self.timed_out else compare(answer, gold)
        self.timed_out |= verdict is Verdict.TIMEOUT
        if answer and verdict is Verdict.RIGHT and self.is_copy(answer, gold, index):
            return PartGrade(False)  # It gets no vote, since it would count as one for the gold.
        return PartGrade(None if verdict is None or self.timed_out else verdict is Verdict.RIGHT, answer)

    def is_copy(self, answer: str, gold: object, index: int = -1) -> bool:
        """Whether a right answer to the problem at `index` only repeats what that problem shows."""
        question = self.context.question
        if not self.record:
            return is_copy(answer, gold, question)
        part = self.record.parts[index]
        # Rows of earlier releases do not record what a problem shows, so it is read from the prompt.
        return self.record.label != "bound" and is_copy(answer, gold, question and part.problem(question), part.shown)

    def earlier_are_right(self) -> bool:
        """True also if the row does not ask for the earlier answers."""
        return not self.every_answer or all(part.right for part in self.earlier)

    def credit(self, final: PartGrade) -> float:
        """The partial credit for the problems that are right and depend only on right ones."""
        if not (self.partial_credit and self.record and self.every_answer):
            return 0.0
        counts: list[bool] = []
        for part, verdict in zip(self.record.parts, self._verdicts(final), strict=True):
            counts.append(bool(verdict.right) and all(counts[at] for site in part.sites for at in site.sources))
        return self.partial_credit * sum(counts) / len(counts)

    def result(self, final: PartGrade) -> dict[str, float]:
        right = bool(final.right) and self.earlier_are_right()
        slipped = any(part.right is False for part in self.earlier) if self.every_answer else self.links.wrong > 0
        return {
            "score": 1.0 if right else self.credit(final),
            "acc": float(right),
            "no_answer": float(final.right is None and final.answer is None),
            "timeout": float(self.timed_out),
            "links": float(self.links.total),
            "link_acc": self.links.right / self.links.total if self.links.total else 0.0,
            "wrong_link": float(bool(final.right) and slipped),
        }

    def parts_json(self, final: PartGrade) -> str:
        """For each problem `[right, vote key of a wrong answer]`, as JSON. Empty for a row that is not a chain."""
        if not self.record:
            return ""
        verdicts = self._verdicts(final)
        return orjson.dumps(
            [(one.right, _vote_key(one) or None if one.right is False else None) for one in verdicts]
        ).decode()

    def full_result(self, final: PartGrade) -> dict[str, Any]:
        """`result`, with `pred` for verl's majority vote and `parts` for the curriculum."""
        pred = " | ".join(map(_vote_key, [*self.earlier, final] if self.every_answer else [final]))
        return {**self.result(final), "pred": pred, "parts": self.parts_json(final)}

    def _verdicts(self, final: PartGrade) -> list[PartGrade]:
        # The final answer of a bound row combines the answers of all its problems, so it belongs to none of them.
        return self.earlier if self.record and self.record.label == "bound" else [*self.earlier, final]


def _verdicts_from_symbols(stated: list[Fraction | None], record: ChainRecord) -> list[PartGrade]:
    """Judge each earlier problem by the value that the response states for its head."""
    verdicts = []
    for value, part in zip(stated, record.parts, strict=True):
        if value is None or part.head is None:
            verdicts.append(PartGrade())
        else:
            verdicts.append(PartGrade(value == part.head.value, str(value) if part.head.definition == ANSWER else None))
    return verdicts if record.label == "bound" else verdicts[:-1]


def _vote_key(verdict: PartGrade) -> str:
    # A lone surrogate, which a tokenizer can produce, cannot be written as JSON.
    return vote_key(verdict.answer)[:_MAX_KEY_CHARS].encode(errors="replace").decode() if verdict.answer else ""


def compute_score(
    data_source: Any, solution_str: str, ground_truth: Any, extra_info: Any = None, **kwargs: Any
) -> dict[str, float]:
    """Grade one response. The result has every key of `RESULT_KEYS`, each a float. docs/reward.md describes them.

    The keyword `partial_credit` replaces the row's own share. Other keywords are ignored.
    Raises RuntimeError only if no worker process can start, since every later score would be suspect.
    """
    card = Scorecard(solution_str, extra_info, kwargs.get("partial_credit"))
    return card.result(card.judge(card.last_box, ground_truth))
