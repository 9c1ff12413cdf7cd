"""`make test-releases`: other releases of verl, and verl with patches/ applied."""

import json
import os
import re
import shutil
import sys

import pyarrow.parquet as pq
import pytest

from other_verls import patched_source, released, run
from plugin_harness import write_rows
from trainer_launch import launch

SAME_TOKENS_AS_THE_AGENT_LOOP = """
import asyncio, sys
from verl.experimental.agent_loop.agent_loop import DictConfigWrap
from verl.experimental.agent_loop.single_turn_agent_loop import SingleTurnAgentLoop
from verl.utils import hf_tokenizer
from plugin_harness import configure
from verl_composition.plugin.internals import prompt_encoder

async def compare(builder):
    config = configure(None, {"actor_rollout_ref.model.path": sys.argv[1], "data.continuous_token.enable": builder})
    tokenizer, messages = hf_tokenizer(sys.argv[1]), [{"role": "user", "content": "Ada has 3 pens"}]
    loop = SingleTurnAgentLoop(DictConfigWrap(config), None, tokenizer, None, None, DictConfigWrap(config.data))
    theirs = await (loop.ct_build_initial_tokens if builder else loop.apply_chat_template)(messages)
    assert prompt_encoder(config, tokenizer, None, None)(messages) == theirs and len(theirs) == 5, theirs

for builder in (False, True):
    asyncio.run(compare(builder))
"""


def first_on_path(*folders):
    return os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])


@pytest.fixture(scope="module")
def verl_0_9_0(tmp_path_factory):
    return released("0.9.0", tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    return patched_source(tmp_path_factory.mktemp("patched"))


@pytest.mark.parametrize("source", ["verl_0_9_0", "patched"])
def test_the_plugin_trains_validates_and_saves(source, request, toy, tmp_path, monkeypatch):
    import torch

    folder = request.getfixturevalue(source)
    monkeypatch.setenv("PYTHONPATH", first_on_path(folder))
    settings = "+composition=stages composition.stage_steps=[1,2] trainer.total_training_steps=3 trainer.save_freq=3"
    trained = launch(tmp_path, toy.policy, [toy.bank], [toy.bank], *settings.split(), "trainer.test_freq=3")
    # verl's warnings name its files.
    assert set(re.findall(r"(/\S+)/verl/workers/\S+\.py", trained.output)) == {str(folder)}
    assert "[composition] warning" not in trained.output
    assert trained.series("composition/mean_depth") == [1, 2, 3]
    assert min(trained.series("actor/grad_norm")) > 0
    assert max(trained.series("training/rollout_probs_diff_max")) < 1e-5
    assert len({row["input"] for row in trained.dumped("validation", 3)}) == pq.read_metadata(toy.bank).num_rows
    saved = torch.load(trained.checkpoints / "global_step_3" / "data.pt", weights_only=False)
    assert "verl_composition" in saved["dataset_state"]


def test_0_9_0_counts_a_prompt_as_its_agent_loop_does(verl_0_9_0, toy, root, tmp_path):
    env = {"PYTHONPATH": first_on_path(verl_0_9_0, root / "tests" / "support")}
    run(sys.executable, "-c", SAME_TOKENS_AS_THE_AGENT_LOOP, toy.policy.model, cwd=tmp_path, env=env)


@pytest.fixture(scope="module")
def old_python(root, tmp_path_factory):
    """The interpreter of an environment with verl 0.7's requirements, once we are installed there."""
    python, copy = root / ".tools" / "verl-old" / "bin" / "python", tmp_path_factory.mktemp("checkout")
    for name in ("verl_composition", "data_tools", "pyproject.toml", "README.md", "LICENSE"):
        (shutil.copytree if (root / name).is_dir() else shutil.copy)(root / name, copy / name)
    run(python, "-m", "pip", "install", "--no-compile", copy, cwd=copy, env={"PYTHONPATH": ""})
    return python


def test_installing_beside_an_old_verl_moves_no_pin_and_the_command_works(old_python, toy, tmp_path):
    def python(*arguments):
        return run(old_python, "-m", *arguments, cwd=tmp_path, env={"PYTHONPATH": ""})

    before = set((old_python.parents[1] / "pins.txt").read_text().splitlines())
    assert "verl==0.7.1" in before and before - set(python("pip", "freeze").splitlines()) == set()
    python("pip", "check")
    python("verl_compose", "build", toy.policy.seeds, "-o", "train.parquet", "--per-seed", 1)
    assert "OK. 48 rows" in python("verl_compose", "check", "train.parquet")


@pytest.fixture(scope="module")
def old_model(toy, tmp_path_factory):
    """With the tokenizer described as transformers 4 would."""
    folder = shutil.copytree(toy.policy.model, tmp_path_factory.mktemp("old") / "model")
    options = json.loads((folder / "tokenizer_config.json").read_text())
    options["additional_special_tokens"] = options.pop("extra_special_tokens")
    (folder / "tokenizer_config.json").write_text(json.dumps(options | {"tokenizer_class": "PreTrainedTokenizerFast"}))
    return folder


@pytest.mark.parametrize("version", ["0.7.0", "0.7.1", "0.8.0"])
def test_an_old_verl_reads_our_file_and_pays_with_our_reward(version, old_python, old_model, toy, root, tmp_path):
    row = re.search(
        rf"^\|[^|]*{re.escape(version)}[^|]*\| `(\S+=pkg:\S+)`", (root / "docs/scripts.md").read_text(), re.M
    )
    theirs = write_rows(tmp_path / "gsm8k.parquet", ["Answer after ####."], data_source="openai/gsm8k")
    overrides = [
        row[1],
        f"data.train_files=[{toy.depth2},{theirs}]",
        "data.filter_overlong_prompts=true",
        f"actor_rollout_ref.model.path={old_model}",
    ]
    env = {"PYTHONPATH": str(released(version, tmp_path)), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    output = run(old_python, root / "tests" / "optional" / "in_old_verl.py", *overrides, cwd=tmp_path, env=env)
    found = json.loads(output.splitlines()[-1])
    assert (found["version"], found["loaded"]) == (version, [])
    assert [one["prompt"] for one in found["rows"][:-1]] == pq.read_table(toy.depth2)["prompt"].to_pylist()
    assert [[result["reward_score"] for result in one["scored"]] for one in found["rows"]] == [[1, 1, 0, 0]] * 9
    # The trainer joins these by the keys of a batch's first row.
    assert len({tuple(result["reward_extra_info"]) for one in found["rows"] for result in one["scored"]}) == 1
    assert f"this is verl {version}. Finished files" in found["refusal"]
