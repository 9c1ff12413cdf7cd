"""Finds the one answer that a response stands by. Linear in the length of the response."""

import re

_TAG_STEMS = ("think", "THINK", "thought", "channel|>")
_LONGEST_TAG = 20
_OPENS = (
    r"<(?:\w{1,8}[:_])?(?:think|thinking|thought)>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought)\|>"
    r"|<\|channel\|>analysis(?:<\|message\|>)?"
)
_CLOSES = (
    r"</(?:\w{1,8}[:_])?(?:think|thinking|thought)>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought)\|>"
    r"|<\|channel\|>final"
)
_TAG = re.compile(f"{_OPENS}|(?P<closes>{_CLOSES})")
_ENDS_OPEN = re.compile(f"(?:{_OPENS})$")
_BOXES = ("\\boxed", "\\fbox")
_OPENING = re.compile(r"\\[a-z]+\s*\{")
_WITHOUT_BRACES = re.compile(r"\\boxed +([\w.-]+)\$")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)


def final_answer(response: str, thinking_open: bool = False) -> str | None:
    """The content of the last box after the thinking section, which the prompt opened if `thinking_open`.

    None if there is no such box, if it is empty or cut off, or if the thinking never ends. An earlier box never
    stands in for it: in a composed response that would be an intermediate value.
    """
    return last_box(after_thinking(response, thinking_open) or "") or None


def after_thinking(response: str, thinking_open: bool = False) -> str | None:
    """What follows the last thinking section: all of a response that has none, and None if it never ends."""
    tags = [tag for stem in _TAG_STEMS if (tag := _last_tag(response, stem))]
    if not tags:
        return None if thinking_open else response
    last = max(tags, key=re.Match.start)
    return response[last.end() :] if last["closes"] else None


def opens_thinking(rendered_prompt: str) -> bool:
    """Whether the response to this prompt starts inside the thinking. A prompt that only mentions a tag does not."""
    return bool(_ENDS_OPEN.search(rendered_prompt.rstrip()[-2 * _LONGEST_TAG :]))


def _last_tag(text: str, stem: str) -> re.Match[str] | None:
    """Looks only around `stem`, since a pattern is ten times slower than `rfind` over a long response."""
    at = len(text)
    while (at := text.rfind(stem, 0, at)) >= 0:
        for tag in _TAG.finditer(text, max(at - _LONGEST_TAG, 0), at + _LONGEST_TAG):
            if tag.start() < at < tag.end():
                return tag
    return None


def last_box(text: str, without_braces: re.Pattern[str] = _WITHOUT_BRACES) -> str | None:
    """What the last `\\boxed` or `\\fbox` holds: "" if that is empty or unclosed, None if there is no box."""
    start = max(map(text.rfind, _BOXES))
    if start < 0:
        return None
    if opening := _OPENING.match(text, start):
        end = closing_brace(text, opening.end())
        return "" if end is None else text[opening.end() : end].strip()
    bare = without_braces.match(text, start)
    return bare[1] if bare else ""


def closing_brace(text: str, start: int) -> int | None:
    """Where the group whose content begins at `start` closes. `\\{` and `\\}` are not braces."""
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return brace.start()
    return None
