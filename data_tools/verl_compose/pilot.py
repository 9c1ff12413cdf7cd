"""Runs a user's own training command as `static` and as `adaptive`, on one token budget.

The pilot keeps no state. It reads each run's folder to see what is left to do, so running it again resumes.
"""

import logging
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from verl_compose.overrides import quoted
from verl_compose.watchdog import watched
from verl_composition.errors import CompositionError
from verl_composition.sampling.cost import Cost
from verl_composition.sampling.run_folder import RunFolder

_log = logging.getLogger(__name__)

SEED_KEYS = ("data.seed", "actor_rollout_ref.rollout.seed", "composition.seed")
_STEP_LIMIT = "trainer.total_training_steps"
_POLL_SECONDS = 2
_SHOWN_BYTES = 2000  # How much of the end of a failed run's output is shown.
_SHELL_SCRIPT = re.compile(rb"#!.*\b(ba|da|z|k)?sh\b")


@dataclass(frozen=True)
class PilotRun:
    preset: str
    folder: Path
    command: list[str]
    tokens: int

    @property
    def output(self) -> Path:
        return self.folder / "output.log"

    def train(self) -> None:
        """Launch the command until the run has spent its budget and validated its last step."""
        # The script's own step limit stays as long as it lasts, because the learning rate's schedule depends on it.
        manifest = RunFolder(self.folder).manifest()
        was_raised = any(_STEP_LIMIT in launch["replaced_settings"] for launch in manifest.get("launches", ()))
        limit, has_launched = manifest["settings"].get(_STEP_LIMIT) if was_raised else None, False
        while True:
            step, spent, is_validated = self._progress()
            if spent >= self.tokens and is_validated:
                _log.info(f"{self.folder.name} has spent its budget: {spent:,} tokens in {step:,} steps.")
                return
            if has_launched:
                reached = RunFolder(self.folder).manifest().get("settings", {}).get(_STEP_LIMIT) or 0
                if not (spent and is_validated and step >= max(reached, limit or 0)):
                    raise self._failure("ended before it had spent its budget" if step else _NO_STEP)
                limit = 2 * step * self.tokens // spent
                _log.warning(
                    f"{self.folder.name} reached the script's last step, {step:,}, with {spent:,} tokens spent. It "
                    f"goes on with {_STEP_LIMIT}={limit}, which stretches any schedule of the learning rate."
                )
            self._launch([*self.command, f"{_STEP_LIMIT}={limit}"] if limit else self.command)
            has_launched = True

    def _progress(self) -> tuple[int, int, bool]:
        """The last step in the log, the tokens generated up to it, and whether it was validated."""
        step, line = next(reversed(RunFolder(self.folder).metrics().items()), (0, {}))
        return step, Cost.from_metrics(line).tokens, any(name.startswith("val-") for name in line)

    def _launch(self, command: Sequence[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        _log.info(f"Starting {self.folder.name}. Its output goes to {self.output}.")
        shown = self._progress()[:2]
        with self.output.open("ab") as output, watched(command, output) as process:
            while process.poll() is None:
                with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                if (now := self._progress()[:2]) != shown:
                    step, spent = shown = now
                    _log.info(f"{self.folder.name}: step {step:,}, {spent:,} of {self.tokens:,} tokens")
        if process.returncode:
            raise self._failure(f"ended with exit code {process.returncode}")

    def _failure(self, what: str) -> CompositionError:
        with self.output.open("rb") as file:
            file.seek(max(self.output.stat().st_size - _SHOWN_BYTES, 0))
            ending = file.read().decode(errors="replace")
        return CompositionError(
            f"The run {self.folder.name} {what}. Run the same command again to resume. {self.output} ends:\n{ending}"
        )


_NO_STEP = 'logged no step in its folder. The script must pass its arguments on to verl, last, as with "$@"'


def plan_pilot(
    command: Sequence[str], folder: Path, tokens: int, every: int, repeats: int, extra: Mapping[str, Sequence[str]]
) -> Iterator[PilotRun]:
    """The runs in the order in which they train. `extra` has the overrides of each preset, the baseline's first."""
    _check_command(command)
    for repeat in range(1, repeats + 1):
        for preset, own in extra.items():
            run = folder.expanduser().absolute() / (preset if repeat == 1 else f"{preset}-{repeat}")
            overrides = [
                f"+composition={preset}",
                f"trainer.save_freq={every}",
                f"trainer.test_freq={every}",
                "trainer.max_actor_ckpt_to_keep=2",
                "trainer.max_critic_ckpt_to_keep=2",
                "trainer.val_before_train=true",
                # The pilot must not write over anything that the script's own runs have left.
                f"trainer.experiment_name=pilot_{preset}",
                "trainer.rollout_data_dir=null",
                "trainer.validation_data_dir=null",
                "trainer.default_hdfs_dir=null",
                *own,
                # The first runs keep the script's random seeds, and the others get ones that it is unlikely to use.
                *(f"++{key}={1000 + repeat}" for key in SEED_KEYS if repeat > 1),
                f"composition.token_budget={tokens}",
                f"trainer.default_local_dir={quoted(str(run))}",
                "trainer.resume_mode=auto",
            ]
            yield PilotRun(preset, run, [*command, *overrides], tokens)


def _check_command(command: Sequence[str]) -> None:
    if chosen := [one for one in command if one.lstrip("+").startswith("composition=")]:
        raise CompositionError(f"The pilot chooses the presets itself. Leave {chosen[0]} out of the command.")
    # A script that drops its arguments would start the user's full run, in the folder of their own checkpoints.
    for path in filter(Path.is_file, (Path(one) for one in command if "=" not in one and len(one) < 255)):
        with path.open("rb") as file:
            text = file.read(1 << 20)
        if path.suffix == ".sh" or _SHELL_SCRIPT.match(text):
            if not re.search(rb"\$\{?[@*]", text):
                raise CompositionError(
                    f'{path} does not pass its arguments on to verl. Add "$@" at the end of the line that starts verl.'
                )
            return
