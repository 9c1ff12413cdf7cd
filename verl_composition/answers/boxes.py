"""Finds the one answer that a response stands by. Linear in the length of the response."""

import re

_THINKING_TAGS = ("think>", "thinking>")
_BOXES = ("\\boxed", "\\fbox")
_OPENING = re.compile(r"\\[a-z]+\s*\{")
_WITHOUT_BRACES = re.compile(r"\\boxed +([\w.-]+)\$")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)


def final_answer(response: str) -> str | None:
    """The content of the last box after the thinking section.

    None if there is no such box, if it is empty or cut off, or if the thinking never ends. An earlier box never
    stands in for it: in a composed response that would be an intermediate value.
    """
    opened = max(response.rfind(f"<{tag}") for tag in _THINKING_TAGS)
    closed = max(response.rfind(f"</{tag}") for tag in _THINKING_TAGS)
    if opened > closed:
        return None
    return last_box(response[closed + 1 :]) or None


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
