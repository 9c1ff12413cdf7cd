"""GRPO with dynamic sampling around `Curriculum` and `compute_score`: all that another trainer needs to use them."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from demo.policy import Policy
from verl_composition import Chain, Curriculum, compute_score
from verl_composition.cpu.decoding import Response

# A step that has drawn this many batches goes on with the mixed groups that it has.
_MAX_BATCHES_PER_STEP = 50
_ROWS_PER_PASS = 48


@dataclass(frozen=True)
class Group:
    """The rollouts of one prompt, and what `compute_score` said of each."""

    chain: Chain
    responses: list[Response]
    results: list[dict[str, float]]

    @property
    def correct(self) -> int:
        return int(sum(result["acc"] for result in self.results))

    @property
    def mixed(self) -> bool:
        return 0 < self.correct < len(self.results)

    @property
    def tokens(self) -> int:
        return sum(len(response.tokens) for response in self.responses)


def roll_out(
    policy: Policy, chains: Sequence[Chain], rollouts: int, generator: torch.Generator, temperature: float = 1.0
) -> list[Group]:
    groups = []
    for chain, responses in zip(chains, policy.sample(chains, rollouts, generator, temperature), strict=True):
        texts = [policy.text(response) for response in responses]
        results = {text: compute_score("miniature", text, chain.answer, {"chain": chain.record}) for text in set(texts)}
        groups.append(Group(chain, responses, [results[text] for text in texts]))
    return groups


class Grpo:
    """One update a step, with verl's defaults: AdamW, gradients clipped to 1, and a loss averaged over tokens."""

    def __init__(
        self, policy: Policy, curriculum: Curriculum, batch: int, rollouts: int, learning_rate: float, rng_seed: int
    ) -> None:
        self.policy, self.curriculum, self.batch, self.rollouts = policy, curriculum, batch, rollouts
        self._optimiser = torch.optim.AdamW(policy.model.parameters(), learning_rate, fused=True)
        self._generator = torch.Generator().manual_seed(rng_seed)
        self._mixed_share = 1.0

    def step(self) -> dict[str, float]:
        groups = self._fill_batch()
        kept = [group for group in groups if group.mixed][: self.batch]
        if kept:
            self._update(kept)
        return {
            **self.curriculum.end_step(kept=len(kept)),
            "kept_groups": len(kept),
            "tokens": sum(group.tokens for group in groups),
            "kept_tokens": sum(group.tokens for group in kept),
            "right": sum(group.correct for group in groups),
            "right_after_wrong_link": sum(result["wrong_link"] for group in groups for result in group.results),
        }

    def _fill_batch(self) -> list[Group]:
        groups: list[Group] = []
        missing, budget = self.batch, _MAX_BATCHES_PER_STEP * self.batch
        while missing > 0 and len(groups) < budget:
            # A little short of what should fill the batch: another round costs less than a surplus does.
            wanted = max(missing, round((missing - math.sqrt(missing) / 2) / self._mixed_share))
            chains = [self.curriculum.draw() for _ in range(min(wanted, budget - len(groups)))]
            for group in roll_out(self.policy, chains, self.rollouts, self._generator):
                self._observe(group)
                groups.append(group)
                missing -= group.mixed
        self._mixed_share = max(1, self.batch - missing) / len(groups)
        return groups

    def _observe(self, group: Group) -> None:
        end = self.policy.tokenizer.eos_token_id
        pairs = zip(group.responses, group.results, strict=True)
        cut_off = sum(response.tokens[-1] != end and not result["acc"] for response, result in pairs)
        self.curriculum.observe(group.chain.key, group.correct, self.rollouts, cut_off=cut_off, tokens=group.tokens)

    def _update(self, groups: Sequence[Group]) -> None:
        rows = []
        for group in groups:
            scores = [result["score"] for result in group.results]
            mean, spread = statistics.fmean(scores), statistics.stdev(scores) + 1e-6
            # Equal responses have equal gradients, so each is computed once.
            copies = Counter(zip((tuple(response.tokens) for response in group.responses), scores, strict=True))
            prompt = self.policy.prompt(group.chain)
            rows += [(prompt, list(tokens), n * (score - mean) / spread) for (tokens, score), n in copies.items()]
        rows.sort(key=lambda row: len(row[0]) + len(row[1]))
        tokens = sum(group.tokens for group in groups)
        for start in range(0, len(rows), _ROWS_PER_PASS):
            prompts, responses, advantages = zip(*rows[start : start + _ROWS_PER_PASS], strict=True)
            # The policy is the one that sampled, so PPO's ratio is 1 and its clip never acts.
            (-(torch.tensor(advantages) * self.policy.log_likelihood(prompts, responses)).sum() / tokens).backward()
        torch.nn.utils.clip_grad_norm_(self.policy.model.parameters(), 1.0)
        self._optimiser.step()
        self._optimiser.zero_grad()
