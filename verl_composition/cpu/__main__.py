"""`python -m verl_composition.cpu OVERRIDES...` is `python -m verl.trainer.main_ppo OVERRIDES...` without a GPU.

It starts a private Ray cluster, or with `+ray_kwargs.ray_init.address=127.0.0.1:PORT` joins one on this machine.
"""

import os
import re
import runpy
import shlex
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

from verl_composition.cpu import forkserver
from verl_composition.cpu.launch import environment, job_environment, joins_cluster, overrides, scratch_folder
from verl_composition.errors import CompositionError
from verl_composition.manual import GET_MANUAL, NO_VERL

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Matches an override that changes the environment of Ray's workers, apart from verl's and Ray's own variables.
_CHANGES_WORKER_ENVIRONMENT = re.compile(r"[^=]*\.runtime_env(?!\.env_vars\.(VERL|RAY)_)")


def main() -> None:
    if {"-h", "--help"} & set(sys.argv):
        print(f"{__doc__}\n`python -m verl_composition.plugin --help` lists the composition.* keys.\n{GET_MANUAL}")
        return
    if find_spec("verl") is None:
        sys.exit(f"error: {NO_VERL}")
    for number in _STOP_SIGNALS:
        # An ignored signal stays ignored, as under `nohup`.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    with scratch_folder() as scratch:
        sys.argv[1:] = _prepare(scratch, sys.argv[1:])
        try:
            # Run verl in this process, because Ray ends its own processes when this one dies, even by SIGKILL.
            runpy.run_module("verl.trainer.main_ppo", run_name="__main__", alter_sys=True)
        finally:
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            if "ray" in sys.modules:
                sys.modules["ray"].shutdown()


def _prepare(scratch: Path, arguments: list[str]) -> list[str]:
    """Set this process's environment, and return verl's arguments."""
    try:
        variables = job_environment(scratch) if joins_cluster(arguments) else environment(scratch)
    except CompositionError as error:
        sys.exit(f"error: {error}")
    # Libraries read their environment variables and cache folders on import, and a fork inherits what they read.
    # So the fork server needs the real home folder, and cannot be used if the caller changes the workers' variables.
    os.environ.update(variables, HOME=str(Path.home()))
    forking = sys.platform == "linux" and not any(map(_CHANGES_WORKER_ENVIRONMENT.match, arguments))
    # Quoted, because Ray hands it to a shell as it is.
    python = forkserver.start(scratch) if forking else shlex.quote(sys.executable)
    arguments = overrides(scratch, arguments, python=python)
    os.environ.update(variables)
    return arguments


if __name__ == "__main__":
    main()
