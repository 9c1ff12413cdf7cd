"""Problems that ask for an expression with a given value. The reward compares values, so it would pay for a copy."""

import re

from verl_composition.answers.exact import Undecided
from verl_composition.answers.latex import normalise
from verl_composition.answers.strict import evaluate
from verl_composition.chains.text import numbers_in

_OPERATOR = re.compile(r"[\d)}] ?(?:[-+*×÷·^:]|\\(?:times|cdot|div))")
_ARITHMETIC = re.compile(r"(?:[-+*/^:=(){}\[\].\d ]|\\frac)+")
_BUILDING_VERBS = re.compile(
    r"\b(?:make|reach|obtain|get|form|create|produce|write|express|represent|construct|build|insert|place|put|combine"
    r"|arrange|replace|use|using|find an?)\b|算出|凑|得到|组成|[添填加]上|填入|写出|列出|使|用"
)
_BUILDING_BLOCKS = re.compile(
    r"\b(?:operations|operators|parentheses|brackets|signs|an? (?:\w+ ){0,2}(?:expression|equation)"
    r"|(?:from|with|using|use|combine) (?:\w+ ){0,3}(?:numbers|digits|integers|cards)|(?:exactly|only|at most) once)\b"
    r"|\+\$?,? ?\$?[-−]|\b(?:make|reach|target(?: is|:)?) \$?\d|算式|运算|括号|加减|加、减|24 ?点|算出|凑"
)
_ASKS_A_VALUE = re.compile(
    r"how (?:many|much|long|far|old)|\bwhich\b|what(?! (?:\w+ )?(?:expression|equation))"
    r"|(?:find|determine) (?!an? |the (?:\w+ )?(?:expression|equation))|compute|calculate|evaluate|simplify|solve for"
    r"|[lg]\w+est\b|least|smallest|多少|几|求|最[大小多少]"
)


def asks_for_an_expression(text: str, answer: str) -> bool:
    """Recognise "make 179 from these numbers" or "factor 2016". The label may be the expression or its value."""
    if answer.isascii() and answer.isdigit():
        return answer in text and _asks_to_build(text) and int(answer) in numbers_in(text)
    if not _OPERATOR.search(answer):
        return False
    sides = normalise(answer, strict=True).replace(" x ", "*")
    if not _ARITHMETIC.fullmatch(sides):
        return False
    return "=" in sides or _is_printed(sides, text) or _asks_to_build(text)


def _asks_to_build(text: str) -> bool:
    lower = text.lower()
    return bool(_BUILDING_BLOCKS.search(lower) and _BUILDING_VERBS.search(lower) and not _ASKS_A_VALUE.search(lower))


def _is_printed(expression: str, text: str) -> bool:
    try:
        value = evaluate(expression).rational
    except Undecided:
        return False
    return value is not None and value > 2 and value in numbers_in(text)
