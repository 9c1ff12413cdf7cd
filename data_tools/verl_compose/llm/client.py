"""The model client that every command uses. It looks in the reply store first, and calls a server for the rest."""

import asyncio
import sys
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

from verl_compose.llm import wire
from verl_compose.llm.connection import Connection
from verl_compose.llm.endpoint import Endpoint
from verl_compose.llm.pool import RESUME_HINT, EndpointPool
from verl_compose.llm.request import Failure, Reply, Request
from verl_compose.llm.store import ReplyStore
from verl_compose.wording import counts_line
from verl_composition.errors import CompositionError

T = TypeVar("T")
R = TypeVar("R")

CHARACTERS_PER_TOKEN = 3.5  # Estimates token counts where no server has given them.
_CONCURRENCY_PER_ENDPOINT = 64  # Requests in flight for each endpoint, unless --concurrency is given.
_MAX_CONSECUTIVE_FAILURES = 20  # The command stops when this many different prompts fail with no success between them.


@dataclass
class Usage:
    """What a client has done so far."""

    calls: int = 0
    """Replies that a server gave."""
    stored: int = 0
    """Replies that came from the store."""
    prompt_tokens: int = 0
    tokens: int = 0
    failures: Counter[Failure] = field(default_factory=Counter)
    last_failure: str = ""

    def __str__(self) -> str:
        text = (
            f"{self.calls:,} calls ({self.prompt_tokens:,} prompt and {self.tokens:,} output tokens), "
            f"{self.stored:,} replies from the store."
        )
        if self.failures:
            counts = counts_line({failure.value: count for failure, count in self.failures.items()})
            text += f"\nNo reply: {counts}. The same command asks for these again. The last: {self.last_failure}"
        return text


@dataclass
class CostEstimate:
    """What some requests would cost."""

    calls: int = 0
    stored: int = 0
    prompt_tokens: int = 0
    max_tokens: int = 0

    def __str__(self) -> str:
        return (
            f"Dry run: up to {self.calls:,} calls, with about {self.prompt_tokens:,} prompt tokens and at most "
            f"{self.max_tokens:,} output tokens. {self.stored:,} more replies are in the store. Nothing was sent."
        )


