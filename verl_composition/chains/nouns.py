"""Seed, Head, Site, Link and Chain: the same names in code, flags, columns and docs."""

from collections.abc import Iterable
from dataclasses import dataclass

from verl_composition.chains.text import dollars_are_money, letters_in_use, numbers_in, seed_id

Messages = list[dict[str, str]]

ANSWER = "{answer}"
"""Stands, in a Head's definition, for words such as "the answer to Problem 1"."""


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
class Site:
    """An integer constant in a Seed's text that a symbol can replace, with all its copies, in order."""

    value: int
    spans: tuple[Span, ...]
    strict: bool = False
    """Nothing else in the problem gives the value away."""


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
    """Best first."""
    sites: tuple[Site, ...] = ()
    no_head: str = ""
    """The reason why `heads` is empty."""
    no_site: str = ""
    """The reason why `sites` is empty."""
    analyser: str = "rules"
    pass_rates: tuple[PassRate, ...] = ()
    """One for each model, the most recent last."""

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
        return cls(
            id=seed_id(problem),
            problem=problem,
            answer=answer,
            domain=domain,
            letters="".join(sorted({*letters_in_use(problem), *letters_in_use(f"\\({answer}\\)")})),
            numbers=tuple(sorted(numbers_in(problem))),
            money=dollars_are_money(problem),
            heads=tuple(heads),
            sites=tuple(sites),
            pass_rates=tuple(pass_rates),
        )


@dataclass(slots=True)
class Part:
    """One Seed in its place in a Chain.

    A Link is not stored apart: it is the `head` of one Part and the `site` of the next, related by their difference.
    """

    seed: Seed
    head: Head | None = None
    head_symbol: str = ""
    site: Site | None = None
    site_symbol: str = ""


@dataclass(slots=True)
class Chain:
    """Seeds in solving order, the prompt that joins them, and its label."""

    parts: tuple[Part, ...]
    messages: Messages
    answer: str
    record: str
    """Versioned JSON for `extra_info.chain`; see `verl_composition.chains.record`."""
    key: str = ""
    """Set by the Curriculum that drew the Chain: all that `observe` needs to know of it."""

    @property
    def seed_ids(self) -> list[str]:
        return [part.seed.id for part in self.parts]

    @property
    def depth(self) -> int:
        return len(self.parts)

    @property
    def tail(self) -> Seed:
        return self.parts[-1].seed
