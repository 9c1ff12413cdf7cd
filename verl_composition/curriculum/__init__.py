"""Which Chain comes next, given the outcomes of earlier groups. Plain Python and numpy: no trainer is imported."""

from verl_composition.curriculum.curriculum import Curriculum
from verl_composition.curriculum.settings import CurriculumSettings

__all__ = ["Curriculum", "CurriculumSettings"]
