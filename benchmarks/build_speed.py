"""How fast `prepare` and `build` are, beside the floor of pyarrow converting and writing the same finished rows.

    python benchmarks/build_speed.py --data FOLDER      # FOLDER holds math_train.json

Each command runs in a process of its own, and its time includes starting Python and reading the input. Linux only.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

COPIES = 10
CASES = ("prepare", "200k", "1300k")


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """Peak memory: that of the command and its workers together, with shared pages counted once."""


def run(*arguments: object) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, "-m", "verl_compose", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    family, peak, finished = psutil.Process(process.pid), 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.5):
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_full_info().pss for one in (family, *family.children())))

    threading.Thread(target=watch).start()
    _, status, usage = os.wait4(process.pid, 0)
    finished.set()
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    megabytes = max(peak, usage.ru_maxrss * 1024) / 1e6
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes)


def floor(path: Path) -> tuple[int, float, float]:
    """The rows of `path`, and the wall and CPU seconds to convert them from dictionaries and write them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from verl_composition.chains.rows import ROW_SCHEMA, ROWS_PER_GROUP

    count, wall, cpu = 0, 0.0, 0.0
    with pq.ParquetWriter(path.with_name("floor.parquet"), ROW_SCHEMA) as writer:
        for batch in pq.ParquetFile(path).iter_batches(ROWS_PER_GROUP):
            rows = batch.to_pylist()
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            writer.write_table(pa.Table.from_pylist(rows, schema=ROW_SCHEMA))
            wall += time.perf_counter() - wall_start
            cpu += time.process_time() - cpu_start
            count += len(rows)
    return count, wall, cpu


def multiply(seeds: Path, output: Path) -> None:
    """Write each problem several times, each with another opening word, so that no copy is merged away."""
    with output.open("w") as file:
        for row in json.loads(seeds.read_bytes()):
            for word in ["Exercise", "Task", "Puzzle", "Warm-up", "Review", "Drill", "Quiz", "Bonus", "Extra", "Recap"]:
                print(json.dumps({**row, "problem": f"{word}: {row['problem']}"}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds math_train.json")
    parser.add_argument("--only", choices=CASES, help="run one case")
    options = parser.parse_args()
    seeds, cases = options.data / "math_train.json", [options.only] if options.only else CASES

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bank, large_bank = folder / "bank.parquet", folder / "large_bank.parquet"
        results = [("prepare MATH", bank, run("prepare", seeds, "-o", bank))]
        if options.only != "200k":
            multiply(seeds, folder / "large.jsonl")
            results += [
                (f"prepare MATH x {COPIES}", large_bank, run("prepare", folder / "large.jsonl", "-o", large_bank))
            ]
        for case, source, rows, per_seed in (("200k", bank, 200_000, 40), ("1300k", large_bank, 1_300_000, 32)):
            if case in cases:
                output = folder / f"{case}.parquet"
                cost = run("build", source, "--limit", rows, "--per-seed", per_seed, "-o", output)
                results += [("build, depth 2", output, cost)]

        # Floors come last: a child's peak memory counts what this process held when it was started.
        print("| command | rows | wall s | CPU s | peak MB | floor s | wall / floor | CPU / floor's CPU |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        for title, path, cost in results:
            count, wall, cpu = floor(path)
            ratios = f"{wall:.2f} | {cost.wall / wall:.1f} | {cost.cpu / cpu:.1f}" if "build" in title else " | | "
            print(f"| {title} | {count:,} | {cost.wall:.1f} | {cost.cpu:.1f} | {cost.megabytes:.0f} | {ratios} |")


if __name__ == "__main__":
    main()
