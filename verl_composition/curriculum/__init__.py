"""Decides which chain comes next, from the outcomes of earlier groups. It imports no trainer.

Every `import verl` reads the settings' defaults, so the rest is loaded on first use.
"""

from typing import TYPE_CHECKING, Any

from verl_composition.curriculum.settings import CurriculumSettings

if TYPE_CHECKING:
    from verl_composition.curriculum.curriculum import Curriculum

__all__ = ["Curriculum", "CurriculumSettings"]


def __getattr__(name: str) -> Any:
    if name != "Curriculum":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from verl_composition.curriculum.curriculum import Curriculum

    return Curriculum
