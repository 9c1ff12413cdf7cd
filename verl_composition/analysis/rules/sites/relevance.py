"""Signs that the answer does not depend on a number. No rule finds them all."""

import re

from verl_composition.analysis.patterns import Cued
from verl_composition.analysis.rules.sites.context import EndsWith, ProblemContext
from verl_composition.analysis.rules.sites.shortcuts import ANGLE
from verl_composition.analysis.rules.sites.tokens import Literal

_BOUND_BEFORE = EndsWith(
    r"(?:(?:less|more|greater|fewer|smaller|larger) than(?: or equal to)?|at (?:least|most)|between|between \S+ and"
    r"|under|over|below|above|exceed(?:s|ing)?|up to|as many as|(?:closest|nearest) to|[大小]于(?:等于)?|超过"
    r"|[<>≤≥≠]|\\[lgn]eq?(?:slant)?) ?-?",
    32,
)
_THRESHOLD = EndsWith(r"(?:at least|at most|as many as|are over) ")
_BOUND_AFTER = re.compile(r"(?:\^\\circ| ?\\pi)? ?(?:[<>≤≥]|\\[lg]eq?(?![a-z]))")
_USES_BOUNDS = re.compile(
    r"how (?:many|much)|number of|sum of|probability|maxim|minim|area|volume|interval"
    r"|range|inequalit|solve|all (?:real )?(?:values|numbers)|多少|范围"
)
# Many bounds have the same nearest multiple, power or prime.
_NEAREST_TO_A_BOUND = re.compile(
    r"(?:largest|smallest|greatest|least|first|last|closest|nearest)\b(?! (?:possible )?value)|最[大小接]"
)
# Each of these asks for one property of a formula, on which many of its coefficients have no bearing.
_ONE_PROPERTY = Cued(
    r"(?:sum|product|average|mean) of (?:all |the |its |those |these ){0,4}(?:\w+ ){0,2}"
    r"(?:roots|solutions|zeroe?s|values of)|reciprocals of the roots|rational roots?"
    r"|coefficient of|degree of|constant (?:term|coefficient)|leading coefficient|\bperiod of|amplitude|phase shift"
    r"|asymptote|\bcenter of the (?:circle|ellipse|hyperbola)|(?:axis|line) of symmetry"
    r"|value of \S+ (?:will give|gives)"
    r"|(?:how many|number of) (?:\w+ ){0,2}(?:(?:real|\w*negative) solutions|roots)|point of tangency"
    r"|distance between the vertices|(?:major|minor) axis"
    r"|undefined|not defined|-intercept|quotient when|projection of|difference between the (?:two )?solutions"
)
_ONE_DATUM = Cued(
    r"\bmedian of|\bmode\b|which (?:\w+ )?(?:of|in)\b|(?:units?|ones|last|final) digit|个位|中位数"
    r"|between (?:the |two |which )+consecutive"
)
_SCALE_FREE = re.compile(r"ratio|what (?:percent|fraction)|probability|\bangle|\\cos|\\sin|\\tan|how many times|factor")
_SCALE_BEFORE = EndsWith(r"(?:radius|side|length|edge|diameter|area|perimeter|volume|height)s?(?: of| is)? ")
_AGE = re.compile(r"[- ]years?[- ]old")
_ASKS_AGE = re.compile(r"\bold|\bages?\b|years|young|born")
_ASIDE = re.compile(r"[.?]\$?\s{1,3}\([A-Z][a-z]* ")
_OFTEN_ONE = re.compile(
    r"how many|number of|compute|simplify|evaluate"
    r"|common (?:divisor|factor)|remainder|\\(?:sin|cos|tan|cot|gcd)|\||计算|化简"
)
_EXPANDED_POWER = re.compile(r"\)\^\{?(?:[3-9]|\d\d)")
_ABOVE_A_QUADRATIC = re.compile(r"\^\{?(?:[3-9]|\d\d)|\||\\sqrt")
_ASKS_ANGLE = Cued(r"angle|degrees|∠|角")
_ABOUT_SLOPES = Cued(r"slope|(?:are|is) (?:perpendicular|parallel)|斜率")
_ASKS_SLOPE = re.compile(r"slope|斜率|(?:find|for|of|is) \$[a-w][.?]?\$")
_POLYNOMIAL = re.compile(r"[a-z)]\^\{?[2-9]")


