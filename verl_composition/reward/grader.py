"""The Grader, which training, `probe`, `eval` and `forecast` share."""

import asyncio
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from verl_composition.chains.nouns import Chain
from verl_composition.errors import CompositionError
from verl_composition.reward.context import with_context, without_context
from verl_composition.reward.grade import DEFAULT_RULE, CorrectnessRule, Grade, as_number
from verl_composition.reward.routing import CODE_SOURCES, goes_to_verl, require_gradable, safe_verl_scorer
from verl_composition.reward.score import Grading as Scorecard
from verl_composition.reward.theirs import with_their_verdict

BUILT_IN_REWARDS = ("auto", "boxed")

Scorer = Callable[..., Any]
"""A reward function as verl calls it: with `data_source`, `solution_str`, `ground_truth` and `extra_info` by name."""


@dataclass(frozen=True)
class Grader:
    """Grades responses to rows. Our reward always grades a chain's earlier problems. It is safe in any thread."""

    reward: str | Scorer = "auto"
    """Who scores the final answer: `boxed` for our reward, `auto` for ours or verl's by the row, or a function."""
    _: KW_ONLY
    rule: CorrectnessRule = DEFAULT_RULE
    partial_credit: float | None = None
    """If given, it replaces the share that the run or the row sets."""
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
            from verl_composition.chains.rows import to_row  # Reward workers do without pyarrow.

            row = to_row(row, "composition", 0)
        source, gold = row.get("data_source"), row["reward_model"]["ground_truth"]
        extra_info = with_context(row.get("extra_info"), row["prompt"], thinking_open)
        result, function_result = self._results(source, response, gold, extra_info, {})
        if function_result is not None:
            score = as_number(function_result.get("score"))
            if score is None or not math.isfinite(score):
                shown = repr(function_result.get("score"))
                raise CompositionError(f"The reward function gave the score {shown} to a row of {source}.")
            pred = function_result.get("pred") or result["pred"]
            result = function_result | result | {"score": score, "acc": function_result["acc"], "pred": pred}
        return Grade.from_result(result, self.rule, tokens=tokens, cut_off=cut_off)

    def compute_score(
        self, data_source: Any, solution_str: str, ground_truth: Any, extra_info: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        """The grader as a reward function for verl. `Grade.from_result` reads the result.

        A user's function keeps its own keys, and gains `acc` and `parts`. Further keywords go to the scorer.
        """
        result, function_result = self._results(data_source, solution_str, ground_truth, extra_info, kwargs)
        return result if function_result is None else function_result | {"parts": result["parts"]}

    def _results(
        self, source: Any, response: str, gold: Any, extra_info: Any, kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """The result under our own keys, and the result of the user's function if there is one."""
        card = Scorecard(response or "", extra_info, self.partial_credit)
        if callable(self.reward):
            score = _bind(self.reward, source, gold, extra_info, kwargs)
            function_result, final = with_their_verdict(card, score, self.rule)
            return card.result_with_texts(final), function_result
        if self.reward == "auto" and goes_to_verl(source, extra_info, card.response):
            try:
                return _score_with_verl(
                    card, _bind(self.verl_scorer, str(source), gold, extra_info, kwargs), source
                ), None
            except NotImplementedError:
                require_gradable(source, gold, extra_info)
        return card.result_with_texts(card.judge(card.last_box, gold)), None


def _score_with_verl(card: Scorecard, score: Callable[[str], Any], source: Any) -> dict[str, Any]:
    verl_result, final = with_their_verdict(card, score, DEFAULT_RULE)
    result = card.result_with_texts(final) | {key: float(verl_result[key]) for key in ("score", "acc")}
    if source in CODE_SOURCES:  # A program has no final answer to miss or to vote on.
        result |= {"no_answer": 0.0, "pred": None}
    elif "pred" in verl_result and not card.every_answer:
        result["pred"] = str(verl_result["pred"])
    return result


def _bind(scorer: Scorer, source: Any, gold: Any, extra_info: Any, kwargs: dict[str, Any]) -> Callable[[str], Any]:
    """The scorer as a function of the response alone. It sees the row's `extra_info` without our note."""
    row = {"data_source": source, "ground_truth": gold, "extra_info": without_context(extra_info), **kwargs}

    def score(response: str) -> Any:
        returned = scorer(solution_str=response, **row)
        return asyncio.run(returned) if inspect.iscoroutine(returned) else returned

    return score
