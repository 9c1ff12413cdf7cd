"""Finds the problems that show a formula equal to their gold, so that a copy of the question would be paid.

It starts no worker. A formula that exact arithmetic cannot work out is assumed to be equal to the gold, which costs
little: the problem then only asks for an answer that is worked out.

A problem that prints the gold itself cannot be guarded. Nor is one whose formula must first be put together from words,
beyond the simplest, such as "17 times 23".
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from verl_composition.answers import exact
from verl_composition.answers.forms import MAX_ANSWER_CHARS, read_answer
from verl_composition.answers.formulas import letters
from verl_composition.answers.identity import readings
from verl_composition.answers.latex import FUNCTIONS, split
from verl_composition.answers.shapes import Condition, Form, Named, Quantity
from verl_composition.answers.worked_out import Spelling, atoms, number_spelling, spellings, values

_MAX_PROBLEM_CHARS = 20_000  # Only this much of the end of a longer text is read.
_DRAWING = re.compile(r"\[asy\].*?(?:\[/asy\]|\Z)", re.DOTALL)
_ALIGNMENT = re.compile(r"\\(?:begin|end)\{(?:align|equation|eqnarray|gather|multline)\w*\*?\}")
_MATH = re.compile(r"(?<!\\)\$\$?([^$]{1,1000})(?<!\\)\$\$?|\\\[(.{1,1000}?)\\\]|\\\((.{1,1000}?)\\\)", re.DOTALL)
_PROSE = re.compile(
    rf"(?<![\\A-Za-z{{])(?!(?:{FUNCTIONS}|sqrt|gcd|lcm)\b)(?:[A-Za-z']{{3,}}|(?i:i[fnst]|o[fnr]|a[nst]|b[ey]|[dst]o)\b)"
    r"|[.:;](?!\S)|,(?! ?[-\d\\])|[?\n\"\u3000-\u9fff，：？А-я]"
)
_TERM = r"(-?\d[\d./]*\d|-?\d)"
# Each rewrite of words as a formula is tried only if its first entry occurs in the text.
_IN_WORDS = [
    (word, re.compile(pattern), formula)
    for word, pattern, formula in (
        (" times ", r" times (?=[-(\d\\])", "*"),
        (" multiplied by ", " multiplied by ", "*"),
        (" divided by ", " divided by ", "/"),
        (" x ", r"(?<=\d) x (?=\d)", "*"),
        ("% of ", r"\\?% of (?=[\d\\])", "/100*"),
        (" of ", r"(\d/\d+|\}) of (?=[\d\\])", r"\1*"),
        ("gcd", r"\\[a-z]+\{gcd\}|\\?gcd", r"\\gcd"),
        (" plus ", " plus ", "+"),
        (" minus ", " minus ", "-"),
        (" squared", " squared", "^2"),
        (" cubed", " cubed", "^3"),
        ("root of", f"square root of {_TERM}", r"\\sqrt{\1}"),
        ("sum of", f"sum of {_TERM} and {_TERM}", r"\1+\2"),
        ("product of", f"product of {_TERM} and {_TERM}", r"\1*\2"),
        ("common", f"common (?:divisor|factor) of {_TERM} and {_TERM}", r"\\gcd(\1,\2)"),
        ("common", f"common multiple of {_TERM} and {_TERM}", r"\\lcm(\1,\2)"),
    )
]
_EQUALS = re.compile("=")
_MONEY = re.compile(r"(?<!\\)\$\d[\d.,]* (?:[a-z]{2}|[-+*/] \$)")
_DIGITS = re.compile(r"\d+")
_WHOLE_NUMBER = re.compile(r"-?\d+")
# A formula for a whole number has one of these, which spares reading the plain numbers of a word problem.
_OPERATION = re.compile(
    r"[\d)}a-z] ?[-+*/:×÷·] ?[-\d(\\]|[\d)] ?[-+*/] ?[a-z]\b|[\\^√!|%²³]|[-\w)]\(|\b[a-z] ?[-+] ?[a-z]\b"
)
_RELATION = re.compile(r"[=<>≤≥]|\\(?:[lg]eq?|neq?|[lg]t|in)\b")
_RANGE_OR_RELATION = re.compile(rf"{_RELATION.pattern}|[(\[].*,")
_NO_VARIABLES = re.compile(r"\\(?:text|mbox|operatorname|mathrm|begin|end)\w* ?\{[^{}]*\}|\\[A-Za-z]+|[A-Za-z]{3,}")
_VARIABLE = re.compile("[A-Za-df-hj-z]")
_MEASURE = re.compile(r"(?<![\d./])\d[\d./]*(?: ?[a-z]{2,}| [a-z]\b)")
_NEEDS_THE_ENGINE = re.compile(rf"\\(?:{FUNCTIONS}|sqrt|binom|lfloor|lceil|m(?:ax|in))|gcd|lcm|\^\{{[^}}]|!|\|.+\|")
_NEVER_PAID = re.compile(
    r"(?<![\\A-Za-z])[A-Za-z](?:\^\{-1\})? ?\(|\.\.\.|\\(?:sum|prod|int|lim|det|pmod|equiv|angle|triangle)|\^\{\}"
)
_ASKS_FOR_A_FORM = re.compile(
    r"(?i)express|write|convert|simplif|fraction|decimal|percent|radian|scientific|mixed|how many|[化写换]|表示"
)
_ASKS_FOR_FACTORS = re.compile(r"(?i)\bfactor|as (?:a|the) (?:product|square)|in the form|分解")
_ASKS_TO_RATIONALISE = re.compile(r"(?i)rationali[sz]|radical form|有理化")
_ASKS_TO_SIMPLIFY = re.compile(r"(?i)simplif|evaluate|化简")


@lru_cache(maxsize=1 << 17)
def shown_spellings(problem: str, gold: str) -> tuple[str, ...]:
    """The ways in which `problem` already writes `gold`, other than the gold's own. Empty for most problems.

    Each is the name of a `Spelling`, or else the `stated_equation` of an equation that ends in the gold.
    """
    if len(gold) > MAX_ANSWER_CHARS:
        return ()
    wanted, shown = read_answer(gold).form, set()
    for formula in _formulas(problem[-_MAX_PROBLEM_CHARS:], gold):
        form = read_answer(formula).form
        if isinstance(form, Condition | Named) and _are_same_relation(form, wanted):
            shown |= {one.value for one in spellings(formula, gold)}
        elif isinstance(wanted, Condition):
            continue
        elif equation := stated_equation(formula):
            if readings(formula) & readings(gold):
                shown.add(equation)
        elif _is_equal(formula, gold):
            # A plain number is often equal to the gold by chance.
            by_chance = "^" not in formula and _is_number(form) and (_is_number(wanted) or getattr(form, "unit", None))
            if not by_chance or _ASKS_FOR_A_FORM.search(problem):
                shown |= {one.value for one in spellings(formula, gold)}
        elif _may_be_equal(formula, gold, problem) and spellings(formula, gold):
            shown.add(Spelling.UNFINISHED.value)
    if Spelling.EXPANDED in shown or (shown and "(" in gold and _ASKS_FOR_FACTORS.search(problem)):
        shown |= {Spelling.EXPANDED.value, Spelling.COMMON_FACTOR.value}
    if shown and _ASKS_TO_RATIONALISE.search(problem):
        shown.add(Spelling.ROOT_BELOW.value)
    return tuple(sorted(shown))


def stated_equation(answer: str) -> str:
    """A key for the left side of an answer such as `x + y = 4` or `AB = 4`. Empty for `x = 4`, or for no equation."""
    read = read_answer(answer)
    if not isinstance(read.form, Condition | Named):
        return ""
    left, *others = split(read.text, _EQUALS)[0]
    if not others or len(atoms(left)) < 2:
        return ""
    # The terms of a sum may come in any order, but the angle ACB is not the angle ABC.
    return "+".join(sorted(left.replace(" ", "").split("+"))) + "="


def _formulas(problem: str, gold: str) -> Iterator[str]:
    """The formulas and the sides of equations that may be equal to `gold`, as far as a quick look at them shows."""
    is_whole = bool(_WHOLE_NUMBER.fullmatch(gold))
    wholes = {" ".join(piece.split()).strip(".,?= ") for piece in _pieces(problem, is_whole)}
    sides = {side.strip("& ") for whole in wholes if "=" in whole for side in whole.split("=")}
    unknowns = letters(read_answer(gold).text)
    for formula in wholes | sides:
        if not 0 < len(formula) <= MAX_ANSWER_CHARS or formula == gold:
            continue
        if _RELATION.search(formula):
            if _RANGE_OR_RELATION.search(gold) or _DIGITS.findall(formula.rpartition("=")[2]) == _DIGITS.findall(gold):
                yield formula
            continue
        if formula.isalpha() or (is_whole and not _OPERATION.search(formula)):
            continue
        # A variable that the gold lacks must occur twice, or it could not cancel.
        variables = _VARIABLE.findall(_NO_VARIABLES.sub("", formula))
        may_cancel = all(one in unknowns or variables.count(one) > 1 for one in variables)
        if may_cancel or (not is_whole and _MEASURE.fullmatch(formula)):
            yield formula


def _pieces(problem: str, is_whole: bool) -> list[str]:
    """What stands between delimiters of mathematics, or between words."""
    problem = _ALIGNMENT.sub("$", _DRAWING.sub(" ", problem))
    pieces = ["".join(groups) for groups in _MATH.findall(problem)]
    prose = worded = problem.replace("\\$", "").replace("$", "")
    for word, pattern, formula in _IN_WORDS:
        if word in worded:
            worded = pattern.sub(formula, worded)
    if worded == prose and not _MONEY.search(problem):
        worded = _MATH.sub("\n", problem)
    if is_whole and not _OPERATION.search(worded):
        return pieces
    return pieces + _PROSE.split(worded) + ([] if is_whole else _MEASURE.findall(worded))


def _is_number(form: Form) -> bool:
    return isinstance(form, Quantity) and number_spelling(form.value) is not None


def _are_same_relation(first: Form, second: Form) -> bool:
    a, b = (form.relation if isinstance(form, Named) else form for form in (first, second))
    if not (isinstance(a, Condition) and isinstance(b, Condition)):
        return False
    try:
        return bool(exact.factor_sign(a.difference, b.difference))
    except exact.Undecided:
        return False


def _is_equal(formula: str, gold: str) -> bool:
    if readings(formula) & readings(gold):
        return True
    given, wanted = (list(values(read_answer(text).form)) for text in (formula, gold))
    try:
        return 0 < len(given) == len(wanted) and all(map(exact.same, given, wanted))
    except exact.Undecided:
        return False


def _may_be_equal(formula: str, gold: str, problem: str) -> bool:
    """Whether only the symbolic engine could tell, and the formula has no variable that would rule it out."""
    given, wanted = (list(values(read_answer(text).form)) for text in (formula, gold))
    text = "+".join(given)
    if not 0 < len(given) == len(wanted) or not _NEEDS_THE_ENGINE.search(text) or _NEVER_PAID.search(text):
        return False
    may_cancel = _ASKS_TO_SIMPLIFY.search(problem) or ("\\sin" in text and "\\cos" in text)
    if not may_cancel and not letters(text) <= letters("+".join(wanted)):
        return False
    try:
        all(map(exact.same, given, wanted))
    except exact.Undecided:
        return True
    return False
