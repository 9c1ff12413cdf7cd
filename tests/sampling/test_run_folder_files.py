"""The run folder's lock, and its readers on damaged files. tests/plugin has the folder in verl's trainer."""

import subprocess
import sys

import pytest

from verl_composition import CompositionError, locks
from verl_composition.sampling.recorder import Recorder
from verl_composition.sampling.run_folder import RunFolder, ValidationResult

# The forked child outlives the kill, as a loader's worker may.
LIVE_RUN = """
import os, sys
from pathlib import Path
from verl_composition.locks import claim_run_folder

lock = claim_run_folder(Path(sys.argv[1]))
if os.fork():
    print("training", flush=True)
sys.stdin.read()
"""


def test_a_second_live_run_is_refused_and_a_killed_one_leaves_no_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_DYING_SECONDS", 0)
    with subprocess.Popen([sys.executable, "-c", LIVE_RUN, tmp_path], stdin=-1, stdout=-1) as first:
        assert first.stdout.readline() == b"training\n"
        with pytest.raises(CompositionError, match=f"Another run is training in .*process {first.pid}"):
            Recorder(tmp_path, 1, {})
        first.kill()
        first.wait()
        Recorder(tmp_path, 1, {})


def test_damage_is_named_and_skipped_and_the_log_goes_on_after_half_a_line(tmp_path):
    written, result = RunFolder(tmp_path), ValidationResult("key", "source", 1, 2, 0.5, 9)
    for step in (1, 2, 3, 4):
        written.log(step, {"loss": step, "nan": float("nan"), "text": "1"})
        written.write_validation(step, [result])
    (written.validation_folder / "step_0000002.parquet").write_bytes(b"PAR1")
    lines = written.metrics_file.read_bytes().splitlines(keepends=True)
    written.metrics_file.write_bytes(lines[0] + b"\0\0\n" + lines[2] + lines[3][:20])

    folder = RunFolder.find(written.own)
    assert folder.metrics() == {1: {"loss": 1}, 3: {"loss": 3}}
    assert folder.validation() == {step: [result] for step in (1, 3, 4)}
    for named in ("Line 2 of", "Line 4 of", "lacks step 2.", "step_0000002.parquet is damaged"):
        assert sum(named in note for note in folder.notes) == 1
    folder.log(3, {"acc": 0.5})
    folder.log(4, {"loss": 7})
    assert RunFolder(tmp_path).metrics() == {1: {"loss": 1}, 3: {"loss": 3, "acc": 0.5}, 4: {"loss": 7}}
