"""Tries a source's scorer on golds written as its prompts ask. Only golds are scored: no model has run yet."""

import inspect
import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from verl_composition.answers.forms import Words, read_answer
from verl_composition.chains.record import has_record, record_of
from verl_composition.errors import CompositionError
from verl_composition.reward.comparison import UNPAYABLE, gold_fault
from verl_composition.reward.context import AnswerFormat, RowContext, context_of, with_context
from verl_composition.reward.routing import (
    CODE_SOURCES,
    format_read_by_verl,
    goes_to_verl,
    nobody_can_score,
    require_gradable,
    score_row,
    score_with_own,
)
from verl_composition.reward.score import score_with_parts
from verl_composition.reward.theirs import Correctness, Scorer, as_number

TRIAL_SECONDS = 60
_WRONG = "-987654321"
_WORKING = "We work through the problem one step at a time, and then check the result."
_REACHES_OUT = re.compile(
    r"^\s*(?:import|from) +(requests|httpx|aiohttp|urllib3?|http|socket|grpc|openai|anthropic|litellm|subprocess"
    r"|docker|ray|transformers|vllm|sglang)\b",
    re.MULTILINE,
)


class TrialRow(NamedTuple):
    data_source: Any
    gold: Any
    extra_info: Any
    """With its context."""

    @classmethod
    def of(cls, data_source: Any, prompt: Any, gold: Any, extra_info: Any) -> "TrialRow":
        record_of(extra_info)  # a damaged or newer record would be graded as a plain row
        return cls(data_source, gold, with_context(extra_info, prompt))

    @property
    def asked(self) -> tuple[AnswerFormat, ...]:
        return (context_of(self.extra_info) or RowContext()).asked

    @property
    def answer(self) -> str | None:
        """The gold as a response would state it. None if it is no short answer: tests, rules, an essay or nothing."""
        gold: Any = (
            self.gold.get("target") if isinstance(self.gold, dict) else self.gold
        )  # as verl's search rows have it
        gold = gold.tolist() if hasattr(gold, "tolist") else gold
        if isinstance(gold, list | tuple) and gold:
            gold = gold[0] if isinstance(gold[0], str) else ", ".join(map(str, gold))
        if not isinstance(gold, str | int | float) or gold_fault(gold) in ("too_long", *UNPAYABLE):
            return None
        return None if re.search(r"""\n|["']\s*:|^assert """, text := str(gold).strip()) else text


