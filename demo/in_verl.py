"""GRPO through verl's own trainer, on a CPU."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.miniature.policy import MAX_RESPONSE_TOKENS
from verl_composition import CompositionError

_CHECKOUT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Budget:
    updates: int = 30
    batch: int = 16
    rollouts: int = 8
    learning_rate: float = 3e-4


def verl_arguments(model: Path, bank: Path, settings: Mapping[str, Any], budget: Budget, folder: Path) -> list[str]:
    """verl's overrides for `budget.updates` steps under the Curriculum's `settings`, with a checkpoint at the end."""
    composition = dict(settings)
    actor, rollout = "actor_rollout_ref.actor", "actor_rollout_ref.rollout"
    paths = {
        "actor_rollout_ref.model.path": model,
        "data.train_files": bank,
        "data.val_files": bank,
        "trainer.default_local_dir": folder / "checkpoints",
    }
    return [
        f"+composition={composition.pop('mode')}",
        *(f"composition.{key}={value}" for key, value in composition.items()),
        *(f"{key}={json.dumps(str(path.resolve()), ensure_ascii=False)}" for key, path in paths.items()),
        "algorithm.adv_estimator=grpo",
        f"data.seed={settings.get('seed', 0)}",
        f"data.train_batch_size={budget.batch}",
        "data.max_prompt_length=256",
        f"data.max_response_length={MAX_RESPONSE_TOKENS}",
        "actor_rollout_ref.model.enable_gradient_checkpointing=false",
        f"{actor}.ppo_mini_batch_size={budget.batch}",
        f"{actor}.optim.lr={budget.learning_rate}",
        f"{actor}.checkpoint.save_contents=[model,optimizer,extra,hf_model]",
        f"{rollout}.n={budget.rollouts}",
        f"{rollout}.seed={settings.get('seed', 0)}",
        f"trainer.total_training_steps={budget.updates}",
        f"trainer.save_freq={budget.updates}",
        "trainer.val_before_train=false",
        "trainer.resume_mode=disable",
        "trainer.logger=[console,file]",
    ]


@contextmanager
def running_verl(arguments: list[str], folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Start the trainer, which logs to `folder`. Leaving the block waits for it, and an error in the block ends it."""
    folder.mkdir(parents=True, exist_ok=True)
    log, metrics = folder / "verl.log", (folder / "metrics.jsonl").resolve()
    metrics.write_text("")
    command = [sys.executable, "-m", "verl_composition.cpu", *arguments]
    variables = {
        **os.environ,
        "VERL_FILE_LOGGER_PATH": str(metrics),
        # Each of verl's processes must import the module that registers the toy model with transformers.
        "VERL_USE_EXTERNAL_MODULES": "demo.hf_policy",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_CHECKOUT), os.environ.get("PYTHONPATH")])),
    }
    with log.open("wb") as output:
        trainer = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables)
    try:
        yield trainer
        trainer.wait()
    finally:
        trainer.terminate()
        trainer.wait()
    if trainer.returncode:
        raise CompositionError(f"verl ended with code {trainer.returncode}. The end of {log} says why.")


def logged_steps(folder: Path) -> list[dict[str, float]]:
    """The metrics of every step so far. A line that is still being written is left out."""
    return [json.loads(line)["data"] for line in (folder / "metrics.jsonl").read_text().split("\n")[:-1]]


def trained_model(folder: Path, budget: Budget) -> Path:
    return folder / "checkpoints" / f"global_step_{budget.updates}" / "actor" / "huggingface"
