"""Every name and habit of verl and torchdata that the plugin relies on. After an upgrade, start with these."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import verl_composition.plugin
from plugin_harness import configure
from verl_composition.plugin.install import SUPPORTED_VERL

pytestmark = pytest.mark.slow

BUFFER = "verl.trainer.ppo.v1.replay_buffer:ReplayBuffer"
TRAINER = "verl.trainer.ppo.v1.trainer_base:PPOTrainer"
DATASET = "verl.utils.dataset.rl_dataset:RLHFDataset"
AGENT = "verl.trainer.ppo.v1.agent_loop_tq:"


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


@pytest.mark.parametrize(
    ("name", "in_order"),
    [
        ("verl:", ['group="verl.plugins"', "_ep.load()"]),
        (f"{TRAINER}.__init__", ["self.config = config", "self._build_replay_buffer()"]),
        (f"{TRAINER}._build_replay_buffer", ["refill_fn=self._add_prompts_to_generate"]),
        (f"{TRAINER}._setup", ["self._init_dataloader()", "init_model()", "self._load_checkpoint()"]),
        (
            f"{TRAINER}._init_dataloader",
            [
                "self.train_dataset = create_rl_dataset(",
                "self.config.data,",
                "self.val_dataset = ",
                "self.train_dataloader = ",
            ],
        ),
        (f"{TRAINER}._load_checkpoint", ["self.global_steps = int(", "self.train_dataloader.load_state_dict("]),
        (f"{TRAINER}._save_checkpoint", ["self.train_dataloader.state_dict()"]),
        (
            f"{TRAINER}.fit",
            ["self.global_steps += 1", "config.trainer.total_epochs", "self.step(", "_save_checkpoint()"],
        ),
        (f"{TRAINER}.step", ["self.prepare_step()", "self._step_once("]),
        (
            f"{BUFFER}.__init__",
            ["self.partitions", "self.finished_keys", "self.failure_keys", "self.prompt_global_steps"],
        ),
        (f"{DATASET}.__init__", ["self.tool_schemas = ", "self._download()", "self._read_files_and_tokenize()"]),
        (f"{DATASET}._download", ["self.data_files[i] = copy_to_local("]),
        (f"{DATASET}.__getitem__", ["self.dataframe[item]"]),
        (
            AGENT,
            [
                "Error in _run_prompt",
                '"failure"',
                '"finished"',
                "{uid}_{session_id}_{i}",
                '"prompt_len"',
                '"response_len"',
            ],
        ),
        ("verl.experimental.agent_loop.agent_loop:AgentLoopOutput.as_dict", ['"rm_scores"', '"extra_fields"']),
        (
            "verl.experimental.agent_loop.agent_loop:AgentLoopWorker._compute_score",
            ['extra_fields["reward_extra_info"]'],
        ),
        (
            "verl.experimental.agent_loop.agent_loop:AgentLoopBase._cap_text_prompt_length",
            ["rollout_config.prompt_length"],
        ),
        ("verl.utils.reward_score:default_compute_score", ["raise NotImplementedError"]),
        ("torchdata.stateful_dataloader:StatefulDataLoader.load_state_dict", ["self.next_iter_state = state_dict"]),
    ],
)
def test_behaviour_that_no_signature_shows(name, in_order):
    assert re.search(".*".join(map(re.escape, in_order)), inspect.getsource(find(name)), re.DOTALL)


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
        actor_rollout_ref.rollout.response_length actor_rollout_ref.rollout.max_model_len
    """
    config = configure(None)
    assert [key for key in keys.split() if OmegaConf.select(config, key, default="absent") == "absent"] == []
    assert config.reward.custom_reward_function.name == "compute_score"


def test_private_names_stand_in_one_file_and_no_setting_comes_from_the_environment():
    for file in Path(verl_composition.plugin.__file__).parent.rglob("*.py"):
        source = file.read_text()
        assert not re.search(r"environ\b|getenv", source), file
        if file.name != "internals.py":
            assert not re.search(r"(?<!self)(?<!cls)\._[a-z]|__self__", source), file
