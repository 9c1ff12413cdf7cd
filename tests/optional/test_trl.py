"""`make test-trl`: examples/train_with_trl.py in TRL's real trainer."""

import json
import socket
import subprocess
import sys

import pytest

OFFLINE = "HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1"
SMALL = """--use_cpu --bf16 false --report_to none --logging_steps 1 --save_steps 1 --learning_rate 1e-4
    --num_generations 4 --max_completion_length 4"""


@pytest.fixture
def train(toy, root, tmp_path):
    def start(*arguments, variables=()):
        command = [sys.executable, root / "examples/train_with_trl.py", "--model", toy.policy.model, *SMALL.split()]
        command = ["env", *OFFLINE.split(), f"HF_HOME={tmp_path}", *variables, *command, "--output_dir", "run"]
        return subprocess.Popen(list(map(str, [*command, *arguments])), cwd=tmp_path)

    return start


def saved(folder, step):
    return json.loads((folder / f"run/checkpoint-{step}/trainer_state.json").read_text())


def series(state, name):
    return [step[name] for step in state["log_history"]]


def test_a_finished_file_trains_with_our_reward(train, toy, tmp_path):
    assert train("--file", toy.depth2, "--per_device_train_batch_size", 32, "--max_steps", 2).wait() == 0
    state = saved(tmp_path, 2)
    assert all(0 < reward < 1 for reward in series(state, "reward")) and min(series(state, "grad_norm")) > 0


def test_live_prompts_follow_the_curriculum_also_across_a_resume(train, toy, tmp_path):
    settings = json.dumps({"mode": "stages", "stage_steps": [1, 3]})
    given = ("--bank", toy.bank, "--settings", settings, "--per_device_train_batch_size", 16)
    for steps in (3, 5):
        assert train(*given, "--gradient_accumulation_steps", 2, "--max_steps", steps).wait() == 0
    state = saved(tmp_path, 5)
    assert series(state, "composition/stage") == [1, 2, 2, 3, 3]
    # The loader is a batch ahead, so a new depth shows a step late. A resume draws that batch anew.
    assert series(state, "composition/mean_depth") == [1, 1, 2, 3, 3]
    assert series(state, "composition/pass_rate") == pytest.approx(series(state, "reward"))
    assert min(series(state, "grad_norm")) > 0


def test_two_processes_observe_whole_groups(train, toy, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        world = f"WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT={free.getsockname()[1]}".split()
    # 14 completions each, so the fourth group is split between them.
    given = ("--bank", toy.bank, "--per_device_train_batch_size", 14, "--max_steps", 3, "--ddp_backend", "gloo")
    processes = [train(*given, variables=[*world, f"RANK={rank}", f"LOCAL_RANK={rank}"]) for rank in range(2)]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    state = saved(tmp_path, 3)
    assert series(state, "composition/pass_rate") == pytest.approx(series(state, "reward"))
    unmixed = [1 - share for share in series(state, "composition/mixed")]
    assert unmixed == pytest.approx(series(state, "frac_reward_zero_std"), abs=1e-6)
