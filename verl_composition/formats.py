"""The format version of each kind of stored data. docs/formats.md says what stays readable."""

from enum import Enum
from typing import Any

import orjson

from verl_composition.errors import CompositionError


class Format(Enum):
    """Each value is a name for messages, and the newest version that this release reads and writes."""

    BANK = "bank", 3
    CHAIN_RECORD = "chain record", 2
    CHAIN_KEY = "chain key", 2
    CURRICULUM = "curriculum state", 4
    STAGE_SCHEDULE = "stage schedule", 1
    GROUP_TALLY = "group tally", 1
    SEED_LEDGER = "seed ledger", 2
    CHECKPOINT = "checkpoint state", 1
    GROUP_LOG = "group log", 1
    RUN_FOLDER = "run folder", 1
    REPLY_STORE = "reply store", 2
    EVAL_PLAN = "evaluation plan", 1
    EVAL_RESULT = "evaluation result", 1
    EVAL_SET = "validation file", 1
    FORECAST = "forecast", 2
    REPORT = "report", 1

    def __init__(self, title: str, version: int) -> None:
        self.title, self.version = title, version

    def dump(self, fields: dict[str, Any]) -> str:
        return orjson.dumps({"version": self.version, **fields}, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    def load(self, text: object, what: str) -> dict[str, Any]:
        """Parse what `dump` wrote. `what` names the cell or file in an error."""
        try:
            fields = orjson.loads(text) if isinstance(text, str) else None
        except orjson.JSONDecodeError:
            fields = None
        if not isinstance(fields, dict) or not isinstance(fields.get("version"), int):
            raise CompositionError(f"{what} is not the versioned JSON that verl-compose writes. Make the file again.")
        self.require_readable(fields["version"], what)
        return fields

    def require_readable(self, version: int, what: str) -> None:
        if version > self.version:
            raise CompositionError(
                f"{what} has format version {version}, and this release reads a {self.title} up to version "
                f"{self.version}. Upgrade verl-composition."
            )
