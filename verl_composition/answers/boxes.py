"""Finds the final answer of a response, in time linear in its length."""

import re

TWO_BOXES = ", and "
"""Joins the values of two boxes. `1, 2` could be read as an interval, and `1 and 1/2` as a mixed number."""
_TAG_STEMS = ("think", "THINK", "thought", "channel|>")
_LONGEST_TAG = 20  # How many characters around a stem can belong to a thinking tag.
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
_MAX_BOXES = 12  # The most boxes that are joined into one list.
_LEAD_CHARS = 160  # How far before a box to look for the previous box, or for the words that introduce a list.
_SPACING = re.compile(r"[\s$~*]|\\[()\[\],;: ]|\\q?quad|\\text\{|\}(?<!\d\})")
_VARIABLE = r"[A-Za-z](?:_\d|_\{\d\})?"
_NAME = re.compile(rf"(?<![\w\\])({_VARIABLE}) ?= ?$")
_JOINTS = dict.fromkeys(("or", "或", "或者", "或是", "или"), "or")
_JOINTS |= dict.fromkeys(("and", "和", "与", "及", "以及", "且", "и"), "and")
_GAP = re.compile(rf"(?P<joint>[,;，；、]?(?P<word>{'|'.join(_JOINTS)})?)(?:{_VARIABLE}=)?")
_PLURAL = re.compile(r"\b(?:solutions|roots|zeros|zeroes|values|points|pairs|integers|numbers)\b|[解根值][为是：]|零点")
_STAGES = re.compile(
    r"(?i)\b(?:answers|problems?|parts?|questions?|steps?|stages?|intermediate)\b|题|答案(?:分别|依次)"
)
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)


def final_answer(response: str, thinking_open: bool = False) -> str | None:
    """The content of the last box after the thinking section, which the prompt opened if `thinking_open`.

    None if there is no such box, if it is empty or cut off, or if the thinking never ends. An earlier box never
    replaces it, because in a chain that would be an intermediate value. Boxes that plainly form one list are one
    answer, and the last of them then does not count by itself, so a response never has two readings.
    """
    text = after_thinking(response, thinking_open) or ""
    last = last_box(text)
    return (_listed_boxes(text) or last) if last else None


def _listed_boxes(text: str) -> str:
    """The list in "the roots are [1], [2]", "[1] and [2]" or "x = [1] or x = [2]", if it ends with the last box."""
    last = max(map(text.rfind, _BOXES))
    starts = [last]
    joints: list[str] = []
    while len(starts) < _MAX_BOXES and (joined := _box_joined_to(text, starts[0])):
        starts.insert(0, joined[0])
        joints.insert(0, joined[1])
    if not joints:
        return ""
    names = [found[1] if (found := _NAME.search(text, max(start - 20, 0), start)) else "" for start in starts]
    sentence = re.split(r"[.!?]\s|。", text[max(starts[0] - _LEAD_CHARS, 0) : starts[0]])[-1]
    is_list = joints[-1] != "," or _PLURAL.search(sentence) or all(names)
    in_stages = _STAGES.search(sentence) or any(name[:1].isupper() for name in names)
    if not is_list or (in_stages and joints[-1] != "or"):
        return ""
    boxes = [last_box(text[start:end]) or "" for start, end in zip(starts, [*starts[1:], None], strict=True)]
    items = [f"{name} = {box}" if name else box for name, box in zip(names, boxes, strict=True)]
    joint = " or " if "or" in joints else TWO_BOXES if len(joints) == 1 and not all(names) else ", "
    return joint.join(dict.fromkeys(items) if len(set(items)) == 1 else items)


def _box_joined_to(text: str, start: int) -> tuple[int, str] | None:
    """Where the box before the one at `start` begins, if only a comma, "and" or "or" joins them, and that word."""
    earlier = text.rfind("\\boxed", max(start - _LEAD_CHARS, 0), start)
    opening = earlier >= 0 and _OPENING.match(text, earlier)
    end = opening and closing_brace(text, opening.end())
    gap = end and end < start and _GAP.fullmatch(_SPACING.sub("", text[end + 1 : start]))
    return (earlier, _JOINTS.get(gap["word"], ",")) if gap and gap["joint"] else None


def after_thinking(response: str, thinking_open: bool = False) -> str | None:
    """What follows the last thinking section: all of a response that has none, and None if it never ends."""
    tags = [tag for stem in _TAG_STEMS if (tag := _last_tag(response, stem))]
    if not tags:
        return None if thinking_open else response
    last = max(tags, key=re.Match.start)
    return response[last.end() :] if last["closes"] else None


def without_thoughts(response: str) -> str:
    """The response with filler in place of each finished thought. The tags stay, and so does the length, roughly."""
    if not any(stem in response for stem in _TAG_STEMS):
        return response
    pieces, copied, start, is_open = [], 0, 0, False
    for tag in _TAG.finditer(response):
        if tag["closes"]:
            pieces += [response[copied:start], "hm " * ((tag.start() - start + 2) // 3)]
            copied = tag.start()
        # A thought begins at its first opening tag. Without one, it begins where the last one ended.
        start = start if is_open and not tag["closes"] else tag.end()
        is_open = not tag["closes"]
    return "".join(pieces) + response[copied:]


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
