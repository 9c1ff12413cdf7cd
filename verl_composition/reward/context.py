"""A row's context: what scoring must know about its prompt and the run.

verl does not pass the prompt to a reward function, so the context travels in the row's `extra_info`.
"""

import re
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from verl_composition.chains.record import ChainRecord, record_of
from verl_composition.errors import CompositionError
from verl_composition.reward.scale import Scale

CONTEXT_KEY = "composition"


class AnswerFormat(Enum):
    """A way in which a prompt may ask for the answer. Each value shows an answer written in that way."""

    BOX = "\\boxed{...}"
    HASHES = "#### ..."
    ANSWER_LINE = "Answer: ..."
    TAGS = "<answer>...</answer>"

    def write(self, answer: str) -> str:
        return self.value.replace("...", answer)

    def read(self, text: str) -> str | None:
        """The text after the last marker of this format. It is used for votes, and never decides a score."""
        opening, _, closing = self.value.partition("...")
        _, marker, rest = text.rpartition(opening.strip())
        return (rest.partition(closing or "\n")[0].strip(" *\n") or None) if marker else None


_REQUESTS = {
    # A box with a number or a phantom in it belongs to the problem.
    AnswerFormat.BOX: re.compile(r"boxed(?![a-z])(?! ?\{ ?(?:\d|\\phantom))"),
    # Not a Markdown heading or a divider.
    AnswerFormat.HASHES: re.compile(r"####(?<!#####)(?!#)(?:(?<=[^\n]####)|(?! *\d*[.)]? *\**[^\W\d]))"),
    # Not the bare "Answer:" that ends a question.
    AnswerFormat.ANSWER_LINE: re.compile(r"Answer: ?(?:(?:\\boxed\{)?[$<\[{(]+\w*(?i:answer)|[\"'`”])"),
    AnswerFormat.TAGS: re.compile("<answer>"),
}


def asked_formats(prompt: str | Iterable[Mapping[str, Any]], extra_info: Any = None) -> tuple[AnswerFormat, ...]:
    """The formats that a prompt, which is a text or chat messages, names for the final answer."""
    *earlier, last = message_texts(prompt)
    record = readable_record(extra_info)
    if record and record.label == "all":  # the boxes for the earlier problems say nothing of the tail's format
        if record.own_format:
            last = last[: record.own_format[0]] + last[record.own_format[1] :]
        else:
            last = last[record.parts[-1].end :].replace("\\boxed", "", record.depth - 1)
    text = "\n".join([*earlier, last])
    return tuple(form for form, request in _REQUESTS.items() if request.search(text))


def message_texts(prompt: str | Iterable[Mapping[str, Any]]) -> list[str]:
    return [prompt] if isinstance(prompt, str) else [_text(one.get("content")) for one in prompt] or [""]


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part.get("text") or "" for part in content)  # The text parts of a message with images.


class RowContext(NamedTuple):
    asked: tuple[AnswerFormat, ...] = ()
    """The formats that the prompt names for the final answer."""
    thinking_open: bool = False
    """The chat template ends the prompt inside the thinking."""
    partial_credit: float = 0.0
    """`composition.partial_credit`. With 0, a row keeps the share that it was built with."""
    question: str = ""
    """The last message, in which the reward looks for a formula that an answer may have copied."""
    scale: Scale | None = None
    """The scale on which the sampler will judge the row, so that the reward workers use the same."""

    def dump(self) -> str:
        return orjson.dumps({**self._asdict(), "asked": [form.name for form in self.asked]}).decode()


def with_context(
    extra_info: Mapping[str, Any] | None,
    prompt: str | Iterable[Mapping[str, Any]],
    thinking_open: bool = False,
    partial_credit: float = 0.0,
    scale: Scale | None = None,
) -> dict[str, Any]:
    """A copy of a row's `extra_info` that also holds its context."""
    # A lone surrogate cannot be written as JSON.
    question = message_texts(prompt)[-1].encode(errors="replace").decode()
    context = RowContext(asked_formats(prompt, extra_info), thinking_open, partial_credit, question, scale)
    return {CONTEXT_KEY: context.dump(), **without_context(extra_info or {})}


def without_context(extra_info: Any) -> Any:
    """`extra_info` without our context. A user's own field of the same name is kept."""
    if context_of(extra_info) is None:
        return extra_info
    return {key: value for key, value in extra_info.items() if key != CONTEXT_KEY}


def context_of(extra_info: Any) -> RowContext | None:
    """None for a row that did not come through our dataset class or `Grader.grade`."""
    text = extra_info.get(CONTEXT_KEY) if hasattr(extra_info, "get") else None
    return _load(text) if isinstance(text, str) and text.startswith('{"asked":[') else None


@lru_cache(maxsize=1 << 10)  # every rollout of a group brings the same text
def _load(text: str) -> RowContext:
    fields = orjson.loads(text)
    if scale := fields.get("scale"):
        fields["scale"] = Scale(**scale | {"scores": scale["scores"] and tuple(scale["scores"])})
    return RowContext(**fields | {"asked": tuple(AnswerFormat[name] for name in fields["asked"])})


def readable_record(extra_info: Any) -> ChainRecord | None:
    """The row's chain record, or None if it is missing or damaged. The final answer is graded either way."""
    try:
        return record_of(extra_info)
    except CompositionError:
        return None
