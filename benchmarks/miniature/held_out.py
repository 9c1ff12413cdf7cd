"""What a policy is measured on. Every arm gets the same prompts and the same random numbers."""

import random
from collections.abc import Iterable, Sequence
from statistics import fmean

import torch

from benchmarks.miniature.banks import Banks, draw_chain
from benchmarks.miniature.grpo import Group, roll_out
from benchmarks.miniature.policy import Policy
from benchmarks.miniature.protocol import CHAIN_DEPTHS, Budget
from benchmarks.miniature.tokens import prompt_of, read, skip_to, skips, worked_response, write
from verl_composition import Chain, compute_score
from verl_composition.chains.composer import Composer

_PROMPTS_PER_PASS = 500


class HeldOut:
    def __init__(self, banks: Banks, budget: Budget) -> None:
        plain, rng, seeds = Composer().plain, random.Random(0), list(banks.held_out)
        self._budget = budget
        self._hard = [plain(seed) for seed in banks.hard][: budget.hard_prompts]
        self._short = [plain(seed) for seed in seeds][: budget.hard_prompts]
        depths = [depth for depth in CHAIN_DEPTHS for _ in range(budget.chain_prompts)]
        self._chains = [draw_chain(seeds, depth, rng) for depth in depths]
        self._asking_all = [draw_chain(seeds, depth, rng, "all") for depth in depths]
        self._seeds = [plain(seed) for seed in banks.train if _label_is_right(plain(seed))]
        self._mislabelled = [plain(seed) for seed in banks.train if not _label_is_right(plain(seed))]

    def hard(self, policy: Policy, rollouts: int = 1) -> float:
        return _accuracy(self._sample(policy, self._hard, rollouts))

    def measure(self, policy: Policy) -> dict[str, float]:
        """Every measure is a share. `seeds` and `wrong_labels` use the training seeds, at the training temperature.

        `chains` asks for the last answer, and `all_answers` counts a response only if every answer is right. A response
        skips if it leaves out the first problem. `wrong_labels` is how often the policy gives a label that is wrong.
        """
        chains = self._sample(policy, self._chains, 2)
        skippable = [group for group in chains if skip_to(read(prompt_of(group.chain))) > 1]
        needed = [group for group in chains if skip_to(read(prompt_of(group.chain))) == 1]
        return {
            "hard": self.hard(policy, 8),
            "short": _accuracy(self._sample(policy, self._short, 2)),
            "chains": _accuracy(chains),
            "all_answers": _accuracy(self._sample(policy, self._asking_all, 2)),
            "skips_where_it_can": _skipping(skippable),
            "skips_where_it_cannot": _skipping(needed),
            "seeds": _accuracy(self._sample(policy, self._seeds, 16, 1.0)),
            "wrong_labels": _accuracy(self._sample(policy, self._mislabelled, 16, 1.0)),
        }

    def _sample(self, policy: Policy, chains: Sequence[Chain], rollouts: int, temperature: float = 0.0) -> list[Group]:
        generator, temperature = torch.Generator().manual_seed(0), temperature or self._budget.held_out_temperature
        passes = (chains[start : start + _PROMPTS_PER_PASS] for start in range(0, len(chains), _PROMPTS_PER_PASS))
        return [group for some in passes for group in roll_out(policy, some, rollouts, generator, temperature)]


def _label_is_right(chain: Chain) -> bool:
    return bool(compute_score("miniature", write(worked_response(read(prompt_of(chain)))), chain.answer)["acc"])


def _accuracy(groups: Iterable[Group]) -> float:
    return fmean(group.correct / len(group.responses) for group in groups)


def _skipping(groups: Iterable[Group]) -> float:
    return fmean(skips(response) for group in groups for response in group.responses)
