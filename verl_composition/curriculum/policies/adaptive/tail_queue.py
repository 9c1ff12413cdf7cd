"""The tails of one source, or of all, in the order in which the adaptive policy serves them."""

from collections import deque

from verl_composition.curriculum.policies.adaptive.planner import TailPlan
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.rotation import Rotation
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State


class TailQueue:
    def __init__(self, pools: SeedPools, settings: CurriculumSettings, source: str | None) -> None:
        self._pools, self._indices = pools, pools.tails_at(settings.min_depth, source)
        self.tails = Rotation(self._indices, (settings.seed, 0))
        self.plans: deque[TailPlan] = deque()
        self.retries: list[tuple[int, int]] = []
        """Tails to be planned again, each with its failures."""

    def take(self, plain: bool) -> TailPlan:
        """The next plan. For a `plain` prompt, that is the first plan of depth 1, or else the next tail alone."""
        suitable = (not plan.option(0) if plain else not plan.is_for_plain_share() for plan in self.plans)
        number = next((number for number, suits in enumerate(suitable) if suits), None)
        plan = self.plans[number or 0]
        del self.plans[number or 0]
        return TailPlan(plan.tail, [], [1.0], [], 0) if plain and number is None else plan

    def end_step(self) -> None:
        """The model is about to change, so the tails are planned anew."""
        self.retries += [(plan.tail, plan.failures) for plan in self.plans]
        self.plans.clear()

    def state_dict(self) -> State:
        ids = self._pools.ids
        return {
            "turn": self.tails.dump(self._pools),
            "retries": [[*ids([tail]), failures] for tail, failures in self.retries],
            "plans": [
                [*ids([tail]), ids(earlier), list(scores), list(rates), failures]
                for tail, earlier, scores, rates, failures in self.plans
            ],
        }

    def load_state_dict(self, state: State) -> None:
        """Leave out what was queued with a seed that the bank or the settings no longer allow in its position."""
        pools = self._pools
        self.tails.load(state["turn"], pools)
        tails, starts = set(pools.ids(self._indices)), {"", *pools.ids(pools.starts)}
        self.retries = [(pools.index_of[tail], int(failures)) for tail, failures in state["retries"] if tail in tails]
        self.plans = deque(
            TailPlan(pools.index_of[tail], pools.indices(earlier), *rest)
            for tail, earlier, *rest in state["plans"]
            if tail in tails and starts.issuperset(earlier)
        )
