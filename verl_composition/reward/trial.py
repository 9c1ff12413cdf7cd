"""Checks before a run that a source's scorer pays a right answer, by scoring golds written as the prompts ask."""

import inspect
import os
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import MagicMock

from verl_composition.answers.forms import Words, read_answer
from verl_composition.chains.record import has_record, record_of
from verl_composition.errors import CompositionError
from verl_composition.reward.comparison import UNPAYABLE, gold_fault
from verl_composition.reward.context import AnswerFormat, RowContext, context_of, with_context
from verl_composition.reward.grade import finite_score
from verl_composition.reward.grader import Grader
from verl_composition.reward.isolation import run_isolated
from verl_composition.reward.routing import (
    CODE_SOURCES,
    format_read_by_verl,
    goes_to_verl,
    nobody_can_score,
    require_gradable,
)

ROWS_TRIED = 16
"""How many rows of each source to try: enough that one odd gold does not decide, and few enough to be quick."""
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
    def of(cls, data_source: Any, prompt: Any, gold: Any, extra_info: Any) -> "TrialRow":
        record_of(extra_info)  # Raises for a damaged or newer record, which would be graded as a plain row.
        return cls(data_source, gold, with_context(extra_info, prompt))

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


def try_scorer(grader: Grader, rows: Sequence[TrialRow], function_name: str = "your function") -> str:
    """Report which scorer grades these rows of one source, and what it paid. Raises if the run would be unsound."""
    if callable(grader.reward):
        if inspect.iscoroutinefunction(grader.reward):
            return f"{function_name}; not tried, because it is async"
        return run_isolated(partial(_report, grader, rows, function_name), function_name)
    if grader.reward == "boxed":
        return _report(grader, rows, "our reward")
    if rows[0].data_source in CODE_SOURCES:
        return "verl's scorer; not tried, because the golds are tests"
    names = dict.fromkeys("verl's scorer" if _verl_scores(grader, row) else "our reward" for row in rows)
    if "verl's scorer" not in names:
        _require_questions(rows)
    return _report(grader, rows, " or ".join(names))


def _report(grader: Grader, rows: Sequence[TrialRow], name: str) -> str:
    usable = [row for row in rows if row.answer is not None]
    if 2 * len(usable) < len(rows) and name != "our reward":
        return f"{name}; not tried, because the golds are not short answers"
    try:
        return f"{name}; {_payment(grader, usable, len(rows), name)}"
    except CompositionError:
        raise
    except Exception as error:
        excused = callable(grader.reward) and _may_need_environment(error)
        if isinstance(error, _CODE_ERRORS) and any(row.asked for row in usable) and not excused:
            raise CompositionError(f"{name} raised {error!r} on a row's own gold.") from error
        return f"{name}; not tried, because it raised {error!r}"


def _may_need_environment(error: Exception) -> bool:
    """A variable that only the workers have, such as a judge's address, is a KeyError in `os.environ` or a None."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals is vars(os) or "NoneType" in str(error)


def _payment(grader: Grader, usable: Sequence[TrialRow], total: int, name: str) -> str:
    is_custom = callable(grader.reward)
    paid = sum(_pays(grader, row, row.asked or tuple(AnswerFormat)) for row in usable)
    asked = dict.fromkeys(form for row in usable for form in row.asked)
    summary = f"paid {paid} of {total} golds" + (f" written as {_shown(asked)}" if asked else "")
    if paid if is_custom else 2 * paid >= total:
        return summary if asked else f"{summary}, but the prompts name no format for the answer that is known here"
    others = [form for form in AnswerFormat if usable and all(_pays(grader, row, (form,)) for row in usable)]
    if is_custom and not (asked and (others or _uses_gold(grader, usable[0]))):
        return f"WARNING: {summary}. It may want another format, or not look at the gold"
    advice = (
        f"It pays {_shown(others)}: ask for that in the instruction, or change the scorer or the data_source."
        if others
        else f"Check the golds and their type (one is {usable[0].gold if usable else None!r:.80})."
    )
    raise CompositionError(f"{name} {summary}, so right answers would score as wrong ones. {advice}")


def _pays(grader: Grader, row: TrialRow, forms: Sequence[AnswerFormat]) -> bool:
    """A reward pays an answer if it calls it correct or ranks it above a wrong one, so any scale will do."""
    for response in _responses(row, forms):
        result = _score(grader, row, response(row.answer or ""))
        if grader.rule.is_correct(result):
            return True
        right, wrong = finite_score(result), finite_score(_score(grader, row, response(_WRONG_ANSWER)))
        if right is not None and wrong is not None and right > wrong:
            return True
    return False


def _uses_gold(grader: Grader, row: TrialRow) -> bool:
    """Score the right answer against a mock of the gold. A function that uses the gold touches the mock, or fails."""
    gold = MagicMock()
    try:
        for response in _responses(row, row.asked):
            _score(grader, row._replace(gold=gold), response(row.answer or ""))
    except Exception:
        return True
    return bool(gold.mock_calls)


def _score(grader: Grader, row: TrialRow, response: str) -> dict[str, Any]:
    added_by_reward_managers = {"num_turns": 2, "rollout_reward_scores": {}}
    return grader.compute_score(row.data_source, response, row.gold, added_by_reward_managers | row.extra_info)


def _verl_scores(grader: Grader, row: TrialRow) -> bool:
    if not goes_to_verl(row.data_source, row.extra_info):
        return False
    if format_read_by_verl(row.data_source):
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


def _responses(row: TrialRow, forms: Sequence[AnswerFormat]) -> Iterator[Callable[[str], str]]:
    """Ways to answer in these formats: each alone, and a box inside another; with and without thinking."""
    record = record_of(row.extra_info)
    earlier = record.parts[:-1] if record and record.label == "all" else ()
    lines = "".join(f"Problem {n}: \\boxed{{{part.answer}}}\n" for n, part in enumerate(earlier, 1))
    endings = [form.value for form in forms]
    if AnswerFormat.BOX in forms:
        endings += [form.write(AnswerFormat.BOX.value) for form in forms if form is not AnswerFormat.BOX]
    for ending in endings:
        lead = "So the final answer is " if ending == AnswerFormat.BOX.value else ""
        for working in (f"{_WORKING}\n", f"<think>\n{_WORKING}\n</think>\n"):
            yield partial(_response, working + lines + lead, ending)


def _response(start: str, ending: str, answer: str) -> str:
    return start + ending.replace("...", answer)


def _shown(forms: Iterable[AnswerFormat]) -> str:
    return " or ".join(f"`{form.value}`" for form in forms)
