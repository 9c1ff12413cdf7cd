"""Scores golds written as the prompts ask, to check that a source's scorer pays them and to learn its scale."""

import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import MagicMock

from verl_composition.answers.forms import Words, read_answer
from verl_composition.chains.record import has_record, record_of
from verl_composition.errors import CompositionError
from verl_composition.reward.comparison import UNPAYABLE, gold_fault
from verl_composition.reward.context import AnswerFormat, RowContext, context_of, with_context
from verl_composition.reward.grade import CorrectnessRule, finite_score
from verl_composition.reward.grader import Grader, bind_row
from verl_composition.reward.isolation import NotTried, run_isolated
from verl_composition.reward.other_formats import OtherFormat, other_format
from verl_composition.reward.routing import (
    CODE_SOURCES,
    format_read_by_verl,
    goes_to_verl,
    nobody_can_score,
    require_gradable,
)
from verl_composition.reward.scale import UNKNOWN, Scale

ROWS_TRIED = 16
"""How many rows of each source to try: enough that one odd gold does not decide, and few enough to be quick."""
_OURS = "our reward"
_WRONG_ANSWER = "-987654321"
_WORKING = "We work through the problem one step at a time, and then check the result."
_LONG_WORKING = f"{_WORKING}\n" * 2000
"""About 30,000 words, so that a length penalty shows even if it begins late."""
_ADDED_BY_MANAGERS = {"num_turns": 2, "rollout_reward_scores": {}}
"""verl's reward managers put these in `extra_info`."""
_SEPARATED = 0.75
"""A scale is learnt if this share of the right answers scores above every wrong one."""
_CODE_ERRORS = (LookupError, TypeError, NameError, AttributeError, NotImplementedError)
"""These would recur in training. Any other error may come from a device or a package that only the workers have."""


class TrialRow(NamedTuple):
    data_source: Any
    gold: Any
    extra_info: Any
    """Includes the row's context, as in training."""
    other_format: OtherFormat | None = None
    """What the prompt asks for, if that is none of the formats that our reward or verl's scorers read."""

    @classmethod
    def of(cls, row: Mapping[str, Any], prompt_key: str = "prompt") -> "TrialRow":
        gold, extra_info = (row.get("reward_model") or {}).get("ground_truth"), row.get("extra_info")
        record_of(extra_info)  # Raises for a damaged or newer record, which would be graded as a plain row.
        # verl's reward managers read `data_source`, whatever data.reward_fn_key says.
        tried = cls(row.get("data_source"), gold, with_context(extra_info, row[prompt_key]))
        return tried if tried.asked else tried._replace(other_format=other_format(row[prompt_key]))

    @property
    def asked(self) -> tuple[AnswerFormat, ...]:
        return (context_of(self.extra_info) or RowContext()).asked

    @property
    def forms(self) -> Sequence[AnswerFormat | OtherFormat]:
        """The formats in which to try the gold."""
        return self.asked or [*filter(None, [self.other_format]), *AnswerFormat]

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


def _built_in_name(grader: Grader, rows: Sequence[TrialRow]) -> str:
    return " or ".join(dict.fromkeys("verl's scorer" if _verl_scores(grader, row) else _OURS for row in rows))


def _needs_learning(grader: Grader, row: TrialRow) -> bool:
    """Whether the scorer is a user's function, or one that a fork of verl has added."""
    is_stock = format_read_by_verl(row.data_source) or row.data_source in CODE_SOURCES
    return callable(grader.reward) or (not is_stock and _verl_scores(grader, row))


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
        rule = rule.on(_learn_scale(grader, [row for row, _ in paid]))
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


def _learn_scale(grader: Grader, rows: Sequence[TrialRow]) -> Scale:
    """Compare right and wrong answers to these rows, whose golds are paid, in the format that pays best."""

    def result(row: TrialRow, variant: int, answer: str = "", working: str = _WORKING) -> dict[str, Any]:
        """The scorer's own result, without our partial credit. It may fail on an answer that it does not expect."""
        scorer = grader.reward if callable(grader.reward) else grader.verl_scorer
        response = list(_responses(row, row.forms, answer, working))[variant]
        with suppress(Exception):
            return bind_row(scorer, row.data_source, row.gold, _ADDED_BY_MANAGERS | row.extra_info)(response)
        return {}

    def value(row: TrialRow, variant: int, answer: str = "", working: str = _WORKING) -> float:
        found = grader.rule.value(result(row, variant, answer, working))
        return found if found is not None and math.isfinite(found) else -math.inf

    if not rows:
        return UNKNOWN
    first = rows[0]
    rows = [row for row in rows if len(row.forms) == len(first.forms) and row.asked == first.asked]
    variants = range(len(list(_responses(first, first.forms))))
    variant_rights = [value(first, variant) for variant in variants]
    best = max(variants, key=variant_rights.__getitem__)
    rights = [value(row, best) for row in rows]
    wrongs = [value(row, best, _WRONG_ANSWER) for row in rows] + [value(first, one, _WRONG_ANSWER) for one in variants]
    # Another row's gold earns any bonus for the kind of answer, such as a letter. It may be nearly right by chance,
    # so only the lowest of these counts.
    swapped = [value(row, best, other.answer or "") for row, other in pairwise(rows) if row.answer != other.answer]
    wrongs += [min(swapped)] if swapped and min(swapped) < min(rights) else []
    long_right, long_wrong = (value(first, best, answer, _LONG_WORKING) for answer in ("", _WRONG_ANSWER))
    wrong = max(*wrongs, long_wrong)
    if wrong == -math.inf or sum(right > wrong for right in rights) < _SEPARATED * len(rights):
        return UNKNOWN
    row = rows[rights.index(min(right for right in rights if right > wrong))]
    right_score, wrong_score = (finite_score(result(row, best, answer)) for answer in ("", _WRONG_ANSWER))
    if right_score is None or wrong_score is None:
        return UNKNOWN
    above_wrong = [right for right in (*rights, *variant_rights) if right > wrong]
    return Scale.tried(wrong, above_wrong, (right_score, wrong_score), by_length=long_right != rights[0])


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
    return grader.compute_score(row.data_source, response, row.gold, _ADDED_BY_MANAGERS | row.extra_info)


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


def _require_readable_format(rows: Sequence[TrialRow], name: str) -> None:
    """Our reward and verl's scorers read only the known formats, so a response that obeys another would score 0."""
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


def _responses(
    row: TrialRow, forms: Sequence[AnswerFormat | OtherFormat], answer: str = "", working: str = _WORKING
) -> Iterator[str]:
    """`answer`, or else the gold, in each format and as a box inside another, with and without thinking."""
    record = record_of(row.extra_info)
    earlier = record.parts[:-1] if record and record.label == "all" else ()
    lines = "".join(f"Problem {n}: \\boxed{{{part.answer}}}\n" for n, part in enumerate(earlier, 1))
    endings = [form.value for form in forms]
    if AnswerFormat.BOX in forms:
        endings += [form.value.replace("...", AnswerFormat.BOX.value) for form in forms if form is not AnswerFormat.BOX]
    for ending in endings:
        lead = "So the final answer is " if ending == AnswerFormat.BOX.value else ""
        for start in (f"{working}\n", f"<think>\n{working}\n</think>\n"):
            yield start + lines + lead + ending.replace("...", answer or row.answer or "")


def _shown(forms: Iterable[AnswerFormat]) -> str:
    return " or ".join(f"`{form.value}`" for form in forms)
