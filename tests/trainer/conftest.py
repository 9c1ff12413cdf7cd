import json
from types import SimpleNamespace

import pytest

from tiny_policy import make_tiny_policy
from trainer_launch import launch


@pytest.fixture(scope="session")
def toy(tmp_path_factory, cli):
    """A tiny policy that is right about half the time, with a bank of its seeds and a file of depth 2."""
    folder = tmp_path_factory.mktemp("toy")
    policy = make_tiny_policy(folder)
    cli("prepare", policy.seeds, "-o", folder / "bank.parquet")
    cli("build", folder / "bank.parquet", "-o", folder / "depth2.parquet", "--per-seed", 1, "--limit", 6)
    return SimpleNamespace(policy=policy, bank=folder / "bank.parquet", depth2=folder / "depth2.parquet")


@pytest.fixture(scope="session")
def static_run(toy, tmp_path_factory):
    """Three steps of the paper's main recipe. Six rows and one epoch would give verl alone a single step."""
    folder = tmp_path_factory.mktemp("static run")
    # A file of the user's that asks for `####`: the policy's boxes must earn nothing on it.
    theirs = folder / "gsm8k.jsonl"
    rows = [
        {
            "data_source": "openai/gsm8k",
            "prompt": [{"role": "user", "content": f"Ada has {number} pens. Answer after ####."}],
            "ability": "math",
            "reward_model": {"style": "rule", "ground_truth": str(number)},
        }
        for number in (17, 19)
    ]
    theirs.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return launch(
        folder,
        toy.policy,
        [toy.depth2],
        [toy.depth2, theirs],
        "trainer.total_training_steps=3",
        "trainer.total_epochs=1",
        "actor_rollout_ref.rollout.val_kwargs.n=4",
        recipe="qwen3_4b",
    )
