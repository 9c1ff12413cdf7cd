"""Signs that a solver could finish a problem without being told a Site's value. A Site with none is strict."""

import re
from functools import cached_property

from verl_compose.rules.context import Context, Ending
from verl_compose.rules.names import is_customary
from verl_compose.rules.screening import options_start
from verl_compose.rules.tokens import Literal
from verl_compose.rules.words import implied_values

_MODULUS = Ending(r"(?:divided by|mod|modulo) ?")
_ANGLE = re.compile(r" ?(?:\^ ?\\circ|°|-? ?degree)")
_BOUND_BEFORE = Ending(
    r"(?:(?:less|more|greater|fewer|smaller|larger) than(?: or equal to)?|at (?:least|most)|between|between \S+ and"
    r"|under|over|exceed(?:s|ing)?|up to|[<>≤≥≠]|\\[lgn]eq?(?:slant)?) ?-?",
    32,
)
_BOUND_AFTER = re.compile(r"(?:\^\\circ| ?\\pi)? ?(?:[<>≤≥]|\\[lg]eq?(?![a-z]))")
_USES_BOUNDS = re.compile(
    r"how (?:many|much)|number of|sum of|probability|largest|smallest|greatest|least|maxim|minim|area|volume|interval|range"
    r"|inequalit|solve|all (?:real )?(?:values|numbers)|多少|范围|最"
)
_OF_A_RANGE = re.compile(r"[<≤]|\\leq?(?![a-z])")
# Each of these asks for one property of a formula, on which most of its coefficients have no bearing.
_PARTIAL = re.compile(
    r"(?:sum|product|average|mean) of (?:all |the |its |those |these )*(?:\w+ ){0,2}(?:roots|solutions|zero(?:e?s)?|values of)"
    r"|coefficient of|degree of|the degree|constant (?:term|coefficient)|leading coefficient|\bslope|\bperiod\b|amplitude"
    r"|phase shift|\bdomain|asymptote|\bcenter of|axis of symmetry|line of symmetry|(?:units?|ones|last|tens|final) (?:\w+ )?digit"
    r"|\bmedian of|\bmode\b|how many (?:\w+ ){0,2}(?:solutions|roots)|number of (?:\w+ ){0,2}(?:solutions|roots)"
    r"|which of|undefined|not defined|intercept|rational roots?|\bquadrant|reciprocals of the roots|imaginary part|real part"
)
_SCALE_FREE = re.compile(
    r"ratio|what (?:percent|fraction)|probability|\bangle|\\angle|\\cos|\\sin|\\tan|how many times|factor"
)
_SCALE_BEFORE = Ending(r"(?:radius|side|length|edge|diameter|area|perimeter|volume|height)s?(?: of| is)? ")
_AGE = re.compile(r"[- ]years?[- ]old")
_RESTATED = Ending(r"\b(?:the|these|those|all|both|his|her|their|its|other|remaining|any|following) ")
_COUNTED_LIST = re.compile(r"(?:[^,.;:?]{1,28}, ){1,9}(?:[^,.;:?]{1,28} )?and ")
_SMALL_FRACTION = 12
_ORDINARY = 5
"""Counts up to here are often those of things that the problem goes on to list."""


