"""Compares an answer with a gold answer: exactly and in this process if it can, otherwise in a worker."""

import ast
import contextlib
import re
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import lru_cache

from verl_composition.answers import exact
from verl_composition.answers.choices import read_choice
from verl_composition.answers.copies import shown_spellings, stated_equation
from verl_composition.answers.forms import MAX_ANSWER_CHARS, read_answer
from verl_composition.answers.golds import fault_of
from verl_composition.answers.latex import split, squeeze
from verl_composition.answers.worked_out import Spelling, is_worked_out
from verl_composition.reward.matching import Matcher
from verl_composition.reward.symbolic.pool import POOL

UNPAYABLE = frozenset(("empty", "unbalanced_braces"))
"""A gold with one of these faults matches no answer at all."""

_EXACT = Matcher(exact)
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_SIDES = re.compile(r"=|≈|\\approx")
_PRINTED_LIST = re.compile(r"""\[\s*['"].*['"]\s*\]""", re.DOTALL)


class Verdict(Enum):
    RIGHT = "right"
    WRONG = "wrong"
    TIMEOUT = "timeout"
    """Not decided within the limit on time or memory."""


def compare(answer: str, gold: object) -> Verdict:
    """Compare the content of a box with `gold`: text, a number, or a list of texts of which any is right.

    No answer equals a gold that is missing or empty.
    """
    answer, verdict = " ".join(answer.split()), Verdict.WRONG
    for text in _gold_texts(gold):
        outcome = _compare_texts(answer, text)
        if outcome is Verdict.RIGHT:
            return outcome
        if outcome is Verdict.TIMEOUT:
            verdict = outcome
    return verdict


def is_copy(answer: str, gold: object, problem: str = "", shown: Sequence[str] = ()) -> bool:
    """Whether an answer that is equal to `gold` may come from the question, and is not worked out as far as the gold.

    Give the text of the problem, or its `shown_spellings` from the row's record.
    """
    answer, golds = " ".join(answer.split()), _gold_texts(gold)
    if answer in golds or len(answer) > MAX_ANSWER_CHARS or not (problem or shown):
        return False
    shown = shown or [one for text in golds for one in shown_spellings(problem, text)]
    if stated_equation(answer) in shown:
        return True
    if not set(shown) & set(Spelling):
        return False
    # One side of `3 + 4 = 7` is enough, and so is the text of an option.
    choice = read_choice(read_answer(answer).text)
    pieces = {answer, *split(answer, _SIDES)[0], *([choice.option] if choice else [])}
    return not any(
        is_worked_out(piece, text, shown) and (piece == answer or _compare_texts(piece, text) is Verdict.RIGHT)
        for piece in pieces
        for text in golds
    )


def gold_fault(gold: object) -> str:
    """Why rules cannot grade `gold` safely, as a key of `answers.golds.GOLD_FAULTS`, or "". It starts no worker.

    If the gold has several spellings, the least faulty one counts.
    """
    faults = [fault_of(text) for text in _gold_texts(gold)]
    return min(faults, key=lambda fault: (bool(fault), fault in UNPAYABLE), default="empty")


def _compare_texts(answer: str, gold: str) -> Verdict:
    if answer == gold:
        return Verdict.RIGHT
    if (_INTEGER.fullmatch(answer) and _INTEGER.fullmatch(gold)) or max(len(answer), len(gold)) > MAX_ANSWER_CHARS:
        return Verdict.WRONG
    same: bool | None
    try:
        # Spacing alone must never matter, though it decides whether `2e-1` is read as 0.2.
        same = _EXACT.answers(answer, gold) or squeeze(answer) == squeeze(gold)
    except exact.Undecided:
        same = squeeze(answer) == squeeze(gold) or POOL.ask(answer, gold)
    return Verdict.TIMEOUT if same is None else Verdict.RIGHT if same else Verdict.WRONG


def _gold_texts(gold: object) -> tuple[str, ...]:
    if isinstance(gold, bytes):
        gold = gold.decode(errors="replace")
    if isinstance(gold, str):
        return _texts_in(gold)
    if hasattr(gold, "tolist"):  # numpy, as pandas and verl hand it over
        return _gold_texts(gold.tolist())
    if isinstance(gold, float):
        return (f"{gold:.0f}" if gold.is_integer() and abs(gold) < 2**53 else f"{gold:.15g}",) if gold == gold else ()
    if isinstance(gold, list | tuple):
        texts = tuple(text for item in gold for text in _gold_texts(item))
        # Several spellings of one answer are texts. Several numbers are the parts of one answer.
        return texts if all(isinstance(item, str | None) for item in gold) or not texts else (", ".join(texts),)
    return () if gold is None else _texts_in(str(gold))


@lru_cache(maxsize=1 << 14)
def _texts_in(gold: str) -> tuple[str, ...]:
    texts: Iterable[object] = [gold]
    if len(gold) < 8 * MAX_ANSWER_CHARS and _PRINTED_LIST.fullmatch(gold.strip()):
        with contextlib.suppress(SyntaxError, ValueError, TypeError):
            texts = ast.literal_eval(gold.strip())
    return tuple(" ".join(str(text).split()) for text in texts if str(text).strip("$. \t\r\n"))
