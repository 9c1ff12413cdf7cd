"""The unit of an answer: the one that it carries, or the one that its question asks for."""

import re

from verl_composition.analysis.patterns import Cued
from verl_composition.analysis.rules.refusals import NoHead, NoHeadError
from verl_composition.answers.latex import WORD
from verl_composition.answers.units import UNIT_NAMES

_NAMES = {name for name in UNIT_NAMES.values() if " " not in name} | {
    "cents", "euros", "days", "weeks", "months", "degrees", "gallons", "quarts", "pints", "cups", "tons", "acres",
    "metres", "centimetres", "kilometres", "litres", "percent",
}  # fmt: skip
_PLURALS = {name.removesuffix("s"): name for name in _NAMES} | {"foot": "feet", "inch": "inches"}
_SINGULARS = {name: singular for singular, name in _PLURALS.items()}
_POWERS = {"": "", "2": "square ", "3": "cubic "}

_SIGNS = (
    (re.compile(r"(-?)¤(.+?)(?: ?` ?dollars)?"), "dollars"),
    (re.compile(r"(.+?) ?%()"), "percent"),
    (re.compile(r"(.+?) ?° ?`? ?C()"), "degrees Celsius"),
    (re.compile(r"(.+?) ?° ?`? ?F()"), "degrees Fahrenheit"),
    (re.compile(r"(.+?) ?°()"), "degrees"),
    (re.compile(r"(.+?) ?\\Omega()"), "ohms"),
)
_TRAILING = re.compile(r"(.*?(?:[\d})]|\\pi))(?: ?(?=`)| (?=[A-Za-z])|(?=[ck]m|kg|mm))([`A-Za-z].*)")
_PHYSICAL = re.compile(r"([A-Za-z]+)(?:\^([23]))?(?: ?(?:/|per ) ?([A-Za-z]+)(?:\^(2|3))?| ([A-Za-z]+)\^-([123]))?")
_MULTIPLIER = re.compile(
    r"hundred|thousand|illion|dozen|half|third|fourth|fifth|tenth|squared|cubed|more|less|[ap]\.?m\b"
)

_ASKS_PERCENT = Cued(r"what (?:is the |was the )?percent|(?:as a|in|many|the) percent|百分之")
# A question that names no unit, and the units that its answer might be in.
_OPEN_QUESTIONS = [
    (re.compile(question), re.compile(units))
    for question, units in (
        (
            r"how (?:much (?:\w+ )?time|long (?:\w+ ){0,7}?(?:take|last|spend|wait|until|before))|the total time",
            r"\b(?:seconds|minutes?|mins?|hours?)\b",
        ),
        (
            r"how (?:long|tall|high|far|wide|deep|much (?:long|tall))|(?:height|length) of",
            r"\b(?:inch|feet|yard)(?:e?s)?\b",
        ),
        (
            r"how much (?:more )?(?:water|milk|juice|soda|oil|gas|fuel|paint|liquid|tea|coffee|lemonade)",
            r"\b(?:gallon|quart|pint|cup|ounce|lit(?:er|re)|millilit(?:er|re))s?\b",
        ),
        (r"weigh|how (?:heavy|much heavier)", r"\b(?:ounce|pound|gram|kilogram|ton)s?\b"),
    )
]
_NAMES_UNIT = re.compile(
    r"how many|number of|\b(?:in|nearest|per) (?:\w+ )?(?:second|minute|hour|day|week|month|year|inch|feet|foot|yard"
    r"|mile|ounce|pound|gram|kilogram|ton|gallon|quart|pint|cup|(?:milli)?lit(?:er|re)|ml)|cost|pay|money"
)


def split_unit(text: str, problem: str) -> tuple[str, str]:
    """Split a normalised answer into its number and its unit in words. Counted things, such as apples, have none."""
    for pattern, unit in _SIGNS:
        if match := pattern.fullmatch(text):
            return match[1] + match[2], unit
    match = _TRAILING.fullmatch(text)
    if not match:
        return text, ""
    written = " ".join(re.sub(r"[`*{}.]", " ", match[2]).split())
    written = re.sub(r" ?\^ ?", "^", written)
    if WORD not in match[2] and len(written) == 1 and not re.search(rf"[\d~{{] ?{written}\b", problem):
        return text, ""
    if unit := _in_words(written):
        return match[1], unit
    if re.fullmatch(r"[a-z]{3,}(?: [a-z]{2,}){0,2}", written):
        counted = written.split()[-1].removesuffix("s")
        if _MULTIPLIER.search(written) or (counted != "unit" and counted not in problem.lower()):
            raise NoHeadError(NoHead.AMBIGUOUS)
        return match[1], ""
    return (match[1], "") if written == "sq units" else (text, "")


def asked_unit(text: str, question: str, value: int | None) -> str:
    """The unit that a definition must name, because in another unit a right answer would be a different number."""
    if _ASKS_PERCENT.search(question) and not re.search(r"how (?:many|much) (?!percent)|decimal|fraction", question):
        return "percent" if value is not None else ""
    for asks, mentions in () if _NAMES_UNIT.search(question) else _OPEN_QUESTIONS:
        if asks.search(question):
            units = {match[0][:3] for match in mentions.finditer(text)}
            if len(units) > 1:
                raise NoHeadError(NoHead.NO_UNIT)
            # A solver may turn 180 minutes into 3 hours.
            if units in ({"min"}, {"sec"}) and value is not None and value >= 60:
                return UNIT_NAMES[units.pop()]
    return ""


def _in_words(written: str) -> str:
    if shape := re.fullmatch(r"(square|sq|cubic) (\w+)", written):
        written = f"{shape[2]}^{3 if shape[1] == 'cubic' else 2}"
    match = _PHYSICAL.fullmatch(written)
    if not match or not (name := _name(match[1])):
        return ""
    words = _POWERS[match[2] or ""] + name
    if per := match[3] or match[5]:
        if not (below := _name(per)):
            return ""
        words += f" per {_SINGULARS.get(below, below)}" + {"2": " squared", "3": " cubed"}.get(match[4] or match[6], "")
    return words


def _name(word: str) -> str:
    return UNIT_NAMES.get(word) or _PLURALS.get(word.lower()) or (word.lower() if word.lower() in _NAMES else "")
