"""Whether the last box of a worked solution is its whole answer."""

import re
from itertools import pairwise

from verl_composition.analysis.spelling import same_answer
from verl_composition.answers.boxes import closing_brace

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_ENUMERATES = re.compile(
    r"\b(?:or|if|when|case|also|(?:an)?other|respectively|part)\b|或|(?:^|\s)\(?(?:[b-e2-5]|ii+)\)", re.IGNORECASE
)
_CONCLUDES = re.compile(
    r"\b(?:so|then|thus|therefore|hence|final(?:ly)?|answer|total|sum|but|actually|wait|instead|correct(?:ion)?)\b"
    r"|所以|因此|答案",
    re.IGNORECASE,
)
_ONLY_JOINS = re.compile(r"(?!.*(?<![\\a-z])(?!and\b)[a-z]{2}).*(?:[,;，、和]|\band\b).*", re.IGNORECASE | re.DOTALL)
_MAX_BOXES, _MAX_JOIN_CHARS = 8, 40


def boxes_share_the_answer(text: str, last: str) -> bool:
    """Whether `last` is one of several results. An earlier box is passed over only if the text concludes from it."""
    boxes = list(_BOX.finditer(text))
    for box, following in reversed(list(pairwise(boxes[-_MAX_BOXES:]))):
        end = closing_brace(text, box.end())
        if end is None or end > following.start():
            continue
        between = text[end + 1 : following.start()]
        if not same_answer(text[box.end() : end], last):
            return bool(_ENUMERATES.search(between)) or not _CONCLUDES.search(between)
        if len(between) < _MAX_JOIN_CHARS and _ONLY_JOINS.fullmatch(between):
            return True
    return False
