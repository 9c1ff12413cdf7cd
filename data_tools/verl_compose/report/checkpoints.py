"""Reads the curriculum from a run's latest checkpoint, without torch and without executing the pickle in it."""

import io
import json
import pickle
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from verl_composition.curriculum.state import State, reading
from verl_composition.errors import CompositionError
from verl_composition.formats import Format

CHECKPOINTS = "checkpoints"
"""The subfolder of a run in which the recipes keep its checkpoints."""
_STATE_KEY = "verl_composition"
_STEP = re.compile(r"global_step_(\d+)")


class NoCurriculum(CompositionError):
    """The run has not saved a checkpoint yet, or does not compose during training. Nothing is damaged."""


class SavedCurriculum(NamedTuple):
    file: Path
    state: State
    step: int
    banks: list[Path]
    """The paths of the run's banks, if the checkpoint records them."""


class _Placeholder(dict[Any, Any]):
    """Replaces every class and function that a pickle refers to, so that loading it calls none of them."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    __setstate__ = append = extend = add = __init__
    __hash__ = object.__hash__  # type: ignore[assignment]


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        # Return a new subclass each time, because a pickle can set a class's attributes.
        return type(_Placeholder.__name__, (_Placeholder,), {})

    def persistent_load(self, pid: Any) -> None:
        """Skip the contents of tensors."""


def read_curriculum(run: Path) -> SavedCurriculum:
    """`run` is a run's folder, its checkpoints' folder, one checkpoint, its data.pt, or a state_dict as JSON."""
    file = _latest(run.expanduser())
    saved = _load(file)
    if isinstance(saved, dict) and "schedule" in saved:
        return _saved(file, saved, [])
    ours = _find_plugin_state(saved)
    if ours is not None:
        with reading(ours, Format.CHECKPOINT, str(file)):
            if ours["kind"] == "bank" and "schedule" in ours["prompts"]:
                return _saved(file, ours["prompts"], list(map(Path, ours.get("banks", ()))))
    raise NoCurriculum(
        f"{file} has no record of seeds. Only a run that composes during training keeps one: "
        "+composition=adaptive or stages, on a bank or raw files. Other runs need their group log."
    )


def _saved(file: Path, state: State, banks: list[Path]) -> SavedCurriculum:
    with reading(state, Format.CURRICULUM, str(file)):
        return SavedCurriculum(file, state, int(state["schedule"]["step"]), banks)


def _latest(run: Path) -> Path:
    if run.is_file():
        return run
    if not run.is_dir():
        raise CompositionError(f"{run}: no such file or folder. Check the path.")
    for folder in (run, run / CHECKPOINTS):
        if (folder / "data.pt").is_file():
            return folder / "data.pt"
        steps = {int(name[1]): one for one in folder.glob("*/data.pt") if (name := _STEP.fullmatch(one.parent.name))}
        # Prefer the checkpoint that verl would resume from. A later one is unfinished, or left from an earlier run.
        with suppress(OSError, ValueError, KeyError):
            return steps[int((folder / "latest_checkpointed_iteration.txt").read_text())]
        if steps:
            return steps[max(steps)]
    raise NoCurriculum(
        f"{run} has no global_step_N/data.pt. Name the run's trainer.default_local_dir, once it has saved a "
        "checkpoint (trainer.save_freq)."
    )


def _load(file: Path) -> Any:
    try:
        if file.suffix == ".json":
            return json.loads(file.read_bytes())
        with zipfile.ZipFile(file) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            return _DataUnpickler(io.BytesIO(archive.read(name))).load()
    except OSError:
        raise
    except Exception as error:  # a damaged pickle may raise anything
        raise CompositionError(
            f"{file} is not a whole data.pt of verl's, nor a curriculum's state as .json ({error!r:.200}). "
            "Name another checkpoint."
        ) from error


def _find_plugin_state(saved: Any, levels: int = 5) -> Any:
    """Search for the plugin's state. How deeply the data loader nests it depends on whether it has workers."""
    if not (isinstance(saved, dict) and levels):
        return None
    nested = (_find_plugin_state(one, levels - 1) for one in saved.values())
    return saved.get(_STATE_KEY) or next(filter(None, nested), None)