class Client:
    """Asks one model. Make one with `Connection.client`, which checks its settings.

    Every sample is a separate request. So the server need not support `n`, and each sample is stored as soon as it
    ends, with its own token count. No server is contacted until a reply is missing from the store.
    """

    def __init__(
        self, connection: Connection, urls: Sequence[str], key: str, extra_body: dict[str, Any], store: ReplyStore
    ) -> None:
        self.model, self.extra_body, self.store, self.usage = str(connection.model), extra_body, store, Usage()
        self._connection, self._urls, self._key = connection, urls, key
        self._concurrency = connection.concurrency or _CONCURRENCY_PER_ENDPOINT * max(len(urls), 1)
        self._pool: EndpointPool | None = None
        self._pending: dict[str, asyncio.Future[Reply]] = {}
        self._failing: set[str] = set()

    def sample(self, requests: Iterable[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield the position of each request and one reply to it, in the order in which the replies arrive."""
        return self.run(self.ask, requests)

    def run(
        self, work: Callable[[T], Coroutine[Any, Any, R]], items: Iterable[T]
    ) -> Generator[tuple[int, R], None, None]:
        """Run `work`, which may await `ask`, on many items at once. Yield each position and result when it is ready.

        The requests run in a separate thread, so the servers stay busy while the caller handles a result.
        """
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        running: dict[Future[R], int] = {}
        finished: SimpleQueue[Future[R]] = SimpleQueue()
        waiting = enumerate(items)
        try:
            while True:
                for position, item in islice(waiting, 2 * self._concurrency - len(running)):
                    future = asyncio.run_coroutine_threadsafe(work(item), loop)
                    running[future] = position
                    future.add_done_callback(finished.put)
                if not running:
                    break
                future = finished.get()
                yield running.pop(future), future.result()
        finally:
            if not sys.is_finalizing():  # at interpreter exit the thread has stopped, and waiting would hang
                asyncio.run_coroutine_threadsafe(self._stop(), loop).result()
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
                loop.close()
        if self._failing and not (self.usage.calls or self.usage.stored):
            raise CompositionError(f"Every request failed. The last: {self.usage.last_failure}")

    async def ask(self, request: Request, index: int = 0) -> Reply:
        """Sample `index` of `request`. For use inside the `work` of `run`."""
        key, body = wire.key_and_body(request, self.model, self.extra_body, index)
        if reply := self.store.get(key):
            self.usage.stored += 1
            return reply
        # Equal requests share one call, so that a run sees the same replies as its rerun does.
        if key not in self._pending:
            self._pending[key] = asyncio.ensure_future(self._fetch(key, body))
        return await self._pending[key]

    def stored(self, request: Request, index: int = 0) -> Reply | None:
        """Sample `index` of `request`, if the store has it."""
        return self.store.get(self.key(request, index))

    def key(self, request: Request, index: int) -> str:
        """The key of sample `index` of `request` in the store."""
        return wire.key_and_body(request, self.model, self.extra_body, index)[0]

    def served_weights(self) -> str:
        """Where the servers say that they loaded the model from. Empty if they do not say, or if there are none."""

        async def ask(_: None) -> str:
            self._pool = self._make_pool()
            return await self._pool.weights()

        return [weights for _, weights in self.run(ask, [None])][-1] if self._urls else ""

    def estimate(self, samples: Iterable[tuple[Request, int]]) -> CostEstimate:
        """What it would cost to `ask` for each request and index."""
        estimate = CostEstimate()
        for request, index in samples:
            if self.key(request, index) in self.store:
                estimate.stored += 1
                continue
            characters = sum(len(message["content"]) for message in request.messages)
            estimate.calls += 1
            estimate.prompt_tokens += round(characters / CHARACTERS_PER_TOKEN)
            estimate.max_tokens += request.sampling.max_tokens
        return estimate

    async def _fetch(self, key: str, body: wire.Body) -> Reply:
        self._pool = self._pool or self._make_pool()
        reply = await self._pool.complete(body)
        del self._pending[key]
        if reply.failure is None:
            self.store.put(key, reply, await self._pool.weights())
            self._failing.clear()
            self.usage.calls += 1
            self.usage.prompt_tokens += reply.prompt_tokens
            self.usage.tokens += reply.tokens
            return reply
        self.usage.failures[reply.failure] += 1
        self.usage.last_failure = reply.detail
        if reply.failure is not Failure.CONTEXT:
            self._failing.add(str(body["messages"]))
            # A rerun sends only the prompts that were refused before. Their failing again must not stop it.
            refused_again = reply.failure is Failure.REFUSED and self.usage.stored > 0
            if len(self._failing) >= _MAX_CONSECUTIVE_FAILURES and not refused_again:
                raise CompositionError(
                    f"{len(self._failing)} prompts failed in a row. The last: {reply.detail}. {RESUME_HINT}"
                )
        return reply

    def _make_pool(self) -> EndpointPool:
        if not self._urls:
            raise CompositionError(f"{self.store.folder} lacks some replies. Give --base-url to ask for them.")
        endpoints = [Endpoint(url, self.model, self._key, self._connection.api_key_env) for url in self._urls]
        return EndpointPool(endpoints, self._concurrency, self._connection.retries, self._connection.timeout)

    async def _stop(self) -> None:
        # The caller already has the first error, so the other requests need not each print a traceback.
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        # Repeated, because a task can swallow a cancellation that arrives as its own wait ends.
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.1)
        if self._pool:
            await self._pool.close()
        await asyncio.get_running_loop().shutdown_asyncgens()
        self._pool = None
        self._pending.clear()
