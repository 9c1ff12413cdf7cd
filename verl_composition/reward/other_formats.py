"""Finds a prompt's request for an answer format that neither the built-in reward nor any of verl's scorers reads."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from verl_composition.reward.context import message_texts

_SENTENCE_END = re.compile(r"(?<=[^.\s][.?!])\s+|\n\n|(?<=[。？])")
_ABOUT_THE_ANSWER = re.compile(
    r"(?i)answer|result|solution|respon[ds]|reply|output|final|答案|结果|\b(?:ans|put|wrap|enclose|surround)\b"
)
# These tags mark something other than the answer, such as the thinking, a tool call or a drawing.
_OTHER_TAGS = re.compile(
    r"(?i)[<\[]/?(?:think\w*|thought|reason\w*|scratchpad|tool\w*|search|information|code|python|image|asy|su[bp])[>\]]"
)
_TAGS = re.compile(r"([<\[])/(\w+)([>\]])|([<\[])(\w{3,})([>\]])(?= tags?\b)")
_MARKER = re.compile(
    r"""(?ix) \b(?:after|with|by|form(?:at)?|as|write|say|line) :?\s+ ["'`“] ([^"'`”\n]*?(?:answer\ is|[:=>]))
    | \b((?:final[\ _])?(?:answer|result)(?:[:=]|\ is)) \ *(?:[<\[{]\w|\.\.\.|__|followed)"""
)
_OTHER_MARKUP = re.compile(
    r"""(?ix) \b(?:json|xml|yaml)\b | nothing\ else | \b(?:last|final|separate|own)\ line\b
    | \[\[[^\d\]]*\]\] | <<[^\d>]*>> | <\|\w+\|> | \\(?!fbox|boxed)\w+\{\} | ([@%=~|*])\1+\ and\ \1
    | \b(?:in|inside|within|between|with)\ [\w\ *]{0,20}(?:brackets|braces|bold|asterisks|backticks|quotes|code\ block)
    | \b(?:answer|reply|respond|output|return)\ (?:only\ with|with\ only|with\ just|only)\ (?:the|a|one)\b"""
)


class OtherFormat(NamedTuple):
    request: str
    """The sentence of the prompt that asks for it."""
    value: str
    """An answer written in that way, as far as the sentence shows it, with `...` for the answer."""


def other_format(prompt: str | Iterable[Mapping[str, Any]]) -> OtherFormat | None:
    """Call this for a prompt that asks for none of the known formats. None if it says nothing about the format."""
    texts = message_texts(prompt)
    for sentence in (sentence.strip() for text in reversed(texts) for sentence in reversed(_SENTENCE_END.split(text))):
        text = _OTHER_TAGS.sub("", sentence)
        if not _ABOUT_THE_ANSWER.search(text):
            continue
        if tags := _TAGS.search(text):
            left, name, right = filter(None, tags.groups())
            return OtherFormat(sentence, f"{left}{name}{right}...{left}/{name}{right}")
        if marker := _MARKER.search(text):
            return OtherFormat(sentence, f"{marker[1] or marker[2]} ...")
        if _OTHER_MARKUP.search(text):
            return OtherFormat(sentence, "...")
    return None
