"""Letters that an answer is free to choose: a function's argument, an integer parameter, a constant of integration."""

import re

from verl_composition.answers.formulas import letters, renamed
from verl_composition.answers.latex import GREEK

_LETTER = rf"[A-Za-z]|\\(?:{GREEK})"
_DOMAINS = {"real": "R", "integer": "Z", "positive integer": "N+"}
_QUALIFIER = re.compile(
    rf"(?:[,;] ?| (?=[(`\\a-z])|(?=[(`]))(?P<open>\()?"
    r"(?:(?:`?for (?:`?(?:all|any|every|each|some) )?|`?where |`?with |\\forall ?)|(?<=[,;( ]))"
    rf"(?:`?(?P<before>{'|'.join(_DOMAINS).replace(' ', ' `?')})s? (?:`?numbers? )?)?`?(?P<letter>{_LETTER})"
    r"(?: ?\\in ?(?:\\mathbb ?\{? ?)?`?(?P<set>[RZN])\}?(?P<plus>[_^]\{?[*+]\}?)?"
    r"| `?is `?(?:an?|any) `?(?P<after>integer|real)(?: `?number)?)?(?(open) ?\))$"
)
_FUNCTION = re.compile(rf"[A-Za-z](?:\^\{{-1\}}|')?(?: ?\( ?({_LETTER}) ?\)|_\{{?([nkm])\}}?) ?=")
_PERIODIC = re.compile(r"\\pi|°")
_CONSTANT = re.compile(r"(?<=\+) ?(?:[CcK]|C_\{?[01]\}?)$|(?<![A-Za-z\\])[Cc](?= ?e\^)")
_UNKNOWNS = frozenset(("x", "y", "z", "t", "u", "s", "\\theta"))


def in_the_golds_letters(answer: str, gold: str) -> tuple[str, str] | None:
    """Both normalised texts without a "for all x", the answer's free letters spelt as the gold spells them.

    None if they give a parameter different ranges.
    """
    (answer, given, given_range), (gold, wanted, wanted_range) = _unqualified(answer), _unqualified(gold)
    if given_range and wanted_range and given_range != wanted_range:
        return None
    ours, theirs = _FUNCTION.match(answer), _FUNCTION.match(gold)
    if ours and theirs:
        answer = renamed(answer, ours[1] or ours[2], theirs[1] or theirs[2]) or answer
    elif given and wanted and wanted_range and given not in letters(gold):
        answer = renamed(answer, given, wanted) or answer
    ours, theirs = _CONSTANT.search(answer), _CONSTANT.search(gold)
    if ours and theirs and letters(gold) & _UNKNOWNS and _occurs_once(ours) and _occurs_once(theirs):
        answer = answer[: ours.start()] + theirs[0] + answer[ours.end() :]
    return answer, gold


def _unqualified(text: str) -> tuple[str, str, str]:
    """The text without its qualifier, its parameter, and the set that this runs through. Either may be unknown."""
    found = _QUALIFIER.search(text) if "\\in" in text or "`" in text or "for" in text else None
    if found and (found["set"] or found["after"] or re.search("for|where", found[0])):
        rest, letter = text[: found.start()].strip(" ,"), found["letter"]
        word = (found["before"] or found["after"] or "").replace("`", "")
        domain = (found["set"] or _DOMAINS.get(word, "")) + ("+" if found["plus"] else "")
        # In `x > 2, x \in Z` and `x^2 = 4, x \in N`, the qualifier picks among the solutions.
        value = _FUNCTION.sub("", rest, count=1)
        picks = domain not in ("R", "") and _is_solved_for(letter, value)
        if letter in letters(rest) | set(re.findall(r"\((\w)\)", rest)) and not picks:
            return rest, letter, domain
    if _PERIODIC.search(text) and len(free := letters(text) - {"x", "\\theta", "\\alpha"}) == 1 and free < {"k", "n"}:
        return text, free.pop(), "Z"
    return text, "", ""


def _is_solved_for(letter: str, text: str) -> bool:
    if any(letter in letters(left) for left in re.findall(r"([^,=`]*)=", text)):
        return True
    return bool(re.search(r"[<>]|\\(?:le|ge|ne)\b", text)) and not _PERIODIC.search(text)


def _occurs_once(constant: re.Match[str]) -> bool:
    rest = constant.string[: constant.start()] + " " + constant.string[constant.end() :]
    return not any(name[0] in "CcK" for name in letters(rest))
