"""Lets another scorer, verl's or a user's, grade the final answer, while we grade the earlier problems."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from verl_composition.answers.boxes import last_box
from verl_composition.reward.context import AnswerFormat
from verl_composition.reward.score import Grading, PartVerdict

Scorer = Callable[..., Any]
"""Takes `data_source`, `solution_str`, `ground_truth` and `extra_info` by name, and returns a number or a dict."""


class Correctness(NamedTuple):
    """`composition.correct_metric` and `composition.correct_above`."""

    metric: str = "auto"
    above: float = 0.5

    def is_correct(self, result: Mapping[str, Any]) -> bool:
        return self.of(result)

    def of(self, result: Mapping[str, Any]) -> bool:
        values = (as_number(result.get(key)) for key in (self.metric, "acc", "score"))
        return next((value > self.above for value in values if value is not None), False)


def as_number(value: Any) -> float | None:
    """A finite Python, numpy or torch scalar as a float, and None for anything else."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    return float(value) if isinstance(value, Real) and math.isfinite(value) else None


def as_result(returned: Any) -> dict[str, Any]:
    """As in verl, a bare number is both the score and the accuracy."""
    result = returned if isinstance(returned, dict) else {"score": returned}
    return {"acc": result.get("score"), **result}


def with_their_verdict(
    grading: Grading, score: Callable[[str], Any], correctness: Any
) -> tuple[dict[str, Any], PartVerdict]:
    """The result, on the scorer's own scale and with its own keys, and its verdict on the final answer.

    Where it would pay for unfinished thinking or after a wrong answer, the result is what it gives an empty response.
    """
    response, text = grading.response, grading.text()
    if text and grading.lists_tail() and last_box(text) != grading.last_box:
        # Their scorer reads the last box, which here is another problem's, or one of several alternatives.
        response += "\n" + AnswerFormat.BOX.write(grading.last_box or "")
    result = as_result(score(response))
    right = correctness.is_correct(result)
    final = PartVerdict() if text is None else _final(grading, text, right)
    paid = right and text is not None and grading.earlier_are_right()
    if right and not paid:
        result = as_result(score(""))
        if correctness.is_correct(result):  # it pays anything
            result |= {key: 0.0 for key in (correctness.metric, "acc", "score") if key in result}
    elif text is None and as_number(result.get("score")) is not None:
        # Part marks are withheld too. A penalty for length stays, or thinking without end would escape it.
        result = min(result, as_result(score("")), key=lambda one: as_number(one.get("score")) or 0.0)
    if not paid and (low := as_number(result.get("score"))) is not None:
        result["score"] = low + grading.credit(final) * max(1 - low, 0)
    return result, final


def _final(grading: Grading, text: str, right: bool) -> PartVerdict:
    asked = grading.context.asked
    read = (grading.last_box if form is AnswerFormat.BOX else form.read(text) for form in asked or AnswerFormat)
    answer = next(filter(None, read), None)
    # Where we know the format and find nothing in it, the response has said nothing.
    return PartVerdict(None if asked and not (right or answer) else right, answer)
