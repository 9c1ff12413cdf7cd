"""Runs a command that ends with this process, together with everything that the command started.

A process that gets SIGKILL cannot clean up, so a second one, the watchdog, does. It reads the command's process id from
a pipe, which closes when its writer ends, however that happens. The command stays in our process group, so that a
scheduler's or a terminal's signals still reach it.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

import psutil

_STOP_SECONDS = 30  # How long the processes get to end before they are killed.


@contextmanager
def watched(command: Sequence[str], output: BinaryIO) -> Iterator[psutil.Popen]:
    """Start `command`. If it still runs when the block is left or this process is killed, it is stopped."""
    # In a session of its own, the watchdog gets neither Ctrl-C nor a hangup.
    with subprocess.Popen(
        [sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
    ) as watchdog:
        assert watchdog.stdin
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            watchdog.stdin.write(b"%d\n" % process.pid)
            watchdog.stdin.flush()
            yield process
        finally:
            _stop(process)
            watchdog.kill()


def _stop(process: psutil.Process) -> None:
    """End the command and everything that it started. A shell script would not pass the signal on."""
    started = [process]
    with suppress(psutil.NoSuchProcess):
        started += process.children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for one in started:
            with suppress(psutil.Error):
                end(one)
        _, started = psutil.wait_procs(started, _STOP_SECONDS)


def _watch() -> None:
    if pid := sys.stdin.readline():
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(pid))  # From here on, psutil notices if another process takes over the id.
            sys.stdin.read()
            _stop(process)


if __name__ == "__main__":
    _watch()
