"""Checks before a run that a source's scorer pays a right answer, by scoring golds written as the prompts ask."""

import inspect
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import MagicMock

from verl_composition.answers.forms import Words, read_answer
from verl_composition.chains.record import has_record, record_of
from verl_composition.errors import CompositionError
from verl_composition.reward.comparison import UNPAYABLE, gold_fault
from verl_composition.reward.context import AnswerFormat, RowContext, context_of, with_context
from verl_composition.reward.grade import finite_score
from verl_composition.reward.grader import Grader
from verl_composition.reward.isolation import NotTried, run_isolated
from verl_composition.reward.routing import (
    CODE_SOURCES,
    format_read_by_verl,
    goes_to_verl,
    nobody_can_score,
    require_gradable,
)

ROWS_TRIED = 16
"""How many rows of each source to try: enough that one odd gold does not decide, and few enough to be quick."""
_OURS = "our reward"
_WRONG_ANSWER = "-987654321"
_WORKING = "We work through the problem one step at a time, and then check the result."
_CODE_ERRORS = (LookupError, TypeError, NameError, AttributeError, NotImplementedError)
"""These would recur in training. Any other error may come from a device or a package that only the workers have."""


class TrialRow(NamedTuple):
    data_source: Any
    gold: Any
    extra_info: Any
    """Includes the row's context, as in training."""

    @classmethod
    def of(cls, row: Mapping[str, Any], prompt_key: str = "prompt") -> "TrialRow":
        gold, extra_info = (row.get("reward_model") or {}).get("ground_truth"), row.get("extra_info")
        record_of(extra_info)  # Raises for a damaged or newer record, which would be graded as a plain row.
        # verl's reward managers read `data_source`, whatever data.reward_fn_key says.
        return cls(row.get("data_source"), gold, with_context(extra_info, row[prompt_key]))

    @property
    def asked(self) -> tuple[AnswerFormat, ...]:
        return (context_of(self.extra_info) or RowContext()).asked

    @property
    def answer(self) -> str | None:
        """The gold as a response would state it. None for tests, rules, an essay or an empty gold."""
        # verl's search rows keep their answers under "target".
        gold: Any = self.gold.get("target") if isinstance(self.gold, dict) else self.gold
        gold = gold.tolist() if hasattr(gold, "tolist") else gold
        if isinstance(gold, list | tuple) and gold:
            gold = gold[0] if isinstance(gold[0], str) else ", ".join(map(str, gold))
        if not isinstance(gold, str | int | float) or gold_fault(gold) in ("too_long", *UNPAYABLE):
            return None
        return None if re.search(r"""\n|["']\s*:|^assert """, text := str(gold).strip()) else text


class TrialResult(NamedTuple):
    scorer: str
    summary: str
    """What the scorer paid, or why it was not tried."""
    scores: Sequence[tuple[float | None, float | None]] = ()
    """For each gold that was paid, the scores of a right and a wrong answer in the same format. None if not finite."""

    def __str__(self) -> str:
        return f"{self.scorer}; {self.summary}"


def try_scorer(grader: Grader, rows: Sequence[TrialRow], name: str = "your function") -> TrialResult:
    """Find which scorer grades these rows of one source, and what it pays. Raises if the run would be unsound."""
    try:
        if inspect.iscoroutinefunction(grader.reward):
            raise NotTried("it is async")
        if callable(grader.reward):
            return run_isolated(partial(_trial, grader, rows, name))
        name = " or ".join(dict.fromkeys("verl's scorer" if _verl_scores(grader, row) else _OURS for row in rows))
        if grader.reward == "auto" and rows[0].data_source in CODE_SOURCES:
            raise NotTried("the golds are tests")
        if grader.reward == "auto" and name == _OURS:
            _require_questions(rows)
        return _trial(grader, rows, name)
    except NotTried as reason:
        return TrialResult(name, f"not tried, because {reason}")


def _trial(grader: Grader, rows: Sequence[TrialRow], name: str) -> TrialResult:
    is_custom = callable(grader.reward)
    usable = [row for row in rows if row.answer is not None]
    if 2 * len(usable) < len(rows) and name != _OURS:
        raise NotTried("the golds are not short answers")
    asked = dict.fromkeys(form for row in usable for form in row.asked)
    try:
        scores = [pair for row in usable if (pair := _scores_if_paid(grader, row, row.asked or tuple(AnswerFormat)))]
    except CompositionError:
        raise
    except Exception as error:
        # A None may be a variable that was unset when the function's file was loaded, or a pattern that did not match.
        excused = is_custom and ("NoneType" in str(error) or _lacks_something(grader, usable[0]))
        if asked and isinstance(error, _CODE_ERRORS) and (not excused or _formats_paid(grader, usable)):
            raise CompositionError(f"{name} raised {error!r} on a row's own gold.") from error
        raise NotTried(f"it raised {error!r}") from error
    summary = f"paid {len(scores)} of {len(rows)} golds" + (f" written as {_shown(asked)}" if asked else "")
    if scores if is_custom else 2 * len(scores) >= len(rows):
        note = "" if asked else ", but the prompts name no format for the answer that is known here"
        return TrialResult(name, summary + note, scores)
    others = _formats_paid(grader, usable)
    if is_custom and not (asked and (others or _judges_gold_here(grader, usable[0]))):
        doubt = "It may want another format, ignore the gold, or need something that only the workers have"
        return TrialResult(name, f"WARNING: {summary}. {doubt}")
    advice = (
        f"It pays {_shown(others)}: ask for that in the instruction, or change the scorer or the data_source."
        if others
        else f"Check the golds and their type (one is {usable[0].gold if usable else None!r:.80})."
    )
    raise CompositionError(f"{name} {summary}, so right answers would score as wrong ones. {advice}")


