"""The audit of variants: prints its recorded result, the share of seeds that rules can vary, or a new sample.

    python benchmarks/variant_audit.py                         # the result, and every disagreement
    python benchmarks/variant_audit.py --data FOLDER           # the share of seeds with a variant, and its cost
    python benchmarks/variant_audit.py --data FOLDER --draw 1  # a sample, from this random seed

The rules were developed on the first 1,500 GSM8K problems and on every fifth MATH problem, and only the others are
used here. In the audit, a large model saw only the changed problems and solved them. The model that wrote the rules
judged the disagreements, so the result is model-labelled.

For the LLM analyser's variants, a large model replied to the analyser's real prompts for 50 random MATH seeds that have
a head and a site, and no drawing or variant. The two confirming solutions and the audit came from three other contexts
that saw no proposal. They may share the writer's blind spots.

A sample is written to problems.jsonl, which a solver may see, and labels.jsonl, which it may not.
The record names seeds by id, a hash of their text, so it stays readable when later rules draw other variants.
"""

import argparse
import csv
import json
import random
import time
from collections import Counter
from pathlib import Path

from verl_compose.intervals import wilson
from verl_composition.analysis.rules import analyse
from verl_composition.analysis.seeds.answers import answer_in_cell
from verl_composition.analysis.variants import with_variants
from verl_composition.chains.types import Seed
from verl_composition.chains.variants import changed_seeds

RECORD = Path(__file__).with_suffix(".csv")
SAMPLE_SIZE = 300


def problems(folder: Path) -> dict[str, list[tuple[str, str, str, bool]]]:
    """Each set's problems, answers and solutions, and whether the rules were developed on that problem."""
    gsm8k = [json.loads(line) for line in (folder / "gsm8k_train.jsonl").read_text(encoding="utf-8").splitlines()]
    math = json.loads((folder / "math_train.json").read_text(encoding="utf-8"))
    return {
        "GSM8K": [
            (row["question"], str(answer_in_cell(row["answer"])), row["answer"], n < 1500)
            for n, row in enumerate(gsm8k)
        ],
        "MATH": [(row["problem"], str(row["answer"]), "", n % 5 == 0) for n, row in enumerate(math)],
    }


def held_out_seeds(folder: Path) -> list[tuple[str, Seed]]:
    """The seeds with a variant, among those that the rules were not developed on. Prints their share and cost."""
    found = []
    for name, rows in problems(folder).items():
        analysed = [(analyse(problem, answer), solution) for problem, answer, solution, seen in rows if not seen]
        start = time.process_time()
        seeds = [with_variants(seed, solution) for seed, solution in analysed]
        cost = (time.process_time() - start) / len(seeds)
        varied = [seed for seed in seeds if seed.has_variants]
        mean = sum(len(site.variants) for seed in varied for site in seed.sites) / len(varied)
        share = f"{len(varied):,} of {len(seeds):,} seeds ({len(varied) / len(seeds):.1%})"
        print(f"{name}: {share} have {mean:.1f} variants on average, for {1000 * cost:.2f} ms of CPU a seed")
        found += [(name, seed) for seed in varied]
    return found


def draw(seeds: list[tuple[str, Seed]], rng_seed: int) -> None:
    rng = random.Random(rng_seed)
    with Path("problems.jsonl").open("w") as asked, Path("labels.jsonl").open("w") as labels:
        for number, (name, seed) in enumerate(rng.sample(seeds, SAMPLE_SIZE), 1):
            changed = rng.choice(list(changed_seeds(seed)))
            print(json.dumps({"id": f"r{number}", "problem": changed.problem}), file=asked)
            label = {"set": name, "seed_id": seed.id, "change": changed.variant, "label": changed.answer}
            print(json.dumps({"id": f"r{number}", **label, "original": seed.problem}), file=labels)


def report() -> None:
    with RECORD.open(encoding="utf-8", newline="") as file:
        record = list(csv.DictReader(file))
    for source in dict.fromkeys(row["source"] for row in record):
        rows = [row for row in record if row["source"] == source]
        verdicts = Counter(row["verdict"] for row in rows)
        low, high = wilson(verdicts["made_wrong"], len(rows))
        print(f"{source}: {len(rows)} variants, {dict(verdicts)}; made wrong: {low:.1%} to {high:.1%} (95% interval)")
        for row in rows:
            if row["verdict"] != "agrees":
                print("  {seed_id} {change}: label {label}, solver {solver}. {verdict}: {note}".format(**row))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder with gsm8k_train.jsonl and math_train.json")
    parser.add_argument("--draw", type=int, metavar="SEED", help="write a new sample to the current folder")
    arguments = parser.parse_args()
    if arguments.data is None:
        report()
    else:
        held_out = held_out_seeds(arguments.data)
        if arguments.draw is not None:
            draw(held_out, arguments.draw)
