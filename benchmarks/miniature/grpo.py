"""GRPO with dynamic sampling around `Curriculum` and the reward: all that another trainer needs to use them."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from benchmarks.miniature.policy import Policy, Response
from benchmarks.miniature.protocol import Budget
from benchmarks.miniature.tokens import END, prompt_of, skips, write
from verl_composition import Chain, Curriculum, GroupOutcome
from verl_composition.reward.grade import Grade
from verl_composition.reward.grader import Grader

# A step that has drawn this many batches goes on with the mixed groups that it has.
_MAX_BATCHES_PER_STEP = 50
_ROWS_PER_PASS = 64


@dataclass(frozen=True)
class Group:
    """The rollouts of one prompt, and what the reward said of each."""

    chain: Chain
    responses: list[Response]
    results: list[dict[str, Any]]

    @cached_property
    def correct(self) -> int:
        return int(sum(result["acc"] for result in self.results))

    @cached_property
    def kept(self) -> bool:
        """Whether it is mixed or, with partial credit, pays some rollouts more than others."""
        return len({result["score"] for result in self.results}) > 1

    @cached_property
    def tokens(self) -> int:
        return sum(map(len, self.responses))

    @property
    def shortcuts(self) -> int:
        """Right rollouts that left out a problem or got an earlier one wrong."""
        pairs = zip(self.responses, self.results, strict=True) if self.chain.depth > 1 else ()
        return sum(bool(result["acc"] and (result["wrong_link"] or skips(response))) for response, result in pairs)


def roll_out(
    policy: Policy, chains: Sequence[Chain], rollouts: int, generator: torch.Generator, temperature: float = 1.0
) -> list[Group]:
    sampled = policy.sample([prompt_of(chain) for chain in chains], rollouts, generator, temperature)
    groups = []
    for chain, responses in zip(chains, sampled, strict=True):
        # As in verl, a response that was cut off is not paid.
        texts = {response: write(response) if response[-1] == END else "" for response in set(responses)}
        extra_info = {"chain": chain.record}
        results = {
            one: Grader("boxed").compute_score("miniature", text, chain.answer, extra_info)
            for one, text in texts.items()
        }
        groups.append(Group(chain, responses, [results[response] for response in responses]))
    return groups


class Grpo:
    """One update a step, with verl's defaults: AdamW, gradients clipped to 1, and a loss averaged over tokens."""

    def __init__(self, policy: Policy, chooser: Curriculum, budget: Budget, rng_seed: int) -> None:
        self.policy, self.chooser, self.budget = policy, chooser, budget
        self.tokens = 0
        """Generated so far."""
        self._optimiser = torch.optim.AdamW(policy.parameters(), budget.learning_rate, fused=True)
        self._generator = torch.Generator().manual_seed(rng_seed)
        self._kept_share = 1.0

    def step(self) -> dict[str, float]:
        """Counts of what was generated and kept. The step in which the tokens run out ends with what it has."""
        groups = self._fill_batch()
        kept = [group for group in groups if group.kept][: self.budget.batch]
        if kept:
            self._update(kept)
        self.chooser.end_step(kept=len(kept))
        return {
            "groups": len(groups),
            "all_right": sum(group.correct == self.budget.rollouts for group in groups),
            "mixed": sum(0 < group.correct < self.budget.rollouts for group in groups),
            "problems": sum(group.chain.depth for group in groups),
            "tokens": sum(group.tokens for group in groups),
            "kept_groups": len(kept),
            "kept_tokens": sum(group.tokens for group in kept),
            "right_chains": sum(group.correct for group in groups if group.chain.depth > 1),
            "shortcuts": sum(group.shortcuts for group in groups),
        }

    def _fill_batch(self) -> list[Group]:
        groups: list[Group] = []
        missing, limit = self.budget.batch, _MAX_BATCHES_PER_STEP * self.budget.batch
        while missing > 0 and len(groups) < limit and self.tokens < self.budget.tokens:
            # A little short of what should fill the batch: another round costs less than a surplus does.
            wanted = max(missing, round((missing - math.sqrt(missing) / 2) / self._kept_share))
            chains = [self.chooser.draw() for _ in range(min(wanted, limit - len(groups)))]
            for group in roll_out(self.policy, chains, self.budget.rollouts, self._generator):
                if self.tokens < self.budget.tokens:
                    self._observe(group)
                    groups.append(group)
                    missing -= group.kept
                    self.tokens += group.tokens
        self._kept_share = max(1, self.budget.batch - missing) / max(1, len(groups))
        return groups

    def _observe(self, group: Group) -> None:
        grades = [
            Grade.from_result(result, tokens=len(response), cut_off=response[-1] != END)
            for response, result in zip(group.responses, group.results, strict=True)
        ]
        self.chooser.observe(group.chain.key, GroupOutcome.from_grades(grades, group.chain))

    def _update(self, groups: Sequence[Group]) -> None:
        rows = []
        for group in groups:
            scores = [result["score"] for result in group.results]
            mean = statistics.fmean(scores)
            spread = math.sqrt(sum((score - mean) ** 2 for score in scores) / (len(scores) - 1)) + 1e-6
            # Equal responses have equal gradients, so each is computed once.
            copies, prompt = Counter(zip(group.responses, scores, strict=True)), prompt_of(group.chain)
            rows += [(prompt, response, n * (score - mean) / spread) for (response, score), n in copies.items()]
        rows.sort(key=lambda row: len(row[1]))
        tokens = sum(group.tokens for group in groups)
        for start in range(0, len(rows), _ROWS_PER_PASS):
            prompts, responses, advantages = zip(*rows[start : start + _ROWS_PER_PASS], strict=True)
            # The policy is the one that sampled, so PPO's ratio is 1 and its clip never acts.
            (-(torch.tensor(advantages) * self.policy.log_likelihood(prompts, responses)).sum() / tokens).backward()
        torch.nn.utils.clip_grad_norm_(self.policy.parameters(), 1.0)
        self._optimiser.step()
        self._optimiser.zero_grad()