def _scores_if_paid(
    grader: Grader, row: TrialRow, forms: Sequence[AnswerFormat]
) -> tuple[float | None, float | None] | None:
    """A reward pays an answer if it calls it correct or ranks it above a wrong one, so any scale will do."""
    for response, mistaken in zip(_responses(row, forms), _responses(row, forms, _WRONG_ANSWER), strict=True):
        result = _score(grader, row, response)
        right, wrong = finite_score(result), None
        if grader.rule.is_correct(result) and not callable(grader.reward) and not _verl_scores(grader, row):
            return right, 0.0  # We know our own scale, and comparing a wrong answer could start a sympy worker.
        with suppress(Exception):  # Our wrong answer may be outside what the scorer expects, as a negative count is.
            wrong = finite_score(_score(grader, row, mistaken))
        if grader.rule.is_correct(result) or (right is not None and wrong is not None and right > wrong):
            return right, wrong
    return None


def _formats_paid(grader: Grader, rows: Sequence[TrialRow]) -> list[AnswerFormat]:
    paid = []
    for form in AnswerFormat:
        with suppress(Exception):
            if rows and all(_scores_if_paid(grader, row, (form,)) for row in rows):
                paid.append(form)
    return paid


def _lacks_something(grader: Grader, row: TrialRow) -> bool:
    """Whether the function misses a variable, a device, a file or a package, even if it catches the error itself."""
    missed = []

    def watch(frame: FrameType, event: str, details: Any) -> Any:
        if event == "exception":
            kind, is_unset_variable = details[0], frame.f_globals is vars(os)
            missed.append(is_unset_variable or kind is RuntimeError or issubclass(kind, OSError | ImportError))
        return watch

    sys.settrace(watch)  # This runs only in the child process, so no debugger is displaced.
    with suppress(Exception):
        for response in _responses(row, row.asked):
            _score(grader, row, response)
    sys.settrace(None)
    return any(missed)


def _judges_gold_here(grader: Grader, row: TrialRow) -> bool:
    """Whether the function has all that it needs, and uses the gold: given a mock of it, it touches that or fails."""
    if _lacks_something(grader, row):
        return False
    gold = MagicMock()
    try:
        for response in _responses(row, row.asked):
            _score(grader, row._replace(gold=gold), response)
    except Exception:
        return True
    return bool(gold.mock_calls)


def _score(grader: Grader, row: TrialRow, response: str) -> dict[str, Any]:
    added_by_reward_managers = {"num_turns": 2, "rollout_reward_scores": {}}
    return grader.compute_score(row.data_source, response, row.gold, added_by_reward_managers | row.extra_info)


def _verl_scores(grader: Grader, row: TrialRow) -> bool:
    if grader.reward == "boxed" or not goes_to_verl(row.data_source, row.extra_info):
        return False
    if format_read_by_verl(row.data_source) or row.data_source in CODE_SOURCES:
        return True
    with suppress(Exception):  # A fork of verl may know more sources. Any other error shows that it knows this one.
        try:
            grader.verl_scorer(data_source=str(row.data_source), solution_str="", ground_truth=row.gold, extra_info={})
        except NotImplementedError:
            return False
    return True


def _require_questions(rows: Sequence[TrialRow]) -> None:
    """Our reward replaces a missing scorer only where the golds are answers, or the prompts ask for a box."""
    for row in rows:
        require_gradable(row.data_source, row.gold, row.extra_info)
    unfit = [row for row in rows if not has_record(row.extra_info) and not _is_question(row)]
    if 2 * len(unfit) > len(rows):
        reason = f"our reward grades only short answers in a box (a gold is {unfit[0].gold!r:.80})"
        raise nobody_can_score(unfit[0].data_source, reason)


def _is_question(row: TrialRow) -> bool:
    if row.answer is None:
        return False
    is_words = isinstance(read_answer(row.answer).form, Words) and len(row.answer) > 1
    return bool(row.asked) or not (
        is_words or gold_fault(row.answer) == "prose" or re.search("[a-z]_[a-z]{2}", row.answer)
    )


def _responses(row: TrialRow, forms: Sequence[AnswerFormat], answer: str = "") -> Iterator[str]:
    """`answer`, or else the gold, in each format and as a box inside another, with and without thinking."""
    record = record_of(row.extra_info)
    earlier = record.parts[:-1] if record and record.label == "all" else ()
    lines = "".join(f"Problem {n}: \\boxed{{{part.answer}}}\n" for n, part in enumerate(earlier, 1))
    endings = [form.value for form in forms]
    if AnswerFormat.BOX in forms:
        endings += [form.write(AnswerFormat.BOX.value) for form in forms if form is not AnswerFormat.BOX]
    for ending in endings:
        lead = "So the final answer is " if ending == AnswerFormat.BOX.value else ""
        for working in (f"{_WORKING}\n", f"<think>\n{_WORKING}\n</think>\n"):
            yield working + lines + lead + ending.replace("...", answer or row.answer or "")


def _shown(forms: Iterable[AnswerFormat]) -> str:
    return " or ".join(f"`{form.value}`" for form in forms)
