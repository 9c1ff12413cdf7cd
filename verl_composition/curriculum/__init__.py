"""Which Chain comes next, given the outcomes of earlier groups. Plain Python and numpy: no trainer is imported.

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
