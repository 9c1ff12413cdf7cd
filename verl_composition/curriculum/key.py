"""`chain.key` holds all that `observe` needs to know about a chain, so nothing is kept between the two calls."""

from typing import NamedTuple

import orjson

from verl_composition.chains import MAX_DEPTH
from verl_composition.errors import CompositionError
from verl_composition.formats import Format


class ChainKey(NamedTuple):
    seed_ids: list[str]
    stage: int = 0
    uniform: bool = False
    """It was drawn uniformly, to measure progress or to meet `plain_share` in a deeper stage."""
    predicted: float | None = None
    """The pass rate that was expected when the chain was chosen."""

    @property
    def depth(self) -> int:
        return len(self.seed_ids)

    def dump(self) -> str:
        return orjson.dumps((Format.CHAIN_KEY.version, *self)).decode()

    @classmethod
    def load(cls, text: str) -> "ChainKey":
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
