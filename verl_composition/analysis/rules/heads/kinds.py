"""Decides what kind of answer a Seed has, and defines integers from it."""

import re
from fractions import Fraction

from verl_composition.analysis.patterns import Cued
from verl_composition.analysis.rules.choices import CHOICE, options_start
from verl_composition.analysis.rules.evidence import prints_its_answer
from verl_composition.analysis.rules.heads.compound import collection_heads
from verl_composition.analysis.rules.heads.definitions import define, nearest, simplest
from verl_composition.analysis.rules.heads.measured import (
    SCIENTIFIC,
    is_count,
    is_measured,
    is_science,
    measured_head,
    rests_on_a_convention,
)
from verl_composition.analysis.rules.heads.units import asked_unit, split_unit
from verl_composition.analysis.rules.refusals import MAX_VALUE, NoHead, NoHeadError
from verl_composition.answers.exact import Ambiguous, Symbolic, TooLarge, Undecided
from verl_composition.answers.forms import CLOCK, NUMERAL, plain_words
from verl_composition.answers.latex import GROUPED, WORD, normalise
from verl_composition.answers.numbers import cardinal
from verl_composition.answers.strict import Exact, evaluate
from verl_composition.chains.text import letters_in_use, numbers_in
from verl_composition.chains.types import ANSWER, Head

_REASONS = {TooLarge: NoHead.TOO_LARGE, Symbolic: NoHead.SYMBOLIC, Ambiguous: NoHead.AMBIGUOUS}
_MAX_DEFINITION_CHARS = 400  # a longer definition is not a phrase that fits into a sentence
_LONE_LETTER = re.compile(r"(?<![A-Z\\'’])(?!A [A-Z]{2})[A-Z](?![A-Z])")
_INTEGER = re.compile(r"[-+]?[0-9]+(?:\.0+)?")
# Scores, ranges and dates look like arithmetic, and `[3.5]` may be a floor.
_NOT_ARITHMETIC = re.compile(r"\d+(?: ?- ?\d+)+|\d+/\d+/\d+|\[[^,\[\]]*\]")
_TWO_NUMBERS = re.compile(r"\d+ ?[/*] ?\d+")
_ASKS_TWO_NUMBERS = re.compile(r"(?:what|which|the) (?:date|dimensions)\b")
_ASKS_LIST = re.compile(
    r"separated? .{0,30}commas?|\bsolve\b|respectively|(?:mum|est) and (?:the )?\w+(?:mum|est)\b"
    r"|(?:find|enter|list|determine|what are) (?:all|every|both|the(?:se)? (?:two |three )?\w+s\b|\W*\w\W* and )"
)
_ASKS_EQUATION = re.compile(
    r"equation of|asymptote|directrix|axis of|\bline\b|方程|locus|find (?:the|an?) (?:\w+ )?(?:equation|plane|curve)\b"
)
_NAMED = re.compile(r"(?:[A-Za-z]{1,3}|\\[a-z]+ ?[A-Z]{0,3})(?:_\{?\w{1,4}\}?)?(?:\([a-z\d]+\))? ?= ?([^=]+)")
_PIECE = re.compile(r"(?<=\$)[^$]{1,80}(?=\$)|(?<=\\\().{1,80}?(?=\\\))|(?<![^ ])[-\d\\√][^ $]{0,40}?(?=[.,?]?(?: |$))")
_RATIO = re.compile(r"(\d+) ?: ?(\d+)")
_IN_A_BASE = Cued(
    r"\bbase[- ]\$?(?!10\b|ten\b)(?:\d|two|three|four|five|six|seven|eight|nine|twelve)|binary|octal|进制"
    r"|\bhex(?:adecimal)?\b|ternary|duodecimal|radix|base[- ](?:eleven|\w+teen|twenty)"
    r"|\d\d\)?_\{?[2-9]\b"
)
_ANSWER_IN_BASE = re.compile(r"your answer (?:\w+ ){0,3}in base[- ]\$?(\d\d?)\b")
# Where another base is named, the digits of an answer are decimal only if it is a count or is asked for in base ten.
_ASKS_DECIMAL = re.compile(
    r"how many|number of|sum of (?:the|its|all) digits|[为成用]十进制|十进制(?:数|表示)?[为是]"
    r"|(?:\b(?:in|to|into|as|is the|the (?:greatest|largest|least|smallest)|what) (?:an? |its |the )?(?:\w+ )?"
    r"(?:base[- ]\$?(?:10|ten)\b|decimal)|decimal (?:value|equivalent))"
    r"(?!.*\b(?:in|to|into|as) (?:an? |its )?(?:base[- ]\$?(?!10\b|ten\b)|binary|octal|hex|ternary)[^,]*$)"
)
# Rewriting or selecting gives back a number of the problem. In other questions that is a coincidence.
_REWRITES = Cued(r"simplest|simplif|lowest terms|reduce|\bround|which (?:\w+ )?(?:is|of)|median|\bmode\b|化简")
_ASKS_ANGLE = Cued(r"(?:find|what is|compute) (?:the (?:\w+ )?angle\b(?! bisector)|\$\\(?:theta\W*$|angle))")
_ANGLE_UNIT = re.compile(r"degree|\\circ|°|radian")
# An angle above this whole number is taken to be in degrees, since a full turn is 6.28 radians.
_FULL_TURN = 6
_APPROXIMATE = re.compile(r"approximate|estimate|\\approx|≈|3\.14")
_ROUNDING_FIXED = re.compile(r"nearest|decimal place|round|保留|精确到")


