"""Grades a reply as training would, for `probe` and `eval` alike."""

import asyncio
import inspect
import logging
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from verl_compose.llm.request import Reply
from verl_composition.chains.rows import Row
from verl_composition.errors import CompositionError
from verl_composition.reward.context import sound_record, with_context
from verl_composition.reward.routing import CODE_SOURCES, bound_to_row, format_read_by_verl, score_row
from verl_composition.reward.score import Grading, score_with_parts
from verl_composition.reward.theirs import Correctness, Scorer, as_number, with_their_verdict
from verl_composition.reward.trial import ScorerTrial, TrialRow

BUILT_IN_REWARDS = ("auto", "boxed")
_ROWS_TRIED = 16
_OTHER_WAYS = "Give --reward FILE[:NAME] for a function of your own, or --reward boxed for our reward."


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
        self._own = None if reward in BUILT_IN_REWARDS else _load(reward)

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
                report = ScorerTrial(_verl_scorer).report(tried)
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
        extra_info = with_context(row.get("extra_info"), row["prompt"], thinking_open)
        result = self._score(row.get("data_source"), response, _gold(row), extra_info)
        right, ended = Correctness().of(result), not reply.cut_off
        last_right = orjson.loads(result["parts"])[-1][0] if result["parts"] and _asks_all(extra_info) else right
        answered = ended and not result["no_answer"]
        return GradedReply(
            reply,
            right=right and ended,
            last_right=bool(last_right) and ended,
            answered=answered,
            vote=result["pred"] if answered else "",
            timed_out=bool(result["timeout"]) and ended,
            link_acc=result["link_acc"] if result["links"] else None,
        )

    def _score(self, source: Any, response: str, gold: Any, extra_info: dict[str, Any]) -> dict[str, Any]:
        if self._own is None:
            given = (source, response, gold, extra_info)
            return score_row(_verl_scorer, *given) if self.reward == "auto" else score_with_parts(*given)
        grading, own = Grading(response, extra_info), bound_to_row(self._own, source, gold, extra_info)
        try:
            theirs, final = with_their_verdict(grading, lambda text: _awaited(own(text)), Correctness())
        except Exception as error:
            raise CompositionError(f"--reward {self.reward} raised {error!r} on a row of {source}.") from error
        if as_number(theirs.get("score")) is None:
            raise CompositionError(
                f"--reward {self.reward} gave the score {theirs.get('score')!r} to a row of {source}."
            )
        ours = grading.result_with_texts(final)
        return ours | {"acc": float(Correctness().of(theirs)), "pred": str(theirs.get("pred") or ours["pred"])}


def template_opens_thinking(replies: Iterable[Reply | None]) -> bool:
    """It does if most finished replies close a thinking that they never opened. One stray tag proves nothing."""
    finished = [reply.began_thinking for reply in replies if reply and not (reply.cut_off or reply.failure)]
    return 2 * sum(finished) >= len(finished) > 0


def _gold(row: Row) -> Any:
    return row["reward_model"]["ground_truth"]


def _asks_all(extra_info: Any) -> bool:
    record = sound_record(extra_info)
    return record is not None and record.label == "all"


def _verl_scorer(data_source: str, **row: Any) -> Any:
    """verl's own scorer, unless it would run what a model wrote."""
    if data_source in CODE_SOURCES:
        raise CompositionError(
            f"verl scores `{data_source}` by running the response, which verl-compose never does. "
            "Leave these rows out, or give --reward FILE[:NAME] for a function of your own."
        )
    # Its scorer for NuminaMath passes answers to `eval`.
    if not format_read_by_verl(data_source) or data_source.startswith("numina_"):
        raise NotImplementedError
    if find_spec("verl") is None:
        raise CompositionError(f"Training scores `{data_source}` with verl, which is not installed. {_OTHER_WAYS}")
    try:
        return pkgutil.resolve_name("verl.utils.reward_score:default_compute_score")(data_source, **row)
    except Exception as error:
        raise CompositionError(f"verl's scorer for `{data_source}` raised {error!r}. {_OTHER_WAYS}") from error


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


def _awaited(result: Any) -> Any:
    return asyncio.run(result) if inspect.iscoroutine(result) else result
