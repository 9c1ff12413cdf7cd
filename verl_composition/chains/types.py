"""The types that Chains are made of: Seed, Head, Site, Variant, Variable, Link and Chain."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

from verl_composition.answers.copies import shown_spellings
from verl_composition.answers.numbers import writes_number
from verl_composition.chains.record import Edit, Question
from verl_composition.chains.relations import Relation
from verl_composition.chains.text import dollars_are_money, letters_in_use, numbers_in, seed_id, stands_alone
from verl_composition.chains.wording import ANSWER
from verl_composition.errors import CompositionError

Messages = list[dict[str, str]]

RULES, OWN = "rules", "own"
"""Values of `Seed.analyser`: the built-in rules, or a user who passed Heads and Sites to `Seed.create`."""
# A Site leaks if a model solves the problem without it at least this many times, and in this share of its tries.
FEWEST_TO_LEAK, _SHARE_TO_LEAK = 3, 0.25


@dataclass(frozen=True, slots=True)
class Head:
    """A way to define an integer from a Seed's answer."""

    value: int
    definition: str = ANSWER
    """A noun phrase that completes "Let X be …" and contains `ANSWER`. It never shows the value."""
    kind: str = "integer"


@dataclass(frozen=True, slots=True)
class Span:
    """`problem[start:end]` becomes `before + symbol + after`."""

    start: int
    end: int
    in_math: bool = False
    """In prose the symbol gets delimiters of its own where the prompt uses them; in mathematics it gets none."""
    before: str = ""
    after: str = ""


@dataclass(frozen=True, slots=True)
class Variant:
    """Another value for a Site, and what follows from it."""

    value: int
    answer: str
    """The problem's answer when the Site has this value."""
    heads: tuple[Head, ...] = ()
    """The Heads of that answer. If a user gives none, a Bank derives them."""


@dataclass(frozen=True, slots=True)
class Site:
    """An integer constant in a Seed's text that a symbol can replace, with all its copies, in order."""

    value: int
    spans: tuple[Span, ...] = field(hash=False)  # hashing them for every row would be slow
    strict: bool = False
    """Nothing else in the problem gives the value away."""
    variants: tuple[Variant, ...] = field(default=(), hash=False)


@dataclass(frozen=True, slots=True)
class PassRate:
    """How often one model solved a Seed."""

    model: str
    correct: int
    total: int
    cut_off: int = 0
    """Samples, among `total`, that reached the token limit unsolved."""

    @property
    def rate(self) -> float:
        return self.correct / self.total


@dataclass(frozen=True, slots=True)
class SiteTrial:
    """How often one model solved a Seed although the Site with this value was hidden."""

    model: str
    value: int
    correct: int
    total: int

    @property
    def leaks(self) -> bool:
        """Whether the model succeeded too often for that to be luck."""
        return self.correct >= max(FEWEST_TO_LEAK, _SHARE_TO_LEAK * self.total)


@dataclass(frozen=True, slots=True)
class RowFormat:
    """All that a user's row holds besides its problem. A Chain that ends in that Seed keeps it."""

    opening: str
    ending: str
    """The last message is `opening + problem + ending`."""
    earlier: tuple[tuple[str, str], ...]
    """The role and content of each message before it."""
    columns: str
    """The row's other columns, as a JSON object."""

    def row(self) -> dict[str, Any]:
        """A new copy of the other columns."""
        return json.loads(self.columns)


class Change(NamedTuple):
    """How a Seed that is asked with a Variant differs from the Seed in the bank."""

    original: "Seed"
    old_value: int
    value: int
    edits: tuple[Edit, ...]
    """Where the new number stands in the changed problem, and the text that it replaced."""


@dataclass(frozen=True, slots=True)
class Seed:
    """A problem with a verifiable answer, and what analysis found in it. Make one with `Seed.create`."""

    id: str
    problem: str
    answer: str
    domain: str
    letters: str
    """Letters that the problem or its answer uses as names. No symbol is one of them."""
    numbers: tuple[int, ...]
    """Whole numbers printed in the problem, in order of size. A set would take several times the memory."""
    money: bool
    """The problem writes amounts as `$5`, so a prompt that holds it must not use `$` for mathematics."""
    heads: tuple[Head, ...] = ()
    """In order of preference."""
    sites: tuple[Site, ...] = ()
    no_head: str = ""
    """The reason why `heads` is empty."""
    no_site: str = ""
    """The reason why `sites` is empty."""
    analyser: str = RULES
    pass_rates: tuple[PassRate, ...] = ()
    """One for each model, the most recent last."""
    format: RowFormat | None = None
    leaks: tuple[SiteTrial, ...] = ()
    """Sites that a model did not need, which no Chain uses. They are stored by value, to survive a new analysis."""
    change: Change | None = None
    """Set in a Chain with fresh numbers. `id` is then the original's, and all else describes the problem as asked."""
    shown: tuple[str, ...] | None = field(default=None, compare=False)
    """The ways in which the problem already writes its answer. If it is None, `shown_spellings` finds them later."""

    origin: tuple[str, int] | None = field(default=None, compare=False)
    """The file that the seed was prepared from, never as an absolute path, and the index of its row there."""

    @property
    def original(self) -> "Seed":
        return self.change.original if self.change else self

    @property
    def variant(self) -> str:
        """The name of the Variant that the problem is asked with, such as "48->60", or "" if it is unchanged."""
        return f"{self.change.old_value}->{self.change.value}" if self.change else ""

    @property
    def has_variants(self) -> bool:
        return any(site.variants for site in self.sites)

    @classmethod
    def create(
        cls,
        problem: str,
        answer: str,
        domain: str = "math",
        *,
        heads: Iterable[Head] = (),
        sites: Iterable[Site] = (),
        pass_rates: Iterable[PassRate] = (),
    ) -> "Seed":
        """Raises CompositionError for a Site that does not match its text. Heads and Variants are taken on trust."""
        heads, sites = tuple(heads), tuple(map(_tidied, sites))
        answer = str(answer) if isinstance(answer, Integral) else answer
        if not (isinstance(problem, str) and isinstance(answer, str)):
            raise CompositionError(f"A problem and its answer must be text, got {problem!r:.80} and {answer!r:.80}.")
        if fault := _analysis_fault(problem, heads, sites):
            raise CompositionError(f"{fault}, in the problem {problem[:80]!r}.")
        return cls(
            id=seed_id(problem),
            problem=problem,
            answer=answer,
            domain=domain,
            letters="".join(sorted({*letters_in_use(problem), *letters_in_use(f"\\({answer}\\)")})),
            numbers=tuple(sorted(numbers_in(problem))),
            money=dollars_are_money(problem),
            heads=heads,
            sites=sites,
            analyser=OWN if heads or sites else RULES,
            pass_rates=tuple(pass_rates),
            shown=shown_spellings(problem, answer),
        )


