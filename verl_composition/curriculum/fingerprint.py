"""Says whether the tails and plans that wait in a saved state hold for this bank and these settings."""

import hashlib
from dataclasses import replace
from itertools import product
from typing import Any

from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.settings import PRICED_MAX_DEPTH, USUAL_MAX_DEPTH, CurriculumSettings

# Stored fingerprints depend on every name, value and place below, so none may change, even if a default does.
# A new setting that decides which Chains may be served joins the hash only where it is not at its default.
_DECISIVE = ("mode", "seed", "min_depth", "max_depth", "sites", "answer", "head_domains", "tail_domains")
_LATER = {"shape": "line", "relations": "offset"}
# These are hashed as if they had the values given here. Release 0.1.0 hashed the values that they did have.
_IGNORED = {
    "stage_depths": (),
    "stage_steps": (),
    "saturation_window": 20,
    "saturation_solve_all": 0.7,
    "saturation_gain": 0.01,
    "uniform_share": 0.01,
    "revisit_laps": 8,
    "max_exposure": 3.0,
    "max_cut_off": 0.2,
}


def fingerprint(settings: CurriculumSettings, roles: Roles) -> str:
    return _hash(settings, tuple(_IGNORED.values()), _text(roles))


def is_same_run(saved: str, settings: CurriculumSettings, roles: Roles) -> bool:
    """A state of release 0.1.0 is recognised if each ignored setting was at its default then, or is unchanged.

    So is one that was saved when `max_depth` had a greater default.
    """
    text, choices = _text(roles), [{usual, getattr(settings, name)} for name, usual in _IGNORED.items()]
    runs = [settings]
    if settings.max_depth == PRICED_MAX_DEPTH:
        runs.append(replace(settings, max_depth=USUAL_MAX_DEPTH))
    return any(_hash(run, ignored, text) == saved for run in runs for ignored in product(*choices))


def _text(roles: Roles) -> str:
    ids = [seed.id for seed in roles.seeds]
    return ", ".join(map(repr, (ids, roles.tails, roles.ends, roles.starts, roles.middles)))


def _hash(settings: CurriculumSettings, ignored: tuple[Any, ...], roles: str) -> str:
    later = [(name, value) for name, usual in _LATER.items() if (value := getattr(settings, name)) != usual]
    values = (*(getattr(settings, name) for name in _DECISIVE), *ignored, *later)
    return hashlib.sha256(f"({values!r}, {roles})".encode()).hexdigest()[:16]
