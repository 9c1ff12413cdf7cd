"""The memory that `prepare` needs for a large seed file, and what flipped bits do to the bank that it makes.

    python benchmarks/large_and_damaged_files.py --data FOLDER      # FOLDER holds math_train.json

It writes 1.1 GB to the temporary folder, and removes that. Linux only.
"""

import argparse
import csv
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from build_speed import run

FILE_BYTES = 1_100_000_000
FLIPS, SEEDS_IN_FLIPPED_BANK = 300, 500


def write_large(problems: list[dict[str, object]], path: Path) -> None:
    """Each problem with a long reasoning trace, which `prepare` has no use for."""
    step = "So x ≤ 2y, and we look at the next step of the sum.\n"
    trace = step * (FILE_BYTES // len(problems) // len(step.encode()))
    rows = ({"problem": row["problem"], "answer": row["answer"], "trace": trace} for row in problems)
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["problem", "answer", "trace"])
            writer.writeheader()
            writer.writerows(rows)
            return
        opening, between, closing = ("[", ",", "]") if path.suffix == ".json" else ("", "\n", "\n")
        for number, row in enumerate(rows):
            file.write((between if number else opening) + json.dumps(row, ensure_ascii=False))
        file.write(closing)


def flip_bits(path: Path) -> Counter[str]:
    from verl_composition import Bank
    from verl_composition.errors import CompositionError

    Bank(list(Bank.read(path))[:SEEDS_IN_FLIPPED_BANK]).write(path)
    whole, seeds, rng = path.read_bytes(), list(Bank.read(path)), random.Random(0)
    outcomes = Counter({"refused": 0, "same seeds": 0, "silently changed": 0})
    for _ in range(FLIPS):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            outcomes["same seeds" if list(Bank.read(path)) == seeds else "silently changed"] += 1
        except CompositionError:
            outcomes["refused"] += 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds math_train.json")
    problems = json.loads((parser.parse_args().data / "math_train.json").read_bytes())
    print("| file | GB | CPU s | peak MB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        bank = Path(name, "bank.parquet")
        for suffix in (".jsonl", ".json", ".csv"):
            large = Path(name, f"large{suffix}")
            write_large(problems, large)
            cost = run("prepare", large, "-o", bank)
            print(
                f"| `{suffix}` | {large.stat().st_size / 1e9:.1f} | {cost.cpu:.0f} | {cost.megabytes:.0f} |", flush=True
            )
            large.unlink()
        print(f"\nOf {FLIPS} flipped bits: {dict(flip_bits(bank))}")


if __name__ == "__main__":
    main()
