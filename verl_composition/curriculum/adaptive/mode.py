"""Adaptive mode: serves the best planned Chain that can be joined, and learns from how its group turns out."""

from collections import deque

import numpy as np

from verl_composition.chains import MAX_DEPTH
from verl_composition.chains.nouns import Chain
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.adaptive.planner import Planner, TailPlan
from verl_composition.curriculum.adaptive.posterior import Evidence
from verl_composition.curriculum.assembler import TOO_LONG, LiveAssembler
from verl_composition.curriculum.key import Key
from verl_composition.curriculum.rotation import Rotation
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State


class Adaptive:
    def __init__(self, assembler: LiveAssembler, settings: CurriculumSettings, uniform_tails: Rotation) -> None:
        self._assembler = assembler
        self._settings = settings
        self._roles = assembler.roles
        self._planner = Planner(self._roles, settings)
        self._uniform_tails = uniform_tails
        self._tails = Rotation(self._roles.tails_at(settings.min_depth), (settings.seed, 0))
        self._plans: deque[TailPlan] = deque()
        self._retries: list[tuple[int, int]] = []
        self._evidence: list[Evidence] = []
        self._sums = dict.fromkeys(("draws", "last_draws", "chosen", "predicted", "observed"), 0.0)
        self._sums |= dict.fromkeys(("uniform_due", "uniform_groups", "uniform_observed"), 0.0)

    def draw(self) -> Chain:
        self._sums["draws"] += 1
        # The first draw is a uniform one, so that even the first step has a measure of progress.
        self._sums["uniform_due"] += self._settings.uniform_share
        uniform = self._sums["uniform_due"] > 1e-9
        self._sums["uniform_due"] -= uniform
        chain = None if uniform else self._choose()
        if chain is None:
            chain = self._assembler.draw_uniformly(self._uniform_tails, self._settings.min_depth)
            chain = chain.with_key(Key(chain.seed_ids, uniform=uniform).dump())
        self._planner.exposure.use([self._roles.place[seed.id] for seed in chain.seeds[:-1]])
        return chain

    def observe(self, key: Key, correct: int, total: int, cut_off: int, timeouts: int) -> None:
        if key.uniform:
            self._sums["uniform_groups"] += 1
            self._sums["uniform_observed"] += correct / total
        if key.predicted is not None:
            self._sums["chosen"] += 1
            self._sums["predicted"] += key.predicted
            self._sums["observed"] += correct / total
        self._planner.ceiling.observe(len(key.seed_ids), correct == total, cut_off / total, not key.uniform)
        # A rollout that was cut off or not graded says nothing of the Seeds. But a group with no other rollout is of as
        # little use as an all-wrong one, and counts as one, or its Seeds would be served for ever as unknown.
        judged = total - cut_off - timeouts or total
        self._evidence.append(Evidence([self._roles.place.get(id_, -1) for id_ in key.seed_ids], correct, judged))
        if len(self._evidence) >= tuned.MAX_BATCH:
            self._learn()

    def end_step(self) -> dict[str, float]:
        sums, posterior, ceiling = self._sums, self._planner.posterior, self._planner.ceiling
        self._learn()
        posterior.step += 1
        ceiling.end_step()
        # The policy is about to change, so the tails that are waiting are planned anew.
        self._retries += [(plan.tail, plan.failures) for plan in self._plans]
        self._plans.clear()
        metrics = {
            "depth_cap": float(ceiling.cap),
            "needs_more_depth": float(ceiling.too_low),
            "seeds_seen": posterior.seen / len(self._roles.seeds),
            "ambiguous_seeds": posterior.ambiguous / len(self._roles.seeds),
        }
        if sums["chosen"]:
            metrics |= {f"{name}_pass_rate": sums[name] / sums["chosen"] for name in ("predicted", "observed")}
        if sums["uniform_groups"]:
            metrics["uniform_pass_rate"] = sums["uniform_observed"] / sums["uniform_groups"]
        sums.update(last_draws=sums["draws"] or sums["last_draws"], draws=0.0, chosen=0.0, predicted=0.0, observed=0.0)
        for name in ("uniform_groups", "uniform_observed"):
            sums[name] *= tuned.UNIFORM_DECAY
        return metrics

    def state_dict(self) -> State:
        def ids(places: list[int]) -> list[str]:
            return [self._roles.seeds[place].id if place >= 0 else "" for place in places]

        return {
            **{name: part.state_dict() for name, part in self._planner.parts().items()},
            "turn": self._tails.turn,
            "sums": dict(self._sums),
            "evidence": [[ids(places), correct, total] for places, correct, total in self._evidence],
            "retries": [[*ids([tail]), failures] for tail, failures in self._retries],
            "plans": [
                [*ids([tail]), ids(earlier), list(scores), list(rates), failures]
                for tail, earlier, scores, rates, failures in self._plans
            ],
        }

    def load_state_dict(self, state: State, same_run: bool) -> None:
        """Load into a new object. The queue of tails holds only if bank and settings are those of the `same_run`."""

        def places(ids: list[str]) -> list[int]:
            return [self._roles.place.get(id_, -1) for id_ in ids]

        for name, part in self._planner.parts().items():
            part.load_state_dict(state[name])
        self._tails.turn = int(state["turn"])
        self._sums = {name: float(state["sums"][name]) for name in self._sums}
        self._evidence = [Evidence(places(ids), int(correct), int(total)) for ids, correct, total in state["evidence"]]
        if same_run:
            self._retries = [(self._roles.place[tail], int(failures)) for tail, failures in state["retries"]]
            self._plans = deque(
                TailPlan(self._roles.place[tail], places(earlier), *rest) for tail, earlier, *rest in state["plans"]
            )

    def _choose(self) -> Chain | None:
        for _ in range(tuned.MAX_PLANS_PER_DRAW):
            if not self._plans:
                self._plan()
            if self._plans and (chain := self._serve(self._plans.popleft())):
                return chain
        return None

    def _plan(self) -> None:
        self._learn()
        self._planner.ceiling.update()
        batch = int(min(max(self._sums["last_draws"], self._sums["draws"], tuned.MIN_BATCH), tuned.MAX_BATCH))
        fresh = [self._tails.next() for _ in range(max(batch - len(self._retries), tuned.MIN_BATCH))]
        rng = np.random.default_rng(self._assembler.rng.getrandbits(64))
        self._plans.extend(self._planner.plan(self._retries, fresh, rng))
        self._retries = []

    def _serve(self, plan: TailPlan) -> Chain | None:
        """The first good option that can be joined. If there is none, the tail is planned again with other Seeds."""
        if plan.failures < tuned.PATIENCE:
            best, too_long = plan.scores[0], self._assembler.counts[TOO_LONG]
            tolerance = tuned.SCORE_TOLERANCE * min(abs(best), 1) * (1 + plan.failures)
            chain = self._first_joined(plan, best - tolerance, False)
            if not chain and (self._assembler.counts[TOO_LONG] == too_long or self._assembler.fits_alone(plan.tail)):
                self._retries.append((plan.tail, plan.failures + 1))
            return chain
        chain = self._first_joined(plan, 0, False) or self._first_joined(plan, 0, True)
        if not chain and (chain := self._assembler.ending_in(plan.tail, self._settings.min_depth)):
            return chain.with_key(Key(chain.seed_ids).dump())
        return chain

    def _first_joined(self, plan: TailPlan, lowest_score: float, lenient: bool) -> Chain | None:
        too_long, too_deep = 0, MAX_DEPTH + 1
        for number, score in enumerate(plan.scores):
            if score < max(lowest_score, 0):
                break
            earlier = plan.option(number)
            depth = len(earlier) + 1
            if depth >= too_deep or not self._planner.exposure.allows(earlier):
                continue
            chain = self._assembler.join([*earlier, plan.tail], lenient)
            if isinstance(chain, Chain):
                self._planner.ceiling.too_long[depth].add(0)
                return chain.with_key(Key(chain.seed_ids, predicted=round(plan.rates[number], 4)).dump())
            if chain == TOO_LONG:
                self._planner.ceiling.too_long[depth].add(1)
                too_long += 1
                too_deep = depth if too_long >= tuned.TOO_LONG_PER_PLAN else too_deep
        return None

    def _learn(self) -> None:
        if self._evidence:
            expected = self._planner.posterior.learn(self._evidence)
            depths, correct, total = np.array([(len(places), *rest) for places, *rest in self._evidence]).T
            self._planner.calibration.learn(depths, expected, correct, total)
            self._evidence = []