def heads_for(text: str, question: str, answer: str, domain: str) -> tuple[Head, ...] | NoHead:
    """The Heads of a screened Seed, best first, or why it has none. `text` has no drawing code."""
    if options_start(text) is not None:
        return NoHead.CHOICE
    try:
        normal = normalise(answer, strict=True)
        found = _by_kind(normal, text, question.lower(), domain)
    except NoHeadError as refused:
        return refused.args[0]
    except Undecided as undecided:
        return _REASONS.get(type(undecided), NoHead.UNREADABLE)
    if _is_on_show(normal, text, question.lower()):
        return NoHead.ON_SHOW
    if heads := tuple(head for head in found if not head_fault(head, text)):
        return heads
    return NoHead.TOO_LARGE if any(abs(head.value) > MAX_VALUE for head in found) else NoHead.ON_SHOW


def head_fault(head: Head, problem: str) -> str:
    """The name of the exact check that `head` fails, or "". It cannot tell whether the value is right."""
    words = head.definition.replace(ANSWER, " ")
    if type(head.value) is not int:
        return "not_an_integer"
    if abs(head.value) > MAX_VALUE:
        return "too_large"
    if head.definition == ANSWER:
        return ""
    if ANSWER not in head.definition:
        return "definition_ignores_answer"
    if len(words) > _MAX_DEFINITION_CHARS or re.search(r"[\n$?]|\\boxed", words):
        return "definition_not_a_phrase"
    if abs(head.value) in numbers_in(words):
        return "definition_shows_value"
    fresh = set(_LONE_LETTER.findall(words.upper()))
    if fresh and fresh - set(letters_in_use(problem)):
        return "definition_has_fresh_letters"
    return ""


def _is_on_show(answer: str, text: str, question: str) -> bool:
    """Whether copying a whole formula or number from the problem gives the answer."""
    if answer.isdigit():
        return len(answer) > 1 and bool(_REWRITES.search(question)) and prints_its_answer(text, answer)
    if not all(digits in text for digits in re.findall(r"\d+", answer)):
        return False
    wanted = _spelling(answer)
    return any(_spelling(normalise(piece, strict=True)) == wanted for piece in _PIECE.findall(text))


def _spelling(normal: str) -> str:
    return re.sub(r"[{}\s]|[.,]$", "", re.sub(r"\\frac ?(\{\d+\}|\d)(\{\d+\}|\d)", r"\1/\2", normal))


