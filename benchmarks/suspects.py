"""How many spoilt labels the Curriculum names, and how many others, on groups drawn from real models' answers.

A group is 8 of the answers that ZeroEval's models gave to a problem, drawn with replacement, graded by our reward.
The rule was tuned on the problems at even places, so the figures to report are those of the odd ones.
"""

import argparse
import json
import logging
import random
from collections import Counter
from functools import cache
from pathlib import Path

from verl_composition import Bank, Curriculum, Seed
from verl_composition.answers.identity import vote_key
from verl_composition.reward.comparison import Verdict, compare

SETS = {"GSM8K": "gsm8k_test", "MATH level 5": "math_l5"}
ROLLOUTS, SPOILT = 8, 0.03
key_of = cache(vote_key)


@cache
def is_right(answer: str, label: str) -> bool:
    return compare(answer, label) is Verdict.RIGHT


def spoil(row: dict, rows: list[dict], kind: str, rng: random.Random) -> str:
    """Another problem's label, or one of the models' own wrong answers where there is any."""
    slips = [str(one) for one in row["model_answers"].values() if one and not is_right(str(one), row["answer"])]
    if kind == "a model's slip" and slips:
        return rng.choice(slips)
    while is_right(label := rng.choice(rows)["answer"], row["answer"]):
        pass
    return label


def trial(rows: list[dict], kind: str, mode: str, sightings: int, rng_seed: int) -> Counter[str]:
    """One run of `sightings` groups for each seed, on average: the Curriculum chooses whose they are."""
    rng = random.Random(rng_seed)
    labels = {at: spoil(rows[at], rows, kind, rng) for at in rng.sample(range(len(rows)), round(SPOILT * len(rows)))}
    seeds = [Seed.create(row["problem"], labels.get(at, row["answer"])) for at, row in enumerate(rows)]
    place = {seed.id: at for at, seed in enumerate(seeds)}
    curriculum = Curriculum(Bank(seeds), {"mode": mode, "max_depth": 1, "seed": rng_seed})
    counts: Counter[str] = Counter()
    for number in range(1, sightings * len(rows) + 1):
        chain = curriculum.draw()
        drawn = rng.choices(list(rows[place[chain.tail.id]]["model_answers"].values()), k=ROLLOUTS)
        given = [str(answer) for answer in drawn if answer]
        wrong = [key_of(answer) for answer in given if not is_right(answer, chain.answer)]
        part = {"tried": len(given), "right": len(given) - len(wrong), "answers": Counter(wrong)}
        curriculum.observe(chain.key, len(given) - len(wrong), ROLLOUTS, parts=[part])
        counts.update(groups=1, mixed=0 < len(given) - len(wrong) < ROLLOUTS)
        if number % 64 == 0:
            curriculum.end_step()
    for seed in curriculum.seeds():
        at = place[seed["id"]]
        if at in labels:
            mended = seed["suspect"] and seed["suggested_answer"] == key_of(rows[at]["answer"])
            counts.update(spoilt=1, found=seed["suspect"], mended=mended)
        else:
            counts.update(others=1, named=seed["suspect"])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with zeroeval_*_answers.jsonl")
    parser.add_argument("--half", choices=["report", "tune"], default="report")
    parser.add_argument("--mode", choices=["stages", "adaptive"], default="stages")
    parser.add_argument("--sightings", type=int, default=6)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| spoilt with | set | spoilt labels | found | of those, with the true answer | others named |")
    print("|---|---|--:|--:|--:|--:|")
    for kind in ("another problem's label", "a model's slip"):
        sums = {}
        for name, stem in SETS.items():
            lines = (options.data / f"zeroeval_{stem}_answers.jsonl").read_text(encoding="utf-8").splitlines()
            rows = list(map(json.loads, lines[options.half == "report" :: 2]))
            runs = (trial(rows, kind, options.mode, options.sightings, run) for run in range(options.runs))
            sums[name] = sum(runs, Counter())
        for name, n in (sums | {"both": sum(sums.values(), Counter())}).items():
            shares = n["found"] / n["spoilt"], n["mended"] / max(n["found"], 1), n["named"] / n["others"]
            print(f"| {kind} | {name} | {n['spoilt']} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
