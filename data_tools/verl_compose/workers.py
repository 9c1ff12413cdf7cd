"""Runs one function over many items on every core, in order and in bounded memory."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from verl_composition.errors import CompositionError

Item = TypeVar("Item")
Result = TypeVar("Result")

_function: Callable[[Any], Any]


@contextmanager
def worker_map(function: Callable[[Item], Result], most: int) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """Yield the equal of `partial(map, function)`, with up to `most` processes behind it.

    Workers are forked, so they share what `function` refers to without a copy. Only Linux can do that safely.
    """
    count = min(most, len(os.sched_getaffinity(0))) if sys.platform == "linux" else 1
    # The collector would walk every Seed again and again, and in a worker would copy each page that it touches.
    gc.freeze()
    try:
        if count < 2:
            yield partial(map, function)
            return
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (function,))
        try:
            pool.submit(int).result()  # fork now, before a progress bar starts its thread
            yield partial(_in_order, pool, 2 * count)
        except BrokenProcessPool as error:
            raise CompositionError(
                "A worker was killed, usually for lack of memory. Use fewer cores: `taskset -c 0 verl-compose ...`."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)
    finally:
        gc.unfreeze()


def _in_order(pool: ProcessPoolExecutor, ahead: int, items: Iterable[Any]) -> Iterator[Any]:
    running: deque[Future[Any]] = deque()
    for item in items:
        running.append(pool.submit(_call, item))
        if len(running) >= ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    # Ctrl-C reaches every process of the terminal's group, and only the parent should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _call(item: Any) -> Any:
    return _function(item)
