"""recipes/serve.sh as far as it goes without a GPU: the command that it makes."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest


@pytest.fixture
def serve(root):
    def run(*arguments, **env):
        env = {"PATH": os.environ["PATH"], "DRY_RUN": "1", "GPUS": "8", **env}
        return subprocess.run([root / "recipes/serve.sh", *arguments], env=env, capture_output=True, text=True)

    return run


def test_one_replica_gives_its_own_process_to_vllm(root, tmp_path):
    model = tmp_path / "my model"
    model.mkdir()
    (model / "config.json").write_text("{}")
    (tmp_path / "vllm").write_text('#!/bin/sh\nprintf "%s\\n" $$ "$@"\n')
    (tmp_path / "vllm").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0,1", "TP": "2"}
    command = [root / "recipes/serve.sh", model, "--max-model-len", "99"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        pid, *arguments = process.stdout.read().splitlines()
    assert (int(pid), arguments[:2]) == (process.pid, ["serve", str(model)])
    assert " ".join(arguments[2:]) == (
        "--tensor-parallel-size 2 --generation-config vllm --host 127.0.0.1 --port 8000 --max-model-len 99"
    )


@pytest.mark.parametrize("ending", ["signal", "crash"])
def test_replicas_are_separate_servers_that_end_together(root, tmp_path, ending):
    (tmp_path / "vllm").write_text('#!/bin/sh\necho $$ "$CUDA_VISIBLE_DEVICES" "$*"\nexec sleep 60\n')
    (tmp_path / "vllm").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "4,5,6,7", "TP": "2", "PORT": "9000"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([root / "recipes/serve.sh", "org/name"], env=env, **pipes) as process:
        servers = sorted((process.stdout.readline().split() for _ in range(2)), key=lambda words: words[1])
        os.kill(process.pid if ending == "signal" else int(servers[1][0]), signal.SIGTERM)
        assert process.wait(10) != 0
        assert "http://127.0.0.1:9000/v1,http://127.0.0.1:9001/v1" in process.stderr.read()
    assert [(words[1], words[-1]) for words in servers] == [("4,5", "9000"), ("6,7", "9001")]
    assert not any("--data-parallel-size" in words or psutil.pid_exists(int(words[0])) for words in servers)


def test_the_vllm_plugin_keeps_pytorchs_store_on_loopback():
    program = """
import psutil, socket, torch.distributed as dist
from verl_compose.llm.vllm_plugin import keep_rendezvous_on_loopback
keep_rendezvous_on_loopback()
keep_rendezvous_on_loopback()  # vLLM may load a plugin twice
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=0, world_size=1)
dist.barrier()
print(*{one.laddr.ip for one in psutil.Process().net_connections() if one.status == "LISTEN"})
"""
    env = {**os.environ, "VERL_COMPOSE_LOOPBACK": "1", "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1:] == ["127.0.0.1"], result.stderr


@pytest.mark.parametrize(
    "rank, ending", [("0", "--host 127.0.0.1 --port 8000"), ("2", "--headless --data-parallel-start-rank 8")]
)
def test_only_node_0_of_several_takes_requests(serve, rank, ending):
    command = " ".join(serve(MODEL="org/name", TP="2", NODES="3", NODE_RANK=rank, HEAD_ADDRESS="head").stdout.split())
    assert command == (
        "vllm serve org/name --tensor-parallel-size 2 --generation-config vllm --data-parallel-size 12 "
        f"--data-parallel-size-local 4 --data-parallel-address head --data-parallel-rpc-port 13345 {ending}"
    )


def parser_of(result):
    assert result.returncode == 0, result.stderr
    words = result.stdout.split()
    return words[words.index("--reasoning-parser") + 1] if "--reasoning-parser" in words else None


@pytest.mark.parametrize(
    "name, parser",
    [
        ("Qwen/Qwen3-8B", "qwen3"),
        ("Qwen/Qwen3-30B-A3B-FP8", "qwen3"),
        ("Qwen/Qwen3-4B-Thinking-2507", "qwen3"),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "deepseek_r1"),
        ("Qwen/Qwen3-4B-Base", None),
        ("Qwen/Qwen3-4B-Instruct-2507", None),
        ("Qwen/QwQ-32B-Preview", None),
        ("someone/Qwen3-4B-GRPO", None),
    ],
)
def test_only_a_model_that_thinks_gets_a_reasoning_parser(serve, name, parser):
    assert parser_of(serve(name)) == parser
    assert parser_of(serve(name, REASONING_PARSER="none")) is None
    assert parser_of(serve(name, REASONING_PARSER="glm45")) == "glm45"


SWITCH = "{% if enable_thinking is false %}<think>\n\n</think>{% endif %}"


@pytest.mark.parametrize("apart", [True, False])
@pytest.mark.parametrize(
    "ending, eos, token, parser",
    [
        (SWITCH, 151645, "<think>", "qwen3"),
        (SWITCH, 151643, "<think>", None),
        ("<think>\n", 151643, "<think>", "deepseek_r1"),
        ("<think>\n", 151643, "<other>", None),
        ("", 151645, "<think>", None),
    ],
    ids=["switch", "base", "opens", "tag-is-no-token", "instruct"],
)
def test_a_folder_is_judged_by_its_files(serve, tmp_path, apart, ending, eos, token, parser):
    template = "{{ reply.split('</think>')[-1] }}<think>{% if add_generation_prompt %}assistant" + ending
    if apart:
        (tmp_path / "chat_template.jinja").write_text(template)
    tokenizer = {**({} if apart else {"chat_template": template}), "tokens": [{"content": token}]}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(tokenizer, indent=2))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen3", "eos_token_id": eos}))
    assert parser_of(serve(tmp_path)) == parser


@pytest.mark.parametrize("nodes, expected", [("1", ["127.0.0.1", "lo", "lo"]), ("2", [])])
def test_replicas_of_one_node_meet_on_loopback(serve, tmp_path, nodes, expected):
    (tmp_path / "vllm").write_text("#!/bin/sh\necho $VLLM_HOST_IP $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME\n")
    (tmp_path / "vllm").chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    assert (
        serve(
            "org/name", PATH=path, DRY_RUN="0", GPUS="1", NODES=nodes, NODE_RANK="0", HEAD_ADDRESS="head"
        ).stdout.split()
        == expected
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
