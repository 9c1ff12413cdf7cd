"""`chain.key`: all that `observe` needs to know of a Chain, so that nothing is remembered between draw and outcome."""

from typing import NamedTuple

import orjson

from verl_composition.chains import MAX_DEPTH
from verl_composition.errors import CompositionError
from verl_composition.formats import Format


class Key(NamedTuple):
    seed_ids: list[str]
    stage: int = 0
    uniform: bool = False
    """Drawn for the unbiased measure of progress or, in a deeper stage, for the floor of plain prompts."""
    predicted: float | None = None
    """The pass rate that was expected when the Chain was chosen."""

    def dump(self) -> str:
        return orjson.dumps((Format.CHAIN_KEY.version, *self)).decode()

    @classmethod
    def load(cls, text: str) -> "Key":
        try:
            fields = orjson.loads(str(text))
        except orjson.JSONDecodeError:
            fields = None
        match fields:
            case [int(version), [str(), *_] as ids, int(stage), bool(uniform), float() | None as predicted] if (
                version > 0 and len(ids) <= MAX_DEPTH and all(isinstance(id_, str) for id_ in ids)
            ):
                Format.CHAIN_KEY.require_readable(version, "The key of this chain")
                return cls(ids, stage, uniform, predicted)
        raise CompositionError(f"{text!r:.200} is not the key of a chain. Pass `chain.key` as `draw` returned it.")
