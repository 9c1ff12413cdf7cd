"""Wraps a user's custom reward function, so that we can grade a chain's earlier problems and unfinished thinking."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from omegaconf import DictConfig, OmegaConf
from verl.utils.import_utils import load_extern_object

from verl_composition.plugin.install import PLUGIN
from verl_composition.reward.grade import CorrectnessRule
from verl_composition.reward.grader import Grader, Scorer, as_result

_WRAPPER_PATH = f"{PLUGIN}.reward.custom"
_WRAPPED = "composition_wraps"
"""The key of `reward_kwargs` that tells a reward worker which function is wrapped, and how."""
_THREADS = ThreadPoolExecutor(max_workers=1024)
"""Each waits for one call of an async function, of which verl runs many at once. They start only when needed."""

load = cache(load_extern_object)


def is_custom(hook: DictConfig) -> bool:
    """Whether `reward.custom_reward_function` names a function that is not one of ours."""
    return bool(hook.path) and not hook.path.replace("/", ".").startswith("pkg:..verl_composition.")


def calls_function_plainly(manager: DictConfig) -> bool:
    """Whether this reward manager is known to call the function with one response, and by keyword."""
    return manager.source == "register" and manager.name in ("naive", "dapo", "remote", "gdpo")


def note_on_parts(config: DictConfig) -> str:
    """Tell the user who grades a chain's earlier problems, unless our own reward does."""
    hook, manager = config.reward.custom_reward_function, config.reward.reward_manager
    if not hook.path:
        return "reward.custom_reward_function.path is null, so only final answers are graded, and as verl alone would"
    if not is_custom(hook):
        return ""
    if not calls_function_plainly(manager):
        return f"the reward manager {manager.name} decides how {hook.name} is called, so only final answers are graded"
    return f"{hook.name} from {hook.path} grades final answers; we grade earlier problems and unfinished thinking"


def wrap_to_grade_parts(config: DictConfig, rule: CorrectnessRule) -> None:
    """Make earlier problems and unfinished thinking count in a custom function's score."""
    hook = config.reward.custom_reward_function
    if is_custom(hook) and calls_function_plainly(config.reward.reward_manager):
        _wrap(hook, rule, keep_scores=False)


def wrap_to_report_parts(config: DictConfig, rule: CorrectnessRule) -> None:
    """Add `parts`, which the curriculum learns from, to a custom function's result. No score changes."""
    hook = config.reward.custom_reward_function
    if is_custom(hook) and calls_function_plainly(config.reward.reward_manager):
        _wrap(hook, rule, keep_scores=True)


def _wrap(hook: DictConfig, rule: CorrectnessRule, keep_scores: bool) -> None:
    """Point the config at this module. That must happen before verl starts its reward workers."""
    wrapped = {"path": hook.path, "name": hook.name, "rule": [rule.metric, rule.above], "keep_scores": keep_scores}
    OmegaConf.update(hook, f"reward_kwargs.{_WRAPPED}", wrapped, force_add=True)
    is_async = inspect.iscoroutinefunction(load(hook.path, hook.name))
    hook.path, hook.name = _WRAPPER_PATH, "compute_score_async" if is_async else "compute_score"


def compute_score(**kwargs: Any) -> dict[str, Any]:
    wrapped = kwargs.pop(_WRAPPED)
    return _score(load(wrapped["path"], wrapped["name"]), wrapped, kwargs)


async def compute_score_async(**kwargs: Any) -> dict[str, Any]:
    """The user's function runs in verl's event loop, as it would unwrapped. Our grading may block, so it does not."""
    wrapped, loop = kwargs.pop(_WRAPPED), asyncio.get_running_loop()

    def call_in_loop(**row: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(load(wrapped["path"], wrapped["name"])(**row), loop).result()

    return await loop.run_in_executor(_THREADS, _score, call_in_loop, wrapped, kwargs)


def _score(function: Scorer, wrapped: Any, row: dict[str, Any]) -> dict[str, Any]:
    rule = CorrectnessRule(*wrapped["rule"])
    if not wrapped["keep_scores"]:
        return Grader(function, rule=rule).compute_score(**row)
    returned = function(**row)
    parts = Grader(lambda **_: returned, rule=rule).compute_score(**row)["parts"]
    return {"parts": parts, **(returned if isinstance(returned, dict) else as_result(returned))}
