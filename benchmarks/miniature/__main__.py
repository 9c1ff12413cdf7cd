"""Run the experiment in miniature and print its tables. Started again, it goes on from the last finished run."""

import argparse
import json
import logging
import sys
from pathlib import Path

import torch

from benchmarks.miniature import summary
from benchmarks.miniature.plot import plot
from benchmarks.miniature.protocol import ARMS, DEVELOPMENT_SEEDS, FRESH_SEEDS, Budget
from benchmarks.miniature.runs import Experiment
from verl_composition import CompositionError


def print_tables(runs: summary.Runs, start: summary.Result) -> None:
    for title, table in summary.tables(runs, start).items():
        print(f"\n### {title}\n\n{table}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.miniature", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/miniature"))
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS), metavar="ARM", help=", ".join(ARMS))
    parser.add_argument("--development", action="store_true", help="use the random seeds that are meant for tuning")
    parser.add_argument("--recorded", action="store_true", help="train nothing, and print the recorded runs' tables")
    options = parser.parse_args()
    if options.recorded:
        print_tables(*summary.read(Path(__file__).with_name("results.jsonl")))
        return
    # The model is too small to gain from more.
    torch.set_num_threads(1)
    # Every run would name its suspect seeds.
    logging.disable(logging.WARNING)

    rng_seeds = DEVELOPMENT_SEEDS if options.development else FRESH_SEEDS
    experiment = Experiment(options.output, Budget())
    start = experiment.start()
    runs = {arm: [experiment.run(arm, ARMS[arm], rng_seed) for rng_seed in rng_seeds] for arm in options.arms}
    plot(runs, start, options.output / "miniature.png")
    everything = {"warm start": [start], **runs}
    lines = [json.dumps({"arm": arm, **run}) + "\n" for arm, results in everything.items() for run in results]
    (options.output / "results.jsonl").write_text("".join(lines))
    print_tables(runs, start)
    minutes = sum(run["cpu_seconds"] for results in runs.values() for run in results) / 60
    print(f"\nThese runs took {minutes:.0f} CPU minutes. The plot is {options.output / 'miniature.png'}.")


if __name__ == "__main__":
    try:
        main()
    except CompositionError as error:
        sys.exit(f"error: {error}")
