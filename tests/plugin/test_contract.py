"""Every name and habit of verl and torchdata that the plugin relies on. After an upgrade, start with these.

The order of `fit` shows only in a whole run: tests/trainer has those. tests/cpu has the CPU backend's private names.
"""

import asyncio
from dataclasses import replace
from importlib import import_module
from unittest.mock import AsyncMock, Mock

import pytest
from omegaconf import OmegaConf

from plugin_harness import configure
from verl_composition import CompositionError
from verl_composition.plugin.contract import missing_from_verl
from verl_composition.plugin.install import SUPPORTED_VERL
from verl_composition.sampling.diagnosis import StepCounts
from verl_composition.sampling.filter import Rollout

pytestmark = pytest.mark.slow

AGENT = "verl.experimental.agent_loop.agent_loop:"


def find(name):
    module, _, path = name.partition(":")
    found = import_module(module)
    for attribute in filter(None, path.split(".")):
        found = getattr(found, attribute)
    return found


def test_the_supported_release_is_the_one_installed_and_the_one_required(root):
    assert find("verl:__version__") == SUPPORTED_VERL
    assert f'"verl=={SUPPORTED_VERL}"' in (root / "pyproject.toml").read_text()


@pytest.mark.parametrize("mode", ["sync", "colocate_async", "separate_async"])
def test_verl_has_every_function_and_config_key_that_the_plugin_needs(mode):
    assert list(missing_from_verl(configure(None, {"trainer.v1.trainer_mode": mode}))) == []


def test_verls_objects_have_the_attributes_that_the_plugin_reads(harness):
    trainer = harness().trainer
    needed = [
        (trainer.replay_buffer, "refill_fn poll_interval partitions prompt_global_steps finished_keys failure_keys"),
        (trainer, "config train_dataset train_dataloader"),
        (trainer.train_dataset, "data_files dataframe tokenizer processor tool_schemas"),
    ]
    assert [name for owner, names in needed for name in names.split() if not hasattr(owner, name)] == []


def test_a_trainer_without_its_count_of_steps_is_refused(harness):
    trainer = harness().trainer
    del trainer.global_steps
    with pytest.raises(CompositionError, match="no attribute global_steps"):
        trainer.replay_buffer.sample(global_steps=1, partition_id="train", batch_size=4)


def test_verl_builds_the_sampler_then_the_training_set_then_the_validation_set(harness, monkeypatch):
    dataset, built = find("verl_composition.plugin:CompositionDataset"), []
    load_rows = dataset.load_rows

    def spy(self):
        run = find("verl_composition.plugin.run:TrainerRun").of(self.config)
        built.append((self, run.trainer.train_dataset, self.tool_schemas))
        return load_rows(self)

    monkeypatch.setattr(dataset, "load_rows", spy)
    trainer = harness().trainer
    assert built == [(trainer.train_dataset, None, None), (trainer.val_dataset, trainer.train_dataset, None)]
    assert trainer.replay_buffer.refill_fn.__self__ is trainer


def test_verls_checkpoint_carries_the_datasets_state_and_applies_it_at_the_first_draw(harness, tmp_path):
    changes = {"trainer.default_local_dir": str(tmp_path)}
    saving, loading = (harness("adaptive", changes=changes).trainer for _ in range(2))
    saving.actor_rollout_wg = loading.actor_rollout_wg = Mock()
    saving.global_steps = 3
    next(iter(saving.train_dataloader))
    saving._save_checkpoint()
    loading._load_checkpoint()
    assert loading.global_steps == 3 and loading.train_dataloader.next_iter_state
    assert loading.train_dataset.state_dict() != saving.train_dataset.state_dict()
    iter(loading.train_dataloader)
    assert loading.train_dataset.state_dict() == saving.train_dataset.state_dict()


def test_what_verls_rollout_worker_stores_is_what_the_sampler_reads(harness, queue, caplog):
    """verl's own worker, around an agent loop and a reward worker that are scripted."""
    import transfer_queue as tq

    trainer, output = harness().trainer, find(f"{AGENT}AgentLoopOutput")
    worker = object.__new__(find("verl.trainer.ppo.v1.agent_loop_tq:AgentLoopWorkerTQ").__ray_actor_class__)
    worker.config, worker.processor, worker.distillation_enabled = trainer.config, None, False
    worker.mm_processor_kwargs = {}
    scored = {"reward_score": 0.25, "reward_extra_info": {"acc": 1.0}}
    worker.reward_loop_worker_handles = [Mock(**{"compute_score.remote": AsyncMock(return_value=scored)})]

    async def agent_loop(sampling_params, trajectory, trace, **row):
        if (row["uid"], row["session_id"]) == ("broken", 0):
            raise RuntimeError("no engine")
        turns = [output(prompt_ids=[1] * 5, response_ids=[2] * n, response_mask=[1] * n, metrics={}) for n in (2, 3)]
        await worker._agent_loop_postprocess(turns, False, **row)

    worker._run_agent_loop = agent_loop
    for uid in ("whole", "broken"):
        tq.kv_put(key=uid, partition_id="train", tag={"is_prompt": True, "status": "pending", "global_steps": 1})
        row = {"uid": uid, "global_steps": 1, "extra_info": {"index": 7}}
        asyncio.run(worker._run_prompt(row, {}, {"validate": False}))

    groups = find("verl_composition.plugin.internals:VerlGroupQueue")(trainer.replay_buffer)
    groups.refresh()
    assert (groups.finished, groups.failed, groups.outputs) == ({"whole"}, {"broken"}, 14)
    rollout = Rollout({"index": 7}, {"acc": 1.0}, reward=0.25, tokens=5, prompt_length=5, response_length=3)
    assert groups.read(groups.uids) == {
        uid: [replace(rollout, last_token=2, keys=(f"{uid}_{n}_0", f"{uid}_{n}_1")) for n in sessions]
        for uid, sessions in (("whole", range(4)), ("broken", range(1, 4)))
    }
    assert "Error in _run_prompt" in caplog.text and "Error in _run_prompt" in StepCounts(1, 4).failure_cause


def test_verl_cuts_a_long_prompt_from_the_left():
    loop = Mock(**{"rollout_config.prompt_length": 2})
    assert find(f"{AGENT}AgentLoopBase")._cap_text_prompt_length(loop, [1, 2, 3]) == [2, 3]


def test_verl_says_when_it_has_no_scorer():
    with pytest.raises(NotImplementedError):
        find("verl.utils.reward_score:default_compute_score")("unknown to verl", "4", "4")


def test_verl_has_the_config_keys_that_the_plugin_reads_with_a_default():
    keys = """
        data.apply_chat_template_kwargs data.mm_processor_kwargs algorithm.filter_groups.enable skip.rollout_tq.enable
        custom_reward_function.path actor_rollout_ref.model.custom_chat_template
    """
    config = configure(None)
    assert [key for key in keys.split() if OmegaConf.select(config, key, default="absent") == "absent"] == []
    assert config.reward.custom_reward_function.name == "compute_score"
