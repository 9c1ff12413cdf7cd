"""The `chain` column: what a row says about its own Chain, as versioned JSON.

    {"version": 1, "label": "tail", "parts": [
      {"answer": "9", "at": [161, 200], "head": {"symbol": "X", "value": 9, "definition": "{answer}"}},
      {"answer": "196", "at": [290, 331], "site": {"symbol": "Y", "value": 14, "edits": [[18, 21, "14"]]}}]}

`label` is "tail" (the last answer), "bound" (the sum of all head values) or "concatenated" (the last answer, and
no links). `at` is where the problem stands in the user message. An edit is where a symbol stands in that problem,
and the text that it replaced. A part's site is linked to the head of the part before it.
"""

from typing import Any

import orjson

from verl_composition.errors import CompositionError

FORMAT_VERSION = 1


def dump_versioned(fields: dict[str, Any]) -> str:
    return orjson.dumps({"version": FORMAT_VERSION, **fields}).decode()


def load_versioned(text: object, what: str) -> dict[str, Any]:
    """Parse the JSON of a `chain` or `analysis` cell. `what` names the cell in an error."""
    try:
        fields = orjson.loads(text) if isinstance(text, str) else None
    except orjson.JSONDecodeError:
        fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("version"), int):
        raise CompositionError(f"{what} is not the versioned JSON that verl-compose writes. Make the file again.")
    if fields["version"] > FORMAT_VERSION:
        raise CompositionError(
            f"{what} has format version {fields['version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade verl-composition."
        )
    return fields


def record_of(extra_info: Any) -> dict[str, Any] | None:
    """The record in a row's `extra_info`, or None if the row is not ours."""
    text = extra_info.get("chain") if hasattr(extra_info, "get") else None
    # Somebody else's file may have a `chain` field of its own.
    if not isinstance(text, str) or '"version"' not in text or '"parts"' not in text:
        return None
    return load_versioned(text, "extra_info.chain")
