"""Whether normalised text is a formula, and which variables it holds."""

import re

from verl_composition.answers.latex import GREEK

VARIABLE = rf"(?:[A-Za-z]|\\(?:{GREEK}))(?:_\w|_\{{[^{{}}]+\}})?'*"
_NOT_A_FORMULA = re.compile(r"[`%¤?&#\"@=<>:;]|[^ -~°]|\.\d*\.|(?<![\d.^_])[\d.]+ [\d.]|(?<![\w{])\d+_|\\\\|\\begin")
_LETTER = re.compile(r"`\w+|\\(?:begin|end)\{\w+\}|(\\[A-Za-z]+|[A-Za-z])(_\w|_\{[^{}]*\})?")
_IS_VARIABLE = re.compile(rf"[^ei]|\\(?:{GREEK})")
_ROUND_BRACKET = re.compile("[()]")


def is_formula(text: str) -> bool:
    """Formulas are put in brackets to be combined, so one must not close a bracket that it did not open."""
    depth = 0
    for bracket in _ROUND_BRACKET.findall(text):
        depth += 1 if bracket == "(" else -1
        if depth < 0:
            return False
    return not _NOT_A_FORMULA.search(text)


def letters(text: str) -> set[str]:
    """The variables in a formula. `w_0` is not `w`."""
    return {unbraced(name + index) for name, index in _LETTER.findall(text) if _IS_VARIABLE.fullmatch(name)}


def unbraced(name: str) -> str:
    return name.replace("{", "").replace("}", "")


def renamed(text: str, old: str, new: str) -> str | None:
    """`text` with the letter `new` for `old`, in subscripts too. None if `new` already means something in it."""
    pieces = re.split(r"(`\w+|\\[A-Za-z]+|[A-Za-z])", text)
    if old != new and new in pieces:
        return None
    spelling = f"{new} " if new.startswith("\\") else new
    return "".join(spelling if piece == old else piece for piece in pieces)
