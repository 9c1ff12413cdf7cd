"""Looks for the files that a run names. It never asks the hub or another machine."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from omegaconf import DictConfig, OmegaConf
from verl.utils.import_utils import resolve_config_path

from verl_composition.plugin.data_files import file_names, paths_of

_MODEL = "actor_rollout_ref.model"
_ROLLOUT = "actor_rollout_ref.rollout"
_AGENT_FILES = ("multi_turn.tool_config_path", "multi_turn.function_tool_path", "agent.agent_loop_config_path")
_HUB_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")


def missing_paths(config: DictConfig, with_data: bool) -> list[str]:
    """A sentence for each model, tool config or data file that this machine lacks."""
    missing = [*_missing_models(config), *_missing_agent_files(config)]
    for key in ("train_files", "val_files") if with_data else ():
        names = file_names(config.data, key)
        missing += [f"data.{key}: there is no file {name}" for name in names if not ("://" in name or paths_of(name))]
    return missing


def may_run_elsewhere(config: DictConfig) -> bool:
    """Whether verl will join a Ray cluster, whose other nodes may have files that this one lacks."""
    address = OmegaConf.select(config, "ray_kwargs.ray_init.address") or os.environ.get("RAY_ADDRESS")
    if address:
        return address != "local"
    # `ray start` leaves this file, and Ray then joins that cluster unasked.
    started = Path(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp") / "ray" / "ray_current_cluster"
    return config.trainer.nnodes > 1 or os.access(started, os.R_OK)


def local_folder(name: str) -> str | None:
    """The folder on this machine that holds a model: `name` itself, or a download in the hub's cache."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return name
    cached = try_to_load_from_cache(name, "tokenizer_config.json") if _HUB_NAME.fullmatch(name) else None
    return str(Path(cached).parent) if isinstance(cached, str) else None


def _missing_models(config: DictConfig) -> Iterator[str]:
    keys = [f"{_MODEL}.{key}" for key in ("path", "tokenizer_path", "hf_config_path", "lora_adapter_path")]
    if config.critic.enable or (config.critic.enable is None and config.algorithm.adv_estimator == "gae"):
        keys.append("critic.model.path")
    if config.reward.reward_model.enable:
        keys.append("reward.reward_model.model_path")
    for key in keys:
        name = str(OmegaConf.select(config, key) or "")
        if not name:
            if key.endswith(".path"):
                yield f"{key} is not set"
        elif Path(name).is_dir():
            needs_config = key == keys[0] and not config.actor_rollout_ref.model.hf_config_path
            if needs_config and not (Path(name) / "config.json").exists():
                yield f"{key}={name} has no config.json, so it is no Hugging Face model (merge a checkpoint first)"
        elif not ("://" in name or _HUB_NAME.fullmatch(name) or Path(name).exists()):
            hint = " (verl does not expand ~ here)" if Path(name).expanduser().exists() else ""
            yield f"{key}={name} is neither a folder nor a name on the hub{hint}"


def _missing_agent_files(config: DictConfig) -> Iterator[str]:
    for key in (f"{_ROLLOUT}.{key}" for key in _AGENT_FILES):
        if name := OmegaConf.select(config, key):
            try:
                is_there = Path(resolve_config_path(name)).is_file()
            except FileNotFoundError:
                is_there = False
            if not is_there:
                yield f"{key}: there is no file {name}"
