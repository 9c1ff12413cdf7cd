"""Where the project meets verl. verl loads both public names from `pkg://verl_composition.plugin`.

Every `import verl` imports this package, so the names are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verl_composition.plugin.dataset import CompositionDataset
    from verl_composition.plugin.sampler import CompositionSampler

__all__ = ["CompositionDataset", "CompositionSampler"]
_HOMES = {"CompositionDataset": "dataset", "CompositionSampler": "sampler"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ImportError as error:
        from verl_composition.plugin.install import broken

        raise broken(error) from error
