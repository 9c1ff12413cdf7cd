"""What `--keep-format` keeps of a row, so that its Seed can be written as that row again."""

import json
from collections.abc import Mapping
from sys import intern
from typing import Any

from verl_composition.analysis.merging import SeedCopy
from verl_composition.analysis.rules.choices import options_start
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.analysis.seeds.other_columns import LETTER
from verl_composition.analysis.seeds.problems import problem_span, turns_of, user_message
from verl_composition.chains.record import RECORD_KEYS, has_record
from verl_composition.chains.render import DEFAULT_DATA_SOURCE
from verl_composition.chains.types import RowFormat
from verl_composition.tables.columns import Field
from verl_composition.tables.table import nested

_MESSAGE_KEYS = ("role", "content", "from", "value")


def row_format(copy: SeedCopy, field: Field, prompt: Any, cells: Mapping[str, Any]) -> RowFormat | Drop:
    """The format of the row `cells`, whose `field` holds the `prompt` that the model is shown."""
    if isinstance(message := user_message(prompt), Drop):
        return message
    reward = nested(cells.get("reward_model"))
    if isinstance(reward, Mapping) and reward.get("style") == "model":
        return Drop.NO_ANSWER
    if LETTER.fullmatch(copy.answer) and options_start(copy.problem) is not None:
        return Drop.MULTIPLE_CHOICE
    start = message.find(copy.problem, problem_span(message)[0])
    if start < 0 and (start := message.find(copy.problem)) < 0:
        return Drop.FORMAT_NOT_KEPT
    turns = turns_of(prompt)
    if turns[-1][0] != "user" or any(role not in ("system", "developer") for role, _ in turns[:-1]):
        return Drop.CONVERSATION
    others = {name: cell for name, cell in cells.items() if name != field.column or field.inner}
    columns = _columns(others, copy.answer, copy.domain)
    if columns is None or _has_more_than_text(prompt) or not all(_is_text(content) for _, content in turns):
        return Drop.FORMAT_NOT_KEPT
    opening, ending = message[:start], message[start + len(copy.problem) :]
    earlier = tuple((role, intern(content)) for role, content in turns[:-1])
    return RowFormat(intern(opening), intern(ending), earlier, json.dumps(columns, ensure_ascii=False))


def _columns(cells: Mapping[str, Any], answer: str, domain: str) -> dict[str, Any] | None:
    """Return the cells, with defaults for those that verl needs, or None if JSON cannot store them unchanged."""
    columns = {"data_source": None, "ability": None, **cells}
    reward, info = (nested(columns.get(name)) or {} for name in ("reward_model", "extra_info"))
    if not (isinstance(reward, Mapping) and isinstance(info, Mapping)):
        return None
    if has_record(info):
        ours = ("depth", "seed_ids", next(key for key in reversed(RECORD_KEYS) if key in info))
        info = {key: value for key, value in info.items() if key not in ours}
    if reward.get("ground_truth") is None:
        reward = {"style": "rule", **reward, "ground_truth": answer}
    columns |= {"reward_model": reward, "extra_info": info}
    columns["data_source"] = columns["data_source"] or DEFAULT_DATA_SOURCE
    columns["ability"] = cells.get("ability", domain)
    return columns if _fits_json(columns) else None


def _has_more_than_text(prompt: Any) -> bool:
    chat = nested(prompt)
    return isinstance(chat, list) and any(
        value is not None and key not in _MESSAGE_KEYS for turn in chat for key, value in turn.items()
    )


def _fits_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(_is_text(key) and _fits_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_fits_json, value))
    return value is None or isinstance(value, int | float) or _is_text(value)


def _is_text(value: Any) -> bool:
    """Half of a surrogate pair, which JSON may hold, cannot be written to parquet."""
    return isinstance(value, str) and (value.isascii() or value == value.encode(errors="replace").decode())
