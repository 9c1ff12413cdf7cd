"""Turns the `--reward` flag into a Grader, and tries it on the rows before anything is generated."""

import asyncio
import inspect
import logging
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from verl_composition.chains.rows import Row
from verl_composition.errors import CompositionError
from verl_composition.reward.grader import BUILT_IN_REWARDS, Grader, Scorer
from verl_composition.reward.trial import ROWS_TRIED, TrialRow, try_scorer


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


def check_grader(grader: Grader, rows: Iterable[Row]) -> None:
    """Raise if a data_source cannot be scored, and warn if its scorer does not accept the rows' own answers."""
    by_source: dict[Any, list[Row]] = defaultdict(list)
    for row in rows:
        if len(tried := by_source[row.get("data_source")]) < ROWS_TRIED:
            grader.grade("", row)
            tried.append(row)
    if grader.reward != "auto":
        return
    for source, tried in by_source.items():
        trial_rows = [TrialRow.of(row) for row in tried]
        try:
            report = try_scorer(grader, trial_rows)
        except CompositionError as error:
            logging.getLogger(__name__).warning("%s: %s", source, error)
        else:
            if report.scorer != "our reward":
                logging.getLogger(__name__).info("%s: %s", source, report)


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