def _by_kind(answer: str, text: str, question: str, domain: str) -> list[Head]:
    if (spelled := cardinal(answer)) is not None:
        answer = str(spelled)
    if answer.isascii() and answer.isdigit() and not is_science(text, domain) and "byte" not in question:
        return _whole_number(answer, "", text, question)  # by far the commonest kind
    if CHOICE.fullmatch(answer):
        raise NoHeadError(NoHead.CHOICE)
    if _NOT_ARITHMETIC.fullmatch(answer) or (_TWO_NUMBERS.fullmatch(answer) and _ASKS_TWO_NUMBERS.search(question)):
        raise NoHeadError(NoHead.AMBIGUOUS)
    if not re.search(r"[0-9]|\\pi|\\infty|^-?i$", answer):
        raise NoHeadError(NoHead.TEXT if re.search(r"(?<![\\A-Za-z])[^\W\d_]{2}", answer) else NoHead.SYMBOLIC)
    if rests_on_a_convention(answer, text, question, domain):
        raise NoHeadError(NoHead.CONVENTION)
    time = answer[0].isdigit() and CLOCK.fullmatch(re.sub(r"(?<=[apm])\.", "", plain_words(answer)))
    if time and time[4] and not time[3]:
        return _time_of_day(time)
    if ratio := _RATIO.fullmatch(answer):
        return _ratio(int(ratio[1]), int(ratio[2]), text)
    if numeral := NUMERAL.fullmatch(answer.replace(WORD, "")):
        return _numeral(numeral[1], numeral[2], int(numeral[3] or numeral[4]), text)
    if "," in answer and not re.match(r"[(\[]|\\\{", answer):
        answer = _without_grouping(answer, question)
    heads = collection_heads(answer, text, question)
    return _single(answer, text, question, domain) if heads is None else heads


def _without_grouping(answer: str, question: str) -> str:
    """Remove thousands separators: `12,345` is one number unless a list is asked for."""
    if GROUPED.search(answer) and _ASKS_LIST.search(question) and ",0" not in answer:
        if "comma" not in question:
            raise NoHeadError(NoHead.AMBIGUOUS)
        return answer
    ungrouped = GROUPED.sub(lambda match: match[0].replace(",", ""), answer)
    if re.fullmatch(r"-?\d+,\d+", ungrouped) and not re.search(r"all|values|solutions|roots|comma|and|solve", question):
        raise NoHeadError(NoHead.AMBIGUOUS)  # perhaps a decimal comma
    return ungrouped


def _single(answer: str, text: str, question: str, domain: str) -> list[Head]:
    named = _NAMED.fullmatch(answer)
    number, unit = split_unit(named[1] if named else answer, text)
    lower = text.lower()
    if named and answer[0] in "xyzr" and _ASKS_EQUATION.search(question):
        raise NoHeadError(NoHead.SYMBOLIC)
    scientific = SCIENTIFIC.fullmatch(number.removeprefix("\\approx").strip())
    if scientific and is_measured(scientific, text, domain) and not is_count(number, question):
        return [measured_head(scientific, _subject(unit), bool(unit), lower, question)]
    if "\\approx" in answer:
        raise NoHeadError(NoHead.ROUNDED)
    if _INTEGER.fullmatch(number):
        return _whole_number(number, unit, text, question)
    if scientific and (scientific[2] or scientific[3]):
        number = f"{scientific[1]}*10^{{{scientific[2] or scientific[3]}}}"
    elif scientific:
        return _decimal(number, unit, lower, question)
    variables = set(re.findall(r"[a-df-hj-z]", re.sub(r"\\[A-Za-z]+", "", number)))
    if len(variables) == 1 and not unit:
        return _polynomial(number, variables.pop(), answer, text, question)
    value = evaluate(number)
    if not value.is_real:
        return _complex(value, question)
    if not unit and "\\pi" in number and _ASKS_ANGLE.search(question) and "degree" not in question:
        unit = "radians"
    elif not unit and value.rational is not None:
        unit = asked_unit(lower, question, int(value.rational) or None)
    whole = value.rational is not None and value.rational.denominator == 1
    return define(value, _subject(unit), "unit" if unit and whole else "")


def _subject(unit: str) -> str:
    return f"{ANSWER} (in {unit})" if unit else ANSWER


