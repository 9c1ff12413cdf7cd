"""Decides whether the built-in reward or verl's scorer grades a row, under `composition.reward=auto`."""

import pkgutil
import re
from importlib.util import find_spec
from typing import Any

from verl_composition.answers.boxes import final_answer
from verl_composition.chains.record import has_record
from verl_composition.errors import CompositionError
from verl_composition.reward.context import AnswerFormat, context_of, readable_record
from verl_composition.reward.scale import BINARY, TESTS, Scale

_READ_BY_VERL = {
    AnswerFormat.HASHES: re.compile("openai/gsm8k"),
    AnswerFormat.ANSWER_LINE: re.compile("math_dapo|math|math_dapo_reasoning|aime.*"),
    AnswerFormat.TAGS: re.compile("searchR1_(nq|triviaqa|popqa|hotpotqa|2wikimultihopqa|musique|bamboogle)"),
    AnswerFormat.BOX: re.compile(
        "lighteval/MATH|DigitalLearningGmbH/MATH-lighteval|HuggingFaceH4/MATH-500|hiyouga/geometry3k"
        "|numina_(aops_forum|synthetic_math|amc_aime|synthetic_amc|cn_k12|olympiads)"
    ),
}
CODE_SOURCES = ("codecontests", "apps", "codeforces", "taco")
"""For these, verl runs the response against the tests in the gold."""
_INSTRUCTION_SOURCE = re.compile(r"(?i)(?<![a-z])if[-_]?(?:eval|bench)|instruction[-_ ]?following")
_JSON_OBJECT = re.compile(r"""\s*\[?\s*\{\s*["'][^"']+["']\s*:""")

_OTHER_WAYS = "Give a reward function of your own (--reward FILE[:NAME]), or use the built-in reward (--reward boxed)."


def format_read_by_verl(data_source: Any) -> AnswerFormat | None:
    """What stock verl's scorer for this source looks for. None for code, and for a source that it does not know."""
    return next((form for form, sources in _READ_BY_VERL.items() if sources.fullmatch(str(data_source))), None)


def stock_verl_scores(data_source: Any) -> bool:
    """Whether verl's `default_compute_score` knows this source. A contract test compares the two."""
    return format_read_by_verl(data_source) is not None or data_source in CODE_SOURCES


def built_in_scale(data_source: Any) -> Scale:
    """The scale of the scorer that stock verl has for this source, or else of the built-in reward."""
    return TESTS if data_source in CODE_SOURCES else BINARY


def goes_to_verl(data_source: Any, extra_info: Any, response: str = "") -> bool:
    """Whether verl is asked for a scorer. Ours still grades the row if verl has none."""
    context, record, read = context_of(extra_info), readable_record(extra_info), format_read_by_verl(data_source)
    asked = context.asked if context else ()
    refuses_box = read not in (None, AnswerFormat.BOX)
    if refuses_box and read in asked:
        return True
    # A chain goes to the built-in reward unless it keeps its tail's format, and only such a record has `seed_ids`.
    # Without the context, `own_format` decides, which is also set for any instruction that asks for no box.
    if has_record(extra_info) and not (record and (record.seed_ids if context else record.own_format)):
        return False
    if context is None and str(data_source).startswith("aime"):
        # verl expects "Answer: ..." for any such name. Without the prompt, a box goes to the built-in reward.
        return final_answer(response) is None
    return not (refuses_box and AnswerFormat.BOX in asked)


def safe_verl_scorer(data_source: str, **row: Any) -> Any:
    """verl's default scorer, for use outside training. It never runs what a model wrote."""
    if data_source in CODE_SOURCES:
        raise CompositionError(
            f"verl scores `{data_source}` by running the response, which is never done outside training. "
            "Leave these rows out, or give a reward function of your own (--reward FILE[:NAME])."
        )
    # verl's scorer for NuminaMath passes answers to `eval`.
    if not format_read_by_verl(data_source) or data_source.startswith("numina_"):
        raise NotImplementedError
    if find_spec("verl") is None:
        raise CompositionError(f"Training scores `{data_source}` with verl, which is not installed. {_OTHER_WAYS}")
    try:
        return pkgutil.resolve_name("verl.utils.reward_score:default_compute_score")(data_source, **row)
    except Exception as error:
        raise CompositionError(f"verl's scorer for `{data_source}` raised {error!r}. {_OTHER_WAYS}") from error


def require_gradable(data_source: Any, gold: Any, extra_info: Any) -> None:
    """Refuse a row for which verl has no scorer and whose gold is not an answer, such as a list of rules to follow."""
    context = context_of(extra_info)
    if has_record(extra_info) or (context and AnswerFormat.BOX in context.asked):
        return
    first = gold[0] if isinstance(gold, list | tuple) and gold else gold
    structured = isinstance(first, dict) or (isinstance(first, str) and _JSON_OBJECT.match(first))
    if structured or _INSTRUCTION_SOURCE.search(str(data_source)):
        raise nobody_can_score(data_source, f"its rows are not questions with an answer (a gold is {gold!r:.80})")


def nobody_can_score(data_source: Any, reason: str) -> CompositionError:
    return CompositionError(
        f"Nobody can score the data_source `{data_source}`: verl has no scorer for it, and {reason}. "
        "Give a reward function of your own (reward.custom_reward_function.path), or leave these rows out."
    )
