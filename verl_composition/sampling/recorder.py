"""Keeps the run folder up to date during one launch of a run."""

import time
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from verl_composition.locks import claim_run_folder
from verl_composition.sampling import checkpoints
from verl_composition.sampling.cost import Cost
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.filter import FilteredGroup
from verl_composition.sampling.group_log import GroupLog, problem_results
from verl_composition.sampling.run_folder import RunFolder, named_steps


class Recorder:
    """Call `begin` when the trainer has loaded its checkpoint. A failure to write warns, and never ends the run.

    `limits` says how many checkpoints to keep of each role. The checkpoints in `spared` are never removed.
    """

    def __init__(self, root: str, gpus: int, limits: Mapping[str, int], spared: Collection[Path] = ()) -> None:
        self.folder, self._checkpoints = RunFolder(root), Path(root)
        self._lock = claim_run_folder(self.folder.root)
        self._gpus, self._limits, self._spared = gpus, limits, spared
        self._groups = GroupLog(root)
        self._started, self._clock = datetime.now(timezone.utc), time.monotonic()
        self._name = f"{self._started:%Y%m%dT%H%M%S}_{uuid.uuid4().hex[:6]}"
        self.cost = Cost()
        self._history: list[tuple[int, str]] = []
        self._resumed = 0
        self._manifest: Mapping[str, Any] | None = None  # set until the folder has been made to follow the checkpoint
        self._validated: dict[int, list[FilteredGroup]] = {}
        self._awaited: tuple[Path, int | None] | None = None  # the checkpoint that may come next, and its file's time
        self._failing: set[str] = set()

    def state_dict(self) -> dict[str, Any]:
        return {"history": [list(launch) for launch in self._history], "cost": asdict(self.cost)}

    def state_of(self, checkpoint: Path | None) -> dict[str, Any]:
        """The state from the checkpoint's note. A kill just after a save leaves none, but then the logs still fit."""
        if checkpoint is None:
            return {}
        if note := checkpoints.read_note(checkpoint):
            return note
        logs = RunFolder(self.folder.root)
        line = logs.metrics().get(checkpoints.step_of(checkpoint) or 0)
        if line and checkpoint.resolve() == (checkpoints.latest_checkpoint(self._checkpoints) or Path()).resolve():
            return {"history": logs.manifest().get("history", []), "cost": asdict(Cost.from_metrics(line))}
        return {}

    def begin(self, step: int, state: Mapping[str, Any], manifest: Mapping[str, Any]) -> None:
        """Go on from the checkpoint at `step`, which saved `state`."""
        earlier = [(first, name) for first, name in state.get("history", ()) if step and first <= step]
        self._history, self._resumed = [*earlier, (step + 1 if step else 0, self._name)], step
        self._manifest, self.cost = manifest, Cost(**state.get("cost", {}))

        def complete_cost() -> None:
            logs = RunFolder(self.folder.root)
            # The state is saved before the step's validation, and the log has the time that it took.
            logged = Cost.from_metrics(logs.metrics().get(step, {}))
            if logged.seconds > self.cost.seconds:
                self.cost.seconds, self.cost.gpu_hours = logged.seconds, logged.gpu_hours
            if not state:  # an earlier release counted nothing, but it logged every group
                self.cost.tokens = sum(row["tokens"] or 0 for _, rows in logs.groups(["tokens"]) for row in rows)

        self.attempt("manifest is not written", complete_cost)

    def add_groups(self, step: int, groups: Mapping[str, FilteredGroup], trained: Collection[str]) -> None:
        self.attempt(f"group log lacks step {step}", lambda: self._groups.write(step, groups, trained))

    def add_validated(self, step: int, read: Callable[[], list[FilteredGroup]], problems: int) -> None:
        """Add the groups of one batch. They are written once all the `problems` have come, so whole or not at all."""

        def add() -> None:
            self._validated = {step: (groups := self._validated.get(step, []) + read())}
            if len(groups) >= problems:
                self.folder.write_validation(step, problem_results(self._validated.pop(step)))

        self.attempt(f"validation log lacks step {step}", add)

    def log(self, data: Mapping[str, Any], step: int) -> None:
        """Add to a step's metrics. This has the signature of a backend of verl's logger."""
        self.tidy_checkpoints()
        self._count_time()
        line = {**data, **self.cost.metrics()}
        self.attempt(f"metrics log lacks step {step}", lambda: self.folder.log(step, line, step == self._resumed))

    def await_checkpoint(self, step: int) -> None:
        """Call before the trainer can save `step`."""
        checkpoint = checkpoints.checkpoint_at(self._checkpoints, step)
        self._awaited = checkpoint, _saved_at(checkpoint)

    def tidy_checkpoints(self) -> None:
        """If the awaited checkpoint has been saved, add our note to it, and remove those beyond the limits."""
        if self._awaited and _saved_at(checkpoint := self._awaited[0]) != self._awaited[1]:
            self._awaited = None
            self._count_time()
            self.attempt("checkpoints are not pruned", lambda: self._tidy(checkpoint))

    def attempt(self, loss: str, write: Callable[[], None]) -> None:
        """Warn once if writes of this kind fail. `loss` says what is then missing, and begins with the kind."""
        kind = loss.partition(" ")[0]
        try:
            self._follow_checkpoint()
            write()
            self._failing.discard(kind)
        except Exception as error:  # a user's dataset class may put anything in a row
            if kind not in self._failing:
                with suppress(OSError):  # the output may go to the same full disk
                    say(f"warning: the {loss}, and the run goes on: {error}")
            self._failing.add(kind)

    def _tidy(self, saved: Path) -> None:
        checkpoints.write_note(saved, self.state_dict() | {"limits": self._limits})
        checkpoints.prune(self._checkpoints, self._history, self._limits, self._spared)

    def _follow_checkpoint(self) -> None:
        """Nothing may be logged before this has succeeded, or the logs would mix two branches of the run."""
        if self._manifest is None:
            return
        before, settings = self.folder.manifest(), self._manifest.get("settings", {})
        replaced = {key: value for key, value in before.get("settings", {}).items() if settings.get(key) != value}
        launch = {"name": self._name, "started": self._started.isoformat(), "resumed": self._resumed}
        launches = [one for one in before.get("launches", ()) if one["name"] != self._name]
        manifest = {**self._manifest, "launches": [*launches, launch | {"replaced_settings": replaced}]}
        moved = self.folder.follow(self._history, self._resumed, manifest)
        self._manifest = None
        if moved:
            say(f"The logs of {named_steps(moved)} do not lead to this launch. They are now in `_replaced_*` folders.")
        for note in self.folder.notes:
            say(f"warning: {note}")

    def _count_time(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.cost.seconds += self._clock - before
        self.cost.gpu_hours += (self._clock - before) * self._gpus / 3600


def _saved_at(checkpoint: Path) -> int | None:
    with suppress(OSError):
        return (checkpoint / "data.pt").stat().st_mtime_ns
    return None
