"""Whether this install can train. Imports only the standard library until asked, so it works in a broken one."""

import re
import sys
from importlib import import_module

from verl_composition import __version__
from verl_composition.errors import CompositionError

PLUGIN = "pkg://verl_composition.plugin"
SUPPORTED_VERL = "0.9.1"
_REMEDY = "In verl-composition's checkout, run `pip install '.[train]'` with verl's interpreter, on every node."


def broken(cause: object) -> CompositionError:
    verl = getattr(sys.modules.get("verl"), "__version__", SUPPORTED_VERL)
    other = "" if _is_supported(verl) else f" It needs verl {SUPPORTED_VERL}, and this is verl {verl}."
    return CompositionError(f"verl-composition cannot load under {sys.executable}: {cause}.{other} {_REMEDY}")


def check_verl_version() -> None:
    version = import_module("verl").__version__
    if not _is_supported(version):
        raise CompositionError(
            f"verl-composition {__version__} supports verl {SUPPORTED_VERL}, and this is verl {version}. Its sampler "
            f"relies on details of that release's trainer. Run `pip install verl=={SUPPORTED_VERL}`, or try this one "
            "at your own risk with ++composition.check_verl_version=false."
        )


def check_nodes(package: str = "verl_composition", version: str = __version__) -> None:
    """verl builds the dataset class and the reward on any node of the Ray cluster, so each needs this release."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # Defined here so that it travels as code, and runs where this module cannot be imported.
    def installed() -> str:
        import importlib

        try:
            return f"has version {importlib.import_module(package).__version__}"
        except ImportError:
            return "does not have it"

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    task = ray.remote(installed)
    answers = ray.get(
        [
            task.options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)).remote()
            for node in nodes
        ]
    )
    faults = [
        f"{node['NodeManagerHostname']} {answer}"
        for node, answer in zip(nodes, answers, strict=True)
        if answer != f"has version {version}"
    ]
    if faults:
        raise CompositionError(f"Every node needs verl-composition {version}, but {', '.join(faults)}. {_REMEDY}")


def _is_supported(version: str) -> bool:
    return re.fullmatch(re.escape(SUPPORTED_VERL) + r"(\.post\d+)?(\+.+)?", version) is not None
