"""Spreads requests over several endpoints, with a limit on concurrency, retries and failover."""

import asyncio
import logging
import resource
import time
from collections.abc import Sequence
from contextlib import suppress

from verl_compose.llm import wire
from verl_compose.llm.endpoint import ContextOverflow, Endpoint, RetryableError, back_off
from verl_compose.llm.request import Failure, Reply
from verl_composition.errors import CompositionError

OUTAGE_SECONDS = 60.0  # The command stops when every endpoint has been down for this long.
RESUME_HINT = "The replies so far are stored: run the same command again to go on."
_POLL_SECONDS = 0.05  # How often a waiting request looks whether an endpoint is back.


class EndpointPool:
    """Must be created, used and closed on one event loop."""

    def __init__(self, endpoints: Sequence[Endpoint], concurrency: int, retries: int, timeout: float | None) -> None:
        self._endpoints, self._retries, self._timeout = endpoints, retries, timeout
        self._slots = asyncio.Semaphore(concurrency)
        self._watchers: list[asyncio.Task[None]] = []
        self._answered = 0
        self._warned: set[str] = set()
        _allow_open_files(2 * concurrency + 256)
        self._started = asyncio.ensure_future(self._start())

    async def _start(self) -> None:
        await asyncio.gather(*(endpoint.check() for endpoint in self._endpoints))
        if not any(endpoint.up for endpoint in self._endpoints):
            raise CompositionError(f"Cannot reach {self._endpoint_errors()}. Start the server, or correct --base-url.")
        self._watchers = [asyncio.create_task(endpoint.watch(self._endpoints)) for endpoint in self._endpoints]

    async def weights(self) -> str:
        """Where the servers say that they loaded the model from, or "" if none says so."""
        await self._started
        return " ".join(sorted({endpoint.weights for endpoint in self._endpoints} - {""}))

    async def close(self) -> None:
        for endpoint in self._endpoints:
            await endpoint.close()

    async def complete(self, body: wire.Body) -> Reply:
        await self._started
        # A request keeps its slot while it backs off, so that an overloaded server gets relief.
        async with self._slots:
            try:
                return await self._with_retries(body)
            except ContextOverflow as overflow:
                return await self._with_fewer_tokens(body, overflow)

    async def _with_fewer_tokens(self, body: wire.Body, overflow: ContextOverflow) -> Reply:
        """vLLM refuses a prompt that fits if `max_tokens` more would not. Ask for as many as there is room for."""
        with suppress(ContextOverflow):
            if overflow.context:
                # The count in the error is only a lower bound; a one-token reply gives the true one.
                trial = await self._with_retries({**body, "max_tokens": 1})
                if trial.failure:
                    return trial
                room = overflow.context - trial.prompt_tokens
                if trial.prompt_tokens and 0 < room < body["max_tokens"]:
                    self._warn_once(
                        f"the server's context of {overflow.context} tokens has no room for a prompt and "
                        f"{body['max_tokens']} more, so replies may be cut off sooner."
                    )
                    return await self._with_retries({**body, "max_tokens": room})
        return Reply(failure=Failure.CONTEXT, detail=overflow.detail)

    async def _with_retries(self, body: wire.Body) -> Reply:
        timeout = self._timeout or 120 + body["max_tokens"] / 4  # two minutes in a queue, then 4 tokens a second
        tried: set[Endpoint] = set()
        attempts = failures = 0
        answered = self._answered
        while True:
            endpoint = await self._choose(tried)
            try:
                reply = await endpoint.complete(body, timeout, first=not attempts)
            except RetryableError as error:
                self._warn_once(f"{error.detail}. Failed requests are retried.", about=endpoint.url)
                tried.add(endpoint)
                attempts += 1
                if any(other.up and other not in tried for other in self._endpoints):
                    continue
                # A rate limit uses up no retry as long as other requests succeed.
                failures += not (error.rate_limited and self._answered > answered)
                answered = self._answered
                if failures > self._retries:
                    return Reply(failure=Failure.UNANSWERED, detail=error.detail)
                await asyncio.sleep(max(error.after, back_off(attempts)))
            else:
                self._answered += 1
                if reply.reasoning and not reply.text and not reply.cut_off:
                    self._warn_once(
                        "a reply ended inside its thinking, so it has no answer. If this model does not think, "
                        "serve it without a reasoning parser (REASONING_PARSER=none) and use a new --store."
                    )
                return reply

    async def _choose(self, tried: set[Endpoint]) -> Endpoint:
        """The least busy endpoint, among those that have not just failed if there are any."""
        give_up = time.monotonic() + OUTAGE_SECONDS
        while True:
            for watcher in self._watchers:
                if watcher.done():
                    watcher.result()  # raises if an endpoint came back with another key or model
            now = time.monotonic()
            alive = [endpoint for endpoint in self._endpoints if endpoint.up]
            for endpoint in self._endpoints:
                if alive and not endpoint.up:
                    self._warn_once(f"{endpoint.url} is down. It gets no requests until it is back.")
            if alive:
                return min(
                    alive, key=lambda one: (one in tried, one.unresponsive or one.back_off_until > now, one.in_flight)
                )
            if now > give_up:
                raise CompositionError(
                    f"No answer for {OUTAGE_SECONDS:g} s from {self._endpoint_errors()}. {RESUME_HINT}"
                )
            await asyncio.sleep(_POLL_SECONDS)

    def _endpoint_errors(self) -> str:
        return ", ".join(f"{endpoint.url} ({endpoint.last_error})" for endpoint in self._endpoints)

    def _warn_once(self, text: str, about: str = "") -> None:
        if (about or text) not in self._warned:
            self._warned.add(about or text)
            logging.getLogger(__name__).warning(text)


def _allow_open_files(count: int) -> None:
    """Each request in flight holds a socket, and many systems start a process with room for 1,024 or fewer."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
