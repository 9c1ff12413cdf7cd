"""recipes/eval.sh, with a stand-in for `vllm` that starts a real server on loopback and one worker process."""

import json
import os
import shlex
import signal
import socket
import subprocess
import time

import psutil
import pytest

from fake_vllm import install_fake_vllm

pytestmark = pytest.mark.slow


class Job:
    def __init__(self, root, folder):
        self.script, self.folder = root / "recipes/eval.sh", folder
        self.environment = install_fake_vllm(folder)
        (folder / "own set.json").write_text(json.dumps([{"problem": "Double 2.", "answer": 4}]))
        (folder / "my model").mkdir()
        (folder / "my model/config.json").write_text("{}")
        (folder / "my model/model.safetensors").write_text("weights")

    def start(self, *arguments, **environment):
        return subprocess.Popen(
            [self.script, *(arguments or ("my model", "own set.json", "-n", "2"))],
            cwd=self.folder,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A test run in the background inherits an ignored Ctrl-C, which a shell cannot trap.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def run(self, *arguments, code=0, **environment):
        process = self.start(*arguments, **environment)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == code, output
        return output

    def launch(self):
        return json.loads((self.folder / "vllm.json").read_text())

    def assert_server_is_gone(self):
        processes = []
        for pid in self.launch()["pids"]:
            try:
                processes.append(psutil.Process(pid))
            except psutil.NoSuchProcess:
                continue
        wait_until(lambda: not any(map(is_alive, processes)), seconds=10)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def job(root, tmp_path):
    (tmp_path / "a folder").mkdir()
    return Job(root, tmp_path / "a folder")


def test_a_model_folder_is_served_evaluated_and_only_its_server_stopped(job):
    with subprocess.Popen(
        ["vllm", "serve", "other", "--port", "0"], env=job.environment, start_new_session=True
    ) as other:
        try:
            wait_until((job.folder / "vllm.json").exists)
            job.run(SERVE_ARGS="--max-model-len 99", VLLM_API_KEY="made-up")
            assert other.poll() is None
        finally:
            os.killpg(other.pid, signal.SIGKILL)
    result = json.loads((job.folder / "results/my model/result.json").read_text())
    assert result["summary"]["benchmarks"]["own set"]["avg"]["value"] == 1
    assert (result["settings"]["max_tokens"], result["benchmarks"]["own set"]["samples"]) == (32768, 2)
    arguments = job.launch()["arguments"]
    assert (arguments[1], arguments[-2:]) == (str(job.folder / "my model"), ["--max-model-len", "99"])
    job.assert_server_is_gone()

    (job.folder / "my model/model.safetensors").write_text("other weights")
    assert "holds a result with other settings (model" in job.run(code=1)


@pytest.mark.parametrize(
    "fault, patience, message",
    [("crash", "300", "CUDA out of memory"), ("silent", "3", "No answer in 3 seconds"), ("refuse", "300", "failed")],
)
def test_a_failure_is_reported_and_leaves_no_process(job, fault, patience, message):
    arguments = ["Org/Model", "own set.json", "--retries", "0", "-o", "out dir"]
    assert message in job.run(*arguments, code=1, FAULT=fault, START_TIMEOUT=patience)
    assert (job.folder / "out dir/server.log").exists()
    job.assert_server_is_gone()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_stops_the_evaluation_and_the_server(job, number):
    process = job.start(FAULT="hang")
    wait_until((job.folder / "asked").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    process.communicate(timeout=90)
    assert process.returncode == 128 + number
    assert len(children) == 3
    wait_until(lambda: not any(map(is_alive, children)), seconds=10)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["./absent"], "neither a folder nor a hub name"),
        (["."], "neither a verl checkpoint nor a Hugging Face model"),
        (["my model", "--base-url=http://127.0.0.1:1"], "--base-url has no place here"),
        (["my model", "aime23"], "no file and no benchmark"),
    ],
)
def test_bad_arguments_are_refused_before_a_server_starts(job, arguments, message):
    assert message in job.run(*arguments, code=1)
    assert not (job.folder / "vllm.json").exists()


def test_a_port_in_use_is_left_to_its_owner(job):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot be used" in job.run(code=1, PORT=str(taken.getsockname()[1]))
    assert not (job.folder / "vllm.json").exists()


def planned(job, *arguments, **environment):
    before = set(job.folder.rglob("*"))
    lines = job.run(*arguments, DRY_RUN="1", **environment).splitlines()
    assert set(job.folder.rglob("*")) == before
    return [shlex.split(line) for line in lines]


def test_a_dry_run_shows_a_server_without_a_parser_and_requests_for_every_gpu(job):
    serve, evaluate = planned(job, "Qwen/Qwen3-8B", "aime24", GPUS="8", TP="2")
    assert " ".join(serve).startswith("vllm serve Qwen/Qwen3-8B --tensor-parallel-size 2 ")
    assert "--data-parallel-size" not in serve
    assert evaluate[-1].split(",") == [f"http://127.0.0.1:{port}/v1" for port in range(8000, 8004)]
    assert "--reasoning-parser" not in serve and "--concurrency 512 aime24" in " ".join(evaluate)
    assert "must divide" in job.run(code=1, DRY_RUN="1", TP="2")


def test_a_megatron_checkpoint_is_merged_only_if_it_holds_no_whole_model(job):
    actor = job.folder / "run/checkpoints/global_step_5/actor"
    whole = actor / "model/huggingface"
    whole.mkdir(parents=True)
    (whole / "config.json").write_text("{}")
    merge, serve, _ = planned(job, actor.parent)
    assert merge[3:] == ["merge", "--backend", "megatron", "--local_dir", str(actor), "--target_dir", serve[2]]

    (whole / "model-00001-of-00001.safetensors").write_text("weights")
    job.run(actor.parent, "own set.json", "-n", "1")
    assert job.launch()["arguments"][1] == str(whole)
    assert (job.folder / "results/run-step_5/result.json").exists()

    (whole / "adapter").mkdir()
    assert "base model would be scored" in job.run(actor.parent, code=1)


def test_an_adapter_that_the_server_would_ignore_is_refused(job):
    (job.folder / "my model/lora_adapter").mkdir()
    assert "base model would be scored" in job.run(code=1)


def test_a_pruned_checkpoint_is_named_as_such(job):
    step = job.folder / "run/checkpoints/global_step_25"
    step.mkdir(parents=True)
    (step / "data.pt").write_text("curriculum")
    assert "max_actor_ckpt_to_keep" in job.run(step, code=1)
