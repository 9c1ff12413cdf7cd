"""Computes answers from a formula: one that a problem asks to evaluate, or one that a model gives for its answer."""

import re
from collections.abc import Callable

from verl_composition.analysis.rules.refusals import MAX_ANSWER_CHARS
from verl_composition.analysis.variants.quantities import Number, int_if_whole
from verl_composition.answers.exact import Undecided
from verl_composition.answers.latex import join_thousands, normalise
from verl_composition.answers.strict import Exact, evaluate
from verl_composition.chains.types import Seed, Site
from verl_composition.chains.variants import changed_problem

_ASKS_FOR_A_VALUE = re.compile(
    r"(?:(?:compute|evaluate|calculate|simplify|find|determine|what is)"
    r"(?: the (?:exact )?value of)?(?: (?:the|this)(?: following)?(?: expression| sum| product| fraction)?)?:?\s*)"
    r"(?:\$\$?(?P<a>[^$]+)\$\$?|\\\[(?P<b>[^$]+)\\\]|\\\((?P<c>[^$]+)\\\)|(?P<d>[\d(][\d ()+*/.-]*[\d)]))\s*[.?]?"
    r"(?:\s*(?:express|give|write) your answer (?:as a (?:common |simplified )?fraction|in simplest form)\.)?",
    re.IGNORECASE,
)
_PLAIN_ANSWER = re.compile(r"-?(?:\d+|\\[dt]?frac(?:\d\d|\{\d+\}\{\d+\}))")


def value_of_formula(latex: str) -> Exact | None:
    """The exact value of a constant formula, or None if our arithmetic cannot read it."""
    if len(latex) > MAX_ANSWER_CHARS:
        return None
    try:
        return evaluate(join_thousands(normalise(latex, strict=True)))
    except Undecided:
        return None


def asks_for_a_value(seed: Seed) -> bool:
    """Whether the problem is only a formula to evaluate, and our arithmetic gives its label."""
    value = _asked_value(seed.problem) if _PLAIN_ANSWER.fullmatch(seed.answer) else None
    return value is not None and Exact.of(value) == value_of_formula(seed.answer)


def formula_calculator(seed: Seed, site: Site) -> Callable[[int], Number | None]:
    return lambda value: _asked_value(changed_problem(seed.problem, site, value))


def _asked_value(problem: str) -> Number | None:
    asked = _ASKS_FOR_A_VALUE.fullmatch(problem)
    value = asked and value_of_formula(next(filter(None, asked.groups())).rstrip(" .?\n"))
    return int_if_whole(rational) if value and (rational := value.rational) is not None else None
