"""Starts Ray's workers as forks of one process that has already imported torch and transformers.

A run has ten workers, and importing those libraries in each is most of its start-up. Ray starts `stand_in.py` in
place of a worker's interpreter; it hands its command over to us, and lives as long as the fork does.
"""

import gc
import json
import os
import runpy
import select
import shlex
import signal
import socket
import sys
import threading
import traceback
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from verl_composition.cpu import stand_in

# Neither Ray nor verl: as they are imported, they read variables that differ from worker to worker.
_SLOW_IMPORTS = ("torch._dynamo", "tensordict", "transformers.modeling_utils", "peft", "datasets", "fastapi", "aiohttp")


def start(scratch: Path) -> str:
    """Import the slow libraries, start the server, and return the `py_executable` that uses it.

    The server and all its forks end when this process does.
    """
    gc.disable()
    for name in _SLOW_IMPORTS:
        import_module(name)
    # The collector would otherwise walk these objects again and again, and copy their pages in every fork.
    gc.freeze()
    gc.enable()
    address = str(scratch / "forkserver")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        # Nothing is ever written: the pipe closes, and so turns readable, when this process ends.
        lifeline, held = os.pipe()
        if os.fork() == 0:
            os.close(held)
            _serve(listener, lifeline)
        os.close(lifeline)
    return shlex.join([sys.executable, "-I", "-S", stand_in.__file__, address])


def _serve(listener: socket.socket, lifeline: int) -> NoReturn:
    # Server and forks leave by `os._exit`, because the stack above them is the launcher's and would clean up its run.
    try:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        os.setpgid(0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while lifeline not in select.select([listener.fileno(), lifeline], [], [])[0]:
            with listener.accept()[0] as connection:
                if os.fork() == 0:
                    listener.close()
                    _become_worker(connection, lifeline)
                    break
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _become_worker(connection: socket.socket, lifeline: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Ray may end a worker's whole process group.
    os.setpgid(0, 0)
    for target, source in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(source, target)
        os.close(source)
    with connection.makefile() as stream:
        sys.argv, folder, variables = json.loads(stream.readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    import_module("numpy.random").seed()
    threading.Thread(target=_end_with, args=(connection, lifeline), daemon=True).start()
    runpy.run_path(sys.argv[0], run_name="__main__")


def _end_with(connection: socket.socket, lifeline: int) -> None:
    select.select([connection.fileno(), lifeline], [], [])
    os.killpg(0, signal.SIGKILL)
