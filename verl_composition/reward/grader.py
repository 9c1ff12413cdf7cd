"""The Grader, which training, `probe`, `eval` and `forecast` share."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from verl_composition.answers.boxes import last_box, without_thoughts
from verl_composition.answers.identity import vote_key
from verl_composition.chains.rows import to_row
from verl_composition.chains.types import Chain
from verl_composition.errors import CompositionError
from verl_composition.reward.context import AnswerFormat, context_of, with_context, without_context
from verl_composition.reward.grade import DEFAULT_RULE, CorrectnessRule, Grade, PartGrade, finite_score
from verl_composition.reward.routing import (
    CODE_SOURCES,
    built_in_scale,
    format_read_by_verl,
    goes_to_verl,
    require_gradable,
    safe_verl_scorer,
)
from verl_composition.reward.scale import UNKNOWN, Scale
from verl_composition.reward.score import Scorecard

BUILT_IN_REWARDS = ("auto", "boxed")

Scorer = Callable[..., Any]
"""A reward function as verl calls it: with `data_source`, `solution_str`, `ground_truth` and `extra_info` by name."""


@dataclass(frozen=True)
class Grader:
    """Grades responses to rows, from any thread. The built-in reward always grades the earlier problems of a chain."""

    reward: str | Scorer = "auto"
    """Who scores the final answer: `boxed` for the built-in reward, `auto` to choose by the row, or a function."""
    _: KW_ONLY
    rule: CorrectnessRule = DEFAULT_RULE
    scales: Mapping[Any, Scale] = field(default_factory=dict, hash=False)
    """The scale of each data source's scorer, from `try_scorer`. In `compute_score`, a row's context comes first."""
    verl_scorer: Scorer = safe_verl_scorer
    """Used under `auto`. It raises NotImplementedError for a source that it cannot score."""

    def __post_init__(self) -> None:
        if not callable(self.reward) and self.reward not in BUILT_IN_REWARDS:
            raise CompositionError(f"A Grader's reward must be 'auto', 'boxed' or a function, got {self.reward!r}.")

    def grade(
        self,
        response: str,
        row: Chain | Mapping[str, Any],
        *,
        thinking_open: bool = False,
        cut_off: bool = False,
        tokens: int = 0,
    ) -> Grade:
        """Grade a response to a Chain, or to a row in verl's format.

        Set `thinking_open` if the chat template ends the prompt inside the thinking, and `cut_off` if generation
        stopped at the length limit.
        """
        if isinstance(row, Chain):
            row = to_row(row, "composition", 0)
        source, gold = row.get("data_source"), row["reward_model"]["ground_truth"]
        extra_info = with_context(row.get("extra_info"), row["prompt"], thinking_open)
        rule = self.rule_for(source)
        if not callable(self.reward):
            result = self.compute_score(source, response, gold, extra_info)
        else:
            card = Scorecard(response, extra_info)
            custom, final = _consult(bind_row(self.reward, source, gold, extra_info), card, rule, gold)
            if finite_score(custom) is None:
                score = custom.get("score")
                raise CompositionError(f"The reward function gave the score {score!r} to a row of {source}.")
            ours = card.full_result(final)
            kept = {"score": custom["score"], "acc": custom["acc"], "pred": custom.get("pred") or ours["pred"]}
            result = custom | ours | kept
        return Grade.from_result(result, rule, tokens=tokens, cut_off=cut_off)

    def rule_for(self, data_source: Any, extra_info: Any = None) -> CorrectnessRule:
        """The rule on the scale of this row's scorer."""
        context = context_of(extra_info)
        untried = UNKNOWN if callable(self.reward) else built_in_scale(data_source if self.reward == "auto" else None)
        return self.rule.on((context and context.scale) or self.scales.get(data_source, untried))

    def compute_score(
        self, data_source: Any, solution_str: str, ground_truth: Any, extra_info: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        """The grader as a reward function for verl. Further keywords go to the scorer.

        A user's function keeps its own keys, and gains `acc` and `parts`. `Grade.from_result` reads the result.
        """
        if callable(self.reward):
            card = Scorecard(solution_str, extra_info)
            scorer = bind_row(self.reward, data_source, ground_truth, extra_info, **kwargs)
            custom, final = _consult(scorer, card, self.rule_for(data_source, extra_info), ground_truth)
            return custom | {"parts": card.parts_json(final)}
        card = Scorecard(solution_str, extra_info, kwargs.pop("partial_credit", None))
        if self.reward == "auto" and goes_to_verl(data_source, extra_info, card.response):
            scorer = bind_row(self.verl_scorer, str(data_source), ground_truth, extra_info, **kwargs)
            try:
                return _result_from_verl(
                    scorer, card, data_source, ground_truth, self.rule_for(data_source, extra_info)
                )
            except NotImplementedError:
                require_gradable(data_source, ground_truth, extra_info)
        return card.full_result(card.judge(card.last_box, ground_truth))


def as_result(returned: Any) -> dict[str, Any]:
    """What a reward function returned, as a dict. As in verl, a bare number is both the score and the accuracy."""
    result = returned if isinstance(returned, dict) else {"score": returned}
    return {"acc": result.get("score"), **result}


_ResponseScorer = Callable[[str], dict[str, Any]]


def bind_row(scorer: Scorer, source: Any, gold: Any, extra_info: Any, /, **kwargs: Any) -> _ResponseScorer:
    """The scorer as a function of the response alone. It sees the row's `extra_info` without our context."""
    row = {"data_source": source, "ground_truth": gold, "extra_info": without_context(extra_info), **kwargs}

    def score(response: str) -> dict[str, Any]:
        returned = scorer(solution_str=response, **row)
        return as_result(asyncio.run(returned) if inspect.iscoroutine(returned) else returned)

    return score


def _consult(
    scorer: _ResponseScorer, card: Scorecard, rule: CorrectnessRule, gold: Any
) -> tuple[dict[str, Any], PartGrade]:
    """Let another scorer grade the final answer. Returns its result, on its own scale, and its verdict.

    A right answer after a wrong earlier one scores as a wrong answer. If the trial did not show what that is, or if
    the thinking is unfinished, it gets what the scorer gives an empty response.
    """
    response, text = card.response, card.text_after_thinking()
    if text and card.tail_is_listed() and last_box(text) != card.last_box:
        # The scorer reads the last box, which here belongs to another problem or is one of several alternatives.
        response += "\n" + AnswerFormat.BOX.write(card.last_box or "")
    elif text and card.every_answer and AnswerFormat.TAGS in card.context.asked:
        response = response.removesuffix(text) + _without_earlier_lines(text, len(card.earlier))
    result = scorer(response)
    if text is not None and len(text) < len(card.response) and rule.is_correct(result):
        result = _unless_only_thought(scorer, response, card, rule, gold) or result
    right = rule.is_correct(result)
    final = PartGrade() if text is None else _final_verdict(card, text, right)
    counts = text is not None and card.earlier_are_right()
    full_score, wrong_score = rule.scale.scores or (rule.scale.right, None)
    if right and not counts:
        score, result = finite_score(result), scorer("")
        if rule.is_correct(result):  # The scorer pays even an empty response.
            result |= {key: 0.0 for key in (rule.metric, "acc", "score") if key in result}
        elif text is not None and score is not None and wrong_score is not None:
            # It keeps its bonus for the format and its penalty for length, so a wrong final answer never pays more.
            result["score"] = min(score - (full_score - wrong_score), wrong_score)
    elif (text is None or (rule.is_guess and not counts)) and finite_score(result) is not None:
        # This earns no partial score either, but it keeps any penalty for its length.
        result = min(result, scorer(""), key=lambda one: finite_score(one) or 0.0)
    if not (right and counts) and (low := finite_score(result)) is not None:
        result["score"] = low + card.credit(final) * max(full_score - low, 0)
    return result, final


def _without_earlier_lines(text: str, count: int) -> str:
    """Take out the earlier answers' lines, since a scorer may allow nothing between the thinking and `<answer>`."""
    lines, tag, rest = text.partition("<answer>")
    is_only_the_list = tag and sum(bool(line.strip()) for line in lines.splitlines()) <= count
    return lines.removesuffix(lines.lstrip()) + tag + rest if is_only_the_list else text


def _unless_only_thought(
    scorer: _ResponseScorer, response: str, card: Scorecard, rule: CorrectnessRule, gold: Any
) -> dict[str, Any] | None:
    """The result without the thinking, if the scorer paid for an answer that stands only there. Otherwise None."""
    text = card.text_after_thinking() or ""
    answer = _final_verdict(card, text, True).answer
    # Scoring again may be dear, so it is spared for a program, and for an answer that is plainly the gold.
    is_spared = vote_key(answer) == vote_key(str(gold)) if answer else "```" in text
    if is_spared:
        return None
    if rule.is_correct(result := scorer(without_thoughts(response))):
        return None
    # A scorer that judges the reasoning needs the thinking too, but does not pay for it alone.
    return result if answer or rule.is_correct(scorer(card.response.removesuffix(text))) else None


def _final_verdict(card: Scorecard, text: str, right: bool) -> PartGrade:
    """Another scorer's verdict, with the final answer as far as we can read it."""
    asked = card.context.asked
    readings = (card.last_box if form is AnswerFormat.BOX else form.read(text) for form in asked or AnswerFormat)
    answer = next(filter(None, readings), None)
    # If the prompt names a format and nothing is written in it, the response gave no answer rather than a wrong one.
    return PartGrade(None if asked and not (right or answer) else right, answer)


def _result_from_verl(
    scorer: _ResponseScorer, card: Scorecard, source: Any, gold: Any, rule: CorrectnessRule
) -> dict[str, Any]:
    """The score of verl's scorer, under the built-in reward's keys. It sees no thinking and no copy."""
    ending, box = "", card.last_box
    reads_box = format_read_by_verl(source) is AnswerFormat.BOX
    # Only the copy of a question is judged wrong without being kept as an answer.
    if box and reads_box and card.is_copy(box, gold) and not card.judge(box, gold).answer:
        ending, card.last_box = "\n" + AnswerFormat.BOX.write(""), None
    verl_result, final = _consult(lambda response: scorer(without_thoughts(response) + ending), card, rule, gold)
    result = card.full_result(final) | {key: float(verl_result[key]) for key in ("score", "acc")}
    if source in CODE_SOURCES:  # A program has no final answer to miss or to vote on.
        result |= {"no_answer": 0.0, "pred": None}
    elif "pred" in verl_result and not card.every_answer:
        result["pred"] = str(verl_result["pred"])
    return result
