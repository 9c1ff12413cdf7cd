"""Copies cost no work, progress reaches a pipe, and a killed launcher leaves nothing behind."""

import signal
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from plugin_harness import configure
from user_rows import GSM8K, chats, row, sums, write
from verl_composition.plugin import data_files

pytestmark = pytest.mark.slow

PREPARE = """
import sys
from omegaconf import OmegaConf
from verl_composition import progress
from verl_composition.plugin import data_files, preparing

progress._FIRST_GAP = 0.01
keys = dict(prompt_key="prompt", reward_fn_key="data_source", image_key="i", video_key="v", audio_key="a")
data = OmegaConf.create({**keys, "cache_dir": "cache"})
with preparing.starting_up():
    preparing.prepare_rows(data_files.read(sys.argv[1], data), data)
"""


def copies_of(rows, count):
    """As in DAPO's file, each copy has an index of its own."""
    return [one | {"extra_info": one["extra_info"] | {"index": n}} for n, one in enumerate(rows * count)]


def test_each_copy_keeps_its_own_ids(tmp_path):
    rows = [one | {"uid": f"u{n}"} for n, one in enumerate(copies_of(sums(5), 3))]
    file = data_files.read(write(tmp_path / "rows.parquet", rows), configure("static").data)
    assert len(file.table) == 5 and list(file) == rows
    assert list(file.select([12, 3, 7]).distinct()) == [rows[12], rows[3]]


def test_copies_are_measured_once_and_still_count_and_are_served(harness, tmp_path, monkeypatch):
    from verl.utils.dataset.rl_dataset import RLHFDataset

    filtered, verls_filter = [], RLHFDataset.maybe_filter_out_long_prompts
    monkeypatch.setattr(
        RLHFDataset,
        "maybe_filter_out_long_prompts",
        lambda self, rows: filtered.append(len(rows)) or verls_filter(self, rows),
    )
    rows = copies_of([*chats(4, GSM8K), *sums(12)], 10)
    changes = {"data.train_files": write(tmp_path / "rows.parquet", rows), "data.filter_overlong_prompts": True}
    run = harness(
        "stages", changes=changes | {"composition.min_depth": 2, "data.filter_overlong_prompts_workers": None}
    )
    dataset = run.trainer.train_dataset
    assert filtered[0] == 16 and len(dataset) == 160
    infos = [dataset[index]["extra_info"] for index in range(160)]
    assert Counter(info.get("depth") for info in infos) == {2: 120, None: 40}
    assert {info["index"] for info in infos if "depth" not in info} == {n for n in range(160) if n % 16 < 4}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_progress_reaches_a_pipe_and_a_killed_launcher_leaves_nothing(tmp_path, monkeypatch, number):
    asked = [[{"role": "user", "content": f"How many jars are in 17 crates of {n}?"}] for n in range(6000)]
    file = write(tmp_path / "many.parquet", [row(GSM8K, one, str(17 * n), n) for n, one in enumerate(asked)])
    for name in ("TMPDIR", "HF_HOME", "HF_DATASETS_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", PREPARE, file], cwd=tmp_path, stdout=subprocess.PIPE) as launcher:
        assert any(b"Analysing" in line and b"of 6,000" in line for line in launcher.stdout)
        workers = psutil.Process(launcher.pid).children(recursive=True)
        launcher.send_signal(number)
        launcher.stdout.read()  # This ends only when the workers, which share the pipe, have ended too.
    assert launcher.returncode and (workers or len(psutil.Process().cpu_affinity()) == 1)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["many.parquet"]
