"""A table of every group of a run, one parquet file a step. docs/monitoring.md describes its columns."""

import re
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from verl_composition.chains.record import record_of
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath, parquet_writer
from verl_composition.formats import Format
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.outcomes import GroupOutcome, Rollout
from verl_composition.sampling.prompts import SOURCE_KEY

GROUPS_FOLDER = "groups"
_FILE = re.compile(r"step_(\d+)\.parquet")
_COMMONEST, _ANSWER_CHARS = 3, 200

_ANSWERS = pa.list_(pa.struct([("answer", pa.string()), ("count", pa.int32())]))
GROUP_SCHEMA = pa.schema(
    [
        *((name, pa.int32()) for name in ("version", "step")),
        *((name, pa.string()) for name in ("source", "outcome")),
        ("trained", pa.bool_()),
        *((name, pa.int32()) for name in ("depth", "correct", "total", "cut_off", "timeouts", "lucky")),
        ("tokens", pa.int64()),
        ("seed_ids", pa.list_(pa.string())),
        ("parts", pa.list_(pa.struct([("tried", pa.int32()), ("right", pa.int32()), ("answers", _ANSWERS)]))),
        ("wrong_answers", _ANSWERS),
        *((name, pa.string()) for name in ("prompt", "label")),
    ]
)


class EndedGroup(NamedTuple):
    rollout: Rollout | None
    """The first that was stored, for its row."""
    outcome: GroupOutcome | None
    failed: bool


class GroupLog:
    """Nothing that goes wrong here ends a run."""

    def __init__(self, checkpoints: StrPath) -> None:
        self.folder = Path(checkpoints).expanduser() / GROUPS_FOLDER
        self._begun = self._failing = False

    def write(self, step: int, groups: Mapping[str, EndedGroup], trained: Collection[str]) -> None:
        if not groups:
            return
        try:
            if not self._begun:
                self._set_aside(step)
                self._begun = True
            chosen, usual = set(trained), {"version": Format.GROUP_LOG.version, "step": step}
            rows = [usual | _row(group) | {"trained": uid in chosen} for uid, group in groups.items()]
            with parquet_writer(self.folder / f"step_{step:07d}.parquet", GROUP_SCHEMA, compression="zstd") as writer:
                writer.write_table(pa.Table.from_pylist(rows, GROUP_SCHEMA))
            self._failing = False
        except (CompositionError, OSError, UnicodeError, pa.ArrowException) as error:
            if not self._failing:
                say(f"warning: the group log lacks step {step}, and later ones until this is mended: {error}")
            self._failing = True

    def _set_aside(self, first: int) -> None:
        """Steps from `first` on are of a run that was not saved, or of another. pandas passes over names with `_`."""
        aside = self.folder / f"_replaced_{time.time_ns()}"
        old = [file for file in self.folder.glob("*") if (name := _FILE.fullmatch(file.name)) and int(name[1]) >= first]
        for file in old:
            aside.mkdir(exist_ok=True)
            file.rename(aside / file.name)
        if old:
            say(f"The group log already had {len(old)} steps from step {first} on. They are now in {aside}.")


def _row(group: EndedGroup) -> dict[str, Any]:
    row: dict[str, Any] = {"outcome": "failed"}
    if rollout := group.rollout:
        info, messages = rollout.extra_info, rollout.row.get("raw_prompt", ())
        source, label = info.get(SOURCE_KEY, rollout.row.get("data_source")), rollout.row.get("reward_model") or {}
        row |= {"source": _text(source), "prompt": _prompt(messages), "label": _text(label.get("ground_truth"))}
        if record := record_of(info):
            row |= {"depth": record.depth, "seed_ids": list(record.seed_ids or info.get("seed_ids", ()))}
    if outcome := group.outcome:
        row |= {name: getattr(outcome, name) for name in ("correct", "total", "cut_off", "timeouts", "lucky", "tokens")}
        row["parts"] = outcome.parts and [{**one, "answers": _commonest(one["answers"])} for one in outcome.parts]
        row["wrong_answers"] = _commonest(outcome.wrong_answers)
        if not group.failed:
            row["outcome"] = (
                "solve_all" if outcome.correct == outcome.total else "mixed" if outcome.correct else "solve_none"
            )
    return row


def _commonest(answers: Mapping[str, int]) -> list[dict[str, Any]]:
    return [{"answer": answer[:_ANSWER_CHARS], "count": n} for answer, n in Counter(answers).most_common(_COMMONEST)]


def _prompt(messages: Sequence[Mapping[str, Any]]) -> str | None:
    """The text of the last message, which may stand between pictures."""
    content = messages[-1]["content"] if len(messages) else None
    return content if isinstance(content, str | None) else "".join(piece.get("text") or "" for piece in content)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
