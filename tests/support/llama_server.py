"""A real model behind a real server: llama-server on loopback with SmolLM2-135M-Instruct.

    @pytest.fixture(scope="module")
    def llama():
        with llama_server() as url:
            yield url

The first use installs llama.cpp from conda-forge and converts the model, both into `.tools/`.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest
from filelock import FileLock

from verl_composition.files import atomic_path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SLOTS, CONTEXT = 4, 2048
TOOLS = Path(__file__).resolve().parents[2] / ".tools"
_PROGRAMS = TOOLS / "llama" / "bin"
_WEIGHTS = TOOLS / "SmolLM2-135M-Instruct-Q8_0.gguf"


@contextmanager
def llama_server(key=None):
    """Yield the base URL of a server that offers `MODEL`, with `CONTEXT` tokens for each request."""
    _install()
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    command = [_PROGRAMS / "llama-server", "--model", _WEIGHTS, "--alias", MODEL, "--host", "127.0.0.1", "--port", port]
    command += ["--parallel", SLOTS, "--ctx-size", SLOTS * CONTEXT, "--threads", 1]
    environment = {**os.environ, **({"LLAMA_API_KEY": key} if key else {})}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        try:
            deadline = time.monotonic() + 120
            while not _is_healthy(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"llama-server did not start:\n{log.read()[-3000:]}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
            process.wait()


def _is_healthy(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _install():
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "llama.lock"):
        installed = _PROGRAMS.parent / "installed"
        if not installed.exists():
            if not shutil.which("micromamba"):
                pytest.skip("needs micromamba, which installs llama-server from conda-forge")
            shutil.rmtree(_PROGRAMS.parent, ignore_errors=True)
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", _PROGRAMS.parent]
            subprocess.run([*create, "--override-channels", "--channel", "conda-forge", "llama.cpp=*=cpu*"], check=True)
            installed.touch()
        if not _WEIGHTS.exists():
            with atomic_path(_WEIGHTS) as temporary:
                subprocess.run([sys.executable, Path(__file__).with_name("to_gguf.py"), MODEL, temporary], check=True)
