"""Run the experiment in miniature and print its tables. Started again, it goes on from the last finished run."""

import argparse
import sys
from pathlib import Path

import torch
import transformers

from benchmarks.miniature import summary
from benchmarks.miniature.agreement import agreement_table
from benchmarks.miniature.plot import plot
from benchmarks.miniature.protocol import ARMS, DEVELOPMENT_SEEDS, FRESH_SEEDS, VERL_UPDATES, Budget
from benchmarks.miniature.runs import Experiment
from verl_composition import CompositionError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.miniature", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/miniature"))
    parser.add_argument("--development", action="store_true", help="use the random seeds that are meant for tuning")
    parser.add_argument("--skip-verl", action="store_true", help="leave out the two runs through verl")
    options = parser.parse_args()
    # The model is too small to gain from more.
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()

    budget, rng_seeds = Budget(), DEVELOPMENT_SEEDS if options.development else FRESH_SEEDS
    experiment = Experiment(options.output, budget)
    start = experiment.start()
    runs = {arm: [experiment.run(arm, rng_seed) for rng_seed in rng_seeds] for arm in ARMS}
    plot(runs, start, options.output / "miniature.png")
    tables = {
        f"Sampling, over {budget.updates} updates": summary.sampling_table(runs),
        f"Held out, after {budget.tokens:,} generated tokens": summary.accuracy_table(runs, start, "equal_tokens"),
        f"Held out, after {budget.updates} updates": summary.accuracy_table(runs, start, "equal_updates"),
        "Differences that count": summary.differences_table(runs),
    }
    for title, table in tables.items():
        print(f"\n### {title}\n\n{table}", flush=True)
    minutes = sum(run["cpu_seconds"] for results in runs.values() for run in results) / 60
    print(f"\nThese runs took {minutes:.0f} CPU minutes. The plot is {options.output / 'miniature.png'}.")
    if not options.skip_verl:
        print(f"\n### Through verl, over {VERL_UPDATES} updates\n\n{agreement_table(experiment, rng_seeds)}")


if __name__ == "__main__":
    try:
        main()
    except CompositionError as error:
        sys.exit(f"error: {error}")
