"""The main job on a CPU: generate seeds, prepare, compose, train a small model through verl, and write a report."""

import argparse
import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

import pyarrow.parquet as pq
import torch
import transformers

# demo/ is run from the checkout and is not installed.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.miniature.banks import Banks, bank_path, draw_chain, prepare_banks, prepared
from benchmarks.miniature.grpo import roll_out
from benchmarks.miniature.policy import Policy
from benchmarks.miniature.warm_start import warm_start
from demo.hf_policy import load_policy, save_policy
from demo.in_verl import Budget, logged_steps, running_verl, trained_model, verl_arguments
from demo.wrong_labels import findings, seed_rows
from verl_composition import Bank, CompositionError

BUDGET = Budget()
SETTINGS = {"mode": "adaptive", "max_depth": 4, "uniform_share": 0.1}
"""Progress is measured on uniformly drawn prompts, so a run this short needs a larger share of them than usual."""


def heading(text: str) -> None:
    print(f"\n== {text}\n", flush=True)


def verl_compose(*arguments: str | Path) -> None:
    print("$ verl-compose", *arguments, flush=True)
    if subprocess.run([sys.executable, "-m", "verl_compose", *arguments], check=False).returncode:
        raise CompositionError(f"verl-compose {arguments[0]} failed. Its message is above.")


def compose(bank: Path, output: Path) -> None:
    verl_compose("build", bank, "-o", output, "--per-seed", "2")
    verl_compose("check", output, "--bank", bank)
    row = pq.read_table(output).slice(0, 1).to_pylist()[0]
    lines = [*row["prompt"][-1]["content"].splitlines(), "", f"(label: {row['reward_model']['ground_truth']})"]
    print("\nThe first composed prompt:\n", *(f"    {line}" for line in lines), sep="\n")


def validation(folder: Path) -> list[str]:
    """Compose held-out chains, and return the overrides by which verl validates on them."""
    bank, file = bank_path(folder, "held_out"), folder / "validation.parquet"
    verl_compose("build", bank, "-o", file, "--depth", "3", "--limit", "200", "--data-source", "held-out chains")
    quoted = json.dumps(str(file.resolve()), ensure_ascii=False)
    return [f"data.val_files={quoted}", "trainer.val_before_train=true", "trainer.test_freq=10"]


def starting_model(banks: Banks, folder: Path) -> Path:
    """Return the folder of the model that verl starts from, and train the model if it is not there yet."""
    finished, unfinished = folder / "model", folder / "model.partial"
    if not finished.exists():
        print("This supervised training takes a minute or two.", flush=True)
        save_policy(warm_start(banks), unfinished)
        unfinished.rename(finished)
    return finished


def train(model: Path, bank: Path, overrides: list[str], folder: Path) -> list[dict[str, float]]:
    """Run verl, print each step as it is logged, and return the steps."""
    print(f"$ python -m verl_composition.cpu +composition=adaptive …   (output in {folder / 'verl.log'})")
    print("step  mixed  all right  all wrong  mean depth", flush=True)
    steps: list[dict[str, float]] = []
    with running_verl([*verl_arguments(model, bank, SETTINGS, BUDGET, folder), *overrides], folder) as trainer:
        running = True
        while running:
            time.sleep(1)
            running = trainer.poll() is None
            trained = [step for step in logged_steps(folder) if "composition/mixed" in step]
            for step in trained[len(steps) :]:
                steps.append(step)
                mixed, right, wrong, depth = (
                    step[f"composition/{name}"] for name in ("mixed", "solve_all", "solve_none", "mean_depth")
                )
                print(f"{len(steps):4}  {mixed:5.0%}  {right:9.0%}  {wrong:9.0%}  {depth:10.2f}", flush=True)
    return steps


def moved_share(before: Policy, after: Policy) -> float:
    """The share of weights that moved at least twice as far as AdamW's weight decay alone would take them."""
    old, new = (torch.nn.utils.parameters_to_vector(policy.parameters()) for policy in (before, after))
    decay = 0.01 * BUDGET.learning_rate * BUDGET.updates
    return ((new - old).abs() > 2 * decay * old.abs()).float().mean().item()


