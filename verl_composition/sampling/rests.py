"""What `adaptive` can do for a row that it cannot compose: serve it less while it teaches nothing."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import orjson

from verl_composition.chains.rows import Row


class Rests:
    """After groups that were all right or all wrong, a row is served in every second lap, then every fourth, and so on
    up to `revisit_laps`. One mixed group ends that. Rows are known by their content, so the files may change."""

    def __init__(self, revisit_laps: int, prompt_key: str) -> None:
        self._longest, self._prompt_key = revisit_laps, prompt_key
        self._rests: dict[str, tuple[int, int]] = {}  # the laps between two servings, and those still to sit out

    def id_of(self, row: Row) -> str:
        # Rows with pictures may share their prompt and answer.
        content = row[self._prompt_key], row.get("reward_model"), (row.get("extra_info") or {}).get("index")
        return blake2b(orjson.dumps(content, default=repr), digest_size=8).hexdigest()

    def sits_out(self, id_: str) -> bool:
        """Call when it is the row's turn."""
        period, left = self._rests.get(id_, (1, 0))
        if left:
            self._rests[id_] = period, left - 1
        return left > 0

    def observe(self, id_: str, teaches: bool) -> None:
        period, _ = self._rests.pop(id_, (1, 0))
        period = 1 if teaches else min(2 * period, self._longest)
        if period > 1:
            self._rests[id_] = period, period - 1

    def state_dict(self) -> dict[str, Any]:
        return dict(self._rests)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rests = {id_: (int(period), int(left)) for id_, (period, left) in state.items()}
