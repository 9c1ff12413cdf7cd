"""Turns groups into the rows of the group log and of the validation results. docs/formats.md describes both."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any

import pyarrow as pa

from verl_composition.chains.record import record_of
from verl_composition.files import StrPath, parquet_writer
from verl_composition.formats import Format
from verl_composition.sampling.filter import SOURCE_KEY, FilteredGroup
from verl_composition.sampling.run_folder import RunFolder, ValidationResult, step_name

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
        ("fresh", pa.list_(pa.bool_())),
        ("parts", pa.list_(pa.struct([("tried", pa.int32()), ("right", pa.int32()), ("answers", _ANSWERS)]))),
        ("wrong_answers", _ANSWERS),
        *((name, pa.string()) for name in ("prompt", "label")),
        ("earlier_messages", pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())]))),
    ]
)


class GroupLog:
    def __init__(self, run: StrPath) -> None:
        self.folder = RunFolder(run).groups_folder
        self._writes: Counter[int] = Counter()

    def write(self, step: int, groups: Mapping[str, FilteredGroup], trained: Collection[str]) -> None:
        """Write one file. A trainer that takes its batch in parts calls this for each part."""
        file = self.folder / step_name(step, self._writes[step])
        self._writes[step] += 1
        chosen, common = set(trained), {"version": Format.GROUP_LOG.version, "step": step}
        if rows := [common | logged_row(group) | {"trained": uid in chosen} for uid, group in groups.items()]:
            with parquet_writer(file, GROUP_SCHEMA, compression="zstd") as writer:
                writer.write_table(pa.Table.from_pylist(rows, GROUP_SCHEMA))


def problem_results(groups: Iterable[FilteredGroup]) -> list[ValidationResult]:
    """The results of a validation. A group with no usable rollout is left out."""
    results: dict[tuple[str, str], ValidationResult] = {}
    for group in groups:
        if not (group.first and group.outcome):
            continue
        row, logged, outcome = group.first.row, logged_row(group), group.outcome
        key, source = problem_key(row.get("raw_prompt"), logged["label"]), _text(row.get("data_source")) or "unknown"
        empty = ValidationResult(key, source, 0, 0, 0.0, 0, logged.get("prompt") or "", logged["label"] or "")
        old = results.get((source, key), empty)
        total, rewards = old.total + outcome.total, old.reward * old.total + sum(one.reward for one in group.rollouts)
        results[source, key] = old._replace(
            correct=old.correct + outcome.correct,
            total=total,
            reward=rewards / total,
            tokens=old.tokens + outcome.tokens,
        )
    return list(results.values())


def problem_key(messages: Iterable[Mapping[str, Any]] | None, label: object) -> str:
    """A hash of a problem's messages, with their pictures, and of its label."""

    def plain(value: Any) -> Any:
        if hasattr(value, "tolist"):
            return value.tolist()
        content = value.tobytes() if hasattr(value, "tobytes") else value
        return blake2b(content).hexdigest() if isinstance(content, bytes) else type(value).__name__

    content = [[one.get("role"), one.get("content")] for one in (() if messages is None else messages)], label
    return blake2b(json.dumps(content, default=plain, sort_keys=True).encode(), digest_size=8).hexdigest()


def logged_row(group: FilteredGroup) -> dict[str, Any]:
    row: dict[str, Any] = {"outcome": "failed"}
    if rollout := group.first:
        info, gold = rollout.extra_info, rollout.row.get("reward_model")
        row["source"] = _text(info.get(SOURCE_KEY, rollout.row.get("data_source")))
        row["label"] = _text(gold.get("ground_truth") if isinstance(gold, Mapping) else gold)
        if messages := [_message(one) for one in rollout.row.get("raw_prompt", ())]:
            row |= {"prompt": messages[-1]["content"], "earlier_messages": messages[:-1]}
        if record := record_of(info):
            row |= {"depth": record.depth, "seed_ids": list(record.seed_ids or info.get("seed_ids", ()))}
            row["fresh"] = [bool(part.change) for part in record.parts]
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
