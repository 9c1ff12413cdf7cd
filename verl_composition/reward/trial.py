"""Scores golds written as the prompts ask, to check that a source's scorer pays them and to learn its scale."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import MagicMock

from verl_composition.answers.forms import Words, read_answer
from verl_composition.chains.record import has_record
from verl_composition.errors import CompositionError
from verl_composition.reward.calibration import learn_scale
from verl_composition.reward.comparison import gold_fault
from verl_composition.reward.context import AnswerFormat
from verl_composition.reward.grade import CorrectnessRule, finite_score
from verl_composition.reward.grader import Grader
from verl_composition.reward.isolation import NotTried, run_isolated
from verl_composition.reward.other_formats import OtherFormat
from verl_composition.reward.routing import (
    CODE_SOURCES,
    format_read_by_verl,
    goes_to_verl,
    nobody_can_score,
    require_gradable,
    stock_verl_scores,
)
from verl_composition.reward.scale import UNKNOWN
from verl_composition.reward.trial_rows import ADDED_BY_MANAGERS, WRONG_ANSWER, TrialRow, trial_responses

ROWS_TRIED = 16
"""How many rows of each source to try: enough that one odd gold does not decide, and few enough to be quick."""
_LEAST_ASKING = 4  # A format that this many of the rows ask for is tried by itself, though most ask for another.
_OURS = "the built-in reward"
_CODE_ERRORS = (LookupError, TypeError, NameError, AttributeError, NotImplementedError)
"""These would recur in training. Any other error may come from a device or a package that only the workers have."""


class TrialResult(NamedTuple):
    scorer: str
    summary: str
    """What the scorer paid, or why it was not tried."""
    rule: CorrectnessRule
    """What counts as correct for this source, with the scale of its scorer."""
    scores: Sequence[tuple[float | None, float | None]] = ()
    """For each gold that was paid, the scores of a right and a wrong answer in the same format. None if not finite."""

    @property
    def correct(self) -> str:
        return str(self.rule)

    def __str__(self) -> str:
        return f"{self.scorer}; {self.summary}; correct: {self.correct}"


def try_scorer(grader: Grader, rows: Sequence[TrialRow], name: str = "your function") -> TrialResult:
    """Find which scorer grades these rows of one source, and what it pays. Raises if the run would be unsound."""
    try:
        if callable(grader.reward):
            return run_isolated(partial(_trial, grader, rows, name))
        if grader.reward == "auto" and rows[0].data_source in CODE_SOURCES:
            raise NotTried("the golds are tests")
        name = _built_in_name(grader, rows)
        if grader.reward == "auto" and name == _OURS:
            _require_questions(rows)
        for some in _asking_alike(rows):
            _require_readable_format(some, _built_in_name(grader, some))
            with suppress(NotTried):
                _trial(grader, some, _built_in_name(grader, some))
        _require_readable_format(rows, name)
        return _trial(grader, rows, name)
    except NotTried as reason:
        return not_tried(grader, rows, name, str(reason))


def not_tried(grader: Grader, rows: Sequence[TrialRow], name: str, reason: str) -> TrialResult:
    """What is known of a scorer without a trial. This does not call a user's function."""
    rule = grader.rule.on(UNKNOWN) if _needs_learning(grader, rows[0]) else grader.rule_for(rows[0].data_source)
    return TrialResult(
        name if callable(grader.reward) else _built_in_name(grader, rows), f"not tried, because {reason}", rule
    )


def _asking_alike(rows: Sequence[TrialRow]) -> list[list[TrialRow]]:
    """In a source that mixes formats, the rows of each format, so that the others cannot hide that it is never paid."""
    by_request = defaultdict(list)
    for row in rows:
        by_request[row.other_format.request if row.other_format else row.asked].append(row)
    return [some for request, some in by_request.items() if request and _LEAST_ASKING <= len(some) < len(rows)]


def _built_in_name(grader: Grader, rows: Sequence[TrialRow]) -> str:
    return " or ".join(dict.fromkeys("verl's scorer" if _verl_scores(grader, row) else _OURS for row in rows))


def _needs_learning(grader: Grader, row: TrialRow) -> bool:
    """Whether the scorer is a user's function, or one that a fork of verl has added."""
    return callable(grader.reward) or (not stock_verl_scores(row.data_source) and _verl_scores(grader, row))


