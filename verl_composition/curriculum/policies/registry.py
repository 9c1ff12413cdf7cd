"""Finds the class of the selection policy that the settings name."""

import inspect
import pkgutil

from verl_composition.curriculum.policies.adaptive.policy import AdaptivePolicy
from verl_composition.curriculum.policies.base import SelectionPolicy
from verl_composition.curriculum.policies.stages import StagesPolicy, StaticPolicy
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.errors import CompositionError

_BY_MODE: dict[str, type[SelectionPolicy]] = {
    "static": StaticPolicy,
    "stages": StagesPolicy,
    "adaptive": AdaptivePolicy,
}


def policy_class(settings: CurriculumSettings) -> type[SelectionPolicy]:
    """The user's own class if `policy` is set, and otherwise that of `mode`."""
    found, given = settings.policy, f"composition.policy={settings.policy_name}"
    if found is None:
        return _BY_MODE[settings.mode]
    if isinstance(found, str):
        try:
            found = pkgutil.resolve_name(found)
        except (ImportError, AttributeError, ValueError) as error:
            raise CompositionError(
                f"{given} cannot be imported ({error}). Write it as module:Class, with the module installed or on "
                "PYTHONPATH. For a built-in policy, set the mode instead."
            ) from error
    if not (isinstance(found, type) and issubclass(found, SelectionPolicy)):
        raise CompositionError(f"{given} must be a class that derives from verl_composition.SelectionPolicy.")
    if inspect.isabstract(found):
        raise CompositionError(f"{given} must define {', '.join(sorted(found.__abstractmethods__))}.")
    if found.__init__ is not SelectionPolicy.__init__:
        raise CompositionError(f"{given} must not define __init__. Set its attributes in a method `setup(self)`.")
    return found
