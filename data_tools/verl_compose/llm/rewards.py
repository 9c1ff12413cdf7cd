"""Turns the `--reward` flag into a Grader, and tries it on the rows before anything is generated."""

import asyncio
import inspect
import logging
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from verl_composition.chains.rows import Row
from verl_composition.errors import CompositionError
from verl_composition.reward.grader import BUILT_IN_REWARDS, Grader, Scorer
from verl_composition.reward.trial import ROWS_TRIED, try_scorer
from verl_composition.reward.trial_rows import TrialRow


def load_grader(reward: str) -> Grader:
    """`reward` is `auto`, `boxed`, or a user's function as FILE[:NAME] or pkg://MODULE[:NAME]."""
    if reward in BUILT_IN_REWARDS:
        return Grader(reward)
    function = _load_function(reward)

    def score(**row: Any) -> Any:
        try:
            result = function(**row)
            return asyncio.run(result) if inspect.iscoroutine(result) else result
        except Exception as error:
            raise CompositionError(f"--reward {reward} raised {error!r} on a row of {row['data_source']}.") from error

    return Grader(score)


def check_grader(grader: Grader, rows: Iterable[Row]) -> Grader:
    """The grader with the scale of each data_source, found by the same trial as in training.

    Raises if a source cannot be scored, and warns if its scorer does not accept the rows' own answers.
    """
    by_source: dict[Any, list[Row]] = defaultdict(list)
    for row in rows:
        if len(tried := by_source[row.get("data_source")]) < ROWS_TRIED:
            grader.grade("", row)
            tried.append(row)
    log, scales = logging.getLogger(__name__), {}
    for source, tried in by_source.items() if grader.reward != "boxed" else ():
        try:
            report = try_scorer(grader, [TrialRow.of(row) for row in tried])
        except CompositionError as error:
            log.warning("%s: %s", source, error)
            continue
        scales[source] = report.rule.scale
        if report.rule.is_guess:
            advice = "so a reply counts as right if its acc (or else its score) is over 0.5. Return `acc` to decide it"
            log.warning("%s: %s; %s. Its scale is not known, %s.", source, report.scorer, report.summary, advice)
        elif report.scorer != "the built-in reward":
            log.info("%s: %s", source, report)
    return replace(grader, scales=scales)


def _load_function(reward: str) -> Scorer:
    """Find the function as verl would."""
    location, _, name = reward.rpartition(":")
    if not (location and name.isidentifier()):
        location, name = reward, "compute_score"
    try:
        if location.startswith("pkg://"):
            return pkgutil.resolve_name(f"{location.removeprefix('pkg://').replace('/', '.')}:{name}")
        spec = spec_from_file_location("users_reward", Path(location.removeprefix("file://")).expanduser())
        if not (spec and spec.loader):
            raise ValueError(f"it is not a Python file, nor {' or '.join(BUILT_IN_REWARDS)}")
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, name)
    except Exception as error:
        raise CompositionError(f"--reward {reward} cannot be loaded: {error}") from error