def _trial(grader: Grader, rows: Sequence[TrialRow], name: str) -> TrialResult:
    is_custom = callable(grader.reward)
    usable = [row for row in rows if row.answer is not None]
    if 2 * len(usable) < len(rows) and name != _OURS:
        raise NotTried("the golds are not short answers")
    asked = dict.fromkeys(form for row in usable for form in row.asked)
    try:
        paid = [(row, pair) for row in usable if (pair := _scores_if_paid(grader, row, row.forms))]
    except CompositionError:
        raise
    except Exception as error:
        # A None may be a variable that was unset when the function's file was loaded, or a pattern that did not match.
        excused = is_custom and ("NoneType" in str(error) or _lacks_something(grader, usable[0]))
        if asked and isinstance(error, _CODE_ERRORS) and (not excused or _formats_paid(grader, usable)):
            raise CompositionError(f"{name} raised {error!r} on a row's own gold.") from error
        raise NotTried(f"it raised {error!r}") from error
    scores, rule = [pair for _, pair in paid], grader.rule_for(rows[0].data_source)
    if _needs_learning(grader, rows[0]):
        rule = rule.on(learn_scale(grader, [row for row, _ in paid]))
    summary = f"paid {len(scores)} of {len(rows)} golds" + (f" written as {_shown(asked)}" if asked else "")
    if scores if is_custom else 2 * len(scores) >= len(rows):
        unasked = "" if is_custom else f" It reads only {_shown(_formats_paid(grader, usable[:1]))}."
        note = "" if asked else f", but the prompts name no format for the answer that is known here.{unasked}"
        return TrialResult(name, summary + note.rstrip("."), rule, scores)
    others = _formats_paid(grader, usable)
    if is_custom and not (asked and (others or _judges_gold_here(grader, usable[0]))):
        doubt = "It may want another format, ignore the gold, or need something that only the workers have"
        return TrialResult(name, f"WARNING: {summary}. {doubt}", rule)
    advice = (
        f"It pays {_shown(others)}: ask for that in the instruction, or change the scorer or the data_source."
        if others
        else f"Check the golds and their type (one is {usable[0].gold if usable else None!r:.80})."
    )
    raise CompositionError(f"{name} {summary}, so right answers would score as wrong ones. {advice}")


def _scores_if_paid(
    grader: Grader, row: TrialRow, forms: Sequence[AnswerFormat | OtherFormat]
) -> tuple[float | None, float | None] | None:
    """A reward pays an answer if it calls it correct or ranks it above a wrong one, so any scale will do."""
    for response, mistaken in zip(trial_responses(row, forms), trial_responses(row, forms, WRONG_ANSWER), strict=True):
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
        for response in trial_responses(row, row.asked):
            _score(grader, row, response)
    sys.settrace(None)
    return any(missed)


def _judges_gold_here(grader: Grader, row: TrialRow) -> bool:
    """Whether the function has all that it needs, and uses the gold: given a mock of it, it touches that or fails."""
    if _lacks_something(grader, row):
        return False
    gold = MagicMock()
    try:
        for response in trial_responses(row, row.asked):
            _score(grader, row._replace(gold=gold), response)
    except Exception:
        return True
    return bool(gold.mock_calls)


def _score(grader: Grader, row: TrialRow, response: str) -> dict[str, Any]:
    return grader.compute_score(row.data_source, response, row.gold, ADDED_BY_MANAGERS | row.extra_info)


def _verl_scores(grader: Grader, row: TrialRow) -> bool:
    if grader.reward == "boxed" or not goes_to_verl(row.data_source, row.extra_info):
        return False
    if stock_verl_scores(row.data_source):
        return True
    with suppress(Exception):  # A fork of verl may know more sources. Any other error shows that it knows this one.
        try:
            grader.verl_scorer(data_source=str(row.data_source), solution_str="", ground_truth=row.gold, extra_info={})
        except NotImplementedError:
            return False
    return True


def _require_questions(rows: Sequence[TrialRow]) -> None:
    """The built-in reward replaces a missing scorer only where the golds are answers, or the prompts ask for a box."""
    for row in rows:
        require_gradable(row.data_source, row.gold, row.extra_info)
    unfit = [row for row in rows if not has_record(row.extra_info) and not _is_question(row)]
    if 2 * len(unfit) > len(rows):
        reason = f"the built-in reward grades only short answers in a box (a gold is {unfit[0].gold!r:.80})"
        raise nobody_can_score(unfit[0].data_source, reason)


def _require_readable_format(rows: Sequence[TrialRow], name: str) -> None:
    """The built-in reward and verl's scorers read only the known formats, so any other would score 0."""
    others = [row.other_format for row in rows if row.other_format]
    read = AnswerFormat.BOX if name == _OURS else format_read_by_verl(rows[0].data_source)
    if read and 2 * len(others) > len(rows):
        raise CompositionError(
            f"{name} reads only {_shown([read])}, but the prompts ask for another format: {others[0].request!r:.200}. "
            f"So right answers would score as wrong ones. Ask for {_shown([read])} in the prompts, or give a reward "
            "function that reads their format."
        )


def _is_question(row: TrialRow) -> bool:
    if row.answer is None:
        return False
    is_words = isinstance(read_answer(row.answer).form, Words) and len(row.answer) > 1
    return bool(row.asked) or not (
        is_words or gold_fault(row.answer) == "prose" or re.search("[a-z]_[a-z]{2}", row.answer)
    )


def _shown(forms: Iterable[AnswerFormat]) -> str:
    return " or ".join(f"`{form.value}`" for form in forms)
