"""Describes a launch for `composition/run.json`. People pass that file around, so it must hold no secret."""

import hashlib
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata, resources
from typing import Any

from omegaconf import DictConfig, OmegaConf

from verl_composition import __version__
from verl_composition.files import file_sha256
from verl_composition.plugin.data_files import file_names, paths_of
from verl_composition.sampling.run_folder import without_logins

_PACKAGES = ("verl", "torch", "transformers", "ray", "vllm", "sglang", "math-verify")
_SECRET_NAME = re.compile(
    r"(^|[._])(keys?|token|secrets?|passw\w*|auth\w*|credentials?|pin|urls?|proxy|cmd)$", re.IGNORECASE
)
# verl's keys such as `data.prompt_key` name a column.
_COLUMN_KEY = re.compile(r"data\.\w+_key")


def describe_launch(config: DictConfig, gpus: int, plan: Mapping[str, Any] | None) -> dict[str, Any]:
    versions = {"verl-composition": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    settings = dict(_flattened(OmegaConf.to_container(config, resolve=True)))
    described = {
        "name": config.trainer.experiment_name,
        "versions": versions,
        "model": config.actor_rollout_ref.model.path,
        "gpus": gpus,
        "files": list(_files(config)),
        "plan": plan,
        # Ray's settings hold the environment, and do not affect what is learnt.
        "settings": {key: _shown(key, value) for key, value in settings.items() if not key.startswith("ray_kwargs.")},
    }
    return _cleaned(described)


def gpu_count(config: DictConfig) -> int:
    """The GPUs that the run holds: the trainer's, and those of any separate rollout, reward or teacher servers."""
    if config.trainer.device == "cpu":
        return 0
    pools = {
        "trainer": True,
        "actor_rollout_ref.rollout": config.trainer.v1.trainer_mode == "separate_async",
        "reward.reward_model": config.reward.reward_model.enable_resource_pool,
        "distillation": OmegaConf.select(config, "distillation.enabled"),
    }
    nodes = [OmegaConf.select(config, key) for key, is_used in pools.items() if is_used]
    return sum(node.nnodes * node.n_gpus_per_node for node in nodes)


def _files(config: DictConfig) -> Iterator[dict[str, Any]]:
    """A file that is not on this machine has no hash."""
    reward = config.reward.custom_reward_function.path or ""
    names = {role: file_names(config.data, key) for role, key in (("train", "train_files"), ("val", "val_files"))}
    for role, given in (names | {"reward": [reward] if reward.endswith(".py") else []}).items():
        for name in given:
            paths = [path.absolute() for path in paths_of(name.removeprefix("file://")) if path.is_file()]
            for path in paths:
                yield {"role": role, "path": str(path), "bytes": path.stat().st_size, "sha256": file_sha256(path)}
            if not paths:
                yield {"role": role, "path": name, "bytes": None, "sha256": None}


def _flattened(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@cache
def _verls_keys() -> set[str]:
    files = [one for one in resources.files("verl.trainer.config").iterdir() if one.name.startswith("_generated_")]
    return {key for file in files for key, _ in _flattened(OmegaConf.to_container(OmegaConf.create(file.read_text())))}


def _shown(key: str, value: Any) -> Any:
    """Any text under a key that the user added may be a secret, whatever the key is called.

    A hidden value leaves 16 bits of a hash: enough to see that two runs differ, and too few to confirm a guess.
    """
    is_known = key in _verls_keys() or key.startswith("composition.") or key == "model_engine"
    is_number = all(isinstance(one, int | float) for one in (value if isinstance(value, list) else [value]))
    is_secret = _SECRET_NAME.search(key) and not (is_known and (is_number or _COLUMN_KEY.fullmatch(key)))
    if value is None or ((is_known or is_number) and not is_secret):
        return value
    return f"(hidden {hashlib.sha256(repr(value).encode()).hexdigest()[:4]})"


def _cleaned(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_cleaned(key): _cleaned(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_cleaned, value))
    return without_logins(value) if isinstance(value, str) else value
