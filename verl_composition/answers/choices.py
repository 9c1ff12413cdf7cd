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
    r"(?<![A-Za-z])\([A-J]\)|(?:^|\bor |\band |[,;/&] ?)[A-J](?:$|[ ,]+(?:or\b|and\b|[A-J]\b))|(?:^| )[A-J][.):](?: |$)"
    r"|^(?:or|and)\b|^[,;&]"
)


class ChosenOption(NamedTuple):
    letter: str
    option: str
    certain: bool
    """False if it may as well be a formula, as `E - 1` or `R` may."""


def read_choice(text: str) -> ChosenOption | None:
    """The one choice that normalised `text` makes. None if it is something else, or names a second letter."""
    choice = _CHOICE.fullmatch(text.replace(WORD, ""))
    if not choice:
        return None
    letter, option = next(filter(None, choice.groups())), choice["option"] or ""
    doubt = HEDGES.search(option)
    if (option and letter.islower()) or _ANOTHER_LETTER.search(option) or (doubt and doubt[0].lower() != "not"):
        return None
    unmarked = text == letter if not option else bool(choice[4]) and text.startswith(letter)
    return ChosenOption(letter, option, not unmarked or (not option and letter in LETTERS))
