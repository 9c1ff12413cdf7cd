"""Supervised training on the responses of a teacher with bad habits, which reinforcement learning can then undo."""

import random

import torch

from benchmarks.miniature.banks import Banks, draw_chain
from benchmarks.miniature.muon import Muon
from benchmarks.miniature.policy import Policy
from benchmarks.miniature.task import SIZES, STEPS, SWAP
from benchmarks.miniature.tokens import MAX_DEPTH, Token, prompt_of, read, skip_to, worked_response
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import Question

# The number of updates, and over how many of them the learning rate rises at the start and falls at the end.
_STEPS, _RAMP_STEPS, _DECAY_STEPS = 900, 30, 450
# Each update has this many long plain problems, and chains that hold this many seeds in total.
_PLAIN_PER_STEP, _SEEDS_IN_CHAINS_PER_STEP = 16, 120
# The peak learning rate, and the rough number of tokens in an update, by which the summed loss is divided.
_LEARNING_RATE, _TOKENS_PER_STEP = 6e-3, 800
_FORMS: list[tuple[Question, str]] = [("tail", "line"), ("tail", "tree"), ("all", "line"), ("all", "tree")]


class Teacher:
    """Misreads the size of each kind of step at a rate of its own, and sometimes forgets a link's constant."""

    # The highest rate of misreading, the rate of forgetting, and how often it takes a chance to skip problems.
    WORST_RATE, FORGETS, SKIPS = 0.6, 0.1, 0.5

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        steps = [(verb, size) for verb in STEPS if verb != SWAP for size in SIZES.values()]
        rng.shuffle(steps)
        self._habits = {
            (verb, size): (
                rng.choice([other for other in SIZES.values() if other != size]),
                self.WORST_RATE * (rank / len(steps)) ** 3,
            )
            for rank, (verb, size) in enumerate(steps, 1)
        }

    def respond(self, prompt: str) -> list[int]:
        """Where the last answer does not need the first problems, they are left out at the rate `SKIPS`."""
        tokens = read(prompt)
        first = skip_to(tokens) if self._rng.random() < self.SKIPS else 1
        return worked_response([self._misread(token) for token in tokens], first)

    def _misread(self, token: Token) -> Token:
        otherwise = (0, self.FORGETS if token.kind == "offset" else 0.0)
        number, rate = self._habits.get((token.kind.removeprefix("and then "), token.number), otherwise)
        return token._replace(number=number) if self._rng.random() < rate else token


def warm_start(banks: Banks) -> Policy:
    """Train on long plain problems, and on chains of every depth and form that the experiment uses."""
    torch.manual_seed(0)
    policy, rng = Policy(), random.Random(0)
    teacher = Teacher(rng)
    optimisers = [
        Muon(policy.layers.parameters(), {}),
        torch.optim.AdamW([policy.embeddings, policy.outputs], betas=(0.9, 0.98), fused=True),
    ]
    short, long = list(banks.warm_short), [Composer().plain(seed) for seed in banks.warm_long]
    for step in range(1, _STEPS + 1):
        # One depth a step, so that little is padded.
        depth = 1 + step % MAX_DEPTH
        drawn = [draw_chain(short, depth, rng, *rng.choice(_FORMS)) for _ in range(_SEEDS_IN_CHAINS_PER_STEP // depth)]
        for chains in (rng.sample(long, _PLAIN_PER_STEP), drawn):
            prompts = [prompt_of(chain) for chain in chains]
            responses = [teacher.respond(prompt) for prompt in prompts]
            (-policy.log_likelihood(prompts, responses).sum() / _TOKENS_PER_STEP).backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(
                1, step / _RAMP_STEPS, (_STEPS - step) / _DECAY_STEPS
            )
            optimiser.step()
            optimiser.zero_grad()
    return policy
