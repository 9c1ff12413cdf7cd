"""What it costs to mark the point that a stop goes back to, against the size of the bank. Every seed has been seen."""

import argparse
import time
from operator import methodcaller
from statistics import fmean

from verl_composition import Bank, Curriculum, Head, Seed, Site
from verl_composition.chains.types import Span
from verl_composition.curriculum.key import ChainKey
from verl_composition.sampling.journal import Journal

GROUPS = 300


def seed(number: int) -> Seed:
    value = 1_000_000 + number
    site = Site(value, (Span(8, 15),), strict=True)
    problem = f"Ada has {value} pens and buys as many again. How many has she now?"
    return Seed.create(problem, str(2 * value), heads=[Head(2 * value)], sites=[site])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=5)
    arguments = parser.parse_args()
    bank = Bank(map(seed, range(arguments.seeds)))
    curriculum = Curriculum(bank, {"mode": "adaptive"})
    for one in bank:
        curriculum.observe(ChainKey([one.id]).dump(), 4, 8)
    curriculum.end_step()

    journal, started = Journal(curriculum, len(bank)), time.process_time()
    journal.state_dict()
    copy, steps, marks = time.process_time() - started, [], []
    for _ in range(arguments.steps):
        started = time.process_time()
        for _ in range(GROUPS):
            key = journal.apply(Curriculum.draw).key
            journal.apply(methodcaller("observe", key, 4, 8))
        journal.apply(Curriculum.end_step)
        steps.append(time.process_time() - started)
        journal.mark()
        marks.append(time.process_time() - started - steps[-1])
    print(f"CPU seconds with {len(bank):,} seeds and {GROUPS} groups a step:")
    print(
        f"a copy of the state {copy:.2f}, a step's draws and outcomes {fmean(steps):.2f}, its mark {fmean(marks):.5f}"
    )


if __name__ == "__main__":
    main()
