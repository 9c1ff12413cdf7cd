"""What grading every answer costs beside grading the last, and whether each answer is found.

    python benchmarks/every_answer.py --data FOLDER      # a folder with qwen_math_responses.jsonl

A response is real solutions by a Qwen model, one for each problem, under a heading and with their own boxes. It ends
with the list that the prompt asks for, with a table, or with neither. An answer is found if it gets the verdict that
its solution gets alone. The reward was not fitted to these solutions, but this script writes the headings and lists.
"""

import argparse
import json
import random
import subprocess
import sys
from itertools import pairwise, product
from pathlib import Path

from verl_compose.cli.terminal import show_table
from verl_composition import Head, Link, PromptStyle, Seed, Site, Span, Variable, compute_score
from verl_composition.chains.relations import Offset
from verl_composition.chains.render import render
from verl_composition.reward import final_answer
from verl_composition.reward.grader import Grader

HERE = Path(__file__).parents[1]
HEADINGS = (
    "### Problem {}\n",
    "**Problem {}:** ",
    "Problem {}. ",
    "Now we solve Problem {}.\n\n",
    "## Step {0}: Problem {0}\n",
)
ENDINGS = {"as asked": "\nProblem {}: \\boxed{{{}}}", "table": "\n| {} | $\\boxed{{{}}}$ |", "none": ""}
RESPONSES = 200
REPEATS = 3
# A fresh process for each figure, so that none finds the answers that another has read.
TIMER = """
import json, sys, time
from verl_composition import compute_score
rows = json.load(sys.stdin)
compute_score(*rows.pop())
start = time.process_time()
for row in rows:
    compute_score(*row)
print((time.process_time() - start) / len(rows))
"""


def records(golds: list[str]) -> dict[str, dict[str, str]]:
    """The `extra_info` of a line of problems with these answers, for each question. One problem is a plain row."""
    if len(golds) == 1:
        return {"all": {}, "tail": {}}
    seeds = [Seed.create(f"14 is in problem {index}", gold) for index, gold in enumerate(golds)]
    variables = [Variable(f"X_{{{2 * index + 1}}}", index, Head(9)) for index in range(len(golds))]
    links = [
        Link((before,), Offset(5), one.place, Site(14, (Span(0, 2),)), f"X_{{{2 * one.place}}}")
        for before, one in pairwise(variables)
    ]
    return {ask: {"chain": render(seeds, variables[:-1], links, ask, PromptStyle()).record} for ask in ("all", "tail")}


def seconds(rows: list[tuple]) -> float:
    command = [sys.executable, "-c", TIMER]
    return float(subprocess.check_output(command, cwd=HERE, input=json.dumps(rows), text=True))


def measure(problems: list[dict], depth: int, ending: str) -> list[str]:
    rng, found = random.Random(depth), 0
    rows: dict[str, list[tuple]] = {"tail": [], "all": []}
    for _ in range(RESPONSES):
        chosen, heading = rng.sample(problems, depth), rng.choice(HEADINGS)
        golds, solutions = [one["answer"] for one in chosen], [rng.choice(one["responses"]) for one in chosen]
        response = "\n\n".join(heading.format(number) + text for number, text in enumerate(solutions, 1))
        for number, text in enumerate(solutions, 1):
            response += ENDINGS[ending].format(number, final_answer(text) or "?")
        for ask, extra_info in records(golds).items():
            rows[ask].append(("", response, golds[-1], extra_info))
        result = Grader("boxed").compute_score(*rows["all"][-1])
        parts = json.loads(result["parts"]) if result["parts"] else [(result["acc"], None)]
        for (right, _), text, gold in zip(parts, solutions, golds, strict=True):
            found += bool(right) == compute_score("", text, gold)["acc"]
    costs = [min(seconds(some) for _ in range(REPEATS)) for some in rows.values()]
    shown = [f"{1e6 * cost / depth:.0f}" for cost in costs]
    return [str(depth), ending, *shown, f"{found:,} of {RESPONSES * depth:,}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with qwen_math_responses.jsonl")
    args = parser.parse_args()
    lines = (args.data / "qwen_math_responses.jsonl").read_text(encoding="utf-8").splitlines()
    problems = [json.loads(line) for line in lines]
    header = ["Depth", "List", "tail, CPU µs a problem", "all", "Answers found"]
    cases = [(1, "none"), *product((2, 8, 24), ENDINGS)]
    show_table(header, [measure(problems, depth, ending) for depth, ending in cases])


if __name__ == "__main__":
    main()
