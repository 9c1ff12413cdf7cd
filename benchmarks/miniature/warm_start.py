"""Supervised training on worked responses, stopped while the policy still fails most hard problems."""

import copy
import random

import torch

from benchmarks.miniature.policy import Policy
from benchmarks.miniature.task import HARD_STEPS, Banks
from benchmarks.miniature.tokens import MAX_DEPTH, prompt_of, read, skip_to, worked_response
from demo.banks import draw_chain
from demo.muon import Muon
from verl_composition.chains.composer import Composer

GOAL = 0.4
"""The share of faultless responses to long problems that ends it. A fixed number of steps ends unevenly across CPUs."""
_MAX_STEPS, _CHECK_EVERY = 3000, 10
_PLAIN_PER_STEP, _SEEDS_IN_CHAINS_PER_STEP = 16, 120
_LEARNING_RATE, _RAMP_STEPS, _TOKENS_PER_STEP = 6e-3, 30, 800
# How often a worked response leaves out the problems that the last answer does not need.
_SKIP_SHARE = 0.5


def warm_start(banks: Banks) -> Policy:
    """Train until the running average of the weights reaches `GOAL`, and return that average."""
    torch.manual_seed(0)
    learner, rng = Policy(), random.Random(0)
    average = copy.deepcopy(learner)
    optimisers = [
        Muon(learner.layers.parameters(), {}),
        torch.optim.AdamW([learner.embeddings, learner.outputs], betas=(0.9, 0.98), fused=True),
    ]
    forms = [(answer, shape) for answer in ("tail", "all") for shape in ("line", "tree")]
    short, long = list(banks.warm_short), [Composer().plain(seed) for seed in banks.warm_long]
    checks = [prompt for prompt in map(prompt_of, long) if read(prompt)[-2].slot == HARD_STEPS + 2]
    for step in range(1, _MAX_STEPS + 1):
        # One depth a step, so that little is padded.
        depth = 1 + step % MAX_DEPTH
        drawn = [draw_chain(short, depth, rng, *rng.choice(forms)) for _ in range(_SEEDS_IN_CHAINS_PER_STEP // depth)]
        for chains in (rng.sample(long, _PLAIN_PER_STEP), drawn):
            prompts = [prompt_of(chain) for chain in chains]
            responses = [
                worked_response(tokens, skip_to(tokens) if rng.random() < _SKIP_SHARE else 1)
                for tokens in map(read, prompts)
            ]
            (-learner.log_likelihood(prompts, responses).sum() / _TOKENS_PER_STEP).backward()
        torch.nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, step / _RAMP_STEPS)
            optimiser.step()
            optimiser.zero_grad()
        for averaged, weight in zip(average.parameters(), learner.parameters(), strict=True):
            averaged.data.lerp_(weight.data, 0.1)
        if step % _CHECK_EVERY == 0 and _faultless(average, checks) >= GOAL:
            return average
    raise RuntimeError(f"The warm start did not reach a pass rate of {GOAL} in {_MAX_STEPS} steps.")


@torch.no_grad()
def _faultless(policy: Policy, prompts: list[str]) -> float:
    return policy.log_likelihood(prompts, [worked_response(read(prompt)) for prompt in prompts]).exp().mean().item()
