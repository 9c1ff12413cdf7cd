"""A run that we stop first saves the steps that it has trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

from verl_composition.errors import CompositionError
from verl_composition.plugin.internals import Trainer
from verl_composition.sampling.diagnosis import say

_RELEASE_SECONDS = 120


class Stops:
    """Holds the loader's state of the last whole step, so that a resumed run has seen nothing of the stopped one."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._unsaved: tuple[int, dict[str, Any]] | None = None

    def sampled(self, step: int) -> None:
        """Call when the batch of `step` is complete."""
        every = self._trainer.config.trainer.save_freq
        saved_by_verl = every > 0 and step % every == 0
        self._unsaved = None if saved_by_verl else (step, self._trainer.loader_state())

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Save if the block raises a CompositionError. Blocks may be nested."""
        try:
            yield
        except CompositionError as error:
            if self._unsaved is None:
                raise
            (step, loader_state), self._unsaved = self._unsaved, None
            say(f"{error} Going back to the end of step {step}, to save it.")
            raise CompositionError(f"{error} {self._save(step, loader_state)}") from error

    def _save(self, step: int, loader_state: dict[str, Any]) -> str:
        # The run may be stopping because an engine has died or hangs, and the trained weights are not in it.
        release = Thread(target=self._trainer.release_engines, daemon=True)
        release.start()
        release.join(_RELEASE_SECONDS)
        try:
            self._trainer.save(step, loader_state)
        except Exception as error:
            return f"Step {step} could not be saved ({error!r}): resume from the last checkpoint."
        folder = self._trainer.config.trainer.default_local_dir
        return f"Step {step} is saved in {folder}, and a resumed run begins with step {step + 1}."
