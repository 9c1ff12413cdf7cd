"""Runs the trial of a user's reward function in a child process, where it cannot hang or disturb the trainer."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

from verl_composition.errors import CompositionError

TRIAL_SECONDS = 60
"""How long the trial of one source may take before the run starts without it."""
_OUTSIDE_CALLS = ("socket.connect", "socket.getaddrinfo", "subprocess.Popen")
"""Python's audit events for a function that depends on a service, which may be up only once training has started."""
_Result = TypeVar("_Result")


class NotTried(Exception):
    """The run starts without the trial. The message says why."""


def run_isolated(trial: Callable[[], _Result]) -> _Result:
    """Return or raise what the trial does. Raises NotTried if it cannot finish."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_run_in_child, args=(trial, sender))
    with sender:
        child.start()
    try:
        if not receiver.poll(TRIAL_SECONDS):
            raise NotTried(f"it gave no scores in {TRIAL_SECONDS} s")
        outcome = receiver.recv()
    except EOFError:
        raise NotTried("it ended its process") from None
    finally:
        child.kill()
        child.join()
        receiver.close()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _run_in_child(trial: Callable[[], object], sender: Connection) -> None:
    def stop_before_outside_call(event: str, _: object) -> None:
        if event in _OUTSIDE_CALLS:
            sender.send(NotTried("it calls a service or another program"))
            os._exit(0)  # An exception could be caught by the function's own retries.

    sys.addaudithook(stop_before_outside_call)
    try:
        sender.send(trial())
    except (CompositionError, NotTried) as error:
        sender.send(error)
