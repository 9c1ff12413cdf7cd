"""From the reward's verdict on each problem of each rollout to the counts of a group."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from verl_composition.chains.record import ChainRecord
from verl_composition.curriculum.outcome import PartCounts

Verdicts = list[tuple[bool | None, str | None]]
"""For each problem: whether it is right, or None if the response says nothing of it; and a wrong answer's key."""


def count_verdicts(record: ChainRecord, results: Iterable[Mapping[str, Any]]) -> tuple[list[PartCounts] | None, int]:
    """The counts for each problem, if any result has verdicts, and how many have a right tail after a wrong step."""
    rollouts = [verdicts for result in results if len(verdicts := _verdicts(result.get("parts"))) == record.depth]
    if not rollouts:
        return None, 0
    parts: list[PartCounts] = []
    for place in range(record.depth):
        needs = record.needs(place)
        tried = [one[place] for one in rollouts if one[place][0] is not None and all(one[need][0] for need in needs)]
        wrong = [answer for right, answer in tried if not right]
        parts.append({"tried": len(tried), "right": len(tried) - len(wrong), "answers": Counter(filter(None, wrong))})
    lucky = sum(bool(tail[0]) and any(right is False for right, _ in earlier) for *earlier, tail in rollouts)
    return parts, lucky


def _verdicts(text: Any) -> Verdicts:
    """Empty for a row that is no chain, and where a user's own reward means something else by `parts`."""
    try:
        return [(right, answer and str(answer)) for right, answer in orjson.loads(str(text))]
    except (TypeError, ValueError):
        return []
