"""A script for `ScriptedServer`: a model that reads prompts of `synthetic_seeds`, and whose rates are known."""

import random
import re
from dataclasses import dataclass

from prompt_solver import solve
from scripted_server import completion

TOKENS_A_PROBLEM = 100


@dataclass
class KnownModel:
    seeds: list
    rate: float = 0.95
    """Of solving each problem."""
    cut_off: float = 0.0
    alone: object = lambda seed, hidden: 0.0
    """Its rate on a masked problem, from the Seed and the hidden value."""

    def __call__(self, call):
        rng, depth = random.Random(call.body["seed"]), len(re.findall(r"\n\nProblem \d+\. ", call.prompt)) or 1
        if rng.random() < self.cut_off:
            return completion("Let me think", "length", tokens=call.body["max_tokens"])
        answers, answer, asked = solve(call.prompt) if depth > 1 else ((), None, ())
        answer, rate = (answer, self.rate**depth) if depth > 1 else self._single(call.prompt)
        lines = "".join(f"Problem {n}: \\boxed{{{answers[n - 1]}}}\n" for n in asked[:-1])
        lines += f"Problem {depth}: " if asked else ""
        tokens = rng.randint(TOKENS_A_PROBLEM // 2, TOKENS_A_PROBLEM * 3 // 2) * depth
        return completion(rf"{lines}\boxed{{{answer if rng.random() < rate else -1}}}", tokens=tokens)

    def _single(self, prompt):
        problem = prompt.partition("\n\n")[0].replace("$", "")
        pattern = re.compile(re.sub(r"\b[U-Z]\b", r"(\\d+)", re.escape(problem)))
        seed, match = next((one, found) for one in self.seeds if (found := pattern.fullmatch(_bare(one))))
        return seed.answer, self.alone(seed, int(match[1])) if match.groups() else self.rate


def _bare(seed):
    return seed.problem.replace("$", "")
