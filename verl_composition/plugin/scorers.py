"""Looks at a run's rows before training starts: tries each source's scorer, and finds out what it must grade."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from omegaconf import DictConfig

from verl_composition.chains.record import record_of
from verl_composition.errors import CompositionError
from verl_composition.plugin.reward import auto, custom
from verl_composition.plugin.settings import TrainingSettings
from verl_composition.reward.grade import CorrectnessRule
from verl_composition.reward.grader import Grader
from verl_composition.reward.routing import built_in_scale
from verl_composition.reward.scale import UNKNOWN, Scale
from verl_composition.reward.trial import ROWS_TRIED, TrialResult, not_tried, try_scorer
from verl_composition.reward.trial_rows import TrialRow
from verl_composition.sampling.lengths import PROBES
from verl_composition.sampling.source_rows import JoinedRows

_HOW_TO_SKIP = "If the run is sound all the same, set composition.check_scorers=false."
_SKIPPED = "composition.check_scorers is false"


def try_scorers(config: DictConfig, settings: TrainingSettings, use: str, table: JoinedRows) -> dict[str, TrialResult]:
    """For each source, its scorer and what counts as correct. Raises if a scorer would not pay a right answer."""
    results = {}
    for source, rows in table.samples(ROWS_TRIED).items():
        try:
            if rows:
                results[source] = try_source(config, settings, [{"data_source": source, **row} for row in rows])
        except CompositionError as error:
            raise CompositionError(f"{use} {source}: {error} {_HOW_TO_SKIP}") from error
    return results


def grades_parts(table: JoinedRows) -> bool:
    """Whether some file was built so that the earlier problems of its chains count in the score."""
    rows = (row for file in table.files for rows in JoinedRows([file]).samples(PROBES).values() for row in rows)
    records = filter(None, (record_of(row.get("extra_info")) for row in rows))
    return any(record.label == "all" or record.partial_credit for record in records)


def try_source(config: DictConfig, settings: TrainingSettings, rows: Sequence[Mapping[str, Any]]) -> TrialResult:
    """Try the scorer of one source on some of its rows, where that is possible."""
    reward, rule = config.reward, settings.rule
    hook, manager = reward.custom_reward_function, reward.reward_manager
    name, is_custom = f"{hook.name} from {hook.path}", custom.is_custom(hook)
    if reward.reward_model.enable:
        name, reason = "a reward model", "it is not loaded yet"
    elif not custom.calls_function_plainly(manager):
        name, reason = f"the reward manager {manager.name}", "it decides how scorers are called"
    elif not hook.path:
        name, reason = "verl's scorer", "reward.custom_reward_function.path is null"
    elif is_custom and not settings.check_scorers:
        reason = _SKIPPED
    elif is_custom and any(row.get("agent_name") not in (None, "single_turn_agent") for row in rows):
        reason = "it may read what an agent's tools return"
    else:
        grader, tried = _grader(hook, name, rule), [TrialRow.of(row, config.data.prompt_key) for row in rows]
        return try_scorer(grader, tried, name) if settings.check_scorers else not_tried(grader, tried, name, _SKIPPED)
    return TrialResult(name, f"not tried, because {reason}", rule.on(untried_scale(config, rows[0]["data_source"])))


def reads_only_the_gold(config: DictConfig) -> bool:
    """Whether a row's label is only its `ground_truth`. Give the config as it was before a function was wrapped."""
    reward = config.reward
    is_stock = not reward.reward_model.enable and custom.calls_function_plainly(reward.reward_manager)
    return is_stock and not custom.is_custom(reward.custom_reward_function)


def untried_scale(config: DictConfig, source: str) -> Scale:
    """What the config alone says about the scale of a source's scorer."""
    return built_in_scale(source) if reads_only_the_gold(config) else UNKNOWN


def _grader(hook: DictConfig, name: str, rule: CorrectnessRule) -> Grader:
    if not custom.is_custom(hook):
        return replace(auto.GRADER if hook.path.endswith("auto") else Grader("boxed"), rule=rule)
    try:
        function = custom.load(hook.path, hook.name)
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        raise CompositionError(f"Cannot load {name}: {error.__cause__ or error}.") from error
    return Grader(partial(function, **hook.get("reward_kwargs", {})), rule=rule)
