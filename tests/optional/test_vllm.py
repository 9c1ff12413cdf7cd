"""`make test-vllm`: the recipes and commands against vLLM itself, on a CPU, with vllm_cpu/ for its missing kernels."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from llama_server import MODEL
from tiny_policy import write_model
from trainer_launch import launch
from verl_composition import Bank

# With chunked prefill, a request with a seed kills the CPU engine.
ARGUMENTS = """--enforce-eager --dtype float32 --max-model-len 2048 --no-enable-chunked-prefill
    --max-num-batched-tokens 2048 --max-num-seqs 16 -cc.custom_ops=["none"]""".split()  # noqa: SIM905
VARIABLES = """VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 HF_HUB_OFFLINE=1 TORCHDYNAMO_DISABLE=1 OMP_NUM_THREADS=1
    VLLM_CPU_KVCACHE_SPACE=1 VLLM_CPU_OMP_THREADS_BIND=nobind GPUS=1"""


@pytest.fixture(scope="module")
def environment():
    assert [name for name, one in psutil.net_if_stats().items() if one.isup] == ["lo"], "run `make test-vllm`"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ours = dict(pair.split("=") for pair in VARIABLES.split())
    return {**os.environ, **ours, "PATH": path, "PYTHON": sys.executable, "SERVE_ARGS": " ".join(ARGUMENTS)}


def listening():
    return {one.laddr for one in psutil.net_connections() if one.status == psutil.CONN_LISTEN}


def serving(root, environment, model, port, **variables):
    command = [root / "recipes/serve.sh", model, "--served-model-name", "policy", *ARGUMENTS]
    server = subprocess.Popen(command, env={**environment, "PORT": str(port), **variables}, start_new_session=True)
    try:
        deadline, ports = time.monotonic() + 600, range(port, port + int(variables.get("GPUS", 1)))
        while True:
            assert server.poll() is None and time.monotonic() < deadline
            if all(("127.0.0.1", one) in listening() for one in ports):
                break
            time.sleep(1)
        yield ("--base-url", ",".join(f"http://127.0.0.1:{one}/v1" for one in ports), "--model", "policy")
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


class TestTwoReplicasOfAPolicyThatIsRightHalfTheTime:
    @pytest.fixture(scope="class")
    def endpoint(self, root, environment, tmp_path_factory):
        yield from serving(root, environment, write_model(tmp_path_factory.mktemp("policy"), heads=1), 8001, GPUS="2")

    def test_nothing_listens_beyond_loopback(self, endpoint):
        assert ("127.0.0.1", 8001) in listening()
        assert {address for address in listening() if address.ip != "127.0.0.1"} == set()

    def test_probe_finds_the_rate(self, endpoint, toy, cli, tmp_path):
        cli("probe", toy.bank, "-o", tmp_path / "bank.parquet", "--max-tokens", 8, *endpoint)
        rates = [seed.pass_rates[-1].rate for seed in Bank.read(tmp_path / "bank.parquet")]
        # Four standard deviations of 384 samples. Samples that shared a seed would give only 0 and 1.
        assert len(rates) == 48 and sum(rates) / 48 == pytest.approx(0.5, abs=0.1)
        assert sum(0 < rate < 1 for rate in rates) > 40

    def test_forecast_finds_mixed_groups_at_each_depth(self, endpoint, toy, cli, tmp_path):
        flags = ("--depths", "1,2", "--groups", 16, "--max-tokens", 8, "--answer", "tail")  # The policy writes one box.
        cli("forecast", toy.bank, "-o", tmp_path, *flags, *endpoint)
        depths = json.loads((tmp_path / "forecast.json").read_text())["depths"]
        assert [one["depth"] for one in depths] == [1, 2]
        assert all(one["mixed"]["value"] > 0.7 and one["response_tokens"]["value"] == 2 for one in depths)


def test_eval_serves_a_real_model_from_the_hub_and_stops_it(root, environment, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps([{"problem": "What is the capital of France?", "answer": "Paris"}]))
    command = [root / "recipes/eval.sh", MODEL, "own.json", "-n", "2", "--max-tokens", "24", "--temperature", "0"]
    subprocess.run([*command, "--instruction", "", "-o", "results"], cwd=tmp_path, env=environment, check=True)
    result = json.loads((tmp_path / "results/result.json").read_text())
    assert list(result["summary"]["benchmarks"]) == ["own"]
    assert any(b"capital of France is Paris" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert listening() == set()


def test_the_smoke_test_passes_through_merging_and_serving(root, environment, tmp_path):
    variables = {**environment, "DEVICE": "cpu", "RUN_DIR": "run"}
    run = subprocess.run([root / "recipes/smoke.sh"], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert run.returncode == 0 and run.stdout.endswith("serving and evaluation work.\n"), run.stdout + run.stderr
    kept = sorted(path.parent.name[-1] for path in tmp_path.glob("run/checkpoints/*/actor"))
    assert kept == ["3", "4"] and len(list(tmp_path.glob("run/checkpoints/*/data.pt"))) == 4
    scores = json.loads((tmp_path / "run/results/result.json").read_text())["summary"]["benchmarks"]
    assert 0 < scores["test"]["avg"]["value"] < 1


def test_vllm_is_verls_rollout_engine_and_gets_each_update(environment, toy, tmp_path, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    policy = replace(toy.policy, model=write_model(tmp_path / "model", heads=1))
    engine = """rollout.name=vllm rollout.dtype=float32 rollout.enforce_eager=true rollout.enable_chunked_prefill=false
        rollout.max_model_len=1024 rollout.free_cache_engine=false rollout.enable_sleep_mode=false
        rollout.checkpoint_engine.update_weights_bucket_megabytes=16
        rollout.engine_kwargs.vllm.compilation_config={custom_ops:[none]} actor.optim.lr=1e-2"""
    settings = [f"++actor_rollout_ref.{setting}" for setting in engine.split()] + ["composition.answer=tail"]
    trained = launch(
        tmp_path, policy, [toy.bank], [toy.bank], "+composition=adaptive", "trainer.total_training_steps=2", *settings
    )
    assert "vLLMHttpServer" in trained.output
    assert min(trained.series("actor/grad_norm")) > 0 and min(trained.series("composition/mixed")) > 0
    # vLLM starts from random weights, and an update at this rate moves a probability by far more.
    gaps = trained.series("training/rollout_probs_diff_max")
    assert len(gaps) == 2 and max(gaps) < 1e-4
