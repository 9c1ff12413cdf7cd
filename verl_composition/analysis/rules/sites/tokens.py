"""One pass over text and LaTeX that finds each number as a whole token, with its mode and what encloses it.

A general LaTeX parser cannot do this: `$` may be money, input is often malformed, and `\\frac34` holds two numbers.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from verl_composition.analysis.rules.refusals import MAX_VALUE
from verl_composition.answers.numbers import CARDINALS, COMPOUND, cardinal
from verl_composition.chains.text import letter_runs

_GROUP = r"\{(?:[^{}]|\{[^{}]{0,40}\}){0,80}\}"
_NUMBER_WORD = rf"(?i:{COMPOUND}|(?:{'|'.join(CARDINALS)})\b)"
# Other words and signs change nothing, so the search passes over them. The look-ahead makes that quick.
_TOKEN = re.compile(
    rf"""(?=[\\${{}}^_.0-9]|(?<![A-Za-z])[efhnostwzEFNOSTZ])(?:
      (?P<word>{_NUMBER_WORD})
    | (?P<number>
          (?:(?<![0-9],)[1-9][0-9]{{0,2}}(?:(?:,\\!\ ?|\{{,\}}|\\,|,)[0-9]{{3}})+(?!,?[0-9])|[0-9]+)(?:\.[0-9]+)*
        | (?<![\w.)])\.[0-9]+)
    | (?P<layout>
          (?:https?:|www\.)\S*
        | \\(?:multicolumn|multirow|rule|setlength|renewcommand)\*?(?:\[[^\]]{{0,20}}\])?\s?{_GROUP}\s?{_GROUP}
        | \\(?:[hv]space|cline|cmidrule|tag|label|ref|eqref|[hv]?phantom|raisebox|scalebox|parbox|color|textcolor)\*?
          (?:\[\w{{1,5}}\])?\s?{_GROUP}
        | \\\\\s?\[-?[0-9.]{{1,6}}\s?[a-z]{{2}}\]
        | \\(?:[hvm]skip|m?kern)\s?-?[0-9.]{{1,6}}\s?[a-z]{{2}})
    | \\begin\s?\{{(?P<begin>[A-Za-z]{{1,20}})\*?\}}
      (?:(?:(?<=array\}})|(?<=tabular\}})|(?<=alignat\}})|(?<=alignat\*\}}))\s?(?:\[[a-z]\])?\s?{_GROUP})?
    | \\end\s?\{{(?P<end>[A-Za-z]{{1,20}})\*?\}}
    | (?P<command>\\(?:log\s?_|[A-Za-z]+|.))
    | (?P<mark>\$\$?|[{{}}^_]))
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SIGN, _CARDINALS = re.compile(r"[\\${}^_0-9]"), frozenset(CARDINALS)
_TEXT = frozenset(("text", "textbf", "textit", "textrm", "textnormal", "textsf", "texttt", "mbox", "hbox", "emph"))
_ARGUMENTS = dict.fromkeys(("frac", "dfrac", "tfrac", "cfrac", "nicefrac", "sfrac", "binom", "dbinom", "tbinom"), 2)
_ARGUMENTS |= dict.fromkeys(
    ("^", "_", "log_", "sqrt", "overline", "underline", "underbrace", "bar", "dot", "mathrm"), 1
)
_ARGUMENTS |= dict.fromkeys((*_TEXT, "operatorname", "textcircled", "ce", "mathbf", "mathbb"), 1)
_MATH_ENVIRONMENT = re.compile(r"align|eqnarray|equation|gather|multline|math|array|cases|matrix|split")
_TYPOGRAPHY = re.compile(r"\\(?:(?:text[a-z]{0,6}|mbox|mathrm|emph)\s?\{|[,;:! ()]|(?=[%#$]))|\$|~|\{|\}")
_BARE_ARGUMENT = re.compile(r"\s*(?:(?P<index>\[[^\]]{0,12}\])|(?P<digit>[0-9])|[^\s{}\\$])")
_ENGLISH = re.compile(r"(?<= )(?![a-dmnp-ru-z]+\b)[a-z]{3,}\b")
_TEXT_GROUP = re.compile(r"\\[a-z]+\s?\{[^{}]*\}")
# The rules see this many characters on either side of a number.
_WINDOW = 48
# This many English words inside `$...$` mean that the dollar signs were not paired as we read them.
_WORDS_IN_A_FORMULA = 4


class Argument(NamedTuple):
    command: str
    position: int
    """Where the command stands."""
    remaining: int
    """How many arguments of the command follow this one."""


@dataclass(slots=True, eq=False)
class Literal:
    """A number in the text, in digits or as a word."""

    start: int
    end: int
    text: str
    value: int | None
    """None unless it is an integer of a usable size."""
    in_math: bool
    formula: int
    """Where the formula around it begins, or -1. A number in `\\text{}` has a formula but is not `in_math`."""
    inside: tuple[Argument, ...]
    """The arguments that enclose it, the innermost last."""
    unbraced: bool
    environment: str
    left: str = ""
    right: str = ""
    """The text on either side, as written."""
    before: str = ""
    after: str = ""
    """The same without delimiters and typography, in lower case, so that `$5$ cm` reads like `5 cm`."""

    @property
    def is_word(self) -> bool:
        return self.text[0].isalpha()

    @property
    def counts_things(self) -> bool:
        """Whether the number stands in prose, or is a whole formula by itself."""
        return not self.in_math or (self.right.startswith("$") and self.left.endswith("$"))

    @property
    def command(self) -> str:
        """The innermost LaTeX command of which the number is an argument."""
        return self.inside[-1].command if self.inside else ""

    def within(self, *commands: str) -> bool:
        return bool(self.inside) and any(argument.command in commands for argument in self.inside)


