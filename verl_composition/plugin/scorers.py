"""Looks at a run's rows before training starts: tries each source's scorer, and finds out what it must grade."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from omegaconf import DictConfig

from verl_composition.chains.record import record_of
from verl_composition.errors import CompositionError
from verl_composition.plugin.reward import auto, custom
from verl_composition.plugin.settings import TrainingSettings
from verl_composition.reward.grade import CorrectnessRule
from verl_composition.reward.grader import Grader
from verl_composition.reward.trial import ROWS_TRIED, TrialRow, try_scorer
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.lengths import PROBES
from verl_composition.sampling.source_rows import JoinedRows

_HOW_TO_SKIP = "If the run is sound all the same, set composition.check_scorers=false."


def try_scorers(config: DictConfig, settings: TrainingSettings, use: str, table: JoinedRows) -> None:
    """Say which scorer grades each source, and raise if it would not pay a right answer."""
    if not settings.check_scorers:
        return
    sources = {
        f"{use} {source}": [{"data_source": source, **row} for row in rows]
        for source, rows in table.samples(ROWS_TRIED).items()
        if rows
    }
    if lines := check_scorers(config, sources, CorrectnessRule(settings.correct_metric, settings.correct_above)):
        say("\n  ".join(["Scorers:", *lines]))


def grades_parts(table: JoinedRows) -> bool:
    """Whether some file was built so that the earlier problems of its chains count in the score."""
    rows = (row for file in table.files for rows in JoinedRows([file]).samples(PROBES).values() for row in rows)
    records = filter(None, (record_of(row.get("extra_info")) for row in rows))
    return any(record.label == "all" or record.partial_credit for record in records)


def check_scorers(
    config: DictConfig, sources: Mapping[str, Sequence[Mapping[str, Any]]], rule: CorrectnessRule
) -> list[str]:
    """A line of report for each source, given some of its rows. Raises if a source's golds would not be paid."""
    if reason := _reason_not_to_try(config.reward):
        return [f"{label}: {reason}" for label in sources]
    hook = config.reward.custom_reward_function
    name = f"{hook.name} from {hook.path}"
    grader = _grader(hook, name, rule)
    lines = []
    for label, rows in sources.items():
        if custom.is_custom(hook) and any(row.get("agent_name") not in (None, "single_turn_agent") for row in rows):
            lines.append(f"{label}: {name}; not tried, because it may read what an agent's tools return")
            continue
        try:
            result = try_scorer(grader, [TrialRow.of(row, config.data.prompt_key) for row in rows], name)
        except CompositionError as error:
            raise CompositionError(f"{label}: {error} {_HOW_TO_SKIP}") from error
        lines.append(f"{label}: {result}")
    return lines


def _reason_not_to_try(reward: DictConfig) -> str:
    if reward.reward_model.enable:
        return "a reward model; not tried, because it is not loaded yet"
    if not custom.calls_function_plainly(reward.reward_manager):
        return f"the reward manager {reward.reward_manager.name}; not tried, because it decides how scorers are called"
    if not reward.custom_reward_function.path:
        return "verl's scorer; not tried, because reward.custom_reward_function.path is null"
    return ""


def _grader(hook: DictConfig, name: str, rule: CorrectnessRule) -> Grader:
    if not custom.is_custom(hook):
        return auto.GRADER if hook.path.endswith("auto") else Grader("boxed")
    try:
        function = custom.load(hook.path, hook.name)
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        raise CompositionError(f"Cannot load {name}: {error.__cause__ or error}. {_HOW_TO_SKIP}") from error
    return Grader(partial(function, **hook.get("reward_kwargs", {})), rule=rule)
