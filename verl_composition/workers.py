"""Runs one function over many items on every core, in order and in bounded memory."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from verl_composition.errors import CompositionError

Item = TypeVar("Item")
Result = TypeVar("Result")

_function: Callable[[Any], Any]
_owns_process = ContextVar("owns_process", default=False)


@contextmanager
def every_core() -> Iterator[None]:
    """Let `worker_map` fork, and tune the garbage collector. A library call must not: it does not own the process."""
    token, thresholds = _owns_process.set(True), gc.get_threshold()
    gc.set_threshold(100_000)  # more objects than one batch has, so that rows are freed before a collection
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
        _owns_process.reset(token)


@contextmanager
def worker_map(function: Callable[[Item], Result], most: int) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """Yield a function like `partial(map, function)` that is run by up to `most` processes, this one included.

    Workers are forked, so nothing that `function` refers to is pickled. Only Linux can do that safely. Each ends up
    with its own copy of the pages that it reads, which is why this process works too and does not just wait.
    """
    count = 1
    if _owns_process.get():
        # The collector would walk every Seed again and again, and in a worker would copy each page that it touches.
        gc.freeze()
        count = min(most, len(os.sched_getaffinity(0))) if sys.platform == "linux" else 1
    if count < 2:
        yield partial(map, function)
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count - 1, multiprocessing.get_context("fork"), _start, (function,))
    try:
        pool.submit(int).result()  # fork now, before a progress bar starts its thread
        yield partial(_in_order, function, pool, 2 * (count - 1))
    except BrokenProcessPool as error:
        raise CompositionError(
            "A worker was killed, usually for lack of memory. To use one core, run `taskset -c 0 verl-compose ...`. "
            "If this was a training run, make its bank with `verl-compose prepare --keep-format` in that way."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)
        # If a fork failed, the pool does not stop the earlier workers, and Python would wait for them at exit.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()


def _in_order(function: Callable[[Any], Any], pool: Executor, ahead: int, items: Iterable[Any]) -> Iterator[Any]:
    """Keep `ahead` items queued for the workers, and process the next one here while they are busy."""
    results: deque[Future[Any]] = deque()
    for item in items:
        if sum(not result.done() for result in results) < ahead:
            results.append(pool.submit(_call, item))
        else:
            results.append(Future())
            results[-1].set_result(function(item))
        while results and (results[0].done() or len(results) > 3 * ahead):
            yield results.popleft().result()
    while results:
        yield results.popleft().result()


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
