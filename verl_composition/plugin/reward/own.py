"""Stands in for a user's own reward function, to grade earlier problems and open thinking, or only to note answers."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from omegaconf import DictConfig, OmegaConf
from verl.utils.import_utils import load_extern_object

from verl_composition.plugin.install import PLUGIN
from verl_composition.reward.routing import score_with_own
from verl_composition.reward.score import Grading
from verl_composition.reward.theirs import Correctness, as_result, with_their_verdict

PLAIN_MANAGERS = ("naive", "dapo", "remote", "gdpo")
"""They call the function with one response, and by keyword."""
_KEY, _HERE = "composition_wraps", f"{PLUGIN}.reward.own"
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
    if hook.path == _HERE and hook.name.startswith("watched"):
        hook.path, hook.name = hook.reward_kwargs[_KEY][:2]
    if not is_users(hook):
        return ""
    note = f"{hook.name} from {hook.path} grades final answers; we grade earlier problems and unfinished thinking"
    _stand_in(hook, "compute_score", correct_metric, correct_above)
    return note


def watch(config: DictConfig, correct_metric: str, correct_above: float) -> None:
    """Have a user's own function return `parts` too, which the Curriculum learns from. No score changes."""
    hook, manager = config.reward.custom_reward_function, config.reward.reward_manager
    if is_users(hook) and manager.source == "register" and manager.name in PLAIN_MANAGERS:
        _stand_in(hook, "watched", correct_metric, correct_above)


def _stand_in(hook: DictConfig, name: str, *correct: Any) -> None:
    OmegaConf.update(hook, f"reward_kwargs.{_KEY}", [hook.path, hook.name, *correct], force_add=True)
    waits = inspect.iscoroutinefunction(load(hook.path, hook.name))
    hook.path, hook.name = _HERE, f"{name}_async" if waits else name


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


def watched(**kwargs: Any) -> dict[str, Any]:
    path, name, *correct = kwargs.pop(_KEY)
    return _with_parts(load(path, name)(**kwargs), Correctness(*correct), kwargs)


async def watched_async(**kwargs: Any) -> dict[str, Any]:
    path, name, *correct = kwargs.pop(_KEY)
    return await asyncio.to_thread(_with_parts, await load(path, name)(**kwargs), Correctness(*correct), kwargs)


def _with_parts(returned: Any, correctness: Correctness, row: dict[str, Any]) -> dict[str, Any]:
    grading = Grading(row["solution_str"] or "", row.get("extra_info"))
    _, final = with_their_verdict(grading, lambda _: returned, correctness)
    return {"parts": grading.parts(final), **(returned if isinstance(returned, dict) else as_result(returned))}
