"""`python -m verl_composition.cpu OVERRIDES...` is `python -m verl.trainer.main_ppo OVERRIDES...` without a GPU."""

import os
import re
import runpy
import shlex
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

from verl_composition.cpu import forkserver
from verl_composition.cpu.launch import environment, overrides, scratch_folder

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_OWN_WORKER_SETTING = re.compile(r"[^=]*\.runtime_env(?!\.env_vars\.(VERL|RAY)_)")


def main() -> None:
    if find_spec("verl") is None:
        sys.exit("error: verl is not installed. Run `pip install '.[train]'` in verl-composition's checkout.")
    for number in _STOP_SIGNALS:
        # An ignored signal stays ignored, as under `nohup`.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    with scratch_folder() as scratch:
        sys.argv[1:] = _prepare(scratch, sys.argv[1:])
        try:
            # In this very process: Ray ties its own processes to it, so that even SIGKILL ends them all.
            runpy.run_module("verl.trainer.main_ppo", run_name="__main__", alter_sys=True)
        finally:
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            if "ray" in sys.modules:
                sys.modules["ray"].shutdown()


def _prepare(scratch: Path, arguments: list[str]) -> list[str]:
    """Set this process's environment, and return verl's arguments."""
    variables, home = environment(scratch), str(Path.home())
    # Libraries note their variables and cache folders as they are imported, and a fork keeps what they noted. So the
    # server needs the real home, and cannot serve a caller who gives the workers variables for those libraries.
    os.environ.update(variables, HOME=home)
    forking = sys.platform == "linux" and not any(map(_OWN_WORKER_SETTING.match, arguments))
    # Quoted, because Ray hands it to a shell as it is.
    python = forkserver.start(scratch) if forking else shlex.quote(sys.executable)
    arguments = overrides(scratch, arguments, python=python)
    os.environ.update(variables)
    return arguments


if __name__ == "__main__":
    main()
