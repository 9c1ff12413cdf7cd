import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tiny_policy import ANSWERS, make_tiny_policy
from trainer_launch import launch
from verl_composition import Bank, Variant


@pytest.fixture(scope="session")
def toy(tmp_path_factory, cli):
    """A tiny policy that is right about half the time, with a bank of its seeds and a file of depth 2."""
    folder = tmp_path_factory.mktemp("toy")
    policy = make_tiny_policy(folder)
    cli("prepare", policy.seeds, "-o", folder / "bank.parquet")
    cli("build", folder / "bank.parquet", "-o", folder / "depth2.parquet", "--per-seed", 1, "--limit", 6)
    Bank(map(with_the_other_answer, Bank.read(folder / "bank.parquet"))).write(folder / "varied_bank.parquet")
    files = {name: folder / f"{name}.parquet" for name in ("bank", "depth2", "varied_bank")}
    return SimpleNamespace(policy=policy, **files)


def with_the_other_answer(seed):
    """Each variant turns a sum of 17 into one of 19, or the reverse."""
    other = sum(ANSWERS) - int(seed.answer)
    variants = [(Variant(site.value + other - int(seed.answer), str(other)),) for site in seed.sites]
    return replace(
        seed, sites=tuple(replace(site, variants=one) for site, one in zip(seed.sites, variants, strict=True))
    )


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