def chain_accuracy(policy: Policy, bank: Bank, per_depth: int = 300) -> float:
    """Accuracy on fixed chains of 2 to 5 problems, with two samples of each at temperature 0.6."""
    seeds, rng, generator = list(bank), random.Random(0), torch.Generator().manual_seed(0)
    chains = [draw_chain(seeds, depth, rng) for depth in range(2, 6) for _ in range(per_depth)]
    return fmean(group.correct / 2 for group in roll_out(policy, chains, 2, generator, 0.6))


def verify(steps: list[dict[str, float]], moved: float) -> None:
    """Refuse to call a run a success unless it did what the closing message says."""
    if len(steps) != BUDGET.updates:
        raise CompositionError(f"verl logged {len(steps)} steps, not {BUDGET.updates}.")
    for number, step in enumerate(steps, 1):
        if not (step["composition/mixed"] > 0 and step["actor/grad_norm"] > 0):
            raise CompositionError(f"Step {number} had no mixed group or no gradient, so it taught nothing.")
    if moved == 0:
        raise CompositionError("The saved weights differ from the first by no more than weight decay.")


def demo(folder: Path) -> None:
    started = time.monotonic()
    heading("1. Generate word problems, and analyse them with `prepare`")
    banks, bank, (rows, planted) = prepare_banks(folder), bank_path(folder, "seeds"), seed_rows()
    seeds = list(prepared(folder, "seeds", rows))
    print(f"{len(seeds)} seeds are in {bank}. One of them:\n\n    {seeds[0].problem}\n")
    print(f"{len(planted)} have been given a wrong label on purpose. The trainer is not told which.")

    heading("2. Compose a training file, as for a fixed-depth run, and check it")
    compose(bank, folder / "train.parquet")
    print("\nAnd from other seeds, chains to validate on:\n")
    overrides = validation(folder)

    heading("3. Teach a small model on other problems, with a teacher who makes mistakes")
    model = starting_model(banks, folder)
    before = load_policy(model)
    print(f"A transformer of {sum(weight.numel() for weight in before.parameters()):,} parameters is in {model}.")

    heading("4. Train it with GRPO in verl, composing from the bank as it goes")
    steps = train(model, bank, overrides, folder)
    after = load_policy(trained_model(folder, BUDGET))
    moved = moved_share(before, after)
    verify(steps, moved)

    heading("5. Report, and list what the run learnt of its seeds")
    verl_compose("report", f"demo={folder / 'metrics.jsonl'}", "-o", folder / "report.html")
    verl_compose("seeds", folder, "--rows", "8", "-o", table := folder / "seeds.learnt.jsonl")
    suspects = findings(list(map(json.loads, table.read_text().splitlines())), planted)

    mixed, depth = (fmean(step[f"composition/{name}"] for step in steps) for name in ("mixed", "mean_depth"))
    old, new = (chain_accuracy(policy, banks.held_out) for policy in (before, after))
    heading(f"Done in {(time.monotonic() - started) / 60:.1f} minutes")
    print(f"""\
verl's own trainer made {len(steps)} updates on prompts that were composed as it ran, at a mean depth of {depth:.1f}.
{mixed:.0%} of the groups had both right and wrong rollouts, every update had a gradient, and {moved:.0%} of the saved
weights moved by more than weight decay. Accuracy on held-out chains went from {old:.0%} to {new:.0%}.

{suspects}

This shows that the parts work together. One short run of so small a model on toy sums, with nothing to compare
it to, does not show that composition helps, and says nothing about a real model.

Next:
  {folder / "report.html"}: this run's curves, suspects and prompts, for a browser
  verl-compose seeds {folder}: what the run learnt of each seed
  .venv/bin/python -m benchmarks.miniature: curricula compared on this task (docs/miniature.md)
  verl-compose prepare YOUR_SEEDS -o bank.parquet, then recipes/adaptive.sh: your own problems, on GPUs""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/demo"))
    folder = parser.parse_args().output
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    # Unwind as Ctrl-C does, so that the trainer is ended too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        demo(folder)
    except CompositionError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
