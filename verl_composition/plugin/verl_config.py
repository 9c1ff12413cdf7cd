"""Checks and adjusts verl's final config, and describes what is in effect."""

from dataclasses import fields

from omegaconf import DictConfig, OmegaConf

from verl_composition.curriculum.settings import KEYS_OF_EVERY_MODE, CurriculumSettings
from verl_composition.errors import CompositionError
from verl_composition.plugin import async_config, batch_sizes, call_slots, dead_keys
from verl_composition.plugin.install import PLUGIN, check_verl_version
from verl_composition.plugin.plan import Plan
from verl_composition.plugin.settings import RunSettings, TrainingSettings

_AUTO = f"{PLUGIN}.reward.auto"
_MODES = ("sync", "colocate_async", "separate_async")
_ANSWERS = {
    "tail": "tail (only the last problem's)",
    "bound": "bound (the sum of one value from each problem)",
    "all": "all (every problem's)",
}


def check(config: DictConfig) -> RunSettings:
    """Return the plugin's settings, or raise if a run with this config cannot work."""
    node = config.get("composition")
    if node is not None and not isinstance(node, DictConfig):
        raise CompositionError(f"composition={node} names no preset. Use +composition=static, stages or adaptive.")
    settings = RunSettings.from_mapping(OmegaConf.to_container(node, resolve=True) if node else {})  # type: ignore[arg-type]
    if settings.training.check_verl_version:
        check_verl_version(config)
    _check_trainer(config)
    async_config.check(config)
    _check_filter(config, settings.training)
    dead_keys.check(config)
    _check_reward(config)
    if settings.curriculum.composes and not has_our_dataset(config):
        raise CompositionError(
            f"The policy {settings.curriculum.policy_name} chooses the prompts in its own dataset class, but "
            f"data.custom_cls is {_hook_name(config.data.custom_cls)}. Remove that setting, derive your class from "
            "verl_composition.plugin.CompositionDataset, or use +composition=static, which works beside any class."
        )
    if settings.training.weights and not has_our_dataset(config):
        raise CompositionError(
            f"composition.weights chooses the prompts in the plugin's dataset class, but data.custom_cls is "
            f"{_hook_name(config.data.custom_cls)}. Use a preset, with no class or one derived from CompositionDataset."
        )
    return settings


def check_sampler(config: DictConfig) -> None:
    sampler = config.trainer.v1.sampler.custom_sampler
    if not _is_ours(sampler, "CompositionSampler"):
        raise CompositionError(
            f"The preset needs its own sampler, but trainer.v1.sampler.custom_sampler is {_hook_name(sampler)}. "
            "Remove that setting, or derive your class from verl_composition.plugin.CompositionSampler."
        )


def has_our_dataset(config: DictConfig) -> bool:
    return _is_ours(config.data.custom_cls, "CompositionDataset")


def adjust(config: DictConfig, settings: RunSettings) -> list[str]:
    """Change the few values that would spoil the run, as verl does for its own filter. Returns a note on each."""
    notes = []

    def force(key: str, value: int, reason: str) -> None:
        if (before := OmegaConf.select(config, key)) != value:
            OmegaConf.update(config, key, value)
            notes.append(f"{key} is {value}, not {before}: {reason}")

    force("data.gen_batch_size", 1, "prompts are topped up in any number")
    if has_our_dataset(config):
        force("data.dataloader_num_workers", 0, "workers would draw from a stale copy of the dataset")
    if steps := config.trainer.total_training_steps:
        # An epoch has at least one step.
        epochs = max(config.trainer.total_epochs, steps)
        force("trainer.total_epochs", epochs, f"verl could otherwise stop before step {steps}, without saving")
    for key, before, least in list(batch_sizes.token_limits(config)):
        OmegaConf.update(config, key, least, force_add=True)
        notes.append(f"{key} is {least}, not {before}: a micro-batch must hold the longest prompt and response")
    if config.trainer.v1.trainer_mode != "sync":
        notes += call_slots.lift(config)
    for key in (f"{role}.checkpoint.async_save" for role in ("actor_rollout_ref.actor", "critic")):
        # verl leaves it to the last stage of Megatron's save to mark the checkpoint, and never runs that stage.
        if OmegaConf.select(config, key):
            force(key, False, "verl would never finish such a save, so the run could not be resumed")
    hook, sandbox = config.reward.custom_reward_function, config.reward.sandbox_fusion
    if sandbox.url and hook.path == _AUTO:
        OmegaConf.update(
            hook, "reward_kwargs.sandbox_fusion", OmegaConf.to_container(sandbox, resolve=True), force_add=True
        )
    if OmegaConf.select(config, "algorithm.filter_groups.enable"):
        notes.append("algorithm.filter_groups has no effect: composition.filter and its keys replace it")
    divides = config.algorithm.adv_estimator.startswith("grpo") and config.algorithm.norm_adv_by_std_in_grpo
    if settings.curriculum.partial_credit and divides:
        notes.append(
            "GRPO divides by each group's deviation, so in a group with no right rollout any partial_credit counts as "
            "much as a right answer. Set algorithm.norm_adv_by_std_in_grpo=False to make its size matter"
        )
    if not settings.curriculum.composes:
        if settings.training.always_compose:
            notes.append("composition.always_compose has no effect: in static mode the files are used as they are")
        usual = CurriculumSettings(mode="static")
        for name in (field.name for field in fields(usual) if field.name not in KEYS_OF_EVERY_MODE):
            if getattr(settings.curriculum, name) != getattr(usual, name):
                notes.append(f"composition.{name} has no effect: in static mode the files are used as they are")
    return notes


