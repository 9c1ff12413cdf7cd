"""The demo's training command: GRPO through verl's own trainer, on a CPU."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.miniature.policy import MAX_RESPONSE_TOKENS
from verl_compose.overrides import quoted

_CHECKOUT = Path(__file__).resolve().parents[1]
BATCH, ROLLOUTS, LEARNING_RATE = 16, 8, 3e-4


def training_command(model: Path, bank: Path, validation: Sequence[Path]) -> list[str]:
    """An ordinary verl command, such as a user's script would hold. The pilot adds the preset and the budget."""
    actor, rollout = "actor_rollout_ref.actor", "actor_rollout_ref.rollout"
    return [
        *(sys.executable, "-m", "verl_composition.cpu"),
        f"actor_rollout_ref.model.path={quoted(str(model.resolve()))}",
        f"data.train_files={quoted(str(bank.resolve()))}",
        f"data.val_files=[{','.join(quoted(str(file.resolve())) for file in validation)}]",
        "algorithm.adv_estimator=grpo",
        "data.seed=0",
        f"data.train_batch_size={BATCH}",
        "data.max_prompt_length=256",
        f"data.max_response_length={MAX_RESPONSE_TOKENS}",
        "actor_rollout_ref.model.enable_gradient_checkpointing=false",
        f"{actor}.ppo_mini_batch_size={BATCH}",
        f"{actor}.optim.lr={LEARNING_RATE}",
        f"{actor}.checkpoint.save_contents=[model,optimizer,extra,hf_model]",
        f"{rollout}.n={ROLLOUTS}",
        f"{rollout}.seed=0",
        "trainer.total_training_steps=1000",
    ]


def toy_environment() -> dict[str, str]:
    """Each of verl's processes must import the module that registers the toy model with transformers."""
    path = os.pathsep.join(filter(None, [str(_CHECKOUT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "VERL_USE_EXTERNAL_MODULES": "demo.hf_policy", "PYTHONPATH": path}


def trained_model(run: Path, step: int) -> Path:
    return run / f"global_step_{step}" / "actor" / "huggingface"
