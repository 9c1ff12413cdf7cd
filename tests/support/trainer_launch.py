"""Launches verl's real trainer on CPU, and reads what it logged."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIMIT_SECONDS = 800


@dataclass
class Launch:
    model: Path
    folder: Path
    code: int
    output: str
    metrics_file: Path | None

    @property
    def checkpoints(self):
        return self.folder / "checkpoints"

    @property
    def metrics(self):
        """One dict for each training step, in order."""
        lines = self.metrics_file.read_text().splitlines() if self.metrics_file else []
        return [row["data"] for row in map(json.loads, lines) if "training/global_step" in row["data"]]

    def series(self, name):
        return [step[name] for step in self.metrics]

    def dumped(self, kind, step):
        """The rows that verl wrote to `trainer.rollout_data_dir` or `trainer.validation_data_dir`."""
        return [json.loads(line) for line in (self.folder / kind / f"{step}.jsonl").read_text().splitlines()]


def groups(rows):
    found = {}
    for row in rows:
        found.setdefault(row["uid"].split("_")[0], []).append(row)
    return list(found.values())


def depth_of(row):
    """The tiny tokenizer keeps numbers, names and things, and drops other words. Each seed has its name twice."""
    return len(re.findall("Ada|Ben|Cleo|Dev|Eli|Fay|Gus|Hana", row["input"])) // 2


def launch(folder, policy, train, val, *overrides, recipe=None, batch=4, rollouts=4, code=0, kill_when=None):
    """Run a script of recipes/, or else verl's own command. SIGKILL ends it as soon as `kill_when()` is true."""
    variables = {}
    arguments = [
        *policy.overrides(batch, rollouts),
        f"trainer.rollout_data_dir='{folder}/rollouts'",
        f"trainer.validation_data_dir='{folder}/validation'",
        "trainer.logger=[console,file]",
    ]
    if recipe:
        command = ["bash", ROOT / "recipes" / f"{recipe}.sh"]
        # The recipe chooses the algorithm.
        arguments = [argument for argument in arguments if not argument.startswith("algorithm.")]
        variables.update(DEVICE="cpu", PYTHON=sys.executable, MODEL=str(policy.model), RUN_DIR=str(folder))
        variables.update(TRAIN_FILES=":".join(map(str, train)), VAL_FILES=":".join(map(str, val)))
    else:
        command = [sys.executable, "-m", "verl_composition.cpu"]
        arguments += [
            f"data.train_files={json.dumps(list(map(str, train)))}",
            f"data.val_files={json.dumps(list(map(str, val)))}",
            f"trainer.default_local_dir='{folder}/checkpoints'",
        ]
    return run_command(folder, policy.model, [*command, *arguments, *overrides], variables, code, kill_when)


def run_command(folder, model, command, variables, code=0, kill_when=None):
    """Run any command that starts the trainer, in `folder`."""
    (folder / "metrics").mkdir(parents=True, exist_ok=True)
    earlier = set((folder / "metrics").iterdir())
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder / "datasets"), **variables}
    environment["VERL_FILE_LOGGER_PATH"] = str(folder / "metrics" / f"{len(earlier)}.jsonl")
    log = folder / f"output-{len(earlier)}.log"
    with log.open("w") as sink:
        process = subprocess.Popen(command, stdout=sink, stderr=subprocess.STDOUT, env=environment, cwd=folder)
        try:
            deadline = time.monotonic() + LIMIT_SECONDS
            while process.poll() is None and time.monotonic() < deadline:
                if kill_when and kill_when():
                    process.kill()
                time.sleep(0.1)
        finally:
            process.terminate()
            process.wait(60)
    output = log.read_text(errors="replace")
    assert process.returncode == (-signal.SIGKILL if kill_when else code), output[-6000:]
    written = set((folder / "metrics").iterdir()) - earlier
    return Launch(model, folder, process.returncode, output, written.pop() if written else None)
