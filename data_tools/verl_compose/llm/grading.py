"""Grades a reply as training would, for `probe` and `eval` alike."""

import logging
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple

from verl_compose.llm.request import Reply
from verl_composition.chains.rows import Row
from verl_composition.errors import CompositionError
from verl_composition.reward.grader import BUILT_IN_REWARDS, Grader, Scorer
from verl_composition.reward.trial import TrialRow, try_scorer

_ROWS_TRIED = 16


class GradedReply(NamedTuple):
    reply: Reply
    right: bool
    last_right: bool
    """The final answer, whatever became of the earlier problems."""
    answered: bool
    vote: str
    timed_out: bool
    link_acc: float | None


class ReplyGrader:
    def __init__(self, reward: str = "auto") -> None:
        """`reward` is the flag of that name."""
        self.reward = reward
        self._grader = Grader(reward if reward in BUILT_IN_REWARDS else _load(reward))

    def check(self, rows: Iterable[Row]) -> None:
        """Before anything is generated: raise if a source has no scorer, and warn if its golds are not paid."""
        sources: dict[Any, list[Row]] = defaultdict(list)
        for row in rows:
            if len(some := sources[row.get("data_source")]) < _ROWS_TRIED:
                some.append(row)
        for source, some in sources.items():
            for row in some:
                self.grade(Reply(), row)
            if self.reward != "auto":
                continue
            tried = [TrialRow.of(source, row["prompt"], _gold(row), row.get("extra_info")) for row in some]
            try:
                report = try_scorer(self._grader, tried)
            except CompositionError as error:
                logging.getLogger(__name__).warning("%s: %s", source, error)
            else:
                if not report.startswith("our reward;"):
                    logging.getLogger(__name__).info("%s: %s", source, report)

    def grade(self, reply: Reply, row: Row, thinking_open: bool = False) -> GradedReply:
        response = reply.text
        # The thinking is put back as training sees it, since intermediate values are often found there.
        if reply.reasoning or reply.began_thinking:
            response = "<think>" * (not thinking_open) + reply.reasoning + (response and f"</think>{response}")
        try:
            grade = self._grader.grade(response, row, thinking_open=thinking_open, cut_off=reply.cut_off)
        except CompositionError:
            raise
        except Exception as error:
            source = row.get("data_source")
            raise CompositionError(f"--reward {self.reward} raised {error!r} on a row of {source}.") from error
        ended = not reply.cut_off
        return GradedReply(
            reply,
            right=grade.correct,
            last_right=bool(grade.parts[-1].right) and ended if grade.parts else grade.correct,
            answered=grade.answered and ended,
            vote=(grade.vote or "") if grade.answered and ended else "",
            timed_out=grade.timed_out and ended,
            link_acc=grade.link_acc,
        )


def template_opens_thinking(replies: Iterable[Reply | None]) -> bool:
    """It does if most finished replies close a thinking that they never opened. One stray tag proves nothing."""
    finished = [reply.began_thinking for reply in replies if reply and not (reply.cut_off or reply.failure)]
    return 2 * sum(finished) >= len(finished) > 0


def _gold(row: Row) -> Any:
    return row["reward_model"]["ground_truth"]


def _load(reward: str) -> Scorer:
    """The function in FILE[:NAME] or pkg://MODULE[:NAME], as verl finds it."""
    place, _, name = reward.rpartition(":")
    if not (place and name.isidentifier()):
        place, name = reward, "compute_score"
    try:
        if place.startswith("pkg://"):
            return pkgutil.resolve_name(f"{place.removeprefix('pkg://').replace('/', '.')}:{name}")
        spec = spec_from_file_location("users_reward", Path(place.removeprefix("file://")).expanduser())
        if not (spec and spec.loader):
            raise ValueError(f"it is no Python file, nor {' or '.join(BUILT_IN_REWARDS)}")
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, name)
    except Exception as error:
        raise CompositionError(f"--reward {reward} cannot be loaded: {error}") from error
