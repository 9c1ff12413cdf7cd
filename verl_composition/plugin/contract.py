"""The functions and config keys of verl that the plugin needs. An untested release is checked against them."""

import inspect
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from omegaconf import DictConfig, OmegaConf

_BUFFER = "verl.trainer.ppo.v1.replay_buffer:ReplayBuffer"
_TRAINER = "verl.trainer.ppo.v1.trainer_base:PPOTrainer"
_DATASET = "verl.utils.dataset.rl_dataset:RLHFDataset"
_ENGINES = "verl.checkpoint_engine.base:CheckpointEngineManager"
_TOKENS = "verl.utils.tokenizer.continuous_token"

# Each function with the arguments that we pass: `name` by position, and `name=` by keyword.
CALLS = {
    f"{_BUFFER}.sample": "self global_steps partition_id batch_size",
    f"{_BUFFER}._sync_metadata_from_transfer_queue": "self",
    f"{_BUFFER}._clear_groups": "self partition_id uids",
    f"{_BUFFER}._materialize_batch": "self partition_id selected_prompt_uids partition_snapshot",
    f"{_TRAINER}._add_prompts_to_generate": "self num_prompts",
    f"{_TRAINER}._save_checkpoint": "self",
    f"{_DATASET}.__init__": "self data_files tokenizer config processor max_samples",
    f"{_DATASET}._read_files_and_tokenize": "self",
    f"{_ENGINES}.abort_replicas": "self",
    f"{_ENGINES}.sleep_replicas": "self",
    f"{_TOKENS}_wiring:create_continuous_token_builder": (
        "tokenizer hf_model_type= chat_template_kwargs= mm_processor_kwargs= processor="
    ),
    f"{_TOKENS}:ContinuousTokenBuilder.build_initial_tokens": "self messages tools=",
    "verl.experimental.agent_loop.tool_parser:ToolParser.get_tool_parser": "name tokenizer",
    "verl.utils.config:omega_conf_to_dataclass": "config",
    "verl.utils.import_utils:load_extern_object": "module_path object_name",
    "verl.utils.reward_score:default_compute_score": "data_source= solution_str= ground_truth= extra_info=",
    "verl.utils.tensordict_utils:assign_non_tensor_data": "tensor_dict key val",
    "verl.utils.tensordict_utils:list_of_dict_to_tensordict": "list_of_dicts",
    "verl.workers.rollout.utils:get_max_position_embeddings": "hf_config",
    "transfer_queue:kv_batch_get": "keys partition_id select_fields=",
    "transfer_queue:kv_batch_put": "keys= partition_id= fields= tags=",
    "transfer_queue:kv_clear": "keys= partition_id=",
}
CONFIG_KEYS = """
    trainer.use_v1 trainer.total_epochs trainer.total_training_steps trainer.save_freq trainer.v1.trainer_mode
    trainer.test_freq trainer.resume_mode trainer.resume_from_path trainer.nnodes trainer.n_gpus_per_node
    trainer.v1.sampler.sampler_kwargs trainer.v1.sampler.custom_sampler.path trainer.v1.sampler.custom_sampler.name
    data.custom_cls.path data.custom_cls.name data.gen_batch_size data.dataloader_num_workers data.train_batch_size
    data.shuffle data.prompt_key data.image_key data.video_key data.audio_key data.max_prompt_length
    reward.custom_reward_function.path reward.reward_model.enable reward.reward_model.enable_resource_pool
    reward.reward_manager.source reward.reward_manager.name reward.sandbox_fusion.url
    actor_rollout_ref.rollout.n actor_rollout_ref.rollout.temperature actor_rollout_ref.rollout.prompt_length
    actor_rollout_ref.rollout.response_length actor_rollout_ref.rollout.max_model_len
    actor_rollout_ref.rollout.checkpoint_engine.backend
"""
ASYNC_CONFIG_KEYS = """
    trainer.v1.{mode}.num_warmup_batches trainer.v1.sampler.max_off_policy_threshold
    trainer.v1.sampler.max_off_policy_strategy actor_rollout_ref.rollout.max_num_seqs
    actor_rollout_ref.rollout.engine_kwargs actor_rollout_ref.rollout.full_determinism
"""
ASYNC_NAMES = (
    f"{_TRAINER}._rollout_server_managers",
    # We do not call these, but a resume relies on what they do.
    f"{_TRAINER}._reissue_inflight_prompts",
    "transfer_queue:save_checkpoint",
)


def missing_from_verl(config: DictConfig) -> Iterator[str]:
    """A short phrase for each thing that the installed verl lacks."""
    mode = OmegaConf.select(config, "trainer.v1.trainer_mode", default="sync")
    names, keys = ((), "") if mode == "sync" else (ASYNC_NAMES, ASYNC_CONFIG_KEYS.format(mode=mode))
    for name in (*CALLS, *names):
        try:
            found = resolve_name(name)
        except AttributeError:
            yield f"{name} is missing"
            continue
        except ImportError as error:
            yield f"{name.partition(':')[0]} cannot be imported ({error})"
            continue
        if name in CALLS and not _takes(found, CALLS[name].split()):
            yield f"{name} no longer takes ({', '.join(CALLS[name].split())})"
    for key in (CONFIG_KEYS + keys).split():
        parent, _, leaf = key.rpartition(".")
        if leaf not in list(OmegaConf.select(config, parent) or ()):
            yield f"the config key {key} is missing"


def _takes(function: Any, arguments: list[str]) -> bool:
    """New parameters do no harm, if they are optional and come after those that we give by position."""
    signature = inspect.signature(function)
    by_position = [name for name in arguments if not name.endswith("=")]
    try:
        signature.bind(*by_position, **{name[:-1]: None for name in arguments if name.endswith("=")})
    except TypeError:
        return False
    return list(signature.parameters)[: len(by_position)] == by_position
