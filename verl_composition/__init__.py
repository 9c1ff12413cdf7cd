"""Composition-RL for verl: chain verifiable problems into harder ones that can still be checked.

verl imports this package in every one of its processes, so each public name is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verl_composition.analysis.bank import Bank
    from verl_composition.chains.relations import Relation
    from verl_composition.chains.render import PromptStyle
    from verl_composition.chains.types import Chain, Head, Link, PassRate, Seed, Site, Span, Variable, Variant
    from verl_composition.curriculum.curriculum import Curriculum
    from verl_composition.curriculum.outcome import GroupOutcome
    from verl_composition.curriculum.policies.base import SelectionPolicy
    from verl_composition.errors import CompositionError
    from verl_composition.reward import compute_score
    from verl_composition.reward.grade import Grade
    from verl_composition.reward.grader import Grader

__version__ = "0.3.0"
__all__ = [
    "Bank", "Chain", "CompositionError", "Curriculum", "Grade", "Grader", "GroupOutcome", "Head", "Link", "PassRate",
    "PromptStyle", "Relation", "Seed", "SelectionPolicy", "Site", "Span", "Variable", "Variant", "compute_score",
]  # fmt: skip

_HOMES = {
    **dict.fromkeys(
        ("Chain", "Head", "Link", "PassRate", "Seed", "Site", "Span", "Variable", "Variant"), "chains.types"
    ),
    "Bank": "analysis.bank",
    "CompositionError": "errors",
    "Curriculum": "curriculum.curriculum",
    "Grade": "reward.grade",
    "Grader": "reward.grader",
    "GroupOutcome": "curriculum.outcome",
    "PromptStyle": "chains.render",
    "Relation": "chains.relations",
    "SelectionPolicy": "curriculum.policies.base",
    "compute_score": "reward",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value
