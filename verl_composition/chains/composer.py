"""Turns Seeds in solving order into a Chain, or says why they cannot be joined."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from operator import attrgetter

from verl_composition.chains.line import Joints, join_line
from verl_composition.chains.nouns import Chain, Link, Seed, Variable
from verl_composition.chains.offers import (
    Offer,
    Rejection,
    Role,
    definition_facts,
    free_symbols,
    offer_of,
    sound_sites,
    unguessable_head,
    why_no_site,
)
from verl_composition.chains.record import Question
from verl_composition.chains.render import PromptStyle, render
from verl_composition.chains.tree import Weave, WeaveRules, line_shape, tree_shape
from verl_composition.chains.wording import ENGLISH, Wording
from verl_composition.errors import CompositionError

__all__ = ["Composer", "Rejection", "Role", "SpareSeed", "unguessable_head"]

SpareSeed = Callable[[int, Role], Seed | None]
"""Draws another Seed for a place, counted from 0, that can play a role. None if that place has to keep its own."""

_CHOICES = {
    "sites": ("safe", "strict"),
    "answer": ("tail", "bound", "all"),
    "shape": ("line", "tree"),
    "relations": ("offset", "mixed"),
}
# Any deeper, so few random line-ups are free of flaws that many Chains would be lenient.
_DEEPEST_WHOLE_LINEUP = 5
_ID = attrgetter("id")


@dataclass(frozen=True, slots=True)
class Composer:
    """The rules for joining Seeds. The same Seeds and random numbers always give the same Chain.

    Each field but `style` is the flag of the same name; docs/chains.md describes them.
    """

    style: PromptStyle = field(default_factory=PromptStyle)
    sites: str = "safe"
    answer: Question = "tail"
    shape: str = "line"
    relations: str = "offset"
    wording: Wording = ENGLISH
    partial_credit: float = 0.0
    _offers: dict[str, Offer] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES.items():
            if getattr(self, name) not in allowed:
                raise CompositionError(f"{name} must be {' or '.join(allowed)}, got {getattr(self, name)!r}")
        if not (isinstance(self.partial_credit, Real) and 0 <= float(self.partial_credit) <= 1):
            raise CompositionError(f"partial_credit must be a number from 0 to 1, got {self.partial_credit!r}")
        if self.partial_credit and self.answer != "all":
            raise CompositionError("partial_credit pays for each problem's answer, so it needs answer=all.")

    def lacks(self, seed: Seed, role: Role) -> Rejection | None:
        """What keeps `seed` out of `role`, whatever its partners. None if nothing does."""
        tail, headless = role is Role.TAIL, not any(self.wording.define(head.definition) for head in seed.heads)
        if tail and seed.format and self.answer == "bound":
            raise CompositionError(
                "answer=bound gives a row a new label, which the row's own scorer and extra_info know nothing of. "
                "Use answer=all, or a bank that was prepared without --keep-format."
            )
        # A Seed with neither a Head nor a Site may be broken.
        if headless and (not tail or self.answer == "bound" or (self.answer == "all" and not seed.sites)):
            return Rejection.NO_HEAD
        if role is Role.FIRST or (self._may_leave_unlinked and (tail or self.answer == "all")):
            return None
        return None if any(self.sites == "safe" or site.strict for site in sound_sites(seed)) else why_no_site(seed)

    def exchanges(self, depth: int) -> bool:
        """Whether `compose` takes spare Seeds. A shallow Chain in the paper's form is drawn all at once."""
        papers = self.answer != "all" and self.shape == "line" and self.relations == "offset"
        return not papers or depth > _DEEPEST_WHOLE_LINEUP

    def plain(self, seed: Seed) -> Chain:
        """`seed` alone, as a Chain of depth 1."""
        return render((seed,), (), (), "tail", self.style, self.wording)

    def concatenated(self, chain: Chain) -> Chain:
        """The Seeds of `chain` one after another with no Links: the paper's control."""
        question: Question = "all" if self.answer == "all" and chain.depth > 1 else "concatenated"
        return render(chain.seeds, (), (), question, self.style, self.wording, self.partial_credit)

    def compose(
        self, seeds: Sequence[Seed], rng: random.Random, *, lenient: bool = False, spare: SpareSeed | None = None
    ) -> Chain | Rejection:
        """Join `seeds`, or the last of them and some from `spare`. `chains.retries` says when to be `lenient`."""
        depth = len(seeds)
        if not depth:
            raise CompositionError("A chain needs at least one seed.")
        if depth == 1:
            return self.plain(seeds[0])
        offers = list(map(self._offer, seeds))
        if self.exchanges(depth):
            joints = self.lacks(seeds[-1], Role.TAIL) or self._weave(offers, rng, lenient, spare)
            seeds = [offer.seed for offer in offers]
        elif len(set(map(_ID, seeds))) < depth:
            return Rejection.SAME_SEED
        else:
            joints = join_line(offers, rng, self.answer == "bound", lenient)
        if isinstance(joints, Rejection):
            return joints
        if self._label_is_intermediate(offers, joints):
            return Rejection.LABEL_IS_INTERMEDIATE
        return self._named(seeds, joints)

    @property
    def _may_leave_unlinked(self) -> bool:
        """Such questions need the earlier answers whether or not they flow on. But nothing dangles from a tree."""
        return self.answer != "tail" and self.shape == "line"

    def _offer(self, seed: Seed) -> Offer:
        offer = self._offers.get(seed.id)
        if offer is None or offer.seed is not seed:
            offer = self._offers[seed.id] = offer_of(seed, self.sites == "strict", self.wording)
        return offer

    def _weave(
        self, offers: list[Offer], rng: random.Random, lenient: bool, spare: SpareSeed | None
    ) -> Joints | Rejection:
        def spare_offer(place: int, role: Role) -> Offer | None:
            seed = spare(place, role) if spare else None
            return self._offer(seed) if seed else None

        shape = tree_shape(len(offers), rng) if self.shape == "tree" else line_shape(len(offers))
        rules = WeaveRules(self.answer == "bound", self._may_leave_unlinked, self.relations == "mixed", lenient)
        return Weave(offers, shape, rules, rng, spare_offer).join()

    def _label_is_intermediate(self, offers: Sequence[Offer], joints: Joints) -> bool:
        """Whether a solver who stops early, and boxes a symbol's value or an earlier answer, would be rewarded."""
        heads, feeds = joints
        met: set[int | str] = set()
        for head in heads.values():
            met.add(head.value)
        for feed in feeds:
            met.add(feed[3].value)
        for offer in offers if self.answer == "bound" else offers[:-1]:
            met.update(offer.values)
        if self.answer == "bound":
            return sum(head.value for head in heads.values()) in met
        return not met.isdisjoint(offers[-1].values)

    def _named(self, seeds: Sequence[Seed], joints: Joints) -> Chain | Rejection:
        """Give each Head and Site a symbol that occurs nowhere in the prompt, in the order of reading."""
        (heads, feeds), taken = joints, self.wording.letters
        for seed in seeds:
            taken += seed.letters
        for head in heads.values():
            taken += definition_facts(head.definition)[0]
        free = free_symbols(taken, len(heads) + len(feeds))
        if heads and not free:
            return Rejection.NO_FREE_SYMBOL
        symbols = iter(free)
        variables: dict[int, Variable] = {}
        links: list[Link] = []
        for place in range(len(seeds)):
            while len(links) < len(feeds) and feeds[len(links)][2] == place:
                sources, relation, _, site = feeds[len(links)]
                links.append(Link(tuple(map(variables.__getitem__, sources)), relation, place, site, next(symbols)))
            if place in heads:
                variables[place] = Variable(next(symbols), place, heads[place])
        return render(seeds, [*variables.values()], links, self.answer, self.style, self.wording, self.partial_credit)
