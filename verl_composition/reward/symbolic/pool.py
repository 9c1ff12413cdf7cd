"""Runs sympy in worker processes, because killing a process is the only reliable way to stop it.

They are plain subprocesses: multiprocessing would import the caller's `__main__` (and so torch) in each, and
refuses to start from a daemonic process. Each calling thread talks to its worker itself, so there is no manager
thread to die or to be lost in a fork.
"""

import atexit
import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading

CPU_SECONDS = 3.0
"""The limit for one answer. It counts CPU time, so that a busy machine does not turn right answers into time-outs."""
WALL_SECONDS = 30.0
"""The limit for one answer by the clock, in case a worker is suspended or gets no CPU."""
MEMORY_BYTES = 1 << 30
"""What a worker may allocate beyond its imports."""
START_SECONDS = 300.0  # How long a worker may take to import sympy, which is slow on a network file system.
START_TRIES = 3  # How often to start a worker that is killed while it starts.
MAX_WORKERS = 4  # For each calling process. verl runs several of those, and few answers need sympy.

READY, SAME, DIFFERENT, OVERRUN = b"R", b"1", b"0", b"X"

_BOOT = f"import sys, json; sys.path[:] = json.loads(sys.argv[1]); import {__package__}.worker as w; w.main()"


class _KilledAtStart(RuntimeError):
    """A signal killed a starting worker, as when the node is short of memory. Another try may succeed."""


class _Worker:
    """One process, used by one thread at a time."""

    def __init__(self, cpu_seconds: float, memory_bytes: int) -> None:
        # The lifeline is a pipe that carries no data. It closes when this process ends, which ends the worker too.
        read_end, write_end = os.pipe()
        self._lifeline = os.fdopen(write_end, "wb", buffering=0)
        self._errors = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        arguments = [json.dumps([str(entry) for entry in sys.path]), str(read_end), str(cpu_seconds), str(memory_bytes)]
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                bufsize=0,
                pass_fds=[read_end],
                # A fixed hash seed, because sympy's choices depend on the order of sets.
                env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"},
            )
        except OSError as error:
            self.close_files()
            raise RuntimeError(f"The reward's worker process cannot start: {error}") from error
        finally:
            os.close(read_end)

    def wait_until_ready(self) -> None:
        reply = self._reply(START_SECONDS)
        if not reply and (status := self.process.wait()) < 0:
            raise _KilledAtStart(f"The reward's worker process is killed by signal {-status} whenever it starts.")
        if reply != READY:
            self._errors.seek(0)
            output = self._errors.read().decode(errors="replace")[-2000:]
            raise RuntimeError(
                "The reward's worker process did not start, so answers cannot be graded. Check that "
                f"`{sys.executable} -c 'import math_verify'` works on this node. Its output:\n{output}"
            )

    def ask(self, answer: str, gold: str, seconds: float) -> bytes:
        """The worker's reply, which is empty if it died and OVERRUN if it took too long."""
        assert self.process.stdin
        request = json.dumps([answer, gold]).encode() + b"\n"
        try:
            while request:
                request = request[self.process.stdin.write(request) :]
        except BrokenPipeError:
            return b""
        return self._reply(seconds)

    def _reply(self, seconds: float) -> bytes:
        assert self.process.stdout
        with selectors.PollSelector() as selector:  # select() fails on descriptors above 1023
            selector.register(self.process.stdout, selectors.EVENT_READ)
            return self.process.stdout.read(1) if selector.select(seconds) else OVERRUN

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close_files()

    def close_files(self) -> None:
        pipes = (self.process.stdin, self.process.stdout) if hasattr(self, "process") else ()
        for file in (self._lifeline, self._errors, *pipes):
            if file:
                file.close()


class WorkerPool:
    """Starts workers as they are needed. An answer's clock runs only while a ready worker has it."""

    def __init__(
        self,
        size: int = min(MAX_WORKERS, os.cpu_count() or 1),
        cpu_seconds: float = CPU_SECONDS,
        wall_seconds: float = WALL_SECONDS,
        memory_bytes: int = MEMORY_BYTES,
    ) -> None:
        self.size = size
        self._cpu_seconds, self._wall_seconds, self._memory_bytes = cpu_seconds, wall_seconds, memory_bytes
        self._start_empty()
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._forget_workers)

    def ask(self, answer: str, gold: str) -> bool | None:
        """Whether the two are equal, or None if deciding overran the limit on time or memory."""
        with self._slots:
            # A worker killed from outside says nothing about the answer, which gets one more try.
            for _ in range(2):
                worker, reply = self._take(), b""
                try:
                    reply = worker.ask(answer, gold, self._wall_seconds)
                finally:
                    if reply in (SAME, DIFFERENT):
                        self._idle.append(worker)
                    else:
                        self._retire(worker)
                if reply in (SAME, DIFFERENT):
                    return reply == SAME
                if reply == OVERRUN or worker.process.returncode == -signal.SIGPROF:
                    break
        return None

    def close(self) -> None:
        """Stop every worker. A later call starts new ones."""
        for worker in list(self._workers):
            self._retire(worker)

    def _take(self) -> _Worker:
        with contextlib.suppress(IndexError):
            while (worker := self._idle.pop()).process.poll() is not None:
                self._retire(worker)
            return worker
        for _ in range(START_TRIES - 1):
            with contextlib.suppress(_KilledAtStart):
                return self._start()
        return self._start()

    def _start(self) -> _Worker:
        worker = _Worker(self._cpu_seconds, self._memory_bytes)
        self._workers.add(worker)
        try:
            worker.wait_until_ready()
        except BaseException:
            self._retire(worker)
            raise
        return worker

    def _retire(self, worker: _Worker) -> None:
        self._workers.discard(worker)
        worker.stop()

    def _start_empty(self) -> None:
        self._slots = threading.Semaphore(self.size)
        self._idle: list[_Worker] = []
        self._workers: set[_Worker] = set()

    def _forget_workers(self) -> None:
        """A forked child must neither talk to its parent's workers nor keep their lifelines open."""
        for worker in self._workers:
            worker.close_files()
            worker.process.returncode = 0  # not ours to wait for
        self._start_empty()


POOL = WorkerPool()