@dataclass(frozen=True)
class ScorerTrial:
    verl: Scorer | None
    """verl's default scorer. None if our reward grades every row."""
    own: Scorer | None = None
    own_name: str = ""
    correctness: Correctness = Correctness()  # noqa: RUF009 (a tuple)

    def report(self, rows: Sequence[TrialRow]) -> str:
        """Which scorer grades these rows of one source, and what it paid. Raises if the run would be unsound."""
        if self.own and (reason := _why_not_to_call(self.own)):
            return f"{self.own_name}; not tried, because {reason}"
        if not self.own and self.verl and rows[0].data_source in CODE_SOURCES:
            return "verl's scorer; not tried, because the golds are tests"
        # A scorer that hangs must not hang the start, and a daemon thread does not hold up the exit.
        outcome: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

        def work() -> None:
            try:
                outcome.put(self._report(rows))
            except Exception as error:
                outcome.put(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            report = outcome.get(timeout=TRIAL_SECONDS)
        except queue.Empty:
            return f"{self.own_name or 'its scorer'}; not tried, because it gave no scores in {TRIAL_SECONDS} s"
        if isinstance(report, Exception):
            raise report
        return report

    def _report(self, rows: Sequence[TrialRow]) -> str:
        name = " or ".join(dict.fromkeys(map(self._name, rows)))
        if not self.own and self.verl and not any(map(self._verl_scores, rows)):
            _require_questions(rows)
        usable = [row for row in rows if row.answer is not None]
        if 2 * len(usable) < len(rows) and (self.own or any(map(self._verl_scores, rows))):
            return f"{name}; not tried, because the golds are not short answers"
        try:
            return f"{name}; {self._payment(usable, len(rows), name)}"
        except (LookupError, TypeError, NameError, AttributeError, NotImplementedError) as error:
            if any(row.asked for row in usable):
                raise CompositionError(f"{name} raised {error!r} on a row's own gold.") from error
            return f"{name}; not tried, because it raised {error!r}"
        except CompositionError:
            raise
        except Exception as error:  # it may need a device, a service or a package that only the workers have
            return f"{name}; not tried, because it raised {error!r}"

    def _payment(self, usable: Sequence[TrialRow], total: int, name: str) -> str:
        paid = sum(self._pays(row, row.asked or tuple(AnswerFormat)) for row in usable)
        asked = dict.fromkeys(form for row in usable for form in row.asked)
        said = f"paid {paid} of {total} golds" + (f" written as {_shown(asked)}" if asked else "")
        if paid if self.own else 2 * paid >= total:
            return said if asked else f"{said}, but the prompts name no format for the answer that is known here"
        others = [form for form in AnswerFormat if usable and all(self._pays(row, (form,)) for row in usable)]
        if self.own and not (asked and (others or _reads_gold(self.own))):
            return f"WARNING: {said}. It may want another format, or not look at the gold"
        advice = (
            f"It pays {_shown(others)}: ask for that in the instruction, or change the scorer or the data_source."
            if others
            else f"Check the golds and their type (one is {usable[0].gold if usable else None!r:.80})."
        )
        raise CompositionError(f"{name} {said}, so right answers would score as wrong ones. {advice}")

    def _pays(self, row: TrialRow, forms: Sequence[AnswerFormat]) -> bool:
        """Shaped or ±1, a reward pays an answer if it calls it correct or ranks it above a wrong one."""
        for response in _responses(row, forms):
            right = self._score(row, response(row.answer or ""))
            if self.correctness.of(right):
                return True
            scores = [as_number(result.get("score")) for result in (right, self._score(row, response(_WRONG)))]
            if scores[0] is not None and scores[1] is not None and scores[0] > scores[1]:
                return True
        return False

    def _score(self, row: TrialRow, response: str) -> dict[str, Any]:
        # verl's reward managers add these two.
        given = (row.data_source, response, row.gold, {"num_turns": 2, "rollout_reward_scores": {}, **row.extra_info})
        if self.own:
            return score_with_own(self.own, self.correctness, *given)
        return score_row(self.verl, *given) if self.verl else score_with_parts(*given)

    def _name(self, row: TrialRow) -> str:
        return self.own_name if self.own else "verl's scorer" if self._verl_scores(row) else "our reward"

    def _verl_scores(self, row: TrialRow) -> bool:
        if not (self.verl and goes_to_verl(row.data_source, row.extra_info)):
            return False
        if format_read_by_verl(row.data_source):
            return True
        with suppress(Exception):  # a fork of verl may know more sources, and any other error shows that it does
            try:
                self.verl(data_source=str(row.data_source), solution_str="", ground_truth=row.gold, extra_info={})
            except NotImplementedError:
                return False
        return True


def _require_questions(rows: Sequence[TrialRow]) -> None:
    """Our reward stands in for a missing scorer only where the golds are answers, or the prompts ask for a box."""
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


def _why_not_to_call(function: Scorer) -> str:
    if inspect.iscoroutinefunction(function):
        return "it is async"
    with suppress(OSError, TypeError):
        if found := _REACHES_OUT.search(Path(inspect.getfile(_unwrapped(function))).read_text(errors="replace")):
            return f"its file imports {found[1]}, so it may call a service or a model"
    return ""


def _reads_gold(function: Scorer) -> bool:
    with suppress(OSError, TypeError):
        return inspect.getsource(_unwrapped(function)).count("ground_truth") > 1
    return False


def _unwrapped(function: Scorer) -> Scorer:
    return function.func if isinstance(function, partial) else function
