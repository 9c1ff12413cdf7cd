"""The groups that a forecast samples, in rounds that hold one group of each depth."""

from collections import Counter
from dataclasses import dataclass, field

from verl_compose.forecast.result import ADAPTIVE_FORM, ForecastSettings
from verl_compose.llm.groups import PromptGroup
from verl_compose.llm.probe import masked
from verl_composition.analysis.bank import Bank
from verl_composition.chains.rows import to_row
from verl_composition.chains.types import Chain, Seed
from verl_composition.curriculum.curriculum import Curriculum
from verl_composition.errors import CompositionError

_SAMPLES_OF_A_MASKED_TAIL = 4  # How often each chain's tail is also asked without the earlier problems.


@dataclass(frozen=True, eq=False)
class PlannedGroup(PromptGroup):
    depth: int
    tail: Seed
    tail_alone: bool
    """The prompt is only the chain's masked tail. A model that solves it could skip the earlier problems."""


@dataclass
class ForecastPlan:
    """The first rounds are the same however many follow, so a higher --groups reuses the stored replies."""

    rounds: list[list[PlannedGroup]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def groups(self) -> list[PlannedGroup]:
        return [group for round_ in self.rounds for group in round_]


def make_plan(bank: Bank, settings: ForecastSettings) -> ForecastPlan:
    plan, asked = ForecastPlan([[] for _ in range(settings.groups)]), Counter[str]()
    composer = _curriculum(bank, settings, 1).composer

    def planned(chain: Chain, depth: int, samples: int, tail_alone: bool = False) -> PlannedGroup:
        # A prompt that is drawn again gets new samples, so that its groups are independent.
        first = asked[prompt := repr(chain.messages)]
        asked[prompt] += samples
        row = to_row(chain, bank.style.data_source, 0)
        return PlannedGroup(row, settings.sampling, range(first, first + samples), depth, chain.tail, tail_alone)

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
                round_.append(planned(alone, depth, _SAMPLES_OF_A_MASKED_TAIL, tail_alone=True))
    return plan


def _curriculum(bank: Bank, settings: ForecastSettings, depth: int) -> Curriculum:
    """A curriculum that draws chains of one depth, in the form that `adaptive` would give them."""
    # Each depth has its own order of tails, so that one unusual seed does not affect every depth.
    seed = abs(settings.sampling.seed) * 100 + depth
    fixed = {"mode": "stages", "stage_depths": [depth], "max_depth": depth, "seed": seed}
    return Curriculum(bank, fixed | ADAPTIVE_FORM | settings.composing)
