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


def rename_free_letters(answer: str, gold: str) -> tuple[str, str] | None:
    """Drop any "for all x" from both normalised texts, and give the answer's free letters the gold's names.

    Returns None if they give a parameter different ranges.
    """
    (answer, given, given_range), (gold, wanted, wanted_range) = _unqualified(answer), _unqualified(gold)
    if given_range and wanted_range and given_range != wanted_range:
        return None
    in_answer, in_gold = _FUNCTION.match(answer), _FUNCTION.match(gold)
    if in_answer and in_gold:
        answer = renamed(answer, in_answer[1] or in_answer[2], in_gold[1] or in_gold[2]) or answer
    elif given and wanted and wanted_range and given not in letters(gold):
        answer = renamed(answer, given, wanted) or answer
    in_answer, in_gold = _CONSTANT.search(answer), _CONSTANT.search(gold)
    if in_answer and in_gold and letters(gold) & _UNKNOWNS and _occurs_once(in_answer) and _occurs_once(in_gold):
        answer = answer[: in_answer.start()] + in_gold[0] + answer[in_answer.end() :]
    return answer, gold


def _unqualified(text: str) -> tuple[str, str, str]:
    """The text without its qualifier, its parameter, and the parameter's domain. The last two may be empty."""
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
