"""Plants wrong labels among the demo's seeds, and reports which of them the run found."""

import random

from benchmarks.miniature.task import AMOUNTS, Rows, problems
from verl_composition.curriculum.listing import SeedRow

SEEDS, PLANTED = 60, 4
"""The number of seeds and of wrong labels. The seeds are few enough that a short run sees each seed several times."""


def seed_rows() -> tuple[Rows, dict[str, str]]:
    """Return the rows, and the true answer to each problem whose label is wrong."""
    # Take the last of the miniature's training seeds, because its first ones have wrong labels of their own.
    rows, rng, planted = problems()["train"][-SEEDS:], random.Random(0), {}
    for row in rng.sample(rows, PLANTED):
        planted[row["problem"]] = true = row["answer"]
        row["answer"] = str(rng.choice([amount for amount in AMOUNTS if amount != int(true)]))
    return rows, planted


def findings(table: list[SeedRow], planted: dict[str, str]) -> str:
    """`table` is what `verl-compose seeds` exported."""
    wrong = [row for row in table if row["problem"] in planted]
    sound = [row for row in table if row["suspect"] and row["problem"] not in planted]
    found = sum(row["suspect"] for row in wrong)
    lines = [
        f"From its rollouts alone, the run named {found} of the {len(planted)} wrong labels, "
        f"and {len(sound)} of the {len(table) - len(wrong)} sound ones:"
    ]
    for row in (*wrong, *sound):
        truth = f"truly {planted[row['problem']]}" if row in wrong else "which is right"
        verdict = f"rollouts gave {row['suggested_answer']}" if row["suspect"] else "not named"
        lines += [f"  {row['problem']}", f"      label {row['answer']}, {truth}: {verdict}"]
    return "\n".join(lines)
