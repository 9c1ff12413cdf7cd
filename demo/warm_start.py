"""Supervised training on worked responses, stopped while the policy still makes mistakes."""

import copy
import random
from collections.abc import Sequence
from pathlib import Path

import torch

from demo.banks import draw_chain
from demo.muon import Muon
from demo.policy import SYMBOLS, Policy
from demo.task import worked_response
from verl_composition import Bank, Chain, Seed
from verl_composition.chains.record import Question
from verl_composition.chains.render import PromptStyle, render

GOAL = {1: 0.9, 2: 0.5}
"""The share of faultless responses at each depth that ends it. A fixed number of steps ends unevenly across CPUs."""
_MAX_STEPS, _CHECK_EVERY, _CHECK_CHAINS = 2000, 20, 200
_QUESTIONS: tuple[Question, ...] = ("tail", "bound")
_PLAIN_PER_STEP = 24
# One depth a step, so that little is padded: how many Chains, and how often.
_CHAINS_PER_STEP, _DEPTH_WEIGHTS = {2: 24, 3: 16, 4: 12}, (5, 3, 2)
_LEARNING_RATE, _RAMP_STEPS, _TOKENS_PER_STEP = 6e-3, 30, 400
# Gaps between prompt and response keep the model from finding a problem by its distance, which fails at a new depth.
_MAX_GAP = 16


def checkpoint(bank: Bank, folder: Path) -> Path:
    """The saved warm start in `folder`, which is trained if it is not there."""
    finished, unfinished = folder / "warm_start", folder / "warm_start.partial"
    if not finished.exists():
        warm_start(bank).save(unfinished)
        unfinished.rename(finished)
    return finished


def warm_start(bank: Bank) -> Policy:
    """Train until the running average of the weights reaches `GOAL`, and return that average."""
    learner, rng, seeds = Policy.untrained(), random.Random(0), list(bank)
    average = copy.deepcopy(learner)
    matrices = [weight for weight in learner.model.model.layers.parameters() if weight.ndim == 2]
    others = [weight for weight in learner.model.parameters() if all(weight is not matrix for matrix in matrices)]
    optimisers = [Muon(matrices, {}), torch.optim.AdamW(others, betas=(0.9, 0.98), fused=True)]
    checks = {depth: [draw_chain(seeds, depth, rng) for _ in range(_CHECK_CHAINS)] for depth in GOAL}
    for step in range(1, _MAX_STEPS + 1):
        _add_gradients(learner, seeds, rng)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, step / _RAMP_STEPS)
            optimiser.step()
            optimiser.zero_grad()
        for averaged, weight in zip(average.model.parameters(), learner.model.parameters(), strict=True):
            averaged.data.lerp_(weight.data, 0.1)
        if step % _CHECK_EVERY == 0:
            rates = {depth: _pass_rate(average, chains) for depth, chains in checks.items()}
            reached = all(rates[depth] >= GOAL[depth] for depth in GOAL)
            if reached or step % 100 == 0:
                print(
                    f"warm start, step {step}: {rates[1]:.0%} of plain problems, {rates[2]:.0%} at depth 2", flush=True
                )
            if reached:
                return average
    raise RuntimeError(f"The warm start did not reach the pass rates {GOAL} in {_MAX_STEPS} steps, only {rates}.")


def _add_gradients(policy: Policy, seeds: Sequence[Seed], rng: random.Random) -> None:
    depth = rng.choices(list(_CHAINS_PER_STEP), _DEPTH_WEIGHTS)[0]
    answer, gap = rng.choice(_QUESTIONS), rng.choice((0, rng.randint(0, _MAX_GAP)))
    plain = [draw_chain(seeds, 1, rng) for _ in range(_PLAIN_PER_STEP)]
    composed = [_renamed(draw_chain(seeds, depth, rng, answer), rng) for _ in range(_CHAINS_PER_STEP[depth])]
    for chains in (plain, composed):
        prompts = [policy.prompt(chain) for chain in chains]
        responses = [policy.response(worked_response(chain)) for chain in chains]
        (-policy.log_likelihood(prompts, responses, gap).sum() / _TOKENS_PER_STEP).backward()
    torch.nn.utils.clip_grad_norm_(policy.model.parameters(), 1.0)


def _renamed(chain: Chain, rng: random.Random) -> Chain:
    """`chain` with later letters at random, so that a deeper Chain than any seen here has no unknown symbol."""
    used = len(chain.variables) + len(chain.links)
    letters = SYMBOLS[rng.randrange(0, len(SYMBOLS) - used + 1, 2) :]
    variables = [one._replace(symbol=letters[2 * one.place]) for one in chain.variables]
    links = [
        link._replace(variables=(variables[link.place - 1],), symbol=letters[2 * link.place - 1])
        for link in chain.links
    ]
    return render(chain.seeds, variables, links, chain.question, PromptStyle())


def _pass_rate(policy: Policy, chains: Sequence[Chain]) -> float:
    groups = policy.sample(chains, 1, torch.Generator().manual_seed(0))
    pairs = zip(chains, groups, strict=True)
    return sum(group[0].tokens == policy.response(worked_response(chain)) for chain, group in pairs) / len(chains)
