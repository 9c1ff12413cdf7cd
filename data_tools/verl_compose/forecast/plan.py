"""The groups that a forecast samples, in rounds that hold one group of each depth."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from verl_compose.forecast.result import ForecastSettings
from verl_compose.llm.probe import masked
from verl_compose.llm.request import Request
from verl_composition.analysis.bank import Bank
from verl_composition.chains.nouns import Chain, Seed
from verl_composition.chains.rows import Row, to_row
from verl_composition.curriculum import Curriculum
from verl_composition.errors import CompositionError

_SAMPLES_OF_A_MASKED_TAIL = 4


@dataclass(frozen=True, eq=False)
class PlannedGroup:
    depth: int
    tail: Seed
    row: Row
    request: Request
    indexes: range
    """Of its samples in the store. A prompt that comes again gets new ones."""
    skips: bool = False
    """It asks a Chain's masked tail without the earlier problems."""


@dataclass
class ForecastPlan:
    """The first rounds are the same however many follow, so more groups add to what is already paid for."""

    rounds: list[list[PlannedGroup]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def groups(self) -> Iterator[PlannedGroup]:
        return (group for round_ in self.rounds for group in round_)


def make_plan(bank: Bank, settings: ForecastSettings) -> ForecastPlan:
    plan, asked = ForecastPlan([[] for _ in range(settings.groups)]), Counter[str]()
    composer = _curriculum(bank, settings, 1).composer

    def planned(chain: Chain, depth: int, samples: int, skips: bool = False) -> PlannedGroup:
        first = asked[prompt := repr(chain.messages)]
        asked[prompt] += samples
        row, request = to_row(chain, bank.style.data_source, 0), Request(chain.messages, settings.sampling)
        return PlannedGroup(depth, chain.tail, row, request, range(first, first + samples), skips)

    for depth in settings.depths:
        try:
            curriculum = _curriculum(bank, settings, depth)
            chains = [curriculum.draw() for _ in plan.rounds]
        except CompositionError as error:
            if depth == min(set(settings.depths) - {1}, default=1):
                raise
            plan.notes.append(f"Depth {depth} is left out. {error}")
            continue
        for round_, chain in zip(plan.rounds, chains, strict=True):
            round_.append(planned(chain, depth, settings.samples))
            if sites := [link.site for link in chain.links if link.place == depth - 1]:
                alone = composer.plain(masked(chain.tail, sites))
                round_.append(planned(alone, depth, _SAMPLES_OF_A_MASKED_TAIL, skips=True))
    return plan


def _curriculum(bank: Bank, settings: ForecastSettings, depth: int) -> Curriculum:
    """Draws as training at one fixed depth does."""
    # Each depth has its own order of tails, so that no seed's quirk is in every row.
    seed = abs(settings.sampling.seed) * 100 + depth
    fixed = {"mode": "stages", "stage_depths": [depth], "max_depth": depth, "seed": seed}
    return Curriculum(bank, fixed | settings.composing)