def answer_is_guessable(context: ProblemContext, answer: str, value: int | None) -> bool:
    """Whether the answer is a word, or a value such as 0 or 1 that usually means that the numbers cancel."""
    if not re.search(r"[1-9]|\\pi", answer):
        return True
    if value in (1, -1):
        return bool(_OFTEN_ONE.search(context.question)) and not context.money
    # An angle that comes out as 90 degrees from one of 34 degrees would do so from any.
    given = [literal.value or 0 for literal in context.literals if ANGLE.match(literal.after)]
    is_special = value in (30, 45, 60, 90, 180) and bool(_ASKS_ANGLE.search(context.question))
    return is_special and (value in (90, 180) or sum(angle % 15 > 0 for angle in given) == 1)


def may_be_irrelevant(literal: Literal, value: int, context: ProblemContext, answer: str) -> bool:
    question = context.question
    if literal.environment in ("tabular", "array", "cases") or _ONE_DATUM.search(question):
        return True
    if literal.in_math and _is_unused_coefficient(literal, context):
        return True
    if _is_loose_bound(literal, question):
        return True
    if _THRESHOLD(literal.before) and "probability" not in question:
        return True
    if _AGE.match(literal.after) and not _ASKS_AGE.search(question):
        return True
    if _SCALE_BEFORE(literal.before) and _SCALE_FREE.search(question) and sum(v > 2 for v in context.counts) == 1:
        return True
    if 1950 <= value <= 2035 and value != 2000 and len(re.sub(r"\D", "", answer)) <= 2:
        return True  # the year of the contest, with an answer too small to depend on it
    return _is_in_aside(literal, context.text)


def _is_loose_bound(literal: Literal, question: str) -> bool:
    """Whether the number is a bound that only picks one solution out of many."""
    if not (_BOUND_BEFORE(literal.before) or _BOUND_AFTER.match(literal.after)):
        return False
    return bool(_NEAREST_TO_A_BOUND.search(question.replace("at least", ""))) or not _USES_BOUNDS.search(question)


def _is_unused_coefficient(literal: Literal, context: ProblemContext) -> bool:
    question = context.question
    if literal.environment == "aligned" and "\\left\\{" in context.text:
        return True  # a branch of a piecewise function
    in_denominator = any(a.command.endswith("frac") and not a.remaining for a in literal.inside)
    if in_denominator and "\\frac{A}" in context.text:
        return True  # partial fractions print the factors of the denominator
    if context.words & {"degenerate", "slant", "oblique"}:
        return True
    if "domain" in question:
        return not (in_denominator or literal.within("sqrt"))
    if (
        _ABOUT_SLOPES.search(context.lower)
        and _ASKS_SLOPE.search(question)
        and "=" in literal.left[-16:] + literal.right[:16]
    ):
        return not literal.right[:1].isalpha()
    asked = _ONE_PROPERTY.search(question)
    if asked and re.match("sum|product|average|mean", asked[0]):
        # Vieta's formulas use two coefficients. A condition on integers uses all.
        if _POLYNOMIAL.search(context.text) and not _ABOVE_A_QUADRATIC.search(context.text) and "(" not in context.text:
            return literal.right[:1].isalpha() == asked[0].startswith("product")
        return "|" in context.text or (bool(_POLYNOMIAL.search(context.text)) and "integer" not in context.words)
    if asked and re.match("coefficient|constant", asked[0]):
        return not _EXPANDED_POWER.search(context.text)
    return bool(asked)


def _is_in_aside(literal: Literal, text: str) -> bool:
    """Whether the number stands in a sentence that is wholly in brackets."""
    aside = _ASIDE.search(text, max(0, literal.start - 300), literal.start)
    return bool(aside and text.count("(", aside.start(), literal.start) > text.count(")", aside.start(), literal.start))
