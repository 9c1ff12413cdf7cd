"""Adaptive mode: serves the best planned Chain that can be joined, and learns from how its group turns out."""

from collections.abc import Sequence

import numpy as np

from verl_composition.chains.nouns import Chain
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.assembler import TOO_LONG, LiveAssembler
from verl_composition.curriculum.key import Key
from verl_composition.curriculum.laps import Laps
from verl_composition.curriculum.policies.adaptive.evidence import Evidence
from verl_composition.curriculum.policies.adaptive.planner import Planner, TailPlan
from verl_composition.curriculum.policies.adaptive.spares import Spares
from verl_composition.curriculum.policies.adaptive.waiting import Waiting
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State
from verl_composition.curriculum.verdicts import PartCounts


class Adaptive:
    def __init__(self, assembler: LiveAssembler, settings: CurriculumSettings, laps: Laps) -> None:
        self._assembler = assembler
        self._settings = settings
        self._roles = assembler.roles
        self._planner = Planner(self._roles, settings, assembler.suspects)
        self._laps = laps
        self._waiting: dict[str | None, Waiting] = {None: Waiting(self._roles, settings, None)}
        self._evidence: list[Evidence] = []
        self._sums = dict.fromkeys(("draws", "last_draws", "chosen", "predicted", "observed"), 0.0)
        self._sums |= dict.fromkeys(("uniform_due", "uniform_groups", "uniform_observed"), 0.0)

    def draw(self, source: str | None, plain: bool) -> Chain:
        """A Chain of depth 1 if it must be `plain`."""
        self._sums["draws"] += 1
        # The first draw is a uniform one, so that even the first step has a measure of progress.
        self._sums["uniform_due"] += self._settings.uniform_share
        too_deep = plain and self._settings.min_depth > 1
        uniform = self._sums["uniform_due"] > 1e-9 and not too_deep
        self._sums["uniform_due"] -= uniform
        chain = None if uniform or too_deep else self._choose(self._waiting_of(source), plain)
        if chain is None:
            depth = 1 if plain else self._settings.min_depth
            chain = self._assembler.draw_uniformly(self._laps, depth, source, uniform)
            chain = chain.with_key(Key(chain.seed_ids, uniform=uniform).dump())
        self._planner.exposure.use([self._roles.place[seed.id] for seed in chain.seeds[:-1]])
        return chain

    def observe(
        self, key: Key, correct: int, total: int, cut_off: int, timeouts: int, tokens: int, parts: Sequence[PartCounts]
    ) -> None:
        if key.uniform:
            self._sums["uniform_groups"] += 1
            self._sums["uniform_observed"] += correct / total
        if key.predicted is not None:
            self._sums["chosen"] += 1
            self._sums["predicted"] += key.predicted
            self._sums["observed"] += correct / total
        depth, ceiling = len(key.seed_ids), self._planner.ceiling
        if depth > self._planner.depths:
            return  # drawn before a resume that lowered `max_depth`
        ceiling.observe(depth, correct == total, cut_off / total, not key.uniform)
        # A rollout that was cut off or not graded says nothing of the Seeds. But a group with no other rollout is of as
        # little use as an all-wrong one, and counts as one, or its Seeds would be served for ever as unknown. Where the
        # depth is to blame, the cap sees to that.
        judged = total - cut_off - timeouts
        if not judged and depth > self._settings.min_depth and ceiling.cut_off[depth].mean > self._settings.max_cut_off:
            return
        verdicts = [(part["tried"], part["right"]) for part in parts]
        places = self._roles.places(key.seed_ids)
        self._evidence.append(Evidence(places, correct, judged or total, verdicts, tokens / total))
        if len(self._evidence) >= tuned.MAX_BATCH:
            self._learn()

    def end_step(self) -> dict[str, float]:
        sums, posterior, ceiling = self._sums, self._planner.posterior, self._planner.ceiling
        self._learn()
        posterior.step += 1
        ceiling.end_step()
        for waiting in self._waiting.values():
            waiting.end_step()
        metrics = {
            "depth_cap": float(ceiling.cap),
            "needs_more_depth": float(ceiling.too_low),
            "seeds_seen": posterior.seen / len(self._roles.seeds),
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
        return {
            **{name: part.state_dict() for name, part in self._planner.parts().items()},
            **self._waiting[None].state_dict(),
            "sources": {source: one.state_dict() for source, one in self._waiting.items() if source is not None},
            "sums": dict(self._sums),
            "evidence": [[self._roles.ids(group.places), group.correct, group.total] for group in self._evidence],
            "parts": [list(map(list, group.parts)) for group in self._evidence],
            "tokens": [group.tokens for group in self._evidence],
        }

    def load_state_dict(self, state: State, same_run: bool) -> None:
        """Load into a new object."""
        for name, part in self._planner.parts().items():
            if name in state or name != "lengths":  # which came with version 3
                part.load_state_dict(state[name])
        for source, saved in {None: state, **state.get("sources", {})}.items():
            self._waiting_of(source).load_state_dict(saved, same_run)
        self._sums = {name: float(state["sums"][name]) for name in self._sums}
        verdicts = state.get("parts") or [[]] * len(state["evidence"])
        lengths = map(float, state.get("tokens") or [0] * len(verdicts))
        self._evidence = [
            Evidence(self._roles.places(ids), int(correct), int(total), [(int(n), int(k)) for n, k in parts], tokens)
            for (ids, correct, total), parts, tokens in zip(state["evidence"], verdicts, lengths, strict=True)
            if len(ids) <= self._planner.depths
        ]

    def _waiting_of(self, source: str | None) -> Waiting:
        if source not in self._waiting:
            self._waiting[source] = Waiting(self._roles, self._settings, source)
        return self._waiting[source]

    def _choose(self, waiting: Waiting, plain: bool) -> Chain | None:
        for _ in range(tuned.MAX_PLANS_PER_DRAW if len(waiting.tails) else 0):
            if not waiting.plans:
                self._plan(waiting)
            if waiting.plans and (chain := self._serve(waiting.take(plain), waiting)):
                return chain
        return None

    def _plan(self, waiting: Waiting) -> None:
        self._learn()
        batch = int(min(max(self._sums["last_draws"], self._sums["draws"], tuned.MIN_BATCH), tuned.MAX_BATCH))
        fewest = tuned.MIN_BATCH if len(waiting.retries) < tuned.MAX_WAITING else 1
        fresh = [waiting.tails.next() for _ in range(max(batch - len(waiting.retries), fewest))]
        rng = np.random.default_rng(self._assembler.rng.getrandbits(64))
        waiting.plans.extend(self._planner.plan(waiting.retries, fresh, rng))
        waiting.retries = []

    def _serve(self, plan: TailPlan, waiting: Waiting) -> Chain | None:
        """The first good option that can be joined. If there is none, the tail is planned again with other Seeds."""
        if plan.tail in self._assembler.suspects:
            return None
        if plan.failures < tuned.PATIENCE:
            best, too_long = plan.scores[0], self._assembler.counts[TOO_LONG]
            tolerance = tuned.SCORE_TOLERANCE * min(abs(best), 1) * (1 + plan.failures)
            chain = self._first_joined(plan, best - tolerance, False)
            if not chain and (self._assembler.counts[TOO_LONG] == too_long or self._assembler.fits_alone(plan.tail)):
                waiting.retries.append((plan.tail, plan.failures + 1))
            return chain
        chain = self._first_joined(plan, 0, False) or self._first_joined(plan, 0, True)
        if not chain and (chain := self._assembler.ending_in(plan.tail, self._settings.min_depth)):
            return chain.with_key(Key(chain.seed_ids).dump())
        return chain

    def _first_joined(self, plan: TailPlan, lowest_score: float, lenient: bool) -> Chain | None:
        too_long, too_deep = 0, self._settings.max_depth + 1
        for number, score in enumerate(plan.scores):
            if score < max(lowest_score, 0):
                break
            earlier = plan.option(number)
            depth = len(earlier) + 1
            if depth >= too_deep or not self._planner.allows(earlier):
                continue
            spares = Spares(earlier, self._roles, self._planner, self._assembler.rng)
            chain = self._assembler.join([*earlier, plan.tail], lenient, None if lenient else spares)
            if isinstance(chain, Chain):
                self._planner.ceiling.observe_prompt(depth, False)
                predicted = round(plan.rates[number] * spares.change(chain), 4) if plan.rates else None
                return chain.with_key(Key(chain.seed_ids, predicted=predicted).dump())
            if chain == TOO_LONG:
                self._planner.ceiling.observe_prompt(depth, True)
                too_long += 1
                too_deep = depth if too_long >= tuned.TOO_LONG_PER_PLAN else too_deep
        return None

    def _learn(self) -> None:
        if self._evidence:
            self._planner.posterior.learn(self._evidence)
            self._planner.lengths.learn(self._evidence)
            self._evidence = []