class Shortcuts:
    def __init__(self, context: Context, answer: str, answer_value: int | None) -> None:
        self.context, self.answer, self.answer_value = context, answer, answer_value

    @cached_property
    def answer_is_guessable(self) -> bool:
        """One of a few words or options, or a value that usually means that the numbers cancel."""
        wordy = not re.search(r"\d|\\pi", self.answer)
        return wordy or self.answer_value in (0, -1) or options_start(self.context.text) is not None

    def any_for(self, copies: list[Literal]) -> bool:
        value = copies[0].value
        assert value is not None
        if value <= 2 or self.answer_is_guessable or len(copies) < self.context.counts[value]:
            return True
        if self._is_implied(value) or self._follows_from_others(copies[0]):
            return True
        return any(self._is_usual(literal) or self._is_listed(literal) for literal in copies) or all(
            self._may_be_irrelevant(literal) for literal in copies
        )

    @cached_property
    def _implied(self) -> set[int]:
        values = implied_values(self.context.text)
        values.update(int(digit) for digit in re.findall(r"[０-９]{1,12}", self.context.text))
        # "square feet" and "square root" say nothing about four.
        if 4 in values and not re.search(r"quarter|quad|fourth|tetra|四|sides|vertices|corner", self.context.lower):
            values.discard(4)
        return values

    def _is_implied(self, value: int) -> bool:
        return value in self._implied

    def _follows_from_others(self, literal: Literal) -> bool:
        value, counts = literal.value, self.context.counts
        assert value is not None
        others = [other for other in counts if other != value and other > 2]
        if value > 12 and (value - 1 in counts or value + 1 in counts):
            return True
        if literal.after.lstrip().startswith(("%", "percent")):
            shares = [
                other.value or 0 for other in self.context.literals if other.after.lstrip().startswith(("%", "percent"))
            ]
            if len(shares) > 1 and sum(shares) == 100:
                return True
        if self._is_part_of_a_total(literal):
            return True
        if self.context.words & {"triangle", "right"} and any(
            a * a + b * b == value * value or a * a + value * value == b * b for a in others[:12] for b in others[:12]
        ):
            return True
        return self._is_in_progression(literal)

    def _is_part_of_a_total(self, literal: Literal) -> bool:
        """ "30 pupils, 17 boys and 13 girls". In a formula such a sum is a coincidence."""
        if literal.in_math and not literal.right.startswith("$"):
            return False
        values = [other.value for other in self.context.literals if other.value and not other.inside][:24]
        for size in (3, 4, 5):
            for first in range(len(values) - size + 1):
                run = values[first : first + size]
                if literal.value in run and 2 * max(run) == sum(run) and max(run) in (run[0], run[-1]) and min(run) > 1:
                    if len(set(run)) == size:
                        return True
        return False

    def _is_in_progression(self, literal: Literal) -> bool:
        literals = [other for other in self.context.literals if other.value is not None and not other.within("^", "_")]
        if literal not in literals:
            literals = [other for other in self.context.literals if other.value is not None and other.within("^")]
        if literal not in literals:
            return False
        index = literals.index(literal)
        for step in (1, 2):
            for first in range(max(index % step, index - 2 * step), index + 1, step):
                run = literals[first : first + 2 * step + 1 : step]
                if len(run) == 3 and run[2].start - run[0].end <= 24 * step:
                    a, b, c = (other.value or 0 for other in run)
                    if a != b and (b - a == c - b or b * b == a * c):
                        return True
        return False

    def _is_usual(self, literal: Literal) -> bool:
        """Whether the value is the first that anyone would try in this place."""
        value, before, after = literal.value or 0, literal.before, literal.after
        if (literal.owner == "^" and value <= 4) or (literal.owner == "^" and self._is_a_degree(literal)):
            return True
        if value in (10, 100, 1000, 10000, 100000) and (
            _MODULUS(before) or before.endswith(("base ", "base-", "\\lfloor "))
        ):
            return True
        if value == 10 and (literal.owner == "log_" or after.startswith("^")):
            return True
        if _ANGLE.match(after) and (
            value in (90, 180, 360) or (value in (30, 45, 60, 120) and not _TRIGONOMETRY(before))
        ):
            return True
        if value in (180, 360) and re.search(r"\\circ|degree", self.context.text):
            return True
        if (value == 100 and after.lstrip().startswith(("%", "percent"))) or before.endswith(" an ") or before == "an ":
            return True
        if (value == 6 and self.context.words & {"die", "dice"}) or is_customary(literal, self.context):
            return True
        if value <= 4 and re.match(r"[- ]digit", after) and self.answer_value is None:
            return True
        return self._is_in_small_fraction(literal)

    def _is_a_degree(self, literal: Literal) -> bool:
        """The exponents of a polynomial fall in steps, and a large one on a variable tends to cancel."""
        base = self.context.text[literal.inside[-1].position - 1]
        return base.isalpha() and ((literal.value or 0) <= 8 or base == "i")

    def _is_in_small_fraction(self, literal: Literal) -> bool:
        """Few values make `Y/4 of the cake` a proper fraction in lowest terms."""
        if (literal.value or 0) > _SMALL_FRACTION:
            return False
        if top := re.match(r"/(\d\d?)\b", literal.right) or (
            literal.owner.endswith("frac") and re.match(r"\}?\{?(\d)\}?(?!\d)", literal.right)
        ):
            return (literal.value or 0) < int(top[1]) <= 6
        return not literal.in_math and literal.left.endswith("/") and (literal.value or 0) <= _ORDINARY

    def _is_listed(self, literal: Literal) -> bool:
        """ "the three boys", or "4 friends, Al, Bo, Cy and Di"."""
        value = literal.value or 0
        if value > 10 or (literal.in_math and not literal.right.startswith("$")):
            return False
        if (literal.is_word or value <= _ORDINARY) and _RESTATED(literal.before) and not literal.after.startswith("-"):
            return True
        if re.match(r"(?: [a-z]+){1,4} ?[:(]|(?: [a-z]+){1,3},? (?:named|called|[a-z], ?[a-z]\b)", literal.after):
            return True
        return value in self._list_lengths and not re.match(
            r" (?:times|more|less|fewer|hour|minute|day|week|year)", literal.after
        )

    @cached_property
    def _list_lengths(self) -> set[int]:
        if ", " not in self.context.text:
            return set()
        lists = _COUNTED_LIST.findall(self.context.text.replace(",$", "$,")[:1200])
        return {found.count(",") + (1 if found.endswith(", and ") else 2) for found in lists}

    def _may_be_irrelevant(self, literal: Literal) -> bool:
        context, value = self.context, literal.value or 0
        if literal.environment in ("tabular", "array", "cases") or self._is_piecewise(literal):
            return True
        if self._asks_for_a_part and (literal.in_math or re.search(r"median|mode|digit|which", context.question)):
            return True
        if self._is_idle_bound(literal) or self._is_in_aside(literal):
            return True
        if _AGE.match(literal.after) and not re.search(r"\bold|\bages?\b|years|young|born", context.question):
            return True
        if (
            _SCALE_FREE.search(context.question)
            and _SCALE_BEFORE(literal.before)
            and sum(v > 2 for v in context.counts) == 1
        ):
            return True
        # The year of the contest, in a problem whose answer is too small to depend on it.
        return 1950 <= value <= 2035 and value != 2000 and len(re.sub(r"\D", "", self.answer)) <= 2

    @cached_property
    def _asks_for_a_part(self) -> bool:
        return bool(_PARTIAL.search(self.context.question))

    def _is_piecewise(self, literal: Literal) -> bool:
        return literal.environment == "aligned" and "\\left\\{" in self.context.text

    def _is_idle_bound(self, literal: Literal) -> bool:
        """A bound that only picks one solution out of many can be moved without changing the answer."""
        if not (_BOUND_BEFORE(literal.before) or _BOUND_AFTER.match(literal.after)):
            return False
        return not _USES_BOUNDS.search(self.context.question)

    def _is_in_aside(self, literal: Literal) -> bool:
        """In a sentence in brackets."""
        before = self.context.text[max(0, literal.start - 300) : literal.start]
        aside = re.search(r"[.?]\$?\s+\([A-Z][a-z]* ", before)
        return bool(aside and before.count("(", aside.start()) > before.count(")", aside.start()))


_TRIGONOMETRY = Ending(r"\\(?:sin|cos|tan|cot|sec|csc) ?\(?-?")
