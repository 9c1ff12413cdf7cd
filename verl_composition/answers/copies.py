"""Finds the problems that show a formula equal to their gold, so that a copy of the question would be paid.

It starts no worker. A formula that exact arithmetic cannot work out is assumed to be equal to the gold, which costs
little: the problem then only asks for an answer that is worked out.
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
_IN_WORDS = [
    (word, re.compile(pattern), formula)
    for word, pattern, formula in (
        (" times ", r" times (?=[-(\d\\])", "*"),
        (" multiplied by ", " multiplied by ", "*"),
        (" divided by ", " divided by ", "/"),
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
_PLAIN = re.compile(r"-?[\d,]*|[A-Za-z]{1,3}")
_MEASURE = re.compile(r"\d[\d./]* ?[a-z]+")
_NEVER_PAID = re.compile(r"(?<![\\A-Za-z])[A-Za-z](?:\^\{-1\})? ?\(|\.\.\.|\\(?:sum|prod|int|lim|det)")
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
    for formula in _formulas(problem[-_MAX_PROBLEM_CHARS:], wanted, gold):
        form = read_answer(formula).form
        if isinstance(form, Condition | Named) and _are_same_relation(form, wanted):
            shown |= {one.value for one in spellings(formula, gold)}
        elif equation := stated_equation(formula):
            shown |= {equation} if readings(formula) & readings(gold) else set()
        elif _is_equal(formula, gold):
            # A plain number is often equal to the gold by chance.
            by_chance = _is_number(form) and (_is_number(wanted) or form.unit)  # type: ignore[union-attr]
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
    return "".join(atoms(left)) + "=" if others and len(atoms(left)) > 1 else ""


def _formulas(problem: str, wanted: Form, gold: str) -> Iterator[str]:
    """Each formula, with or without delimiters, and each side of an equation."""
    problem = _ALIGNMENT.sub("$", _DRAWING.sub(" ", problem))
    pieces = ["".join(groups) for groups in _MATH.findall(problem)]
    prose = re.sub(r"\\?\$|\\[()\[\]]", "", problem)
    for word, pattern, formula in _IN_WORDS:
        if word in prose:
            prose = pattern.sub(formula, prose)
    pieces += _PROSE.split(prose)
    if isinstance(wanted, Quantity) and wanted.unit:
        pieces += _MEASURE.findall(prose)
    is_plain = _PLAIN.fullmatch(gold)
    wholes = {" ".join(piece.split()).strip(".,?= ") for piece in pieces}
    sides = {side.strip("& ") for whole in wholes if "=" in whole for side in whole.split("=")}
    for formula in wholes | sides:
        if 0 < len(formula) <= MAX_ANSWER_CHARS and not (is_plain and _PLAIN.fullmatch(formula)):
            yield formula


def _is_number(form: Form) -> bool:
    return isinstance(form, Quantity) and number_spelling(form.value) is not None


def _are_same_relation(first: Form, second: Form) -> bool:
    a, b = (form.relation if isinstance(form, Named) else form for form in (first, second))
    try:
        return (
            isinstance(a, Condition)
            and isinstance(b, Condition)
            and bool(exact.factor_sign(a.difference, b.difference))
        )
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
    given, wanted = read_answer(formula), read_answer(gold)
    pair = list(values(given.form)), list(values(wanted.form))
    if not 0 < len(pair[0]) == len(pair[1]) or _is_number(given.form) or isinstance(given.form, Condition):
        return False
    if not letters("+".join(pair[0])) <= letters(wanted.text) and not _ASKS_TO_SIMPLIFY.search(problem):
        return False
    try:
        all(map(exact.same, *pair))
    except exact.Undecided:
        return not _NEVER_PAID.search(given.text)
    return False
