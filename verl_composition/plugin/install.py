"""Checks that this install can train. It imports no dependency at the top, so that it works in a broken install."""

import hashlib
import re
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from verl_composition import __version__
from verl_composition.errors import CompositionError
from verl_composition.manual import INSTALL, page

if TYPE_CHECKING:
    from omegaconf import DictConfig

PLUGIN = "pkg://verl_composition.plugin"
SUPPORTED_VERL = "0.9.1"
TESTED_VERL = ("0.9.0", SUPPORTED_VERL)
_REMEDY = f"{INSTALL}, with verl's interpreter and on every node."
_TOO_OLD = (
    f"The plugin needs verl {TESTED_VERL[0]} or later, and this is verl {{}}. Finished files from `verl-compose build` "
    f"and the built-in reward work here without it. The overrides are in {page('scripts')}."
)


def broken(cause: object) -> CompositionError:
    """The error to report when the plugin cannot be imported."""
    verl = getattr(sys.modules.get("verl"), "__version__", SUPPORTED_VERL)
    if _is_too_old(verl):
        return CompositionError(_TOO_OLD.format(verl))
    remedy = _REMEDY if _is_tested(verl) else f"This is verl {verl}, and it was tested with verl {SUPPORTED_VERL}."
    return CompositionError(f"verl-composition cannot load under {sys.executable}: {cause}. {remedy}")


def check_verl_version(config: "DictConfig") -> None:
    """Refuse a release that is too old. An untested one gets a warning, if it has every name that we need."""
    version = import_module("verl").__version__
    if _is_too_old(version):
        raise CompositionError(_TOO_OLD.format(version))
    if re.match(r"0\.9\.0(?!\d)", version) and (mode := config.trainer.v1.trainer_mode) != "sync":
        raise CompositionError(
            f"trainer.v1.trainer_mode={mode} needs verl {SUPPORTED_VERL}, and this is verl {version}, which may lose "
            f"the groups in flight on a resume. Run `pip install verl=={SUPPORTED_VERL}`, or use the mode sync."
        )
    if _is_tested(version):
        return
    from verl_composition.plugin.contract import missing_from_verl

    untested = f"verl-composition {__version__} supports verl {' and '.join(TESTED_VERL)}, and this is verl {version}"
    if faults := list(dict.fromkeys(missing_from_verl(config))):
        raise CompositionError(
            f"{untested}, in which {'; '.join(faults)}. Run `pip install verl=={SUPPORTED_VERL}`, or try this one "
            "at your own risk with ++composition.check_verl_version=false."
        )
    print(
        f"[composition] warning: {untested}. It has every name that the plugin needs, so the run goes on. "
        "Try a few steps and a resume before a long run.",
        file=sys.stderr,
    )


@cache
def code_hash() -> str:
    """A hash of this package's code, because a version number would miss the changes in a checkout."""
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.yaml")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _is_tested(version: str) -> bool:
    return re.sub(r"(\.post\d+)?(\+.+)?$", "", version) in TESTED_VERL


def _is_too_old(version: str) -> bool:
    return re.match(r"0\.[0-8](?!\d)", version) is not None
