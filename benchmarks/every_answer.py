"""What grading every answer costs beside grading the last, and whether each answer is found.

    python benchmarks/every_answer.py [--data ../shared/data]

A response is real solutions by a Qwen model, one for each problem, under a heading and with their own boxes. Half of
the responses then end with the list. An answer is found if it gets the verdict that its solution gets alone.
"""

import argparse
import json
import random
import time
from itertools import pairwise
from pathlib import Path

from verl_compose.cli.terminal import show_table
from verl_composition import Head, Link, PromptStyle, Seed, Site, Span, Variable, compute_score
from verl_composition.chains.relations import Offset
from verl_composition.chains.render import render
from verl_composition.reward import final_answer
from verl_composition.reward.score import score_with_parts

HEADINGS = (
    "### Problem {}\n",
    "**Problem {}:** ",
    "Problem {}. ",
    "Now we solve Problem {}.\n\n",
    "## Step {0}: Problem {0}\n",
)
RESPONSES = 400


def records(golds: list[str]) -> dict[str, dict[str, str]]:
    """The `extra_info` of a line of problems with these answers, for each question."""
    seeds = [Seed.create(f"14 is in problem {place}", gold) for place, gold in enumerate(golds)]
    variables = [Variable(f"X_{{{2 * place + 1}}}", place, Head(9)) for place in range(len(golds))]
    links = [
        Link((before,), Offset(5), one.place, Site(14, (Span(0, 2),)), f"X_{{{2 * one.place}}}")
        for before, one in pairwise(variables)
    ]
    return {ask: {"chain": render(seeds, variables[:-1], links, ask, PromptStyle()).record} for ask in ("all", "tail")}


def measure(problems: list[dict], depth: int) -> list[str]:
    rng, seconds, results, found = random.Random(depth), {"tail": 0.0, "all": 0.0}, {}, 0
    for index in range(RESPONSES):
        chosen, heading = rng.sample(problems, depth), rng.choice(HEADINGS)
        golds, solutions = [one["answer"] for one in chosen], [rng.choice(one["responses"]) for one in chosen]
        response = "\n\n".join(heading.format(number) + text for number, text in enumerate(solutions, 1))
        if index % 2:
            answers = (final_answer(text) or "?" for text in solutions)
            response += "".join(f"\nProblem {number}: \\boxed{{{one}}}" for number, one in enumerate(answers, 1))
        # `all` goes first, so that it is the one to read each answer for the first time.
        for ask, extra_info in records(golds).items():
            start = time.process_time()
            results[ask] = score_with_parts("", response, golds[-1], extra_info)
            seconds[ask] += time.process_time() - start
        for (right, _), text, gold in zip(json.loads(results["all"]["parts"]), solutions, golds, strict=True):
            found += bool(right) == compute_score("", text, gold)["acc"]
    costs = [f"{1e6 * total / RESPONSES / depth:.0f}" for total in seconds.values()]
    return [str(depth), *costs, f"{found:,} of {RESPONSES * depth:,}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    lines = (parser.parse_args().data / "qwen_math_responses.jsonl").read_text(encoding="utf-8").splitlines()
    problems = [json.loads(line) for line in lines]
    header = ["Depth", "tail, µs a problem", "all, µs a problem", "Answers found"]
    show_table(header, [measure(problems, depth) for depth in (2, 4, 8, 24)])


if __name__ == "__main__":
    main()
