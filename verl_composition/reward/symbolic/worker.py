"""The program that a worker process runs: one JSON line in, one byte out.

Its limits are signals left at their default action, so the kernel ends it even inside a C loop that holds the GIL.
"""

import contextlib
import fcntl
import json
import os
import resource
import signal
import sys
from pathlib import Path

from verl_composition.reward.matching import Matcher
from verl_composition.reward.symbolic.pool import DIFFERENT, OVERRUN, READY, SAME


def main() -> None:
    lifeline, cpu_seconds, memory_bytes = int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
    _set_signals(lifeline)
    replies = os.dup(1)
    os.dup2(2, 1)  # whatever a library prints must not be read as a reply

    from verl_composition.reward.symbolic import engine, parsing

    parsing.forbid_evaluation()
    matcher = Matcher(engine)
    # The first comparison loads much of sympy, which no answer should be charged for. It is also a self-test.
    if not matcher.answers(r"\sin^2 x + 0.5(2)(\frac14)", r"\frac54 - \cos^2 x"):
        sys.exit("Math-Verify is installed, but fails to prove a simple identity.")
    _limit_memory(memory_bytes)
    # The parent keeps what is printed during the start, to explain a failure. Later output would only pile up.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    os.write(replies, READY)

    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        try:
            reply = SAME if matcher.answers(*json.loads(line)) else DIFFERENT
        except (MemoryError, OverflowError, RecursionError):
            reply = OVERRUN
        except Exception:  # sympy raises many kinds of error on meaningless formulas
            reply = DIFFERENT
        signal.setitimer(signal.ITIMER_PROF, 0)
        os.write(replies, reply)


def _set_signals(lifeline: int) -> None:
    fatal = (signal.SIGIO, signal.SIGPROF)
    for number in fatal:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, fatal)
    # Ctrl-C reaches the whole process group; whether to stop is the parent's decision.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # SIGIO arrives when the parent's end closes. PR_SET_PDEATHSIG would fire when the starting *thread* ends.
    # Where there is no SIGIO for pipes, the end of stdin or the CPU limit ends an orphan.
    with contextlib.suppress(OSError):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _limit_memory(extra_bytes: int) -> None:
    if sys.platform != "linux":  # macOS does not enforce RLIMIT_AS
        return
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    inherited = [limit for limit in resource.getrlimit(resource.RLIMIT_AS) if limit != resource.RLIM_INFINITY]
    limit = min([in_use + extra_bytes, *inherited])
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
