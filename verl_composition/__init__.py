"""Composition-RL for verl: chain verifiable problems into harder ones that can still be checked.

verl imports this package in every one of its processes, so each public name is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verl_composition.banks.bank import Bank
    from verl_composition.chains.nouns import Chain, Head, Seed, Site
    from verl_composition.curriculum import Curriculum
    from verl_composition.errors import CompositionError
    from verl_composition.reward import compute_score

__version__ = "0.1.0"
__all__ = ["Bank", "Chain", "CompositionError", "Curriculum", "Head", "Seed", "Site", "compute_score"]

_HOMES = {
    "Bank": "banks.bank",
    "Chain": "chains.nouns",
    "CompositionError": "errors",
    "Curriculum": "curriculum",
    "Head": "chains.nouns",
    "Seed": "chains.nouns",
    "Site": "chains.nouns",
    "compute_score": "reward",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value
