"""`chain.key` holds all that `observe` needs to know about a chain, so nothing is kept between the two calls."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

from verl_composition.chains import MAX_DEPTH
from verl_composition.chains.types import Chain
from verl_composition.errors import CompositionError
from verl_composition.formats import Format


class ChainKey(NamedTuple):
    seed_ids: list[str]
    stage: int = 0
    uniform: bool = False
    """It was drawn uniformly, to measure progress or to meet `plain_share` in a deeper stage."""
    predicted: float | None = None
    """The pass rate that was expected when the chain was chosen."""
    variants: Sequence[str] = ()
    """With fresh numbers, the variant of each seed, or "" for its original number. Empty if no problem is changed."""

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
            case [int(version), *_] if version > Format.CHAIN_KEY.version:
                Format.CHAIN_KEY.require_readable(version, "The key of this chain")
            case [int(version), [str(), *_] as ids, int(stage), bool(uniform), float() | None as predicted, *more]:
                variants = more[0] if more else []  # A key of version 1 has none.
                is_whole = version > 0 and isinstance(variants, list) and len(variants) in (0, len(ids))
                if is_whole and len(ids) <= MAX_DEPTH and all(isinstance(name, str) for name in ids + variants):
                    return cls(ids, stage, uniform, predicted, tuple(variants))
        raise CompositionError(f"{text!r:.200} is not the key of a chain. Pass `chain.key` as `draw` returned it.")


def keyed(chain: Chain, stage: int = 0, uniform: bool = False, predicted: float | None = None) -> Chain:
    """`chain` with its key."""
    variants = chain.variants
    return chain.with_key(ChainKey(chain.seed_ids, stage, uniform, predicted, variants if any(variants) else ()).dump())
