"""A hash of the bank and of the settings that decide which chains may be served.

A saved state holds chains that were planned but not yet served. They are restored only if the hash is unchanged.
"""

import hashlib
from itertools import product

from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.settings import DEEP_DEFAULT, CurriculumSettings

# Stored hashes depend on every value below and on their order, so none may change.
# A new setting joins `_HASHED_IF_CHANGED`, with the value that describes the runs from before it existed.
_HASHED_IF_CHANGED = {"shape": "line", "relations": "offset"}
_STAGE_VALUES = ((), (), 20, 0.7, 0.01)
_TUNING = {"uniform_share": 0.01, "revisit_laps": 8, "max_exposure": 3.0, "max_cut_off": 0.2}


def fingerprint(settings: CurriculumSettings, pools: SeedPools) -> str:
    return _hash(settings, pools, settings.max_depth, *_TUNING.values())


def is_same_run(saved: str, settings: CurriculumSettings, pools: SeedPools) -> bool:
    """Older states hashed the run's own values in place of `_TUNING`, and had a greater default of `max_depth`."""
    tunings = [dict.fromkeys((usual, getattr(settings, name))) for name, usual in _TUNING.items()]
    choices = product((settings.max_depth, DEEP_DEFAULT), product(*tunings))
    return any(_hash(settings, pools, max_depth, *tuning) == saved for max_depth, tuning in choices)


def _hash(settings: CurriculumSettings, pools: SeedPools, max_depth: int, *tuning: float) -> str:
    changed = [
        (name, getattr(settings, name))
        for name, usual in _HASHED_IF_CHANGED.items()
        if getattr(settings, name) != usual
    ]
    choice = (settings.mode, settings.seed, settings.min_depth, max_depth, settings.sites, settings.answer)
    values = (*choice, settings.head_domains, settings.tail_domains, *_STAGE_VALUES, *tuning, *changed)
    ids = [seed.id for seed in pools.seeds]
    text = repr((values, ids, pools.tails, pools.ends, pools.starts, pools.middles))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
