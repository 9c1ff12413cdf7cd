"""The checks of files and models that come before Ray, as far as the launching machine has what they need."""

import io
from contextlib import redirect_stdout
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.utils.config import omega_conf_to_dataclass, validate_config
from verl.utils.import_utils import resolve_config_path

from verl_composition.errors import CompositionError
from verl_composition.locks import claim_run_folder
from verl_composition.plugin import verl_config
from verl_composition.plugin.async_config import missing_backend
from verl_composition.plugin.chat_template import ChatTemplate
from verl_composition.plugin.cluster import may_run_elsewhere, pass_variables
from verl_composition.plugin.data_files import file_names, paths_of
from verl_composition.plugin.paths import check_outputs, local_folder, missing_paths
from verl_composition.plugin.plan import Plan
from verl_composition.plugin.preparing import starting_up
from verl_composition.plugin.run_data import RunData
from verl_composition.plugin.settings import RunSettings

_NO_VLLM = "With LoRA, verl needs vLLM on the machine that launches the run, and it is not installed here"


def check_launch(config: DictConfig) -> None:
    """Raise at the first fault, and otherwise print the plan. verl makes its own checks next."""
    settings, plan = _begin(config)
    _check_engine(config)
    _check_run_folder(config)
    _check_paths(config, settings, plan)
    if _lacks_vllm_for_lora(config):
        raise CompositionError(f"{_NO_VLLM}.")
    _check_data(config, settings, plan)
    plan.show_at_launch()
    if may_run_elsewhere(config):
        pass_variables(settings.training.pass_env)


def review(config: DictConfig) -> tuple[Plan, list[CompositionError]]:
    """As much of the plan as can be known, and what would stop the run."""
    settings, plan = _begin(config)
    plan.warnings += filter(None, [missing_backend(config)])  # A login node need not have it.
    faults = []
    for check in (_check_engine, _check_run_folder, _check_paths, _check_as_verl_does, _check_data):
        try:
            check(config, settings, plan)
        except CompositionError as error:
            faults.append(error)
    return plan, faults


def _begin(config: DictConfig) -> tuple[RunSettings, Plan]:
    settings = verl_config.check(config)
    return settings, verl_config.plan_of(config, settings, verl_config.adjust(deepcopy(config), settings))


def _check_engine(config: DictConfig, *_: object) -> None:
    """verl has no default, and reads this key only after Ray has started."""
    if OmegaConf.is_missing(config.actor_rollout_ref.rollout, "name"):
        raise CompositionError("actor_rollout_ref.rollout.name is not set. Name the engine, such as vllm or sglang.")


def _check_run_folder(config: DictConfig, *_: object) -> None:
    """Ray may delete the folder, or another run may be writing there."""
    if config.trainer.get("val_only"):
        return
    check_outputs(config)
    if (folder := Path(config.trainer.default_local_dir).expanduser()).is_dir():
        claim_run_folder(folder).close()


def _check_paths(config: DictConfig, settings: RunSettings, plan: Plan) -> None:
    if not (missing := missing_paths(config, with_data=verl_config.has_our_dataset(config))):
        return
    if settings.training.check_paths and not may_run_elsewhere(config):
        raise CompositionError(
            f"{'; '.join(missing)}. Check the paths. If only the machines that train have them, set "
            "composition.check_paths=false."
        )
    plan.warnings += [f"{fault}. The machines that train must have it" for fault in missing]


def _check_as_verl_does(config: DictConfig, _: RunSettings, plan: Plan) -> None:
    config, uses_critic = deepcopy(config), need_critic(config)
    if _lacks_vllm_for_lora(config):
        plan.warnings.append(f"{_NO_VLLM}. Launch it where vLLM is. The LoRA rank was not checked")
        config.actor_rollout_ref.rollout.name = "sglang"  # This skips only the check that imports vLLM.
    if uses_critic and not Path(str(config.critic.model.path)).is_dir():
        plan.warnings.append("the critic is no folder on this machine, so verl's checks of it were not made")
        uses_critic = False
    try:
        with redirect_stdout(io.StringIO()):  # verl would announce that all checks have passed.
            validate_config(config, need_reference_policy(config), uses_critic)
    except Exception as error:  # verl raises assertions, and Hydra wraps them.
        raise CompositionError(f"verl refuses these settings: {error.__cause__ or error}") from error


def _check_data(config: DictConfig, settings: RunSettings, plan: Plan) -> None:
    """Read and prepare the files, try their scorers and measure their prompts. The trainer then finds the cache."""
    if not verl_config.has_our_dataset(config):
        return
    train, validation = (_if_here(config.data, key, plan) for key in ("train_files", "val_files"))
    with starting_up():
        found = RunData(config, settings, plan, train, validation, config.data.get("train_max_samples", -1))
        template = _chat_template(config, settings, plan)
        found.checked_prompts(template, template.passes_filter if template else None)


def _lacks_vllm_for_lora(config: DictConfig) -> bool:
    """verl's own check of a LoRA run imports vLLM."""
    model = config.actor_rollout_ref.model
    lora = model.get("lora") or {}
    has_adapter = (lora.get("rank", 0) > 0 or model.get("lora_rank", 0) > 0) and not lora.get("merge")
    return (
        has_adapter and OmegaConf.select(config, "actor_rollout_ref.rollout.name") == "vllm" and not find_spec("vllm")
    )


def _if_here(data: DictConfig, key: str, plan: Plan) -> list[str] | None:
    if all(map(paths_of, names := file_names(data, key))):
        return names
    plan.warnings.append(f"data.{key} is not all on this machine, so the plan leaves it out")
    return None


def _chat_template(config: DictConfig, settings: RunSettings, plan: Plan) -> ChatTemplate | None:
    """Load the tokenizer as the trainer will, if that needs no download."""
    local, tools = deepcopy(config), _tool_schemas(config)
    model = local.actor_rollout_ref.model
    folders = {key: local_folder(str(model[key] or model.path)) for key in ("tokenizer_path", "hf_config_path")}
    try:
        if not all(folders.values()):
            raise FileNotFoundError("it is not on this machine")
        # With `use_shm`, verl would copy the weights.
        model.update(folders, path=folders["hf_config_path"], use_shm=False)
        loaded = omega_conf_to_dataclass(model)
    except Exception as error:  # The model's own code may need a package or a device that only the workers have.
        plan.warnings.append(
            f"the tokenizer of {config.actor_rollout_ref.model.path} was not loaded ({error!s:.200}), so lengths are "
            "checked only when the trainer starts, and the prompt is shown without its chat template"
        )
        return None
    return ChatTemplate(local, settings.training.max_redrawn, loaded.tokenizer, loaded.processor, tools)


def _tool_schemas(config: DictConfig) -> list[Any] | None:
    """The schemas that the tool config spells out. Making the tools themselves could start Ray."""
    if not (name := config.data.get("tool_config_path")):
        return None
    try:
        tools = OmegaConf.load(resolve_config_path(name)).tools
        schemas = [OmegaConf.to_container(tool.tool_schema) for tool in tools if tool.get("tool_schema")]
    except FileNotFoundError:  # `_check_paths` has decided whether that matters.
        return None
    except Exception as error:
        raise CompositionError(f"The tool config {name} must be YAML with a list `tools`: {error}") from error
    return schemas or None
