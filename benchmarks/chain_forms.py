"""What each form of chain costs to build, for each of its problems, and how many of its rows are lenient."""

import argparse
import time
from pathlib import Path
from typing import Any

from verl_compose import prepare
from verl_compose.build.job import BuildJob
from verl_compose.build.output import OutputOptions
from verl_compose.build.plan import BuildPlan
from verl_compose.build.selection import Selection
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.answers.identity import readings

EVERYTHING = {"answer": "all", "shape": "tree", "relations": "mixed"}
FORMS: list[dict[str, Any]] = [
    *({"depth": depth} for depth in (2, 3, 5, 8, 24)),
    {"depth": 3, "answer": "all"},
    {"depth": 3, "shape": "tree"},
    {"depth": 3, "relations": "mixed"},
    *({"depth": depth, **EVERYTHING} for depth in (3, 8, 24)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with math_train.json")
    parser.add_argument("--problems", type=int, default=60_000, help="how many to put into the prompts of each form")
    arguments = parser.parse_args()
    bank = prepare(arguments.data / "math_train.json")
    for seed in bank:  # done once in a process, so that the first form is not charged for it
        readings(seed.answer)
    print("| form | CPU µs a problem | lenient rows |\n|---|--:|--:|")
    for form in FORMS:
        rows = arguments.problems // form["depth"]
        job = BuildJob(bank, ReadOptions(), OutputOptions(), Selection(), BuildPlan(max_tails=rows // 20, **form))
        assembler, _ = job.select(job.load())
        began = time.process_time()
        job.draw(assembler)
        cost, tally = (time.process_time() - began) / form["depth"], assembler.tally
        flags = " ".join(f"--{name} {value}" for name, value in form.items())
        print(f"| `{flags}` | {1e6 * cost / tally.rows:.0f} | {tally.lenient / tally.rows:.1%} |", flush=True)


if __name__ == "__main__":
    main()
