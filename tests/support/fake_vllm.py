"""A stand-in for the `vllm` command. It serves `\\boxed{4}` on loopback, or shows the fault named in $FAULT.

Like vLLM it has a worker process, and this one ignores SIGTERM. It records its arguments and pids in vllm.json.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from scripted_server import HANG, ScriptedServer, error


def install_fake_vllm(folder):
    """Put the command in `folder`, and return an environment in which recipes find it."""
    command = folder / "bin" / "vllm"
    command.parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__, str(folder)])} "$@"\n')
    command.chmod(0o755)
    path = f"{command.parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, "PYTHON": sys.executable, "GPUS": "1"}


def main(folder, arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    parser.add_argument("--served-model-name", default=arguments[1])
    options = parser.parse_known_args(arguments)[0]
    worker = subprocess.Popen(["sleep", "600"], preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    (folder / "vllm.json").write_text(json.dumps({"arguments": arguments, "pids": [os.getpid(), worker.pid]}))
    fault = os.environ.get("FAULT")

    def script(_):
        (folder / "asked").touch()
        return {"hang": HANG, "refuse": error(500)}.get(fault, "\\boxed{4}")

    if fault == "crash":
        sys.exit("CUDA out of memory")
    if fault != "silent":
        ScriptedServer(script, model=options.served_model_name, port=options.port, key=os.environ.get("VLLM_API_KEY"))
    worker.wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
