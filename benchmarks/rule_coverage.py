"""How many seeds the rules find a head and a site for, why the rest are refused, and what the analysis costs.

    python benchmarks/rule_coverage.py --data FOLDER

A head is hard to guess if it is not -1, 0, 1 or 2 and is not printed in its problem. The rules were developed on MATH,
GSM8K, the science set and DeepScaleR's problems, so expect less from other data.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from verl_compose import prepare
from verl_composition.analysis.rules import analyse
from verl_composition.chains.composer import unguessable_head

SETS = {
    "MATH": "math_train.json",
    "GSM8K": "gsm8k_train.jsonl",
    "AIME 2024": "aime24.json",
    "OCW science": "minerva_science.json",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=f"a folder with {', '.join(SETS.values())}")
    folder = parser.parse_args().data

    print("| set | seeds | head | head that is hard to guess | site | strict site | CPU ms a seed |")
    print("|---|---|---|---|---|---|---|")
    notes = []
    for name, file in SETS.items():
        bank = prepare([folder / file])
        start = time.process_time()
        seeds = [analyse(seed.problem, seed.answer, seed.domain) for seed in bank]
        cost = 1000 * (time.process_time() - start) / len(seeds)
        counts = (
            sum(bool(seed.heads) for seed in seeds),
            sum(unguessable_head(seed) is not None for seed in seeds),
            sum(bool(seed.sites) for seed in seeds),
            sum(any(site.strict for site in seed.sites) for seed in seeds),
        )
        shares = " | ".join(f"{count / len(seeds):.1%}" for count in counts)
        print(f"| {name} | {len(seeds):,} | {shares} | {cost:.2f} |")
        notes += [
            _tally(f"{name}, heads", [seed.heads[0].kind for seed in seeds if seed.heads]),
            _tally(f"{name}, no head", [seed.no_head for seed in seeds if seed.no_head]),
            _tally(f"{name}, no site", [seed.no_site for seed in seeds if seed.no_site]),
        ]
    print("", *notes, sep="\n")


def _tally(title: str, names: list[str]) -> str:
    return f"- {title}: " + (", ".join(f"{name} {count}" for name, count in Counter(names).most_common()) or "none")


if __name__ == "__main__":
    main()
