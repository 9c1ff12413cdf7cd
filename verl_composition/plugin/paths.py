"""Makes the paths of a run mean the same on every node, and looks for them. It never asks the hub or another node."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from verl.utils.import_utils import resolve_config_path

from verl_composition.chains.wording import BUILT_IN
from verl_composition.errors import CompositionError
from verl_composition.plugin.data_files import file_names, paths_of

_MODEL = "actor_rollout_ref.model"
_ROLLOUT = "actor_rollout_ref.rollout"
_AGENT_FILES = ("multi_turn.tool_config_path", "multi_turn.function_tool_path", "agent.agent_loop_config_path")
_HUB_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")
# In these sections of verl's config, a key with such a name is something that verl reads.
_SECTIONS = ("actor_rollout_ref", "critic", "data", "distillation", "reward", "trainer")
_INPUT_NAME = re.compile(r"(?!save_path)(\w+_)?(path|files?)")
_RESULTS = ("trainer.default_local_dir", "trainer.rollout_data_dir", "trainer.validation_data_dir")
_OUTPUTS = (*_RESULTS, "trainer.default_hdfs_dir", "data.cache_dir")
# These may name a training file as `data.train_files` does.
_FILE_CHOICES = ("composition.always_compose", "composition.never_compose")


def resolve_paths(config: DictConfig, folder: str = ".") -> None:
    """Make relative paths and `~` absolute, because the trainer's node may have other working and home folders.

    Relative paths start at `folder`. An input that this machine lacks stays as it is: it may be a name on the hub, or a
    file that only the training nodes have.
    """
    base = _working_folder() / folder
    is_shipped = _is_disposable(base) or bool(_value(config, "ray_kwargs.ray_init.runtime_env.working_dir"))
    outputs = [*_OUTPUTS, *["global_profiler.save_path"] * bool(_value(config, "global_profiler.tool"))]
    inputs = [key for section in _SECTIONS for key in _input_keys(_value(config, section), section)]
    inputs += ["composition.wording"] * (_value(config, "composition.wording") not in BUILT_IN)
    # Read all first, and write the outputs last: a run folder that is named after the model must keep its name.
    given = {key: value for key in (*inputs, *_FILE_CHOICES, *outputs) if (value := _value(config, key))}
    training_files = _listed(given.get("data.train_files"))

    def resolved(key: str, name: Any) -> Any:
        if not isinstance(name, str) or (key in _FILE_CHOICES and name not in training_files):
            return name
        path = _output(name, base) if key in outputs else _input(name, base, is_shipped)
        return name if "${" in path else path  # Hydra would take that for a setting.

    for key, value in given.items():
        new = [resolved(key, name) for name in value] if isinstance(value, list) else resolved(key, value)
        if new != _value(config, key):
            OmegaConf.update(config, key, new, merge=False)


def check_outputs(config: DictConfig) -> None:
    for key in _RESULTS:
        if (name := OmegaConf.select(config, key)) and _is_disposable(path := Path(name).expanduser().absolute()):
            raise CompositionError(
                f"{key} is {path}, in Ray's copy of the job's working folder. Each node has its own copy, and Ray "
                f"deletes it after the job. Set {key} (or a recipe's RUN_DIR) to an absolute path on a shared disk."
            )


def files_of_every_node(config: DictConfig, with_data: bool) -> list[str]:
    """The absolute paths that the trainer and verl's agent and reward workers read. These may start on any node."""
    keys = [f"{_MODEL}.path", f"{_MODEL}.tokenizer_path", "reward.custom_reward_function.path"]
    keys += [f"{_ROLLOUT}.{key}" for key in _AGENT_FILES]
    names = [name.removeprefix("file://") for key in keys if (name := _value(config, key))]
    for key in ("train_files", "val_files") if with_data else ():
        for name in file_names(config.data, key):
            if Path(name).is_absolute():
                names += [str(path) for path in paths_of(name)] or [name]
    return [name for name in dict.fromkeys(names) if Path(name).is_absolute()]


def missing_paths(config: DictConfig, with_data: bool) -> list[str]:
    """A sentence for each model, tool config or data file that this machine lacks."""
    missing = [*_missing_models(config), *_missing_agent_files(config)]
    for key in ("train_files", "val_files") if with_data else ():
        names = file_names(config.data, key)
        missing += [f"data.{key}: there is no file {name}" for name in names if not ("://" in name or paths_of(name))]
    return missing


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
            yield f"{key}={name} is neither a folder nor a name on the hub"


def _missing_agent_files(config: DictConfig) -> Iterator[str]:
    for key in (f"{_ROLLOUT}.{key}" for key in _AGENT_FILES):
        if name := OmegaConf.select(config, key):
            try:
                is_there = Path(resolve_config_path(name)).is_file()
            except FileNotFoundError:
                is_there = False
            if not is_there:
                yield f"{key}: there is no file {name}"


def _working_folder() -> Path:
    """As the shell names it. On a file server, the path without its links may be one that no other node has."""
    with suppress(KeyError, OSError):
        if (named := Path(os.environ["PWD"])).is_absolute() and named.samefile("."):
            return named
    return Path.cwd()


def _is_disposable(path: Path) -> bool:
    """Whether `path` lies where Ray unpacks the `working_dir` of a job."""
    return "/runtime_resources/working_dir_files/" in str(path.resolve())


def _input_keys(node: object, prefix: str) -> Iterator[str]:
    """`*kwargs` go to code that we do not know, where a path may be meant for a sandbox or a server."""
    if not isinstance(node, DictConfig):
        return
    for key in map(str, node):
        if _INPUT_NAME.fullmatch(key):
            yield f"{prefix}.{key}"
        elif not key.endswith("kwargs"):
            yield from _input_keys(_value(node, key), f"{prefix}.{key}")


def _value(config: DictConfig, key: str) -> Any:
    """None if the key is absent or cannot be resolved, which a later check reports."""
    with suppress(OmegaConfBaseException):
        value = OmegaConf.select(config, key)
        return list(value) if isinstance(value, ListConfig) else value
    return None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _output(name: str, base: Path) -> str:
    if "://" in name:
        return name
    # verl itself does not expand `~`, so it may have saved the run's earlier checkpoints in a folder of that name.
    return str(base / name if os.path.lexists(base / name) else base / os.path.expanduser(name))  # noqa: PTH111


def _input(name: str, base: Path, is_shipped: bool) -> str:
    """If the working folder `is_shipped`, Ray gives every node a copy of it, and relative paths work there."""
    if name.startswith("file://"):
        return f"file://{_input(name.removeprefix('file://'), base, is_shipped)}"
    expanded = os.path.expanduser(name)  # noqa: PTH111 (pathlib raises for an unknown user)
    if Path(expanded).is_absolute():
        if _is_disposable(base) and Path(expanded).is_relative_to(base):
            return str(Path(expanded).relative_to(base))
        return expanded if expanded != name and paths_of(expanded) else name
    if is_shipped or "://" in name:
        return name
    if os.path.lexists(base / name):
        return str(base / name)
    pattern = str(Path(glob.escape(str(base))) / name)
    return pattern if paths_of(pattern) else name
