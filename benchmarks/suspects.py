"""How many spoilt labels the Curriculum names, and how many others, on groups drawn from real models' answers.

A group is 8 of the answers that ZeroEval's models gave to a problem, drawn with replacement, graded by our reward.
The rule was tuned on the problems at even indices, so the figures to report are those of the odd ones.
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
    index_of = {seed.id: at for at, seed in enumerate(seeds)}
    curriculum = Curriculum(Bank(seeds), {"mode": mode, "max_depth": 1, "seed": rng_seed})
    counts: Counter[str] = Counter()
    for number in range(1, sightings * len(rows) + 1):
        chain = curriculum.draw()
        drawn = rng.choices(list(rows[index_of[chain.tail.id]]["model_answers"].values()), k=ROLLOUTS)
        given = [str(answer) for answer in drawn if answer]
        wrong = [key_of(answer) for answer in given if not is_right(answer, chain.answer)]
        part = {"tried": len(given), "right": len(given) - len(wrong), "answers": Counter(wrong)}
        curriculum.observe(chain.key, len(given) - len(wrong), ROLLOUTS, parts=[part])
        if number % 64 == 0:
            curriculum.end_step()
    for seed in curriculum.seeds():
        at = index_of[seed["id"]]
        if at in labels:
            mended = seed["suspect"] and seed["suggested_answer"] == key_of(rows[at]["answer"])
            counts.update(spoilt=1, found=seed["suspect"], mended=mended)
        else:
            counts.update(others=1, named=seed["suspect"])
    return counts


def named_in_trace(trace: list[dict], mistakes: list[list[str]]) -> float:
    """The share of a real run's seeds that end as suspects. It kept only counts, so `mistakes` supplies the answers."""
    rng = random.Random(0)
    seeds = [Seed.create(f"Problem {at}", "label") for at in range(len(trace))]
    runs = {seed.id: (iter(row["correct"]), own) for seed, row, own in zip(seeds, trace, mistakes, strict=True)}
    curriculum = Curriculum(Bank(seeds), {"mode": "static", "max_depth": 1, "suspects": "keep"})
    for _ in range(max(len(row["correct"]) for row in trace) * len(trace)):
        chain = curriculum.draw()
        counts, own = runs[chain.tail.id]
        if (right := next(counts, None)) is not None:
            answers = Counter(rng.choices(own, k=ROLLOUTS - right) if own else ())
            curriculum.observe(
                chain.key, right, ROLLOUTS, parts=[{"tried": ROLLOUTS, "right": right, "answers": answers}]
            )
    return curriculum.end_step()["suspect_seeds"]


def show_trace(data: Path, half: str) -> None:
    trace, rows = read(data / "oneshot_grpo_trace.jsonl"), read_half(data, SETS["MATH level 5"], half)
    given = ([str(one) for one in row["model_answers"].values() if one] for row in rows)
    wrong = [
        [key_of(one) for one in some if not is_right(one, row["answer"])] for some, row in zip(given, rows, strict=True)
    ]
    # The hardest seeds of the run get the mistakes of the hardest problems, and so on.
    trace.sort(key=lambda row: sum(row["correct"]) / len(row["correct"]))
    wrong.sort(key=len, reverse=True)
    variants: dict[str, list[list[str]]] = {
        "none, as recorded": [[] for _ in trace],
        "those given to a MATH problem of the same rank in difficulty": [
            wrong[at * len(wrong) // len(trace)] for at in range(len(trace))
        ],
        "always the same one for a seed": [[f"mistake {at}"] for at in range(len(trace))],
    }
    print("| wrong answers | seeds named |\n|---|--:|")
    for name, mistakes in variants.items():
        print(f"| {name} | {named_in_trace(trace, mistakes):.1%} |")


def read(file: Path) -> list[dict]:
    return list(map(json.loads, file.read_text(encoding="utf-8").splitlines()))


def read_half(data: Path, stem: str, half: str) -> list[dict]:
    return read(data / f"zeroeval_{stem}_answers.jsonl")[half == "report" :: 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with zeroeval_*_answers.jsonl")
    parser.add_argument("--half", choices=["report", "tune"], default="report")
    parser.add_argument("--mode", choices=["stages", "adaptive"], default="stages")
    parser.add_argument("--sightings", type=int, default=6)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--trace", action="store_true", help="replay oneshot_grpo_trace.jsonl instead")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.trace:
        show_trace(options.data, options.half)
        return
    print("| spoilt with | set | spoilt labels | found | of those, with the true answer | others named |")
    print("|---|---|--:|--:|--:|--:|")
    for kind in ("another problem's label", "a model's slip"):
        sums = {}
        for name, stem in SETS.items():
            rows = read_half(options.data, stem, options.half)
            runs = (trial(rows, kind, options.mode, options.sightings, run) for run in range(options.runs))
            sums[name] = sum(runs, Counter())
        for name, n in (sums | {"both": sum(sums.values(), Counter())}).items():
            shares = n["found"] / n["spoilt"], n["mended"] / max(n["found"], 1), n["named"] / n["others"]
            print(f"| {kind} | {name} | {n['spoilt']} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
