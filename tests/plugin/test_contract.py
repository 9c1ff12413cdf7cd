"""Every name and habit of verl and torchdata that the plugin relies on. After an upgrade, start with these.

The order of `fit` shows only in a whole run: tests/trainer has those. tests/cpu has the CPU backend's private names.
"""

import asyncio
import inspect
import re
from dataclasses import replace
from importlib import import_module
from unittest.mock import AsyncMock, Mock

import pytest
from omegaconf import OmegaConf

from plugin_harness import configure
from verl_composition.plugin.install import SUPPORTED_VERL
from verl_composition.sampling.diagnosis import StepCounts
from verl_composition.sampling.outcomes import Rollout

pytestmark = pytest.mark.slow

BUFFER = "verl.trainer.ppo.v1.replay_buffer:ReplayBuffer"
TRAINER = "verl.trainer.ppo.v1.trainer_base:PPOTrainer"
DATASET = "verl.utils.dataset.rl_dataset:RLHFDataset"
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


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        (f"{BUFFER}.__init__", "poll_interval refill_fn"),
        ("verl.checkpoint_engine.base:CheckpointEngineManager.abort_replicas", "reject_request"),
        ("verl.checkpoint_engine.base:CheckpointEngineManager.sleep_replicas", ""),
        (f"{BUFFER}.sample", "global_steps partition_id batch_size"),
        (f"{BUFFER}._sync_metadata_from_transfer_queue", "self"),
        (f"{BUFFER}._clear_groups", "partition_id uids"),
        (f"{BUFFER}._materialize_batch", "partition_id selected_prompt_uids partition_snapshot"),
        (f"{TRAINER}._add_prompts_to_generate", "num_prompts"),
        (f"{DATASET}.__init__", "data_files tokenizer config processor max_samples"),
        (f"{DATASET}._read_files_and_tokenize", "self"),
        ("verl.utils.reward_score:default_compute_score", "data_source solution_str ground_truth extra_info"),
        ("verl.utils.import_utils:load_extern_object", "module_path object_name"),
        ("verl.utils.config:omega_conf_to_dataclass", "config"),
        (
            "verl.utils.tokenizer.continuous_token_wiring:create_continuous_token_builder",
            "tokenizer hf_model_type chat_template_kwargs mm_processor_kwargs processor",
        ),
        ("verl.utils.tokenizer.continuous_token:ContinuousTokenBuilder.build_initial_tokens", "messages tools"),
        ("transfer_queue:kv_batch_get", "keys partition_id select_fields"),
    ],
)
def test_signatures(name, parameters):
    wanted = parameters.split()
    assert [found for found in inspect.signature(find(name)).parameters if found in wanted] == wanted


def test_verl_builds_the_sampler_then_the_training_set_then_the_validation_set(harness, monkeypatch):
    dataset, built = find("verl_composition.plugin:CompositionDataset"), []
    own_rows = dataset.own_rows

    def spy(self):
        run = find("verl_composition.plugin.run:TrainerRun").of(self.config)
        built.append((self, run.trainer.train_dataset, self.tool_schemas))
        return own_rows(self)

    monkeypatch.setattr(dataset, "own_rows", spy)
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

    groups = find("verl_composition.plugin.internals:TransferGroups")(trainer.replay_buffer)
    groups.refresh()
    assert (groups.finished, groups.failed, groups.outputs) == ({"whole"}, {"broken"}, 14)
    rollout = Rollout({"index": 7}, {"acc": 1.0}, reward=0.25, tokens=5, prompt_length=5, response_length=3)
    assert groups.read(groups.uids) == {
        uid: [replace(rollout, last_token=2, keys=(f"{uid}_{n}_0", f"{uid}_{n}_1")) for n in sessions]
        for uid, sessions in (("whole", range(4)), ("broken", range(1, 4)))
    }
    assert "Error in _run_prompt" in caplog.text and "Error in _run_prompt" in StepCounts(1, 4).cause


def test_verl_cuts_a_long_prompt_from_the_left():
    loop = Mock(**{"rollout_config.prompt_length": 2})
    assert find(f"{AGENT}AgentLoopBase")._cap_text_prompt_length(loop, [1, 2, 3]) == [2, 3]


def test_verl_says_when_it_has_no_scorer():
    with pytest.raises(NotImplementedError):
        find("verl.utils.reward_score:default_compute_score")("unknown to verl", "4", "4")


def test_config_keys():
    keys = """
        trainer.use_v1 trainer.total_epochs trainer.total_training_steps trainer.v1.trainer_mode
        trainer.v1.sampler.sampler_kwargs trainer.v1.sampler.custom_sampler.path trainer.v1.sampler.custom_sampler.name
        data.custom_cls.path data.custom_cls.name data.gen_batch_size data.dataloader_num_workers data.train_batch_size
        data.shuffle data.prompt_key data.image_key data.video_key data.audio_key data.max_prompt_length
        data.apply_chat_template_kwargs data.mm_processor_kwargs algorithm.filter_groups.enable skip.rollout_tq.enable
        reward.custom_reward_function.path reward.reward_model.enable reward.reward_model.enable_resource_pool
        reward.sandbox_fusion.url custom_reward_function.path actor_rollout_ref.model.custom_chat_template
        actor_rollout_ref.rollout.n actor_rollout_ref.rollout.temperature actor_rollout_ref.rollout.prompt_length
        actor_rollout_ref.rollout.response_length actor_rollout_ref.rollout.max_model_len trainer.save_freq
    """
    config = configure(None)
    assert [key for key in keys.split() if OmegaConf.select(config, key, default="absent") == "absent"] == []
    assert config.reward.custom_reward_function.name == "compute_score"


def test_private_names_stand_in_one_file_and_no_setting_comes_from_the_environment(root):
    for file in [*root.glob("verl_composition/plugin/**/*.py"), *root.glob("verl_composition/sampling/*.py")]:
        source = file.read_text()
        assert not re.search(r"environ\b|getenv", source), file
        if file.name not in ("internals.py", "contract.py"):
            assert not re.search(r"(?<!self)(?<!cls)\._[a-z]|__self__", source), file
