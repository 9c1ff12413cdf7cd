"""A run that we stop first saves the steps that it has trained."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any, NamedTuple

from verl_composition.errors import CompositionError
from verl_composition.plugin.internals import Trainer
from verl_composition.sampling.diagnosis import say

_RELEASE_SECONDS = 120


class _Mark(NamedTuple):
    step: int
    is_whole: bool
    loader_state: dict[str, Any]
    rewind: Callable[[], None] | None


class Stops:
    """Holds the loader's state as of the last batch, so that a resumed run has seen nothing of what came after."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._unsaved: _Mark | None = None

    def sampled(self, step: int, is_whole: bool = True, rewind: Callable[[], None] | None = None) -> None:
        """Call when the batch of `step`, or a part of it, goes to training. `rewind` takes the queue back to now."""
        every = self._trainer.config.trainer.save_freq
        saved_by_verl = is_whole and every > 0 and step % every == 0
        self._unsaved = None if saved_by_verl else _Mark(step, is_whole, self._trainer.loader_state(), rewind)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Save if the block raises a CompositionError. Blocks may be nested."""
        try:
            yield
        except CompositionError as error:
            if self._unsaved is None:
                raise
            mark, self._unsaved = self._unsaved, None
            place = "end" if mark.is_whole else "last update"
            say(f"{error} Going back to the {place} of step {mark.step}, to save it.")
            raise CompositionError(f"{error} {self._save(mark)}") from error

    def _save(self, mark: _Mark) -> str:
        step = mark.step
        # The run may be stopping because an engine has died or hangs, and the trained weights are not in it.
        release = Thread(target=self._trainer.release_engines, daemon=True)
        release.start()
        release.join(_RELEASE_SECONDS)
        try:
            if mark.rewind:
                mark.rewind()
            self._trainer.save(step, mark.loader_state)
        except Exception as error:
            return f"Step {step} could not be saved ({error!r}): resume from the last checkpoint."
        folder = self._trainer.config.trainer.default_local_dir
        extent = "" if mark.is_whole else " as far as it was trained"
        return f"Step {step} is saved in {folder}{extent}, and a resumed run begins with step {step + 1}."
