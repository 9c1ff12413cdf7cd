"""`chain.key`: all that `observe` needs to know of a Chain, so that nothing is remembered between draw and outcome."""

from typing import NamedTuple

import orjson

from verl_composition.chains import MAX_DEPTH
from verl_composition.errors import CompositionError

_VERSION = 1


class Key(NamedTuple):
    seed_ids: list[str]
    stage: int = 0
    uniform: bool = False
    """Drawn for the unbiased measure of progress."""
    predicted: float | None = None
    """The pass rate that was expected when the Chain was chosen."""

    def dump(self) -> str:
        return orjson.dumps((_VERSION, *self)).decode()

    @classmethod
    def load(cls, text: str) -> "Key":
        try:
            fields = orjson.loads(str(text))
        except orjson.JSONDecodeError:
            fields = None
        match fields:
            case [version, [str(), *_] as ids, int(stage), bool(uniform), float() | None as predicted] if (
                version == _VERSION and len(ids) <= MAX_DEPTH and all(isinstance(id_, str) for id_ in ids)
            ):
                return cls(ids, stage, uniform, predicted)
        raise CompositionError(f"{text!r:.200} is not the key of a chain. Pass `chain.key` as `draw` returned it.")
