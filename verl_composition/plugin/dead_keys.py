"""Refuses the keys that Hydra accepts and verl's trainer never reads, so that a run would silently lack a setting.

verl keeps its old top-level reward keys in its config, but only its experimental trainers translate them.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

from verl_composition.errors import CompositionError

_PENALTY = "reward.reward_kwargs.overlong_buffer_cfg"
_PENALTY_NEEDS = "reward.reward_manager.name=dapo and +reward.reward_kwargs.max_resp_len"
# Old prefixes and their new ones. The first that matches counts.
_MOVED = {
    "reward_model.overlong_buffer": _PENALTY,
    "reward.overlong_buffer": _PENALTY,
    "reward.reward_model.overlong_buffer": _PENALTY,
    "reward.reward_kwargs.overlong_buffer": _PENALTY,
    "reward_model.num_workers": "reward.num_workers",
    "reward_model.reward_manager": "reward.reward_manager.name",
    "reward_model.reward_loop_source": "reward.reward_manager.source",
    "reward_model.reward_loop_module_path": "reward.reward_manager.module.path",
    "reward_model.reward_loop_class_name": "reward.reward_manager.name",
    "reward_model.reward_kwargs": "reward.reward_kwargs",
    "reward_model.sandbox_fusion": "reward.sandbox_fusion",
    "reward_model.model.path": "reward.reward_model.model_path",
    "reward_model": "reward.reward_model",
    "custom_reward_function": "reward.custom_reward_function",
    "sandbox_fusion": "reward.sandbox_fusion",
}


def check(config: DictConfig) -> None:
    """A dead key is harmless if it asks for what is in effect, or belongs to something that it switches off."""
    manager = config.reward.reward_manager
    # A user's own manager is given the whole config, and may read any key that the user has added.
    is_own_manager = manager.source != "register"
    dead: dict[str, str] = {}
    for old, new in _MOVED.items():
        for key in _given(old, _plain(config, old)):
            dead.setdefault(key, new + key.removeprefix(old))
    has_model = _plain(config, "reward_model.enable") or config.reward.reward_model.enable
    faults = [
        f"{key}={_plain(config, key)} (write {new})"
        for key, new in dead.items()
        if _plain(config, key) != _plain(config, new)
        and (has_model or not new.startswith("reward.reward_model."))
        and not (is_own_manager and new.startswith("reward.reward_kwargs"))
        and not (_PENALTY in new and _plain(config, f"{key.rpartition('.')[0]}.enable") is False)
    ]
    if faults:
        also = f" The length penalty also needs {_PENALTY_NEEDS}." if any(_PENALTY in one for one in faults) else ""
        raise CompositionError(f"verl ignores the old key {', and '.join(faults)}.{also}")
    if _plain(config, f"{_PENALTY}.enable") and not is_own_manager and manager.name != "dapo":
        raise CompositionError(
            f"verl ignores {_PENALTY} under the reward manager {manager.name}. It needs {_PENALTY_NEEDS}."
        )


def _plain(config: DictConfig, key: str) -> Any:
    value = OmegaConf.select(config, key, throw_on_resolution_failure=False)
    return OmegaConf.to_container(value) if OmegaConf.is_config(value) else value


def _given(key: str, value: Any) -> Iterator[str]:
    """The keys at or under `key` that have a value."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _given(f"{key}.{name}", inner)
    elif value is not None:
        yield key
