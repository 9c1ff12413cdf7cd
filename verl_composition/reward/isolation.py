"""Runs the trial of a user's reward function in a child process, where it cannot hang or disturb the trainer."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection

from verl_composition.errors import CompositionError

TRIAL_SECONDS = 60
"""How long the trial of one source may take before the run starts without it."""
_OUTSIDE_CALLS = ("socket.connect", "socket.getaddrinfo", "subprocess.Popen")
"""Python's audit events for a function that depends on a service, which may be up only once training has started."""


def run_isolated(trial: Callable[[], str], name: str) -> str:
    """Return the trial's report or raise its CompositionError. If it cannot finish, the report says why."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_run_in_child, args=(trial, name, sender))
    with sender:
        child.start()
    try:
        if not receiver.poll(TRIAL_SECONDS):
            return f"{name}; not tried, because it gave no scores in {TRIAL_SECONDS} s"
        report, refused = receiver.recv()
    except EOFError:
        return f"{name}; not tried, because it ended its process"
    finally:
        child.kill()
        child.join()
        receiver.close()
    if refused:
        raise CompositionError(report)
    return report


def _run_in_child(trial: Callable[[], str], name: str, sender: Connection) -> None:
    def stop_before_outside_call(event: str, _: object) -> None:
        if event in _OUTSIDE_CALLS:
            sender.send((f"{name}; not tried, because it calls a service or another program", False))
            os._exit(0)  # An exception could be caught by the function's own retries.

    sys.addaudithook(stop_before_outside_call)
    try:
        sender.send((trial(), False))
    except CompositionError as error:
        sender.send((str(error), True))
