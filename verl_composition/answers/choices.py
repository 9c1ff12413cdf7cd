"""Answers to multiple-choice questions: a letter, perhaps followed by the text of its option."""

import re
from typing import NamedTuple

from verl_composition.answers.latex import WORD
from verl_composition.answers.units import HEDGES

LETTERS = "ABCDEFGHIJ"
_CHOICE = re.compile(
    r"(?:(?i:option|choice) )?"
    r"(?:\( ?([A-Za-z]) ?\)[.:]?|\[([A-Z])\]|([A-Za-z])(?:\)|[.:](?= )|$)|([A-J]) (?=[(\d]|- |[A-Z][a-z]))"
    r" ?(?P<option>[^+*/^_=!].*)?"
)
_ANOTHER_LETTER = re.compile(
    r"(?<![A-Za-z])\([A-Z]\)|(?:^|\bor |\band |[,;&] ?)[A-Z](?:$|[ ,]+(?:or\b|and\b|[A-Z]\b))|/ ?[A-J]$"
    r"|(?:^| )[A-Z][.):](?: |$)|^(?:or|and)\b|^[,;&]|(?i:answer|option|choice)(?: is|:)? [A-Z]\b"
    r"|^is (?:wrong|incorrect|false|not)\b"
)
_FORMULA_GOES_ON = re.compile(r"\([A-Z]\)(?:[A-Za-z(\\]| ?- )|[A-Z] (?:- (?![A-Za-z]{4})|\((?![\d.]+\)|[A-Za-z]{4}))")
_SEVERAL = re.compile(r"\(?[A-H]\)?(?:(?:, ?| |,? and )?\(?[A-H]\)?)+")


class ChosenOption(NamedTuple):
    letter: str
    option: str
    certain: bool
    """False if it could also be a formula, as `E - 1` or `R` may."""


def read_choice(text: str) -> ChosenOption | None:
    """The one choice that normalised `text` makes. None if it is something else, or names a second letter."""
    choice = _CHOICE.fullmatch(text.replace(WORD, ""))
    if not choice or _FORMULA_GOES_ON.match(text):
        return None
    letter, option = next(filter(None, choice.groups())), choice["option"] or ""
    doubt = HEDGES.search(option)
    if (option and letter.islower()) or _ANOTHER_LETTER.search(option) or (doubt and doubt[0].lower() != "not"):
        return None
    unmarked = text == letter if not option else bool(choice[4]) and text.startswith(letter)
    return ChosenOption(letter, option, not unmarked or (not option and letter in LETTERS))


def read_choices(text: str) -> str:
    """The letters of `ACD` or `A, C and D` in their order, or nothing."""
    plain = text.replace(WORD, "")
    found = "".join(re.findall("[A-H]", plain)) if _SEVERAL.fullmatch(plain) else ""
    return found if len(set(found)) == len(found) else ""
