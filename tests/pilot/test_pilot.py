"""`verl-compose pilot`, with a shell script whose trainer only writes a run folder."""

import json
import subprocess
import sys
import time

import psutil
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from verl_compose.cli.commands.pilot import command
from verl_compose.overrides import quoted
from verl_composition.errors import CompositionError

# A step costs 100 tokens, or 150 when composing. The trainer hangs while the file `hang` exists.
TRAINER = """
import json, os, pathlib, sys, time
given = {key.lstrip("+"): value for key, _, value in (one.partition("=") for one in sys.argv[1:])}
with open("launches.jsonl", "a") as file:
    print(json.dumps(given | {"pid": os.getpid()}), file=file)
log = pathlib.Path(json.loads(given["trainer.default_local_dir"]), "composition", "metrics.jsonl")
log.parent.mkdir(exist_ok=True)
cost = 150 if given["composition"] == "adaptive" else 100
first = len(log.read_text().splitlines()) if log.exists() else 0
for step in range(first, int(given["trainer.total_training_steps"]) + 1):
    while step == 2 and cost == 150 and os.path.exists("hang"):
        time.sleep(0.1)
    with log.open("a") as file:
        data = {"composition/tokens_total": step * cost, "val-core/math/acc/mean@1": step * cost / 1000}
        print(json.dumps({"step": step, "data": data}), file=file)
    if step * cost >= int(given["composition.token_budget"]):
        break
"""


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trainer.py").write_text(TRAINER)
    (tmp_path / "run.sh").write_text(f'"{sys.executable}" -S trainer.py trainer.total_training_steps=5 "$@"\nexit $?\n')
    return tmp_path / "run.sh"


def launches(folder):
    file = folder / "launches.jsonl"
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pilot(folder, *script, tokens=450, repeats=1):
    command(script, tokens=tokens, output=folder / "out", every=1, repeats=repeats, static=(), adaptive=())


def test_a_killed_pilot_ends_its_trainer_resumes_and_reports(cli, tmp_path):
    odd = "note=$(touch x); 'a b' *"
    arguments = ["pilot", "--tokens", "4.5e2", "-o", "my pilot", "--adaptive", "own=1", "--", "bash", "run.sh", odd]
    (tmp_path / "hang").touch()
    with subprocess.Popen([sys.executable, "-m", "verl_compose", *arguments]) as process:
        while len(launches(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.1)
        trainer = psutil.Process(launches(tmp_path)[1]["pid"])
        process.terminate()
    assert process.returncode == 143 and not is_alive(trainer)

    (tmp_path / "hang").unlink()
    assert "at 450 tokens, adaptive and static" in cli(*arguments, cwd=tmp_path).stdout
    made = launches(tmp_path)
    assert [(one["composition"], one.get("own")) for one in made] == [("static", None), *[("adaptive", "1")] * 2]
    assert {(one["note"], one["composition.token_budget"]) for one in made} == {(odd[5:], "450")}
    assert "at 450 tokens" in (tmp_path / "my pilot/report.html").read_text() and not (tmp_path / "x").exists()


def test_a_pilot_that_gets_sigkill_leaves_nothing_running(script, tmp_path):
    script.write_text('[[ "$*" == *=adaptive* ]] && (sleep 600; true) &\n' + script.read_text())
    (tmp_path / "hang").touch()
    arguments = ["pilot", "--tokens", "450", "-o", "out", "--", "bash", "run.sh"]
    with psutil.Popen([sys.executable, "-m", "verl_compose", *arguments]) as process:
        while len(launches(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.1)
        started = process.children(recursive=True)
        process.kill()
    try:
        assert launches(tmp_path)[1]["pid"] in [one.pid for one in started]
        deadline = time.monotonic() + 20
        while any(map(is_alive, started)) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not [one.cmdline() for one in started if is_alive(one)]
    finally:
        for one in filter(is_alive, started):
            one.kill()


def test_repeats_get_other_seeds_and_are_pooled_and_a_short_script_goes_on(tmp_path, capsys):
    pilot(tmp_path, "bash", "run.sh", tokens=600, repeats=2)
    made = [
        (one["composition"], one.get("data.seed"), one["trainer.total_training_steps"]) for one in launches(tmp_path)
    ]
    runs = (("static", "5"), ("static", "12"), ("adaptive", "5"))
    assert made == [(preset, seed, steps) for seed in (None, "1002") for preset, steps in runs]
    assert "adaptive is the mean of 2 runs" in capsys.readouterr().out
    pilot(tmp_path, "bash", "run.sh", tokens=600, repeats=2)
    assert len(launches(tmp_path)) == len(made)


@pytest.mark.parametrize(
    "text, arguments, message",
    [
        ("touch started", (), "does not pass its arguments"),
        ('touch started; echo "$@"', ("+composition=stages",), "chooses the presets"),
        ('echo out of memory "$@"; exit 3', (), "(?s)exit code 3.*out of memory"),
        ('false "$@" | tee log', (), "logged no step"),
    ],
)
def test_a_script_that_cannot_serve_is_named(script, tmp_path, text, arguments, message):
    script.write_text(text)
    with pytest.raises(CompositionError, match=message):
        pilot(tmp_path, "bash", "run.sh", *arguments)
    assert not (tmp_path / "started").exists() and not (tmp_path / "out/adaptive").exists()


@pytest.mark.parametrize("path", ["/a b/c=d,e", "/a\"b'", "/a\\b\\", '/a\\"b', "/${oc.env:HOME}/\\${x}", "/中文"])
def test_any_folder_reaches_hydra_as_it_is(path):
    value = OverridesParser.create().parse_override(f"key={quoted(path)}").value()
    assert OmegaConf.create({"key": value}).key == path
