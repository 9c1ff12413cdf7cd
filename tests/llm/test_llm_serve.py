"""recipes/serve.sh as far as it goes without a GPU: the command that it makes."""

import os
import subprocess

import pytest


@pytest.fixture
def serve(root):
    def run(*arguments, **env):
        env = {"PATH": os.environ["PATH"], "DRY_RUN": "1", "GPUS": "8", **env}
        return subprocess.run([root / "recipes/serve.sh", *arguments], env=env, capture_output=True, text=True)

    return run


def test_one_node_gives_its_own_process_to_vllm(root, tmp_path):
    model = tmp_path / "my model"
    model.mkdir()
    (model / "config.json").write_text("{}")
    (tmp_path / "vllm").write_text('#!/bin/sh\nprintf "%s\\n" $$ "$@"\n')
    (tmp_path / "vllm").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0,1,2,3", "TP": "2"}
    command = [root / "recipes/serve.sh", model, "--max-model-len", "99"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        pid, *arguments = process.stdout.read().splitlines()
    assert (int(pid), arguments[:2]) == (process.pid, ["serve", str(model)])
    assert " ".join(arguments[2:]) == (
        "--tensor-parallel-size 2 --data-parallel-size 2 --generation-config vllm "
        "--host 127.0.0.1 --port 8000 --max-model-len 99"
    )


@pytest.mark.parametrize(
    "rank, ending", [("0", "--host 127.0.0.1 --port 8000"), ("2", "--headless --data-parallel-start-rank 8")]
)
def test_only_node_0_of_several_takes_requests(serve, rank, ending):
    command = " ".join(serve(MODEL="org/name", TP="2", NODES="3", NODE_RANK=rank, HEAD_ADDRESS="head").stdout.split())
    assert command == (
        "vllm serve org/name --tensor-parallel-size 2 --data-parallel-size 12 --generation-config vllm "
        f"--data-parallel-size-local 4 --data-parallel-address head --data-parallel-rpc-port 13345 {ending}"
    )


@pytest.mark.parametrize(
    "env, message",
    [
        ({"MODEL": ""}, "name a model"),
        ({"MODEL": "/no/such/folder"}, "neither a folder nor a hub name"),
        ({"TP": "3"}, "must divide"),
        ({"PORT": "eighty"}, "PORT must be a whole number"),
        ({"NODES": "2"}, "set NODE_RANK"),
        ({"NODES": "2", "NODE_RANK": "2"}, "set NODE_RANK"),
        ({"NODES": "2", "NODE_RANK": "1"}, "set HEAD_ADDRESS"),
    ],
)
def test_bad_settings_are_refused(serve, env, message):
    result = serve(**{"MODEL": "org/name", **env})
    assert result.returncode == 1 and message in result.stderr
