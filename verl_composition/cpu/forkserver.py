"""Starts Ray's workers as forks of one process that has already imported torch and transformers.

A run has ten workers, and importing those libraries in each is most of its start-up. Ray starts `fork_client.py`
instead of a worker's interpreter. The client sends its command to the server, and lives as long as the fork does.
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

from verl_composition.cpu import fork_client

# Ray and verl are not listed, because importing them reads environment variables that differ between workers.
_SLOW_IMPORTS = ("torch._dynamo", "tensordict", "transformers.modeling_utils", "peft", "datasets", "fastapi", "aiohttp")


def start(scratch: Path) -> str:
    """Import the slow libraries, start the server, and return the `py_executable` that uses it.

    The server and all its forks end when this process does.
    """
    gc.disable()
    for name in _SLOW_IMPORTS:
        import_module(name)
    # The garbage collector would otherwise walk these objects again and again, and copy their pages in every fork.
    gc.freeze()
    gc.enable()
    address = str(scratch / "forkserver")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        # Nothing is written to this pipe. It becomes readable when this process ends, which tells the forks to exit.
        parent_pipe, write_end = os.pipe()
        if os.fork() == 0:
            os.close(write_end)
            _serve(listener, parent_pipe)
        os.close(parent_pipe)
    return shlex.join([sys.executable, "-I", "-S", fork_client.__file__, address])


def _serve(listener: socket.socket, parent_pipe: int) -> NoReturn:
    # The server and its forks end with `os._exit`. Unwinding the stack would run the launcher's clean-up code.
    try:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        os.setpgid(0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while parent_pipe not in select.select([listener.fileno(), parent_pipe], [], [])[0]:
            with listener.accept()[0] as connection:
                if os.fork() == 0:
                    listener.close()
                    _become_worker(connection, parent_pipe)
                    break
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _become_worker(connection: socket.socket, parent_pipe: int) -> None:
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
    threading.Thread(target=_exit_when_closed, args=(connection, parent_pipe), daemon=True).start()
    runpy.run_path(sys.argv[0], run_name="__main__")


def _exit_when_closed(connection: socket.socket, parent_pipe: int) -> None:
    select.select([connection.fileno(), parent_pipe], [], [])
    os.killpg(0, signal.SIGKILL)
