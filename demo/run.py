"""The main job on a CPU: generate seeds, prepare, compose, and compare two runs of a small model in verl."""

import argparse
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq
import torch
import transformers

# demo/ is run from the checkout and is not installed.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.miniature.banks import Banks, bank_path, prepare_banks, prepared
from benchmarks.miniature.policy import Policy
from benchmarks.miniature.warm_start import warm_start
from demo.hf_policy import load_policy, save_policy
from demo.in_verl import LEARNING_RATE, toy_environment, trained_model, training_command
from demo.wrong_labels import findings, seed_rows
from verl_compose.cli.printing.report import show_verdicts
from verl_compose.report.inputs import find_inputs, read_inputs
from verl_compose.report.verdict import compare
from verl_composition import CompositionError
from verl_composition.sampling.run_folder import Metrics, RunFolder

TOKENS = 15_000
# Progress is measured on uniformly drawn prompts, so a run this short needs a larger share of them than usual.
PILOT_FLAGS = ("--every", "4", "--adaptive", "composition.uniform_share=0.1")


def heading(text: str) -> None:
    print(f"\n== {text}\n", flush=True)


def verl_compose(*arguments: str | Path) -> None:
    print("$ verl-compose", *arguments, flush=True)
    process = subprocess.Popen([sys.executable, "-m", "verl_compose", *arguments], env=toy_environment())
    try:
        process.wait()
    finally:
        process.terminate()
        process.wait()
    if process.returncode:
        raise CompositionError(f"verl-compose {arguments[0]} failed. Its message is above.")


def compose(bank: Path, output: Path) -> None:
    verl_compose("build", bank, "-o", output, "--per-seed", "2")
    verl_compose("check", output, "--bank", bank)
    row = pq.read_table(output).slice(0, 1).to_pylist()[0]
    lines = [*row["prompt"][-1]["content"].splitlines(), "", f"(label: {row['reward_model']['ground_truth']})"]
    print("\nThe first composed prompt:\n", *(f"    {line}" for line in lines), sep="\n")


def validation_file(folder: Path, bank: str, name: str, depth: int, rows: int) -> Path:
    """Write the file unless it is there, so that a resumed run is validated on the same problems."""
    if not (file := folder / "validation" / f"{bank}.parquet").exists():
        flags = ("--depth", str(depth), "--limit", str(rows), "--data-source", name)
        verl_compose("build", bank_path(folder, bank), "-o", file, *flags)
    return file


def starting_model(banks: Banks, folder: Path) -> Path:
    """Return the folder of the model that verl starts from, and train the model if it is not there yet."""
    finished, unfinished = folder / "model", folder / "model.partial"
    if not finished.exists():
        print("This supervised training takes a minute or two.", flush=True)
        save_policy(warm_start(banks), unfinished)
        unfinished.rename(finished)
    return finished


def moved_share(before: Policy, after: Policy, updates: int) -> float:
    """The share of weights that moved at least twice as far as AdamW's weight decay alone would take them."""
    old, new = (torch.nn.utils.parameters_to_vector(policy.parameters()) for policy in (before, after))
    decay = 0.01 * LEARNING_RATE * updates
    return ((new - old).abs() > 2 * decay * old.abs()).float().mean().item()


def verify(steps: list[Metrics], moved: float) -> None:
    """Refuse to call a run a success unless it did what the closing message says."""
    for number, step in enumerate(steps, 1):
        if not (step["composition/mixed"] > 0 and step["actor/grad_norm"] > 0):
            raise CompositionError(f"Step {number} had no mixed group or no gradient, so it taught nothing.")
    if moved == 0:
        raise CompositionError("The saved weights differ from the first by no more than weight decay.")


def demo(folder: Path, tokens: int) -> None:
    started = time.monotonic()
    heading("1. Generate word problems, and analyse them with `prepare`")
    banks, bank, (rows, planted) = prepare_banks(folder), bank_path(folder, "seeds"), seed_rows()
    seeds = list(prepared(folder, "seeds", rows))
    print(f"{len(seeds)} seeds are in {bank}. One of them:\n\n    {seeds[0].problem}\n")
    print(f"{len(planted)} have been given a wrong label on purpose. The trainer is not told which.")

    heading("2. Compose a training file, as for a fixed-depth run, and check it")
    compose(bank, folder / "train.parquet")
    print("\nAnd from other seeds, two sets to validate on:\n")
    validation = [
        validation_file(folder, "held_out", "held-out chains", 3, 150),
        validation_file(folder, "hard", "hard plain problems", 1, 100),
    ]

    heading("3. Teach a small model on other problems, with a teacher who makes mistakes")
    model = starting_model(banks, folder)
    before = load_policy(model)
    print(f"A transformer of {sum(weight.numel() for weight in before.parameters()):,} parameters is in {model}.")

    heading("4. Train it with GRPO in verl, on the plain seeds and on chains, and compare the runs at equal tokens")
    command = training_command(model, bank, validation)
    verl_compose("pilot", "--tokens", str(tokens), "-o", folder, *PILOT_FLAGS, "--", *command)
    for run in (folder / "static", folder / "adaptive"):
        steps = {step: metrics for step, metrics in RunFolder(run).metrics().items() if step}
        after = load_policy(trained_model(run, max(steps)))
        verify(list(steps.values()), moved_share(before, after, len(steps)))

    heading("5. List what the adaptive run learnt of its seeds")
    verl_compose("seeds", run, "--rows", "8", "-o", table := folder / "seeds.learnt.jsonl")
    suspects = findings(list(map(json.loads, table.read_text().splitlines())), planted)

    heading(f"Done in {(time.monotonic() - started) / 60:.1f} minutes")
    print(f"{suspects}\n")
    print("verl's own trainer made both runs. Every update had a gradient, and the saved weights moved.\n")
    show_verdicts(compare(read_inputs(find_inputs([str(folder / "static"), str(run)])).runs))
    print(f"""\
This shows that the parts work together. Two short runs of so small a model on toy sums say nothing about a real one.

Next:
  {folder / "report.html"}: the comparison, and each run's curves, suspects and prompts, for a browser
  verl-compose seeds {run}: what the run learnt of each seed
  .venv/bin/python -m benchmarks.miniature: curricula compared on this task (docs/results.md)
  verl-compose pilot --tokens N -o runs/pilot -- bash YOUR_SCRIPT: the same comparison for your own model""")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/demo"))
    parser.add_argument("--tokens", type=int, default=TOKENS, help="how many tokens each of the two runs generates")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    # Unwind as Ctrl-C does, so that the trainer is ended too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        demo(arguments.output, arguments.tokens)
    except CompositionError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