@dataclass(slots=True)
class Scanner:
    text: str
    money: bool
    literals: list[Literal] = field(default_factory=list)
    unbalanced: bool = False
    """The delimiters do not pair up, so no number's mode is known."""
    _math: bool = False
    _formula: int = -1
    _opener: str = ""
    _pending: Argument | None = None
    _groups: list[tuple[Argument, bool]] = field(default_factory=list)
    _environments: list[tuple[str, bool, int]] = field(default_factory=list)

    def scan(self) -> "Scanner":
        position, lower = 0, self.text.lower()
        only_signs = _CARDINALS.isdisjoint(letter_runs(lower)) and "http" not in lower and "www." not in lower
        while True:
            while self._pending and (character := _BARE_ARGUMENT.match(self.text, position)):
                position = self._bare_argument(self._pending, character)
            if only_signs:  # no token starts with a letter, so a quicker pattern can pass over the words
                sign = _SIGN.search(self.text, position)
                position = max(position, sign.start() - 1) if sign else len(self.text)
            if not (token := _TOKEN.search(self.text, position)):
                break
            position = self._read(token)
        self.unbalanced |= bool(self._opener)
        for literal in self.literals:
            literal.left = self.text[max(0, literal.start - _WINDOW) : literal.start]
            literal.right = self.text[literal.end : literal.end + _WINDOW]
            literal.before, literal.after = _plain(literal.left), _plain(literal.right)
        return self

    def _read(self, token: re.Match[str]) -> int:
        """Take in one token and return where the next one may start."""
        kind, text, start = token.lastgroup, token[0], token.start()
        argument, self._pending = self._pending, None
        if text == "{":
            self._groups.append((argument or Argument("", start, 0), self._math))
            self._math &= not (argument and argument.command in _TEXT)
        elif kind == "number" or (kind == "word" and not self._math):
            self._add(start, token.end())
        elif kind == "begin":
            self._environments.append((token["begin"], self._math, self._formula))
            self._math = bool(_MATH_ENVIRONMENT.search(token["begin"]))
            self._formula = start if self._math else -1
        elif kind == "end" and self._environments:
            _, self._math, self._formula = self._environments.pop()
        elif text == "}" and self._groups:
            closed, self._math = self._groups.pop()
            self._after(closed)
        elif text in ("\\(", "\\[", "\\)", "\\]") or (text[0] == "$" and not self.money):
            return self._delimiter(text, start)
        elif (name := text.removeprefix("\\").replace(" ", "")) in _ARGUMENTS and text != "\\_":
            self._pending = Argument(name, start, _ARGUMENTS[name] - 1)
        elif argument:
            self._after(argument)
        return token.end()

    def _after(self, argument: Argument) -> None:
        if argument.remaining:
            self._pending = argument._replace(remaining=argument.remaining - 1)

    def _bare_argument(self, argument: Argument, character: re.Match[str]) -> int:
        """Without braces an argument is one character. The index of a root comes before it."""
        if not character["index"]:
            if character["digit"]:
                self._add(*character.span("digit"), argument)
            self._pending = None
            self._after(argument)
        return character.end()

    def _delimiter(self, text: str, start: int) -> int:
        if text == "$$" and self._math and self._opener != "$$":
            text = "$"  # one formula ends and the next begins
        if self._formula >= 0 and self._groups and self._groups[-1][0].command in _TEXT and self._groups[-1][1]:
            self._math = not self._math  # a formula inside \text{} inside a formula
        elif text in ("\\)", "\\]") or self._math:
            self.unbalanced |= self._opener == "$$" and text == "$"
            if self._opener == "$" and start - self._formula > 4 * _WORDS_IN_A_FORMULA:
                formula = _TEXT_GROUP.sub("", self.text[self._formula : start])
                self.unbalanced |= len(_ENGLISH.findall(formula)) >= _WORDS_IN_A_FORMULA
            self._math, self._formula, self._opener = False, -1, ""
        else:
            self._math, self._formula, self._opener = True, start, text
        return start + len(text)

    def _add(self, start: int, end: int, unbraced: Argument | None = None) -> None:
        text = self.text[start:end]
        inside = [argument for argument, _ in self._groups if argument.command]
        self.literals.append(
            Literal(
                start=start,
                end=end,
                text=text,
                value=cardinal(text) if text[0].isalpha() else _integer(text),
                in_math=self._math,
                formula=self._formula,
                inside=(*inside, unbraced) if unbraced else tuple(inside),
                unbraced=unbraced is not None,
                environment=self._environments[-1][0] if self._environments else "",
            )
        )


def _integer(text: str) -> int | None:
    if len(text) < 10 and text.isdigit():
        return int(text)
    whole, _, decimals = text.partition(".")
    digits = re.sub(r"\D", "", whole)
    if not digits or decimals.strip("0") or len(digits) > len(str(MAX_VALUE)):
        return None
    return int(digits) if int(digits) <= MAX_VALUE else None


def _plain(window: str) -> str:
    return " ".join(f".{_TYPOGRAPHY.sub('', window)}.".lower().split())[1:-1]
