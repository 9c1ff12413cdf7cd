"""Which of a row's intermediate values a response states, and whether it states them correctly."""

from typing import Any, NamedTuple

from verl_composition.chains.record import record_of


class LinkCounts(NamedTuple):
    total: int = 0
    right: int = 0
    wrong: int = 0


def check_links(response: str, extra_info: Any) -> LinkCounts:
    record = record_of(extra_info) or {"parts": []}
    values = [part[role] for part in record["parts"] for role in ("site", "head") if role in part]
    return LinkCounts(len(values), sum(f"{value['symbol']} = {value['value']}" in response for value in values))
