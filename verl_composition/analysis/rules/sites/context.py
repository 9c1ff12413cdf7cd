"""What the rules for Sites need to know about a whole problem, worked out once."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from verl_composition.analysis.patterns import Cued
from verl_composition.analysis.rules.choices import is_a_choice
from verl_composition.analysis.rules.refusals import MAX_LITERALS, NoSite
from verl_composition.analysis.rules.sites.tokens import Literal, Scanner
from verl_composition.chains.text import letter_runs

_BASE = re.compile(r"\bbases?[- ](?:\$|\\\(|\d|[b-z]\b|two|three|four|five|six|seven|eight|nine|ten|twelve|sixteen)")
_GEOMETRY = frozenset(("area", "volume", "triangle", "height", "trapezoid", "cone", "pyramid", "prism"))
_DIGIT_COLUMNS = re.compile(
    r"[Ss]tem|@\{|(?:[-+]|\\times) ?&|\d\s{0,3}&\s{0,3}[A-Z]\s{0,3}&|\\begin\{array\}\{[^|}]*\}"
)
_MONEY_MEETS_MATH = re.compile(r"(?<![\\0-9])\$[A-Za-z\\($]")
_OPENS, _CLOSES = re.compile(r"(?<![\\0-9])\$-?\.?\d"), re.compile(r"(?<![\s\\(])\$(?! ?\.?\d)")
# Two forms of one polynomial, or an equation with its solutions, say more than the question needs.
_IDENTITY = Cued(
    r"\bfactor(?:s|ed|ing|i[sz]\w+)?\b|infinitely many|identity(?! matrix)|(?:true|holds) for (?:all|every|any)"
    r"|only (?:when|if)|因式|恒成立"
)
_REWRITTEN = Cued(r"(?:written|expressed|rewritten) (?:as|in the form)|equivalent to|the same as|[写化]成|表示[为成]")
_VARIABLE_TERM = re.compile(r"(?<![A-Za-z\\])[a-z]\^\{?[2-9]|\([^()]{0,12}[a-z][^()]{0,12}\) ?[(=<>]")
_KNOWN_FACTOR = re.compile(
    r"\([^()]{0,12}[A-Za-z][^()]{0,12}(?:\d\) ?[(^]|\) ?\([^()]{0,12}\d)|\(\d+[a-z][^()]{1,9}\)[(^]"
)
_LIST = re.compile(r", (?:[^,.;:?]{1,28}, ){0,8}(?:[^,.;:?]{1,28} )?and ")
# Words that imply a number.
_ORDINALS = "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_IMPLYING = {
    2: "twice double doubled half pair couple both second twin",
    3: "thrice triple tripled triplet trio triangle triangular equilateral cubic tripod tricycle",
    4: "quarter quadruple quadrupled quartet quadrilateral tetrahedron quartic",
    5: "pentagon pentagonal quintic nickel weekday",
    6: "hexagon hexagonal cube dice die",
    7: "heptagon",
    8: "octagon octagonal octahedron octal",
    9: "nonagon",
    10: "decagon decade dime",
    12: "dozen dodecagon dodecahedron",
    14: "fortnight",
    16: "hexadecimal",
    20: "icosahedron",
    100: "hundred century",
    1000: "thousand",
}
_IMPLIED = {word: value for value, words in _IMPLYING.items() for word in words.split()}
_IMPLIED |= {word: value for value, word in enumerate(_ORDINALS.split(), 3)}
_CHINESE = "二三四五六七八九十"


class EndsWith:
    """Tests whether a text ends with a pattern. Only its last `reach` characters are searched."""

    def __init__(self, pattern: str, reach: int = 24) -> None:
        self._search, self._reach = re.compile(rf"(?:{pattern})\Z").search, reach

    def __call__(self, text: str) -> bool:
        # Look-behinds still see what precedes the start position.
        return self._search(text, len(text) - self._reach) is not None


@dataclass
class ProblemContext:
    text: str
    """The problem without its drawing code."""
    drawing: str
    question_start: int
    money: bool
    literals: list[Literal]

    @cached_property
    def lower(self) -> str:
        return self.text.lower()

    @cached_property
    def question(self) -> str:
        return self.text[self.question_start :].lower()

    @cached_property
    def words(self) -> frozenset[str]:
        """The words of the problem in lower case, each also without a final s."""
        words = letter_runs(self.lower)
        return frozenset(words).union(f"{' '.join(words)} ".replace("s ", " ").split())

    @cached_property
    def counts(self) -> Counter[int]:
        return Counter([literal.value for literal in self.literals if literal.value is not None])

    @cached_property
    def terms(self) -> tuple[list[Literal], list[Literal]]:
        """The integers outside exponents, and those inside."""
        terms: tuple[list[Literal], list[Literal]] = [], []
        for literal in self.literals:
            if literal.value is not None:
                terms[literal.within("^")].append(literal)
        return terms

    @cached_property
    def implied(self) -> set[int]:
        """The values that words such as "dozen", "hexagon" and "third" suggest to a reader."""
        values = {_IMPLIED[word] for word in _IMPLIED.keys() & self.words}
        if not self.text.isascii():
            values.update(value for value, character in enumerate(_CHINESE, 2) if character in self.text)
            values.update(int(digits) for digits in re.findall("[０-９]{1,12}", self.text))
        return values

    @cached_property
    def list_lengths(self) -> set[int]:
        """How many items there are in lists such as "Al, Bo and Cy"."""
        lists = _LIST.findall(self.text.replace(",$", "$,"))
        return {found.count(",") + (1 if found.endswith(", and ") else 2) for found in lists}

    @cached_property
    def about_digits(self) -> bool:
        return self.about_bases or "digit" in self.words or "numeral" in self.words or "位数" in self.text

    @cached_property
    def about_bases(self) -> bool:
        if self.words & {"binary", "octal", "hexadecimal", "ternary"} or "进制" in self.text:
            return "operation" not in self.words
        return "base" in self.words and not self.words & _GEOMETRY and bool(_BASE.search(self.lower))

    @cached_property
    def states_an_identity(self) -> bool:
        if _REWRITTEN.search(self.lower) and _KNOWN_FACTOR.search(self.text):
            return True
        return bool(_IDENTITY.search(self.lower) and _VARIABLE_TERM.search(self.text))

    @cached_property
    def has_digit_columns(self) -> bool:
        """Whether there is a table whose cells hold digits, such as a stem-and-leaf plot or a sum in columns."""
        found = _DIGIT_COLUMNS.search(self.text)
        return bool(found and (not found[0].startswith("\\begin") or re.search(r"\\[hc]line", self.text)))


def read_context(text: str, drawing: str, asked: int, money: bool, answer: str) -> ProblemContext | NoSite:
    if is_a_choice(text, text[asked:].lower(), answer):
        return NoSite.CHOICE
    scanner = Scanner(text, money).scan()
    is_escaped_twice = "\\\\(" in text and "\\\\)" in text
    if scanner.unbalanced or is_escaped_twice or (money and _has_mathematics(text)):
        return NoSite.UNCLEAR_DELIMITERS
    if len(scanner.literals) > MAX_LITERALS:
        return NoSite.TOO_MANY_NUMBERS
    return ProblemContext(text, drawing, asked, money, scanner.literals)


def _has_mathematics(text: str) -> bool:
    """Whether a `$` delimits a formula although the signs do not pair up, so that `$15\\%$` is no amount of money."""
    opener = _OPENS.search(text)
    return bool(_MONEY_MEETS_MATH.search(text) or (opener and _CLOSES.search(text, opener.end())))
