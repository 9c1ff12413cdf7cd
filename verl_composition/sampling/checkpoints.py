"""Our note in each of verl's checkpoints, and the removal of old checkpoints across resumes."""

import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from verl_composition.errors import CompositionError
from verl_composition.files import atomic_path
from verl_composition.formats import Format
from verl_composition.sampling.run_folder import History, launch_of

_NOTE = "composition.json"
# The queue serves only a resume, which needs the actor's weights.
_PARTS = {"actor": ("actor", "transfer_queue"), "critic": ("critic",)}


def checkpoint_at(root: Path, step: int) -> Path:
    return root / f"global_step_{step}"


def step_of(checkpoint: Path) -> int | None:
    name = re.fullmatch(r"global_step_(\d+)", checkpoint.name)
    return int(name[1]) if name else None


def latest_checkpoint(root: Path) -> Path | None:
    """The last one that verl marked as whole, from which it resumes by default."""
    try:
        checkpoint = checkpoint_at(root, int((root / "latest_checkpointed_iteration.txt").read_text()))
    except (OSError, ValueError):
        return None
    return checkpoint if checkpoint.is_dir() else None


def write_note(checkpoint: Path, fields: dict[str, Any]) -> None:
    with atomic_path(checkpoint / _NOTE) as temporary:
        temporary.write_text(Format.RUN_FOLDER.dump(fields))


def read_note(checkpoint: Path) -> dict[str, Any]:
    """Empty if the checkpoint has none that we can read."""
    try:
        return Format.RUN_FOLDER.load((checkpoint / _NOTE).read_text(), _NOTE)
    except (OSError, ValueError, CompositionError):
        return {}


def prune(root: Path, history: History, limits: Mapping[str, int], spared: Collection[Path] = ()) -> None:
    """Keep the newest `limits[role]` checkpoints of each role, up to the latest whole one.

    verl forgets its earlier checkpoints at each launch. We remove only those of this run's `history` that were saved
    under a limit. So another branch's checkpoints stay, as do those that were saved while the user wanted all kept.
    """
    if not (limits and (latest := latest_checkpoint(root))):
        return
    steps = sorted(filter(None, map(step_of, root.iterdir())), reverse=True)
    notes = {step: read_note(checkpoint_at(root, step)) for step in steps if step <= (step_of(latest) or 0)}
    ours = [
        step for step, note in notes.items() if launch_of(note.get("history", ()), step) == launch_of(history, step)
    ]
    if step_of(latest) not in ours:
        return  # the next resume would begin from another branch
    for role, limit in limits.items():
        for step in ours[limit:]:
            if role in notes[step].get("limits", ()) and checkpoint_at(root, step).resolve() not in spared:
                for part in _PARTS[role]:
                    shutil.rmtree(checkpoint_at(root, step) / part, ignore_errors=True)
