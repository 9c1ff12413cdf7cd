"""The `composition.*` keys: the Curriculum's, those of dynamic sampling, and those that only verl has."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.validation import number, require_known
from verl_composition.sampling.settings import StepSettings


@dataclass(frozen=True)
class TrainingSettings(StepSettings):
    reward: Literal["auto", "boxed"] = "auto"
    token_budget: float | None = number(None, 1)
    group_log: bool = True
    always_compose: tuple[str, ...] = ()
    never_compose: tuple[str, ...] = ()
    exclude_validation: bool = False
    check_paths: bool = True
    check_scorers: bool = True
    check_verl_version: bool = True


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
