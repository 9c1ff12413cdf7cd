"""The audit of composed prompts: prints its table from the recorded verdicts, the audited seeds, or a new sample.

    python benchmarks/rule_audit.py                        # the table
    python benchmarks/rule_audit.py --data FOLDER          # and each pair of seeds, with its verdict
    python benchmarks/rule_audit.py --data FOLDER --draw 7 # prompts for a new audit, from this random seed

The recorded sample was drawn with `build --sites strict --seed 61803`, from all seeds, so it includes some that were
read while the rules were written. The model that wrote the rules read each prompt with its hidden values on show, so
the verdicts are model-labelled and not independent. It solved most problems again. For the hardest, and for two with
long drawings, it checked the wording and the head's value, and took the reference answer on trust.

A prompt is broken if it is ambiguous, unsolvable or has a wrong label, by the fault of a `seed` or of `composing`. Its
first problem can be skipped if the hidden number is `derivable` from the last problem, `irrelevant` to its answer, or
`guessable`: the value that a solver would probably try first. That last verdict is a judgement, which no solver tested.

The record names seeds by id, a hash of their text, so it stays readable when later rules draw other prompts.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from verl_compose import prepare
from verl_compose.intervals import wilson
from verl_composition.chains.record import record_of

RECORD = Path(__file__).with_suffix(".csv")
SAMPLES = {"MATH": ("math_train.json", 170), "GSM8K": ("gsm8k_train.jsonl", 30)}


def draw(folder: Path, rng_seed: int) -> None:
    """Print each prompt under the first columns of its line in a record."""
    for name, (file, size) in SAMPLES.items():
        with tempfile.TemporaryDirectory() as work:
            rows_file = Path(work, "rows.parquet")
            flags = ["--sites", "strict", "--per-seed", "1", "--limit", str(size), "--seed", str(rng_seed)]
            command = [sys.executable, "-m", "verl_compose", "build", folder / file, "-o", rows_file, *flags]
            subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
            rows = pq.read_table(rows_file).to_pylist()
        for row in rows:
            record = record_of(row["extra_info"])
            assert record
            first, last = record.parts
            assert first.head
            print(name, *row["extra_info"]["seed_ids"], first.head.value, last.sites[0].value, sep=",")
            print(f"{row['prompt'][-1]['content']}\n[answers: {first.answer} and {last.answer}]\n")


def show(folder: Path, record: list[dict[str, str]]) -> None:
    bank = prepare([folder / file for file, _ in SAMPLES.values()])
    for row in record:
        first, tail = bank[row["head_id"]], bank[row["tail_id"]]
        print(f"\n{row['number']}. {first.problem}\n[answer {first.answer}, value {row['head_value']}]")
        print(f"{tail.problem}\n[answer {tail.answer}, hidden {row['site_value']}]")
        print(f"Broken: {row['broken']}. Skippable: {row['skippable']}. {row['note']}")


def _share(verdicts: list[bool]) -> str:
    low, high = wilson(sum(verdicts), len(verdicts))
    return f"{sum(verdicts)}/{len(verdicts)} = {sum(verdicts) / len(verdicts):.1%} ({low:.1%} to {high:.1%})"


def print_table(record: list[dict[str, str]]) -> None:
    print("| model-labelled, with 95% Wilson intervals | MATH | GSM8K | both |\n|---|---|---|---|")
    groups = [[row for row in record if row["set"] == name] for name in SAMPLES] + [record]
    for title, column, faults in (
        ("broken, for any reason", "broken", "seed composing"),
        ("broken by composing, from sound seeds", "broken", "composing"),
        ("first problem can be skipped", "skippable", "derivable irrelevant guessable"),
        ("the same, not counting good guesses", "skippable", "derivable irrelevant"),
    ):
        print(f"| {title} |", " | ".join(_share([row[column] in faults.split() for row in g]) for g in groups), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with math_train.json and gsm8k_train.jsonl")
    parser.add_argument("--draw", type=int, metavar="SEED", help="print new prompts to audit; needs --data")
    options = parser.parse_args()
    if options.draw is not None:
        if not options.data:
            parser.error("--draw needs --data")
        draw(options.data, options.draw)
        return
    with RECORD.open(newline="") as file:
        record = list(csv.DictReader(file))
    print_table(record)
    if options.data:
        show(options.data, record)


if __name__ == "__main__":
    main()
