"""The adaptive policy serves the best planned chain that can be joined, and learns from how its group turns out."""

import numpy as np

from verl_composition.chains.types import Chain
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.assembler import TOO_LONG
from verl_composition.curriculum.key import ChainKey, keyed
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.curriculum.policies.adaptive.evidence import Evidence
from verl_composition.curriculum.policies.adaptive.planner import Planner, Substitutes, TailPlan
from verl_composition.curriculum.policies.adaptive.tail_queue import TailQueue
from verl_composition.curriculum.policies.adaptive.uniform import UniformSample
from verl_composition.curriculum.policies.base import SelectionPolicy
from verl_composition.curriculum.state import State


class AdaptivePolicy(SelectionPolicy):
    _checks_doubts = True

    def setup(self) -> None:
        self._pools = self._assembler.pools
        self._planner = Planner(self._pools, self.settings, self._assembler.barred)
        self._queues: dict[str | None, TailQueue] = {None: TailQueue(self._pools, self.settings, None)}
        self._evidence: list[Evidence] = []
        self._sums = dict.fromkeys(("draws", "last_draws", "chosen", "predicted", "observed"), 0.0)
        self._uniform = UniformSample(self._pools, self.settings.uniform_share)

    def draw_plain(self, source: str | None) -> Chain:
        return self.draw(source, plain=True)

    def draw(self, source: str | None, plain: bool = False) -> Chain:
        self._sums["draws"] += 1
        too_deep = plain and self.settings.min_depth > 1
        uniform = self._uniform.takes(source, possible=not too_deep)
        chain = None if uniform or too_deep else self._choose(self._queue_of(source), plain)
        if chain is None:
            depth = 1 if plain else self.settings.min_depth
            chain = keyed(self._assembler.draw_uniformly(depth, source, uniform), uniform=uniform)
        self._planner.exposure.use([self._pools.index_of[seed.id] for seed in chain.seeds[:-1]])
        return chain

    def observe(self, key: ChainKey, outcome: GroupOutcome) -> None:
        indices = self._pools.indices(key.seed_ids)
        if key.uniform:
            self._uniform.observe(indices[-1], outcome.pass_rate)
        if key.predicted is not None:
            self._sums["chosen"] += 1
            self._sums["predicted"] += key.predicted
            self._sums["observed"] += outcome.pass_rate
        depth, depth_cap = key.depth, self._planner.depth_cap
        if depth > self._planner.depths:
            return  # The chain was drawn before a resume that lowered `max_depth`.
        cut_off = outcome.cut_off / outcome.total
        no_long_seed = self._planner.long_seeds.observe(indices, cut_off, depth_cap.usual_cut_off(depth))
        depth_cap.observe(depth, outcome.correct == outcome.total, cut_off, no_long_seed, not key.uniform)
        # A rollout that was cut off or timed out says nothing about the seeds. But a group with no other rollouts
        # counts as all wrong, or its seeds would stay unknown and be served for ever. That is not needed if a long
        # seed or the depth is the cause, since such a chain is not served again.
        is_explained = no_long_seed < 0.5 or depth_cap.cut_off[depth].mean > self.settings.max_cut_off
        if not outcome.judged and depth > self.settings.min_depth and is_explained:
            return
        if key.variants and (suspects := self._assembler.suspects):
            problems = zip(indices, key.variants, strict=True)
            indices = [-1 if suspects.distrusts_variant(index, name) else index for index, name in problems]
        parts = [(part["tried"], part["right"]) for part in outcome.parts or ()]
        tokens = outcome.tokens / outcome.total
        self._evidence.append(Evidence(indices, outcome.correct, outcome.judged or outcome.total, parts, tokens))
        if len(self._evidence) >= tuned.MAX_BATCH:
            self._learn()

    def end_step(self) -> dict[str, float]:
        sums, posterior, depth_cap = self._sums, self._planner.posterior, self._planner.depth_cap
        self._learn()
        posterior.step += 1
        depth_cap.end_step()
        for queue in self._queues.values():
            queue.end_step()
        metrics = {
            "depth_cap": float(depth_cap.cap),
            "needs_more_depth": float(depth_cap.too_low),
            "seeds_seen": posterior.seen / len(self._pools.seeds),
            "long_seeds": self._planner.long_seeds.count / len(self._pools.seeds),
        }
        if sums["chosen"]:
            metrics |= {f"{name}_pass_rate": sums[name] / sums["chosen"] for name in ("predicted", "observed")}
        sums.update(last_draws=sums["draws"] or sums["last_draws"], draws=0.0, chosen=0.0, predicted=0.0, observed=0.0)
        return metrics | self._uniform.end_step()

    def state_dict(self) -> State:
        return {
            **{name: part.state_dict() for name, part in self._planner.parts().items()},
            **self._queues[None].state_dict(),
            "sources": {source: one.state_dict() for source, one in self._queues.items() if source is not None},
            "sums": dict(self._sums),
            "uniform": self._uniform.state_dict(),
            "evidence": [[self._pools.ids(group.indices), group.correct, group.total] for group in self._evidence],
            "parts": [list(map(list, group.parts)) for group in self._evidence],
            "tokens": [group.tokens for group in self._evidence],
        }

    def load_state_dict(self, state: State) -> None:
        for name, part in self._planner.parts().items():
            if name in state or name not in ("lengths", "long_seeds"):  # Versions 3 and 4 added these.
                part.load_state_dict(state[name])
        if "uniform" in state:  # States before version 4 have only sums that mix the sources.
            self._uniform.load_state_dict(state["uniform"])
        for source, saved in {None: state, **state.get("sources", {})}.items():
            self._queue_of(source).load_state_dict(saved)
        self._sums = {name: float(state["sums"][name]) for name in self._sums}
        verdicts = state.get("parts") or [[]] * len(state["evidence"])
        lengths = map(float, state.get("tokens") or [0] * len(verdicts))
        self._evidence = [
            Evidence(self._pools.indices(ids), int(correct), int(total), [(int(n), int(k)) for n, k in parts], tokens)
            for (ids, correct, total), parts, tokens in zip(state["evidence"], verdicts, lengths, strict=True)
            if len(ids) <= self._planner.depths
        ]

    def _queue_of(self, source: str | None) -> TailQueue:
        if source not in self._queues:
            self._queues[source] = TailQueue(self._pools, self.settings, source)
        return self._queues[source]

    def _choose(self, queue: TailQueue, plain: bool) -> Chain | None:
        for _ in range(tuned.MAX_PLANS_PER_DRAW if len(queue.tails) else 0):
            if not queue.plans:
                self._plan(queue)
            if queue.plans and (chain := self._serve(queue.take(plain), queue)):
                return chain
        return None

    def _plan(self, queue: TailQueue) -> None:
        self._learn()
        batch = int(min(max(self._sums["last_draws"], self._sums["draws"], tuned.MIN_BATCH), tuned.MAX_BATCH))
        fewest = tuned.MIN_BATCH if len(queue.retries) < tuned.MAX_QUEUED_TAILS else 1
        fresh = [queue.tails.next() for _ in range(max(batch - len(queue.retries), fewest))]
        rng = np.random.default_rng(self.rng.getrandbits(64))
        queue.plans.extend(self._planner.plan(queue.retries, fresh, self.group_size, rng))
        queue.retries = []

    def _serve(self, plan: TailPlan, queue: TailQueue) -> Chain | None:
        """The first good option that can be joined. If there is none, the tail is planned again with other seeds."""
        if plan.tail in self._assembler.barred:
            return None
        if plan.failures < tuned.PATIENCE:
            best, too_long = plan.scores[0], self._assembler.counts[TOO_LONG]
            tolerance = tuned.SCORE_TOLERANCE * min(abs(best), 1) * (1 + plan.failures)
            chain = self._first_joined(plan, best - tolerance, False)
            if not chain and (self._assembler.counts[TOO_LONG] == too_long or self._assembler.fits_alone(plan.tail)):
                queue.retries.append((plan.tail, plan.failures + 1))
            return chain
        chain = self._first_joined(plan, 0, False) or self._first_joined(plan, 0, True)
        if not chain and (chain := self._assembler.ending_in(plan.tail, self.settings.min_depth)):
            return keyed(chain)
        return chain

    def _first_joined(self, plan: TailPlan, lowest_score: float, lenient: bool) -> Chain | None:
        too_long, too_deep = 0, self.settings.max_depth + 1
        for number, score in enumerate(plan.scores):
            if score < max(lowest_score, 0):
                break
            earlier = plan.option(number)
            depth = len(earlier) + 1
            if not self.settings.min_depth <= depth < too_deep or not self._planner.allows(earlier):
                continue
            substitutes = Substitutes(earlier, self._pools, self._planner, self.rng)
            chain = self._assembler.join([*earlier, plan.tail], lenient, None if lenient else substitutes)
            if isinstance(chain, Chain):
                self._planner.depth_cap.observe_prompt(depth, False)
                predicted = round(plan.rates[number] * substitutes.change(chain), 4) if plan.rates else None
                return keyed(chain, predicted=predicted)
            if chain == TOO_LONG:
                self._planner.depth_cap.observe_prompt(depth, True)
                too_long += 1
                too_deep = depth if too_long >= tuned.TOO_LONG_PER_PLAN else too_deep
        return None

    def _learn(self) -> None:
        if self._evidence:
            self._planner.posterior.learn(self._evidence)
            self._planner.lengths.learn(self._evidence)
            self._evidence = []
