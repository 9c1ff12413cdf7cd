"""The audit of composed prompts: prints its table from the recorded verdicts, or draws the prompts again.

    python benchmarks/rule_audit.py                              # the table
    python benchmarks/rule_audit.py --data ../shared/data        # and whether today's code draws the same prompts
    python benchmarks/rule_audit.py --data ../shared/data --show # the prompts, to read

The prompts are those of `verl-compose build` with its default sites. The ones that got a strict site are a sample of
what `--sites strict` writes, so one reading gives the broken share of the first and the skippable share of the second.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from verl_compose.intervals import wilson
from verl_composition.banks.bank import Bank
from verl_composition.chains.record import record_of

RECORD = Path(__file__).with_suffix(".csv")
RNG_SEED = 90210
SAMPLES = {"MATH": ("math_train.json", 170), "GSM8K": ("gsm8k_train.jsonl", 130)}


class Prompt(NamedTuple):
    set: str
    head_id: str
    tail_id: str
    strict: bool
    text: str
    label: str
    head_value: int
    site_value: int

    @property
    def key(self) -> tuple[str, ...]:
        return self.head_id, self.tail_id, str(self.head_value), str(self.site_value)


def draw(folder: Path) -> Iterator[Prompt]:
    for name, (file, size) in SAMPLES.items():
        with tempfile.TemporaryDirectory() as work:
            bank_file, rows_file = Path(work, "bank.parquet"), Path(work, "rows.parquet")
            _run("prepare", folder / file, "-o", bank_file)
            _run("build", bank_file, "-o", rows_file, "--per-seed", 1, "--limit", size, "--seed", RNG_SEED)
            bank, rows = Bank.read(bank_file), pq.read_table(rows_file).to_pylist()
        for row in rows:
            head_id, tail_id = row["extra_info"]["seed_ids"]
            record = record_of(row["extra_info"])
            assert record
            head, hidden = record.parts[0].head, record.parts[1].sites[0]
            assert head and hidden
            strict = any(site.strict and site.value == hidden.value for site in bank[tail_id].sites)
            text, label = row["prompt"][-1]["content"], row["reward_model"]["ground_truth"]
            yield Prompt(name, head_id, tail_id, strict, text, label, head.value, hidden.value)


def _run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "verl_compose", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def _share(verdicts: list[bool]) -> str:
    low, high = wilson(sum(verdicts), len(verdicts))
    return f"{sum(verdicts)}/{len(verdicts)} = {sum(verdicts) / len(verdicts):.1%} ({low:.1%} to {high:.1%})"


def print_table(record: list[dict[str, str]]) -> None:
    print("| model-labelled, with 95% Wilson intervals | MATH | GSM8K | both |\n|---|---|---|---|")
    for title, strict, column, faults in (
        ("broken, for any reason", "yes no", "broken", "seed composing"),
        ("broken by composing, from sound seeds", "yes no", "broken", "composing"),
        ("broken, strict sites", "yes", "broken", "seed composing"),
        ("first problem can be skipped, strict sites", "yes", "skippable", "derivable irrelevant guessable"),
        ("the same, not counting good guesses", "yes", "skippable", "derivable irrelevant"),
        ("first problem can be skipped, other sites", "no", "skippable", "derivable irrelevant guessable"),
    ):
        rows = [row for row in record if row["strict"] in strict.split()]
        groups = [[row for row in rows if row["set"] == name] for name in SAMPLES] + [rows]
        print(f"| {title} |", " | ".join(_share([row[column] in faults.split() for row in g]) for g in groups), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with math_train.json and gsm8k_train.jsonl")
    parser.add_argument("--show", action="store_true", help="print each prompt with its values and its verdict")
    options = parser.parse_args()
    with RECORD.open(newline="") as file:
        record = list(csv.DictReader(file))
    print_table(record)
    if options.data:
        audited = {
            tuple(row[name] for name in ("head_id", "tail_id", "head_value", "site_value")): row for row in record
        }
        prompts = list(draw(options.data))
        print(f"\n{sum(p.key in audited for p in prompts)} of {len(prompts)} prompts are the audited ones.")
        for p in prompts if options.show else ():
            print(f"\n{p.text}\n[first value {p.head_value}, masked {p.site_value}, label {p.label}]")
            print(audited.get(p.key, "Not audited."))


if __name__ == "__main__":
    main()
