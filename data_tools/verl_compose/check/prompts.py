"""Reads a composed prompt as a solver would, from its first word to its final question.

Nothing here comes from the code that renders prompts or draws relations, so a fault there cannot hide itself here.
The record says where each problem stands and what its answer is. All else that it says is compared with the text.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from verl_compose.check.errors import Unsound, require
from verl_compose.check.masking import has_odd_dollars, restore
from verl_compose.check.phrases import KINDS, phrases_of
from verl_composition.chains.record import ChainRecord, RecordedHead, RecordedPart, RecordedSite

_MARKUP = re.compile(r"\\(?:begin|end)\s*\{[^{}]*\}|\\[A-Za-z]+|(?<=[A-Za-z])['’][a-z]+")


class _Defined(NamedTuple):
    problem: int
    value: int


class PromptReader:
    """Walks the user's message, so that no word between the problems goes unread."""

    def __init__(self, text: str, record: ChainRecord) -> None:
        self._text, self._record = text, record
        self.position = record.own_format[0] if record.own_format else 0
        """After `read`, where the instruction begins."""
        self._phrases = phrases_of(record.wording, "$")
        self._symbols = [one.symbol for part in record.parts for one in (*part.sites, part.head) if one]
        self._defined: dict[str, _Defined] = {}
        self._used: set[str] = set()
        self.unknown_kinds: set[str] = set()
        """The kinds of relation in the prompt that `check` cannot work out."""

    def read(self) -> tuple[list[str], str]:
        """The problems with their numbers put back, and the answer to the final question. Raises Unsound."""
        parts = self._record.parts
        if len(parts) == 1:
            require(not self._symbols, "a problem that stands alone has symbols")
            return [self._take(parts[0], 1)], parts[0].answer
        self._read_opening()
        problems = [self._read_problem(part, number) for number, part in enumerate(parts, 1)]
        label = self._read_question()
        self._verify_symbols(problems)
        return problems, label

    def _skip(self, words: str) -> bool:
        found = self._text.startswith(words, self.position)
        self.position += len(words) * found
        return found

    def _expect(self, words: str, what: str) -> None:
        if not self._skip(words):
            raise self._garbled(what)

    def _garbled(self, what: str) -> Unsound:
        return Unsound(f"{what} is missing or garbled at {self._text[self.position : self.position + 80]!r}")

    def _take(self, part: RecordedPart, number: int) -> str:
        placed = self.position == part.start < part.end <= len(self._text)
        require(placed, f"problem {number} is not where the row says: the prompt was changed")
        self.position = part.end
        return self._text[part.start : part.end]

    def _read_opening(self) -> None:
        count, symbols = self._record.depth, self._symbols
        if not symbols:
            self._expect(self._phrases.say("opening_unlinked", count=count), "the opening")
        elif not self._skip(self._phrases.say("opening", count=count, symbols=self._phrases.listing(symbols))):
            self._phrases = bare = phrases_of(self._record.wording, "")  # a problem uses `$` for money
            self._expect(bare.say("opening", count=count, symbols=bare.listing(symbols)), "the opening")

    def _read_problem(self, part: RecordedPart, number: int) -> str:
        self._expect("\n\n" + self._phrases.say("heading", number=number), f"heading {number}")
        for site in part.sites:
            self._read_link(site, number)
        masked = self._take(part, number)
        problem = restore(masked, part.sites)
        if self._symbols and self._phrases.dollar:
            require(not has_odd_dollars(masked), f"a lone `$` in problem {number} leaves the mathematics unbalanced")
        if part.head:
            self._read_definition(part.head, number)
        return problem

    def _read_link(self, site: RecordedSite, number: int) -> None:
        what = f"the relation of problem {number}"
        statements = list(self._phrases.statements(self._text, self.position))
        if not statements and site.kind not in KINDS:
            # Trust the record for this one line, and go on checking the rest of the row.
            self.unknown_kinds.add(site.kind)
            self._used.update(symbol for symbol, one in self._defined.items() if one.problem in site.sources)
            self.position = self._text.index("\n", self.position) + 1
            return
        if not statements:
            raise self._garbled(what)
        require(len(statements) == 1, f"{what} can be read in several ways: give each relation words of its own")
        [statement] = statements
        known = statement.symbol == site.symbol and set(statement.sources) <= set(self._defined)
        require(known, f"{what} names the wrong symbols")
        indices, inputs = zip(*(self._defined[source] for source in statement.sources), strict=True)
        kind, by = KINDS[statement.kind], statement.by
        require(kind.is_defined(inputs, by), f"{statement.sources[0]} = {inputs[0]} {kind.why_undefined.format(by=by)}")
        value = kind.term(inputs, by) + statement.shift
        require(value == site.value, f"the relation gives {site.symbol} = {value}, but {site.value} was masked")
        require((statement.kind, indices) == (site.kind, site.sources), f"{what} is not the one in the row's record")
        self._used.update(statement.sources)
        self.position = statement.end

    def _read_definition(self, head: RecordedHead, number: int) -> None:
        what, words = f"the definition after problem {number}", head.words or head.definition
        kept = set(re.findall(r"\d+|\{answer\}", head.definition)) <= set(re.findall(r"\d+|\{answer\}", words))
        require(kept and "{answer}" in words, f"{what} lost the answer or a number in translation")
        words = words.replace("{answer}", self._phrases.say("answer", number=number))
        self._expect(
            "\n" + self._phrases.say("variable", symbol=self._phrases.math(head.symbol), definition=words), what
        )
        self._defined[head.symbol] = _Defined(number - 1, head.value)

    def _read_question(self) -> str:
        """Read the final question and return its answer, which must depend on every problem's answer."""
        question, depth, say = self._record.label, self._record.depth, self._phrases.say
        if question == "bound":
            require(len(self._defined) == depth, "the final question does not add up one value from each problem")
            self._expect("\n\n" + say("ask_bound", sum=self._phrases.math(" + ".join(self._defined))), "the question")
            return str(sum(one.value for one in self._defined.values()))
        for symbol in self._defined:
            require(symbol in self._used, f"{symbol} is defined and never used")
        if question == "concatenated":
            require(not self._symbols, "problems that are only concatenated have symbols")
        elif question == "tail":
            # Every symbol is used by a later problem, so a problem that defines one leads to the tail.
            for index in set(range(depth - 1)) - {one.problem for one in self._defined.values()}:
                raise Unsound(f"problem {index + 1} is left dangling: no later problem is linked to it")
        else:
            lines = [say("line", number=number) for number in range(1, depth + 1)]
            if self._skip("\n\n" + say("ask_all", lines="\n".join(lines))):
                self._skip("\n\n" + say("ask_tail", count=depth))  # Only before an instruction that asks for a box.
                return self._record.parts[-1].answer
            self._expect("\n\n" + say("ask_earlier", lines="\n".join(lines[:-1])), "the request for every answer")
        self._expect("\n\n" + say("ask_tail", count=depth), "the final question")
        return self._record.parts[-1].answer

    def _verify_symbols(self, problems: list[str]) -> None:
        require(len(set(self._symbols)) == len(self._symbols), "one symbol has two meanings")
        for number, problem in enumerate(problems, 1):
            names = _names(problem)
            for symbol in self._symbols:
                if symbol[0] in names:
                    raise Unsound(f"the symbol {symbol} already occurs in problem {number}")


@lru_cache(maxsize=1 << 16)
def _names(problem: str) -> frozenset[str]:
    """Letters that stand alone, in either case, or in a run of capitals such as the name of a triangle."""
    words = re.findall("[A-Za-z]+", _MARKUP.sub(" ", problem))
    return frozenset("".join(word.upper() for word in words if len(word) == 1 or word.isupper()))
