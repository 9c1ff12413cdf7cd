"""Stands in for a user's own reward function, where the earlier problems or open thinking must be graded beside it."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from omegaconf import DictConfig, OmegaConf
from verl.utils.import_utils import load_extern_object

from verl_composition.plugin.install import PLUGIN
from verl_composition.reward.routing import score_with_own
from verl_composition.reward.theirs import Correctness

_KEY = "composition_wraps"
# Each waits for an async function, of which verl may run thousands at once. They start only when needed.
_WAITERS = ThreadPoolExecutor(max_workers=1024)

load = cache(load_extern_object)


def is_users(hook: DictConfig) -> bool:
    return bool(hook.path) and not hook.path.replace("/", ".").startswith("pkg:..verl_composition.")


def wrap(config: DictConfig, correct_metric: str, correct_above: float) -> str:
    """Put this module in the place of a user's own function, before verl makes its reward workers. Returns a note."""
    hook = config.reward.custom_reward_function
    if not hook.path:
        return "reward.custom_reward_function.path is null, so only final answers are graded, and as verl alone would"
    if not is_users(hook):
        return ""
    note = f"{hook.name} from {hook.path} grades final answers; we grade earlier problems and unfinished thinking"
    wraps = [hook.path, hook.name, correct_metric, correct_above]
    OmegaConf.update(hook, f"reward_kwargs.{_KEY}", wraps, force_add=True)
    waits = inspect.iscoroutinefunction(load(hook.path, hook.name))
    hook.path, hook.name = f"{PLUGIN}.reward.own", "compute_score_async" if waits else "compute_score"
    return note


def compute_score(**kwargs: Any) -> dict[str, Any]:
    path, name, *correct = kwargs.pop(_KEY)
    return score_with_own(load(path, name), Correctness(*correct), **kwargs)


async def compute_score_async(**kwargs: Any) -> dict[str, Any]:
    """Their function runs in verl's event loop, as it would have. Our grading may block, so it does not."""
    path, name, *correct = kwargs.pop(_KEY)
    loop = asyncio.get_running_loop()

    def theirs(**row: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(load(path, name)(**row), loop).result()

    return await loop.run_in_executor(_WAITERS, partial(score_with_own, theirs, Correctness(*correct), **kwargs))
