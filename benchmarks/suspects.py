"""How many spoilt labels the curriculum names, and how many others, on groups drawn from real models' answers.

    python benchmarks/suspects.py --data FOLDER --mode adaptive --labels 56 --set math500
    python benchmarks/suspects.py --data FOLDER --mode adaptive --labels 300                 # AIME
    python benchmarks/suspects.py --data FOLDER --mode adaptive --labels 150 --many-models
    python benchmarks/suspects.py --data FOLDER --trace

A group is 8 of the answers to a problem, drawn with replacement and graded by the built-in reward. They are those of
one model that was sampled 80 to 160 times (github.com/jkomiyama/BoInf-code-publish), or with --many-models those of
ZeroEval's models (github.com/WildEval/ZeroEval). The rule was tuned on the models in TUNING_MODELS and on ZeroEval's
problems at even indices, so the figures to report are those of the others.

--trace replays a real run of a 1.5B model, which recorded only how many rollouts were right. The wrong answers are
therefore borrowed from MATH problems of like difficulty.
"""

import argparse
import json
import logging
import random
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from verl_composition import Bank, Curriculum, Seed
from verl_composition.answers.identity import vote_key
from verl_composition.reward.comparison import Verdict, compare

SETS = {"GSM8K": "gsm8k_test", "MATH level 5": "math_l5"}
TUNING_MODELS = {"Datarus-R1-14B-preview", "Qwen3-14B", "Qwen3-4B", "Phi-4-reasoning"}
KINDS = SWAP, SLIP = "another problem's label", "a model's slip"
ROLLOUTS, SPOILT = 8, 0.03
key_of = cache(vote_key)


@cache
def is_right(answer: str, label: str) -> bool:
    return compare(answer, label) is Verdict.RIGHT


def spoil(row: dict, rows: list[dict], kind: str, rng: random.Random) -> str:
    """Another problem's label, or one of the models' own wrong answers where there is any."""
    slips = [one for one in row["given"] if one and not is_right(one, row["answer"])]
    if kind == SLIP and slips:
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
        given = list(filter(None, rng.choices(rows[index_of[chain.tail.id]]["given"], k=ROLLOUTS)))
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
    given = (filter(None, row["given"]) for row in rows)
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
    """Each row's `given` lists its answers, with "" for a response that has none."""
    rows = read(data / f"zeroeval_{stem}_answers.jsonl")[half == "report" :: 2]
    return [row | {"given": [str(one or "") for one in row["model_answers"].values()]} for row in rows]


def read_models(data: Path, stem: str, half: str) -> dict[str, list[dict]]:
    """The rows of each model, in the form that `read_half` gives."""
    models = defaultdict(list)
    for row in read(data / "one_model_answers.jsonl"):
        if row["set"].startswith(stem) and (row["model"] in TUNING_MODELS) == (half == "tune"):
            given = ["" if one == "..." else one for one in Counter(row["answers"]).elements()]
            problem = f"Problem {row['index']} of {row['set']}"
            models[row["model"]].append({"problem": problem, "answer": str(row["answer"]), "given": given})
    return models


def show(title: str, sets: dict[str, list[dict]], kind: str, options: argparse.Namespace) -> None:
    """A line for each of `sets`, and one for all. Each is run until about `options.labels` labels have been spoilt."""
    sums = {}
    for name, rows in sets.items():
        runs = range(max(round(options.labels / round(SPOILT * len(rows))), 1))
        sums[name] = sum((trial(rows, kind, options.mode, options.sightings, run) for run in runs), Counter())
    for name, n in (sums | {"all": sum(sums.values(), Counter())}).items():
        precision = n["found"] / max(n["found"] + n["named"], 1)
        shares = n["found"] / n["spoilt"], n["mended"] / max(n["found"], 1), n["named"] / n["others"], precision
        print(f"| {title} | {name} | {n['spoilt']} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with the *_answers.jsonl files")
    parser.add_argument("--half", choices=["report", "tune"], default="report")
    parser.add_argument("--mode", choices=["stages", "adaptive"], default="stages")
    parser.add_argument("--sightings", type=int, default=6)
    parser.add_argument("--labels", type=int, default=200, help="how many to spoil for each line, over all its runs")
    parser.add_argument("--set", choices=["aime", "math500"], default="aime", help="of one_model_answers.jsonl")
    parser.add_argument("--many-models", action="store_true", help="use ZeroEval's answers")
    parser.add_argument("--trace", action="store_true", help="replay oneshot_grpo_trace.jsonl instead")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.trace:
        show_trace(options.data, options.half)
        return
    print("| | | spoilt labels | found | of those, with the true answer | others named | precision |")
    print("|---|---|--:|--:|--:|--:|--:|")
    if options.many_models:
        for kind in KINDS:
            show(
                kind, {name: read_half(options.data, stem, options.half) for name, stem in SETS.items()}, kind, options
            )
    else:
        show(options.set, read_models(options.data, options.set, options.half), SWAP, options)


if __name__ == "__main__":
    main()
