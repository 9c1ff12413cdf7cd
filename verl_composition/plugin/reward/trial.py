"""Checks each source's scorer while the run is still one process."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from omegaconf import DictConfig
from verl.utils.reward_score import default_compute_score

from verl_composition.errors import CompositionError
from verl_composition.plugin.reward import own
from verl_composition.reward.theirs import Correctness
from verl_composition.reward.trial import ScorerTrial, TrialRow

_WAY_PAST = "If the run is sound all the same, set composition.check_scorers=false."


def check_scorers(
    config: DictConfig, sources: Mapping[str, Sequence[Mapping[str, Any]]], correct_metric: str, correct_above: float
) -> list[str]:
    """A line for each source, given some of its rows as verl reads them. Raises if one would not be paid."""
    sources = {label: rows for label, rows in sources.items() if rows}
    if reason := _why_untried(config.reward):
        return [f"{label}: {reason}" for label in sources]
    trial = _trial(config.reward.custom_reward_function, Correctness(correct_metric, correct_above))
    lines = []
    for label, rows in sources.items():
        try:
            if trial.own and any(row.get("agent_name") not in (None, "single_turn_agent") for row in rows):
                lines.append(f"{label}: {trial.own_name}; not tried, because it may read what an agent's tools return")
            else:
                lines.append(f"{label}: {trial.report([_row(row, config.data) for row in rows])}")
        except CompositionError as error:
            raise CompositionError(f"{label}: {error} {_WAY_PAST}") from error
    return lines


def _why_untried(reward: DictConfig) -> str:
    hook, manager = reward.custom_reward_function, reward.reward_manager
    if reward.reward_model.enable:
        return "a reward model; not tried, because it is not loaded yet"
    if manager.source != "register" or manager.name not in own.PLAIN_MANAGERS:
        return f"the reward manager {manager.name}; not tried, because it decides how scorers are called"
    return "" if hook.path else "verl's scorer; not tried, because reward.custom_reward_function.path is null"


def _trial(hook: DictConfig, correctness: Correctness) -> ScorerTrial:
    if not own.is_users(hook):
        return ScorerTrial(default_compute_score if hook.path.endswith("auto") else None)
    name = f"{hook.name} from {hook.path}"
    try:
        function = own.load(hook.path, hook.name)
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        raise CompositionError(f"Cannot load {name}: {error.__cause__ or error}. {_WAY_PAST}") from error
    return ScorerTrial(None, partial(function, **hook.get("reward_kwargs", {})), name, correctness)


def _row(row: Mapping[str, Any], data: DictConfig) -> TrialRow:
    # verl's reward managers read this column, whatever data.reward_fn_key says.
    source, gold = row.get("data_source"), (row.get("reward_model") or {}).get("ground_truth")
    return TrialRow.of(source, row[data.prompt_key], gold, row.get("extra_info"))