def plan_of(config: DictConfig, settings: RunSettings, notes: list[str]) -> Plan:
    """The part of the plan that the config alone decides."""
    training, chains, rollouts = settings.training, settings.curriculum, config.actor_rollout_ref.rollout.n
    if training.filters(rollouts):
        filtering = (
            f"keeps groups with {training.keep_above:g} < pass rate < {training.keep_below:g}, from at most "
            f"{training.max_gen_batches:g} batches a step (then: {training.on_starved})"
        )
    else:
        filtering = "off" + (", because rollout.n is 1" if training.filter == "auto" else "")
    shown = {"depth": "as in the files", "answer": "as in the files", "numbers": "as in the files"}
    if chains.composes:
        first, *later = map(str, chains.depths)
        depths = ", then ".join([first, *later]) if chains.has_stages else " to ".join([first, *later[-1:]])
        shown = {"depth": depths, "answer": _ANSWERS[chains.answer], "numbers": chains.numbers}
    shown |= {
        "partial credit": f"{chains.partial_credit:g}",
        "reward": _hook_name(config.reward.custom_reward_function),
        "reward manager": config.reward.reward_manager.name,
        "filter": filtering,
    }
    if (config.data.custom_cls.path, config.data.custom_cls.name) != (PLUGIN, "CompositionDataset"):
        shown["dataset"] = _hook_name(config.data.custom_cls)
    if not has_our_dataset(config):
        shown["correct"] = (
            "decided for each source by its scorer" if training.rule.follows_scale else str(training.rule)
        )
    if (mode := config.trainer.v1.trainer_mode) != "sync":
        shown["async"] = f"{mode}, {async_config.window_of(config).ahead} groups ahead of training"
    return Plan(chains.policy_name, shown, notes)


def _check_trainer(config: DictConfig) -> None:
    if not config.trainer.use_v1:
        raise CompositionError(
            "trainer.use_v1=false selects verl's legacy trainer, which never calls a sampler: nothing would be "
            "filtered or composed. Remove it."
        )
    if (mode := config.trainer.v1.trainer_mode) not in _MODES:
        raise CompositionError(f"trainer.v1.trainer_mode={mode} is not supported. Choose among {', '.join(_MODES)}.")
    if OmegaConf.select(config, "skip.rollout_tq.enable"):
        raise CompositionError(
            "skip.rollout_tq.enable replays cached rollouts, which are not those of the prompts drawn. Set it to false."
        )
    if keys := list(config.trainer.v1.sampler.sampler_kwargs or ()):
        raise CompositionError(
            f"trainer.v1.sampler.sampler_kwargs.{keys[0]} would be ignored. The sampler's settings are the top-level "
            "composition.* keys, such as +composition.max_gen_batches=30."
        )
    for key in ("total_training_steps", "total_epochs"):
        if config.trainer.get(key) is not None and config.trainer[key] < 1 and not config.trainer.get("val_only"):
            raise CompositionError(f"trainer.{key} must be 1 or more, got {config.trainer[key]}.")


def _check_filter(config: DictConfig, training: TrainingSettings) -> None:
    rollout = config.actor_rollout_ref.rollout
    if not training.filters(rollout.n):
        return
    if not any(training.keeps(correct, rollout.n) for correct in range(rollout.n + 1)):
        raise CompositionError(
            f"With actor_rollout_ref.rollout.n={rollout.n}, no group can have a pass rate between "
            f"composition.keep_above={training.keep_above:g} and composition.keep_below={training.keep_below:g}. "
            "Raise n, widen the band, or set composition.filter=off."
        )
    if rollout.temperature == 0:
        raise CompositionError(
            "With actor_rollout_ref.rollout.temperature=0 all rollouts of a group are alike, so none would be kept. "
            "Raise it, or set composition.filter=off."
        )


def _check_reward(config: DictConfig) -> None:
    function, model = config.reward.custom_reward_function, config.reward.reward_model
    if model.enable and not model.enable_resource_pool:
        raise CompositionError(
            "A colocated reward model (reward.reward_model.enable) scores a batch only after it has been sampled, "
            "so groups cannot be filtered. Set reward.reward_model.enable_resource_pool=true."
        )
    if not (function.path or "").startswith(PLUGIN):
        return
    if function.name != "compute_score":
        raise CompositionError(
            f"reward.custom_reward_function.name={function.name} is set, but the path is still the preset's. "
            "Set reward.custom_reward_function.path on the command line too."
        )
    if model.enable:
        raise CompositionError(
            "reward.reward_model.enable is set, but verl passes it over whenever there is a reward function, and the "
            "preset brings one. Set reward.custom_reward_function.path to null, or to a function of your own."
        )
    if config.reward.sandbox_fusion.url and function.path != _AUTO:
        raise CompositionError(
            "reward.sandbox_fusion.url is set, but composition.reward=boxed runs no code. Use composition.reward=auto."
        )


def _is_ours(hook: DictConfig, name: str) -> bool:
    """Whether `hook` names our class of this name, or one derived from it."""
    if not hook.path or not hook.name:
        return False
    if (hook.path, hook.name) == (PLUGIN, name):
        return True
    from verl.utils.import_utils import load_extern_object

    from verl_composition import plugin

    try:
        found = load_extern_object(hook.path, hook.name)
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        raise CompositionError(f"Cannot load {_hook_name(hook)}: {error}. Set both its path and its name.") from error
    return isinstance(found, type) and issubclass(found, getattr(plugin, name))


def _hook_name(hook: DictConfig) -> str:
    return f"{hook.name} from {hook.path}" if hook.path else "verl's own"
