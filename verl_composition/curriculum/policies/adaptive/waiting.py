"""The tails of one source, or of all, in the order in which adaptive mode serves them."""

from collections import deque

from verl_composition.curriculum.policies.adaptive.planner import TailPlan
from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.rotation import Rotation
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State


class Waiting:
    def __init__(self, roles: Roles, settings: CurriculumSettings, source: str | None) -> None:
        self._roles, self._source = roles, source
        self.tails = Rotation(roles.tails_at(settings.min_depth, source), (settings.seed, 0))
        self.plans: deque[TailPlan] = deque()
        self.retries: list[tuple[int, int]] = []
        """Tails to be planned again, each with its failures."""

    def take(self, plain: bool) -> TailPlan:
        """The next plan. For a `plain` prompt, the first that prefers none deeper, or else the next tail by itself."""
        suitable = (not plan.option(0) if plain else not plan.is_for_the_floor() for plan in self.plans)
        number = next((number for number, suits in enumerate(suitable) if suits), None)
        plan = self.plans[number or 0]
        del self.plans[number or 0]
        return TailPlan(plan.tail, [], [1.0], [], 0) if plain and number is None else plan

    def end_step(self) -> None:
        """The policy is about to change, so the tails are planned anew."""
        self.retries += [(plan.tail, plan.failures) for plan in self.plans]
        self.plans.clear()

    def state_dict(self) -> State:
        ids = self._roles.ids
        return {
            "turn": self.tails.turn,
            "retries": [[*ids([tail]), failures] for tail, failures in self.retries],
            "plans": [
                [*ids([tail]), ids(earlier), list(scores), list(rates), failures]
                for tail, earlier, scores, rates, failures in self.plans
            ],
        }

    def load_state_dict(self, state: State, same_run: bool) -> None:
        """The tails that were waiting hold only if bank and settings are those of the `same_run`."""
        roles = self._roles
        self.tails.turn = int(state["turn"])
        if not same_run:
            return
        retries = [(roles.place[tail], int(failures)) for tail, failures in state["retries"]]
        plans = [TailPlan(roles.place[tail], roles.places(earlier), *rest) for tail, earlier, *rest in state["plans"]]
        tails = [tail for tail, _ in retries] + [plan.tail for plan in plans]
        if all(self._source in (None, roles.source_of[tail]) for tail in tails):
            self.retries, self.plans = retries, deque(plans)