def _whole_number(number: str, unit: str, text: str, question: str) -> list[Head]:
    value = int(number.partition(".")[0])
    if abs(value) > 9 and _IN_A_BASE.search(question):
        digits = str(abs(value))
        if (base := _ANSWER_IN_BASE.search(question)) and int(max(digits)) < int(base[1]):
            return _numeral("-" if value < 0 else "", digits, int(base[1]), text)
        if not _ASKS_DECIMAL.search(question):
            raise NoHeadError(NoHead.AMBIGUOUS)
    if not unit and value > _FULL_TURN and _ASKS_ANGLE.search(question) and not _ANGLE_UNIT.search(text):
        unit = "degrees"
    unit = unit or asked_unit(text.lower(), question, value)
    return define(Exact.of(value), _subject(unit), "unit" if unit else "integer")


def _decimal(number: str, unit: str, lower: str, question: str) -> list[Head]:
    """Rounding to the reference's last digit gives the same integer whether the reference is exact or rounded."""
    if _APPROXIMATE.search(lower) and not _ROUNDING_FIXED.search(lower):
        raise NoHeadError(NoHead.ROUNDED)
    value = Fraction(number)
    # A bare 0.35 may answer "what percent" as 35% or as 0.35%.
    unit = unit or asked_unit(lower, question, int(value) or None)
    decimals = len(number.partition(".")[2].rstrip("0"))
    return [nearest(value, decimals, _subject(unit), "decimal")]


def _time_of_day(time: re.Match[str]) -> list[Head]:
    if not 1 <= int(time[1]) <= 12:
        raise NoHeadError(NoHead.AMBIGUOUS)
    hours = int(time[1]) % 12 + (12 if time[4] == "pm" else 0)
    return [Head(60 * hours + int(time[2] or 0), f"the number of minutes from midnight until {ANSWER}", "time")]


def _ratio(first: int, second: int, text: str) -> list[Head]:
    if not (first and second and re.search(r"ratio|odds|比", text)):
        raise NoHeadError(NoHead.AMBIGUOUS)
    definition = f"the sum of the two terms when {ANSWER} is written as a ratio of whole numbers in lowest terms"
    return [Head(sum(Fraction(first, second).as_integer_ratio()), definition, "ratio")]


def _numeral(sign: str, digits: str, base: int, text: str) -> list[Head]:
    if base < 2 or base > 36 or not re.fullmatch("[0-9A-F]+", digits) or int(max(digits), 36) >= base:
        raise NoHeadError(NoHead.UNREADABLE)
    if base == 10:
        return define(Exact.of(int(sign + digits)), ANSWER)
    value = int(sign + digits, base)
    heads = [] if abs(value) in numbers_in(text) else [Head(value, f"{ANSWER}, converted to base ten", "base")]
    if digits.isdigit() and not sign:
        definition = f"the base-ten number that has the same digits as {ANSWER} has in base {base}"
        heads.append(Head(int(digits), definition, "base"))
    # Where the problem only converts between bases, the value needs none of its work.
    return heads[::-1] if re.search(r"[Cc]onvert|equivalent", text) else heads


def _polynomial(number: str, variable: str, answer: str, text: str, question: str) -> list[Head]:
    value = evaluate(number, variable)
    coefficients = [c for (radicand, powers), c in value.terms.items() if radicand == 1 and "\\pi" not in dict(powers)]
    if (
        len(coefficients) < max(len(value.terms), 1 if variable == "x" else 2)
        or variable.upper() not in letters_in_use(text)
        or re.search(r"in terms of|find an? |equation", question)
        or re.match(r"[a-z] ?=", answer)
    ):
        raise NoHeadError(NoHead.SYMBOLIC)
    if re.search(r"\bfactor|product of (?:\w+ ){1,2}(?:polynomials|binomials)|因式", question):
        raise NoHeadError(NoHead.ON_SHOW)
    subject = f"the sum of the absolute values of all coefficients of {ANSWER} (expanded, with its constant term)"
    return define(Exact.of(sum(map(abs, coefficients), Fraction(0))), subject, "polynomial")


def _complex(value: Exact, question: str) -> list[Head]:
    if "in terms of" in question:
        raise NoHeadError(NoHead.SYMBOLIC)
    real, imaginary = value.real, value.imaginary
    choices = {
        f"the sum of the real part and twice the imaginary part of {ANSWER}": real + imaginary + imaginary,
        f"the squared absolute value of {ANSWER}": real * real + imaginary * imaginary,
    }
    return simplest(choices, "complex")
