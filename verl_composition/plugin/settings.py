"""The `composition.*` keys: the Curriculum's, those of dynamic sampling, and those that only verl has."""

import json
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields
from typing import Any, Literal, get_args

from verl_composition.curriculum.settings import KEYS_OF_EVERY_MODE, KEYS_OF_MODE, CurriculumSettings
from verl_composition.curriculum.validation import require_known
from verl_composition.options import option
from verl_composition.sampling.settings import StepSettings

PRESETS = get_args(CurriculumSettings.__annotations__["mode"])
CHANGED_IN_VERL = {
    "data.custom_cls": "The plugin's dataset class draws the prompts.",
    "trainer.v1.sampler.custom_sampler": "The plugin's sampler replaces `algorithm.filter_groups`.",
    "reward.custom_reward_function": "It follows `composition.reward`, unless you name your own.",
    "data.gen_batch_size": "It becomes 1, because top-ups come in any number.",
    "data.dataloader_num_workers": "It becomes 0, because workers would draw from a stale curriculum.",
    "trainer.total_epochs": "It is raised to `total_training_steps`, or verl could stop early without saving.",
    "*_max_token_len_per_gpu": "These are raised to hold the longest rollout.",
    "trainer.max_*_ckpt_to_keep": "verl gets at least 2, and the plugin applies your limit after each save.",
    "*.checkpoint.async_save": "It becomes false, because verl would never finish such a save.",
    "*.rollout.*max_num_seqs": (
        "An async run would hang at this limit, so it is lifted. The engine gets your value through `engine_kwargs`."
    ),
    "transfer_queue.*.required_node_resource": "On a cluster it becomes `CPU`, which a head node may lack.",
}
"""The keys of verl that the plugin changes, each with the reason."""


@dataclass(frozen=True)
class TrainingSettings(StepSettings):
    reward: Literal["auto", "boxed"] = option(
        "auto", "`auto` picks the built-in reward or verl's scorer for each row. `boxed` always takes the built-in one."
    )
    token_budget: float | None = option(
        None,
        "The run saves, validates and ends once it has generated this many tokens. A limit on steps still applies.",
        ge=1,
    )
    group_log: bool = option(True, "Record every group in the run folder.")
    always_compose: tuple[str, ...] = option(
        (), "Sources, files or `all` to compose even if they do not look like mathematics."
    )
    never_compose: tuple[str, ...] = option((), "Sources or files whose rows all pass through.")
    exclude_validation: bool = option(False, "Leave out training rows that hold a validation problem.")
    pass_env: tuple[str, ...] = option(
        (), "Names or patterns of the launcher's variables that every worker of a running Ray cluster gets, unlogged."
    )
    check_nodes: bool = option(True, "Check that every node with a CPU has the same code and shares the run folder.")
    check_paths: bool = option(True, "`false` accepts models and files that only the training machines have.")
    check_scorers: bool = option(True, "Try each source's scorer on its labels before the run starts.")
    check_verl_version: bool = option(True, "`false` skips the check of an untested verl release.")


@dataclass(frozen=True)
class RunSettings:
    training: TrainingSettings
    curriculum: CurriculumSettings

    @classmethod
    def from_mapping(cls, given: Mapping[str, Any]) -> "RunSettings":
        """Without a preset there is no `mode`, and the sampler works on the prompts as they come."""
        require_known(given, defaults())
        rest = {"mode": "static", **given}
        training = {field.name: rest.pop(field.name) for field in fields(TrainingSettings) if field.name in given}
        curriculum = CurriculumSettings(**rest)
        if curriculum.policy is not None:
            from verl_composition.curriculum.policies.registry import policy_class  # Too heavy for `import verl`.

            policy_class(curriculum)  # A faulty name should stop the run before Ray starts.
        return cls(TrainingSettings(**training), curriculum)


def defaults() -> dict[str, Any]:
    values = {field.name: field.default for field in (*fields(CurriculumSettings), *fields(TrainingSettings))}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}


def by_presets() -> dict[tuple[str, ...], list[Field[Any]]]:
    """The field of every key, under the presets in which it has an effect."""
    users: dict[str, tuple[str, ...]] = {field.name: PRESETS for field in fields(TrainingSettings)}
    users |= dict.fromkeys(KEYS_OF_EVERY_MODE, PRESETS)
    users |= {name: (mode,) for mode, names in KEYS_OF_MODE.items() for name in names}
    del users["always_compose"], users["never_compose"]
    groups: dict[tuple[str, ...], list[Field[Any]]] = {}
    for field in (*fields(CurriculumSettings), *fields(TrainingSettings)):
        groups.setdefault(users.get(field.name, PRESETS[1:]), []).append(field)
    return groups


def shown_default(key: str, presets: tuple[str, ...]) -> str:
    """The key's default as it is written for Hydra, with each preset's name if they differ."""
    if key == "mode":
        return "the preset"
    shown = {}
    for preset in presets:
        settings = RunSettings.from_mapping({"mode": preset})
        value = getattr(settings.curriculum if hasattr(settings.curriculum, key) else settings.training, key)
        text = f"{value:g}" if isinstance(value, float) else json.dumps(value, separators=(",", ":"))
        shown[preset] = text.strip('"')
    if len(set(shown.values())) == 1:
        return shown[presets[0]]
    return ", ".join(f"{value} in {preset}" for preset, value in shown.items())
