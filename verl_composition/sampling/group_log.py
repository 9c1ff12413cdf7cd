"""A table of every group of a run, one parquet file a step. docs/monitoring.md describes its columns."""

import re
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from verl_composition.chains.record import record_of
from verl_composition.files import StrPath, parquet_writer
from verl_composition.formats import Format
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.filter import SOURCE_KEY, FilteredGroup

GROUPS_FOLDER = "groups"
_FILE = re.compile(r"step_(\d+)(?:_\d+)?\.parquet")
# The log keeps this many of the commonest wrong answers, and this many characters of each.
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
        ("earlier_messages", pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())]))),
    ]
)


class GroupLog:
    """A failure to write the log gives a warning, and never ends the run."""

    def __init__(self, checkpoints: StrPath) -> None:
        self.folder = Path(checkpoints).expanduser() / GROUPS_FOLDER
        self._writes: Counter[int] = Counter()
        self._begun = self._failing = False

    def write(self, step: int, groups: Mapping[str, FilteredGroup], trained: Collection[str]) -> None:
        """Write one file. A trainer that takes its batch in parts calls this for each part."""
        name = f"step_{step:07d}" + (f"_{self._writes[step]:04d}" if step in self._writes else "")
        self._writes[step] += 1
        try:
            if not self._begun:
                self._set_aside(min(self._writes))
                self._begun = True
            chosen, common = set(trained), {"version": Format.GROUP_LOG.version, "step": step}
            if rows := [common | _row(group) | {"trained": uid in chosen} for uid, group in groups.items()]:
                with parquet_writer(self.folder / f"{name}.parquet", GROUP_SCHEMA, compression="zstd") as writer:
                    writer.write_table(pa.Table.from_pylist(rows, GROUP_SCHEMA))
            self._failing = False
        except Exception as error:  # a user's dataset class may put anything in a row
            if not self._failing:
                with suppress(OSError):  # the output may go to the same full disk
                    say(f"warning: the group log lacks step {step}, and later ones until this is fixed: {error}")
            self._failing = True

    def _set_aside(self, first: int) -> None:
        """Move the files from step `first` on, which an abandoned or different run wrote, out of the table."""
        # pandas ignores a folder whose name begins with an underscore.
        aside = self.folder / f"_replaced_{time.time_ns()}"
        old = [file for step, files in step_files(self.folder).items() if step >= first for file in files]
        for file in old:
            aside.mkdir(exist_ok=True)
            file.rename(aside / file.name)
        if old:
            say(f"The group log already had step {first} or later ones. They are now in {aside}.")


def step_files(folder: Path) -> dict[int, list[Path]]:
    """The files of a log, by step and in order."""
    files: dict[int, list[Path]] = {}
    for file in sorted(folder.glob("step_*")):
        if name := _FILE.fullmatch(file.name):
            files.setdefault(int(name[1]), []).append(file)
    return files


def _row(group: FilteredGroup) -> dict[str, Any]:
    row: dict[str, Any] = {"outcome": "failed"}
    if rollout := group.first:
        info, gold = rollout.extra_info, rollout.row.get("reward_model")
        row["source"] = _text(info.get(SOURCE_KEY, rollout.row.get("data_source")))
        row["label"] = _text(gold.get("ground_truth") if isinstance(gold, Mapping) else gold)
        if messages := [_message(one) for one in rollout.row.get("raw_prompt", ())]:
            row |= {"prompt": messages[-1]["content"], "earlier_messages": messages[:-1]}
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
    # A response with no answer has an empty one, or only the bars that stand between several.
    given = Counter({answer: n for answer, n in answers.items() if answer.strip(" |")})
    return [{"answer": _text(answer[:_ANSWER_CHARS]), "count": n} for answer, n in given.most_common(_COMMONEST)]


def _message(message: Mapping[str, Any]) -> dict[str, str | None]:
    """The message with only the text of its content, and no pictures."""
    content: str | Sequence[Mapping[str, Any]] | None = message.get("content")
    text = content if isinstance(content, str | None) else "".join(piece.get("text") or "" for piece in content)
    return {"role": _text(message.get("role")), "content": _text(text)}


def _text(value: Any) -> str | None:
    """Replace any lone surrogate, which a tokenizer can produce and UTF-8 cannot hold."""
    return None if value is None else str(value).encode(errors="replace").decode()
