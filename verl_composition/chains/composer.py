"""Turns Seeds in solving order into a Chain, or says why they cannot be joined."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real

from verl_composition.chains.builder import ChainBuilder, JoinRules, obvious_flaw
from verl_composition.chains.guesser import Guesser
from verl_composition.chains.record import Question
from verl_composition.chains.relations import relations_in
from verl_composition.chains.render import PromptStyle, render
from verl_composition.chains.seed_options import (
    Rejection,
    Role,
    SeedOptions,
    sound_sites,
    symbols_outside,
    unguessable_head,
    why_no_site,
)
from verl_composition.chains.types import Chain, Link, Seed, Variable
from verl_composition.chains.variants import can_be_relabelled, changed_seeds
from verl_composition.chains.wording import ENGLISH, Wording
from verl_composition.errors import CompositionError

__all__ = ["Composer", "Rejection", "Role", "SpareSeed", "unguessable_head"]

SpareSeed = Callable[[int, Role], Seed | None]
"""Draws a Seed that can play a role, to replace the one at an index. Returns None if that one has to stay."""

_CHOICES = {
    "sites": ("safe", "strict"),
    "answer": ("tail", "bound", "all"),
    "shape": ("line", "tree"),
    "relations": ("offset", "mixed"),
    "numbers": ("original", "fresh"),
}
# Up to this depth, enough random Seeds fit together that a chain in the paper's form needs no replacements.
_MAX_DEPTH_WITHOUT_REPLACING = 5


@dataclass(frozen=True, slots=True)
class Composer:
    """The rules for joining Seeds. The same Seeds and random numbers always give the same Chain.

    The fields from `sites` to `numbers` are the flags of the same names.
    """

    style: PromptStyle = field(default_factory=PromptStyle)
    sites: str = "safe"
    answer: Question = "tail"
    shape: str = "line"
    relations: str = "offset"
    wording: Wording = ENGLISH
    partial_credit: float = 0.0
    numbers: str = "original"
    is_barred: Callable[[str, str], bool] | None = None
    """Whether a Variant is out of use, by its Seed's id and its name. It is asked at every draw."""
    may_change_tail: Callable[[Seed], bool] | None = None
    """Whether the scorer of a Seed that keeps its own format is known to read nothing but `ground_truth`."""
    guesser: Guesser = field(default_factory=Guesser, repr=False, compare=False)
    """Decides which Links give too much away. `guesser_of` makes the one for a bank."""
    _rules: JoinRules = field(init=False, repr=False, compare=False)
    _options: dict[str, SeedOptions] = field(default_factory=dict, init=False, repr=False, compare=False)
    _changed: dict[str, tuple[Seed, list[SeedOptions]]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES.items():
            if getattr(self, name) not in allowed:
                raise CompositionError(f"{name} must be {' or '.join(allowed)}, got {getattr(self, name)!r}")
        if not (isinstance(self.partial_credit, Real) and 0 <= float(self.partial_credit) <= 1):
            raise CompositionError(f"partial_credit must be a number from 0 to 1, got {self.partial_credit!r}")
        if self.partial_credit and self.answer != "all":
            raise CompositionError("partial_credit pays for each problem's answer, so it needs answer=all.")
        relations = relations_in(self.wording) if self.relations == "mixed" else ()
        object.__setattr__(self, "_rules", JoinRules(self.answer, self.shape == "tree", relations, self.guesser))

    def lacks(self, seed: Seed, role: Role) -> Rejection | None:
        """Why `seed` cannot play `role` in any Chain, or None if it can."""
        tail, headless = role is Role.TAIL, not any(self.wording.define(head.definition) for head in seed.heads)
        if tail and seed.format and self.answer == "bound":
            raise CompositionError(
                "answer=bound gives a row a new label, which the row's own scorer and extra_info know nothing of. "
                "Use answer=all, or a bank that was prepared without --keep-format."
            )
        # Under `all` a tail needs neither, but a Seed in which analysis found nothing at all is often broken.
        if headless and (not tail or self.answer == "bound" or (self.answer == "all" and not seed.sites)):
            return Rejection.NO_HEAD
        if role is Role.FIRST or self._rules.may_stand_unlinked(tail):
            return None
        return None if any(self.sites == "safe" or site.strict for site in sound_sites(seed)) else why_no_site(seed)

    def replaces_seeds(self, depth: int) -> bool:
        """Whether `compose` replaces Seeds that do not fit. A shallow Chain in the paper's form is refused instead."""
        papers_form = self.answer != "all" and self.shape == "line" and self.relations == "offset"
        return not papers_form or depth > _MAX_DEPTH_WITHOUT_REPLACING

    def plain(self, seed: Seed) -> Chain:
        """`seed` alone and as it is, as a Chain of depth 1."""
        return render((seed,), (), (), "tail", self.style, self.wording)

    def alone(self, seed: Seed, rng: random.Random) -> Chain:
        """`seed` as a Chain of depth 1, with a fresh number if `numbers` asks for one."""
        return self.plain(self._fresh_options(seed, None, rng).seed if self.numbers == "fresh" else seed)

    def concatenated(self, chain: Chain) -> Chain:
        """The Seeds of `chain` one after another with no Links: the paper's control."""
        question: Question = "all" if self.answer == "all" and chain.depth > 1 else "concatenated"
        return render(chain.seeds, (), (), question, self.style, self.wording, self.partial_credit)

    def compose(
        self, seeds: Sequence[Seed], rng: random.Random, *, lenient: bool = False, spare: SpareSeed | None = None
    ) -> Chain | Rejection:
        """Join `seeds`, replacing earlier ones from `spare` where `replaces_seeds` says so. The tail always stays.

        `lenient` accepts a Chain that is sound but easier to shortcut. `chains.retries` decides when to ask for that.
        """
        depth = len(seeds)
        if not depth:
            raise CompositionError("A chain needs at least one seed.")
        if depth == 1:
            return self.alone(seeds[0], rng)
        if self.answer != "tail" and (lack := self.lacks(seeds[-1], Role.TAIL)):
            return lack
        if self.numbers == "fresh":
            roles = (Role.FIRST, *[Role.MIDDLE] * (depth - 2), Role.TAIL)
            options = [self._fresh_options(seed, role, rng) for seed, role in zip(seeds, roles, strict=True)]
        else:
            options = [self._options_of(seed) for seed in seeds]
        replace = partial(self._spare_options, spare, rng) if self.replaces_seeds(depth) else None
        bars: list[float] = []
        if not (replace or lenient) and (flaw := obvious_flaw(options, self.guesser, rng, bars)):
            return flaw
        builder = ChainBuilder(options, self._rules, rng, lenient, replace, bars)
        return builder.join() or self._with_symbols(options, builder)

    def _options_of(self, seed: Seed) -> SeedOptions:
        options = self._options.get(seed.id)
        if options is None or options.seed is not seed:
            options = self._options[seed.id] = SeedOptions.of(seed, self.sites == "strict", self.wording)
        return options

    def _fresh_options(self, seed: Seed, role: Role | None, rng: random.Random) -> SeedOptions:
        """The Seed with a random Variant that can play `role`, or else unchanged. With no role it stands alone."""
        original = self._options_of(seed)
        known, usable = self._changed.get(seed.id, (None, []))
        if known is not seed:
            usable = [SeedOptions.of(one, self.sites == "strict", self.wording) for one in changed_seeds(seed)]
            self._changed[seed.id] = seed, usable
        if usable and seed.format and role in (None, Role.TAIL):
            may_change = self.may_change_tail and self.may_change_tail(seed)
            usable = [one for one in usable if may_change and can_be_relabelled(one.seed)]
        if self.is_barred:
            usable = [one for one in usable if not self.is_barred(seed.id, one.seed.variant)]
        if role and (role is not Role.TAIL or self.answer == "bound"):
            usable = [one for one in usable if (one.good_heads if original.good_heads else one.heads)]
        if role in (Role.MIDDLE, Role.TAIL) and original.sites:
            usable = [one for one in usable if one.sites and one.sites[0].value not in one.values]
            usable = [one for one in usable if one.sites[0].strict] or usable
        return rng.choice(usable) if usable else original

    def _spare_options(self, spare: SpareSeed | None, rng: random.Random, index: int, role: Role) -> SeedOptions | None:
        if not (seed := spare and spare(index, role)):
            return None
        return self._fresh_options(seed, role, rng) if self.numbers == "fresh" else self._options_of(seed)

    def _with_symbols(self, options: Sequence[SeedOptions], built: ChainBuilder) -> Chain | Rejection:
        """Give each Head and Site a symbol that occurs nowhere else in the prompt, in reading order."""
        heads, unnamed, taken, seeds = built.heads, built.links, 0, []
        for one in options:
            taken |= one.letters
            seeds.append(one.seed)
        free = symbols_outside(taken, len(heads) + len(unnamed))
        if heads and not free:
            return Rejection.NO_FREE_SYMBOL
        symbols = iter(free)
        variables: dict[int, Variable] = {}
        links = []
        for index in range(len(seeds)):
            while unnamed and unnamed[-1][2] == index:
                sources, relation, _, site = unnamed.pop()
                inputs: tuple[Variable, ...] = ()
                for source in sources:
                    inputs += (variables[source],)
                links.append(Link(inputs, relation, index, site, next(symbols)))
            if index in heads:
                variables[index] = Variable(next(symbols), index, heads[index])
        named = tuple(variables.values())
        return render(seeds, named, links, self.answer, self.style, self.wording, self.partial_credit)
