"""The worker processes keep order, and never outlive or hang their parent."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from verl_composition.errors import CompositionError
from verl_composition.workers import every_core, worker_map

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="workers need Linux and two cores"
)


def test_results_come_from_other_processes_in_order():
    with every_core(), worker_map(lambda number: (number, os.getpid()), 2) as run:
        numbers, processes = zip(*run(range(50)), strict=True)
    assert numbers == tuple(range(50)) and set(processes) - {os.getpid()}


def test_a_killed_worker_is_an_error_and_not_a_hang():
    parent = os.getpid()
    with (
        pytest.raises(CompositionError, match="worker was killed"),
        every_core(),
        worker_map(lambda _: os.getpid() != parent and os.kill(os.getpid(), signal.SIGKILL), 2) as run,
    ):
        list(run(range(3)))


def test_workers_end_when_their_parent_is_killed():
    program = (
        "from verl_composition.workers import *\nwith every_core(), worker_map(abs, 2): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert len(psutil.Process(parent.pid).children()) == 1
        parent.kill()
        # The worker holds the same pipe, so it closes only once that is gone.
        assert parent.communicate(timeout=60)[0] == b""


def test_a_failed_fork_is_an_error_and_not_a_hang():
    program = """
import os
from verl_composition.workers import every_core, worker_map

def refuse():
    raise BlockingIOError("too many processes")

forks = iter([os.fork, refuse])
os.fork, os.sched_getaffinity = lambda: next(forks)(), lambda _: range(3)
with every_core(), worker_map(abs, 3):
    pass
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=20)
    assert result.returncode == 1 and "too many processes" in result.stderr
