"""Recognises problems whose answer is one of a few options, so that a guess is often right."""

import re

from verl_composition.analysis.patterns import Cued
from verl_composition.answers.forms import plain_words
from verl_composition.answers.latex import normalise
from verl_composition.answers.numbers import cardinal

CHOICE = re.compile(r"\(?`?\(?[A-Z]\)?\)?(?: ?, ?[A-Z])*|\([A-E]\).*|(?:\(\d\)[, ]*)+")
"""A normalised answer that names options or statements."""
_THIRD_OPTION = re.compile(r"[Cc]\s?\}?[).．:：、）]")
_OPTION = re.compile(
    r"(?<![A-Za-z_^])(?:[(（]\s?([A-E]|[a-e](?=\) \$?-?[\d.]+\$?(?:\s|$)))\s?[)）]"
    r"|(?<![(\\])([A-E])\}?[).．:：、](?!\$))"
)
_VERDICT = re.compile(
    r"(?:yes|no|true|false)\b.*|(?:in)?correct|(?:im)?possible|odd|even|[A-E]{2,5}|[<>=√×]"
    r"|[是否对错]的?|不?(?:是|能|会|对|存在|可以|可能|正确|成立)|错误|[真假]命?题?"
)
_ASKS_A_CHOICE = Cued(r"which (?:\w+ )?of (?:the following|these)|true or false|yes or no|下列[^。]{0,30}(?:的是|哪)")
_ASKS_WHETHER = Cued(
    r"(?:^|, )\s*(?:is|are|does|do|can|could|will|must|has)\b[^?,]*\?|\b(?:determine|decide) (?:whether|if)\b|是否"
    r"|能否|吗"
)
_ASKS_WHAT = re.compile(r"\b(?:what|how|which|find|compute|calculate|you (?:know|tell|help|work|figure))\b|求|多少")


def options_start(text: str) -> int | None:
    """Where a list of choices A, B, C begins."""
    if not _THIRD_OPTION.search(text):
        return None
    matches = list(_OPTION.finditer(text))
    letters = "".join(match[1] or match[2] for match in matches)
    # Small letters also number conditions, so they count only before bare numbers.
    index = max(letters.rfind("ABC"), letters.rfind("abc"))
    return matches[index].start() if index >= 0 else None


def is_a_choice(text: str, question: str, answer: str) -> bool:
    """Whether the answer is an option, a yes or no, or a name from the text. `question` is in lower case."""
    if options_start(text) is not None or _ASKS_A_CHOICE.search(question):
        return True
    if not _ASKS_WHAT.search(question) and _ASKS_WHETHER.search(question):
        return True
    if answer.isascii() and answer.isdigit():
        return False
    normal = normalise(answer, strict=True)
    words = plain_words(normal).rstrip(".。")
    if CHOICE.fullmatch(normal) or _VERDICT.fullmatch(words) or _VERDICT.fullmatch(normal):
        return True
    is_a_name = words.replace(" ", "").isalpha() and (len(words) > 2 or not words.isascii())
    return is_a_name and cardinal(words) is None and words in text.lower()
