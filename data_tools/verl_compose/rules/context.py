"""What the rules for Sites need to know about a whole problem, worked out once."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from verl_compose.rules.tokens import Literal


class Ending:
    """Patterns for the text just before a number."""

    def __init__(self, pattern: str, reach: int = 24) -> None:
        self._pattern, self._reach = re.compile(rf"(?:{pattern})\Z"), reach

    def __call__(self, text: str) -> bool:
        # Only the end is searched, but look-behinds still see what precedes it.
        return bool(self._pattern.search(text, max(0, len(text) - self._reach)))


@dataclass
class Context:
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
        """In lower case, each also without a final s."""
        words = re.findall("[a-z]+", self.lower)
        return frozenset((*words, *(word.removesuffix("s") for word in words)))

    @cached_property
    def counts(self) -> Counter[int]:
        return Counter(literal.value for literal in self.literals if literal.value is not None)

    @cached_property
    def about_digits(self) -> bool:
        return self.about_bases or "digit" in self.words or "numeral" in self.words or "位数" in self.text

    @cached_property
    def about_bases(self) -> bool:
        if self.words & {"binary", "octal", "hexadecimal", "ternary"} or "进制" in self.text:
            return "operation" not in self.words
        geometric = self.words & {"area", "volume", "triangle", "height", "trapezoid", "cone", "pyramid", "prism"}
        return "base" in self.words and not geometric and bool(_BASE.search(self.lower))


_BASE = re.compile(r"\bbases?[- ](?:\$|\\\(|\d|[b-z]\b|two|three|four|five|six|seven|eight|nine|ten|twelve|sixteen)")