def _tidied(site: Site) -> Site:
    """A user may give Variants in any iterable, and a whole number as an answer."""
    if site.variants == ():
        return site
    given = list(site.variants) if isinstance(site.variants, Iterable) else [None]
    if not all(isinstance(one, Variant) and isinstance(one.heads, Iterable) for one in given):
        raise CompositionError(
            f"The variants of the site {site.value} must be a list of Variant(value, answer), "
            f"got {site.variants!r:.80}."
        )
    answers = (str(one.answer) if isinstance(one.answer, Integral) else one.answer for one in given)
    variants = (Variant(one.value, answer, tuple(one.heads)) for one, answer in zip(given, answers, strict=True))
    return replace(site, variants=tuple(variants))


def _variant_fault(site: Site) -> str:
    taken = {site.value}
    for variant in site.variants:
        if not (isinstance(variant.value, Integral) and isinstance(variant.answer, str) and variant.answer.strip()):
            return f"{variant} needs a whole number as its value, and text as its answer"
        if variant.value in taken:
            return f"The site {site.value} has the value {variant.value} twice. Each variant needs a value of its own"
        if (variant.value < 0) != (site.value < 0) or abs(variant.value) >= 10**18:
            return f"The variant {variant.value} must have the sign of its site {site.value}, and at most 18 digits"
        taken.add(variant.value)
    return ""


def _analysis_fault(problem: str, heads: Iterable[Head], sites: Sequence[Site]) -> str:
    """Why these cannot be the Heads and Sites of `problem`, or ""."""
    for head in (*heads, *(head for site in sites for variant in site.variants for head in variant.heads)):
        if not isinstance(head.value, Integral) or ANSWER not in head.definition:
            return f"{head} needs a whole number, and a definition that contains {ANSWER}"
    for site in sites:
        if not isinstance(site.value, Integral) or not site.spans:
            return f"{site} needs a whole number and at least one span"
        if fault := _variant_fault(site):
            return fault
        position = 0
        for span in site.spans:
            if not position <= span.start < span.end <= len(problem):
                return f"The spans of the site {site.value} must lie in the text, in order and apart, unlike {span}"
            text, position = problem[span.start : span.end], span.end
            if not writes_number(text, site.value):
                return f"The site {site.value} does not match its text: {span.start}:{span.end} is {text!r}"
            is_bare_argument = span.before == "{" and len(text) == 1  # either digit of `\frac34`
            if not is_bare_argument and not stands_alone(problem, span.start, span.end):
                return f"The site {site.value} at {span.start}:{span.end} is only a piece of a number"
    return ""


class Variable(NamedTuple):
    """A symbol for the Head of the problem at `place`, counted from 0."""

    symbol: str
    place: int
    head: Head


class Link(NamedTuple):
    """Gives `symbol`, which hides `site` in the problem at `place`, its value from the Variables of earlier ones."""

    variables: tuple[Variable, ...]
    relation: Relation
    place: int
    site: Site
    symbol: str


@dataclass(frozen=True, slots=True)
class Chain:
    """Seeds in solving order, what joins them, and the prompt and label that follow from that."""

    seeds: tuple[Seed, ...]
    variables: tuple[Variable, ...]
    links: tuple[Link, ...]
    question: Question
    messages: Messages
    answer: str
    record: str
    """Versioned JSON for `extra_info.chain`; see `verl_composition.chains.record`."""
    key: str = ""
    """Set by the Curriculum that drew the Chain. Pass it to `Curriculum.observe`."""

    @property
    def seed_ids(self) -> list[str]:
        return [seed.id for seed in self.seeds]

    @property
    def variants(self) -> list[str]:
        """For each problem, the name of the Variant that it is asked with, or "" if it has its original numbers."""
        return [seed.variant for seed in self.seeds]

    @property
    def depth(self) -> int:
        return len(self.seeds)

    @property
    def tail(self) -> Seed:
        return self.seeds[-1]

    def with_key(self, key: str) -> "Chain":
        return Chain(
            self.seeds, self.variables, self.links, self.question, self.messages, self.answer, self.record, key
        )
