"""One server: sends it requests, names what goes wrong, and watches whether it is alive."""

import asyncio
import json
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import openai

from verl_compose.llm import wire
from verl_compose.llm.request import Failure, Reply
from verl_composition.errors import CompositionError

HEARTBEAT_SECONDS = 10.0
FIRST_BACK_OFF_SECONDS, LONGEST_BACK_OFF_SECONDS = 0.5, 30.0
_MISSED_BEATS = 6
_SENT_TOGETHER = 8
_LONGEST_RETRY_AFTER_SECONDS = 300.0
# Shorter keys are placeholders such as EMPTY or 0, and blanking those out of a reply would change its answer.
_SHORTEST_SECRET = 8
# `openai` lets aiohttp's own error through when the response is not HTTP at all.
_CONNECTION_ERRORS = (openai.APIConnectionError, aiohttp.ClientError)
# The pool bounds the requests. The class is httpx's or httpx2's, depending on the release of `openai`.
_NO_LIMIT = type(openai.DEFAULT_CONNECTION_LIMITS)(max_connections=1 << 20)


@dataclass
class TryAgain(Exception):
    """The request may succeed later or elsewhere."""

    detail: str
    rate_limited: bool = False
    after: float = 0.0


@dataclass
class Overflow(Exception):
    """The prompt and the output that was asked for do not fit in the model's context."""

    detail: str
    context: int | None


def back_off(failures: int) -> float:
    """Seconds to wait. Jittered, so that requests that failed together do not return together."""
    return min(FIRST_BACK_OFF_SECONDS * 2 ** min(failures - 1, 20), LONGEST_BACK_OFF_SECONDS) * random.uniform(0.5, 1)


class Endpoint:
    def __init__(self, url: str, model: str, key: str, key_env: str) -> None:
        self.url, self._model, self._key, self._key_env = url, model, key, key_env
        self.up = False
        self.trouble = ""
        """Why it is not up."""
        self.rest_until = 0.0
        """After a failure, other endpoints are preferred until this time."""
        self.in_flight = 0
        self._calls: dict[asyncio.Task[str], bool] = {}
        """The requests in flight, and whether each is a first attempt."""
        self._last_seen = time.monotonic()
        self._timed_out = False
        self._failures = 0
        self._context: int | None = None
        self._unknown_fields: set[str] = set()
        self._suspect = asyncio.Event()
        self._turnstile = asyncio.Semaphore(_SENT_TOGETHER)
        # The address and the key are always given, so the package's own defaults never apply.
        self._api = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "EMPTY",
            max_retries=0,
            timeout=openai.Timeout(None, connect=HEARTBEAT_SECONDS / 2),
            # The default transport looks at each of its connections for every request, which tells at 256 in flight.
            http_client=openai.DefaultAioHttpClient(follow_redirects=False, limits=_NO_LIMIT),
        )

    @property
    def silent(self) -> bool:
        """Frozen, or so busy that it answers nothing: from outside the two look alike."""
        return time.monotonic() - self._last_seen > _MISSED_BEATS * HEARTBEAT_SECONDS

    async def close(self) -> None:
        await self._api.close()

    async def check(self) -> None:
        """Set `up`. A wrong key or model raises: llama-server would answer to any model's name."""
        models = {}
        try:
            listing = await asyncio.wait_for(self._api.get("/models", cast_to=str), HEARTBEAT_SECONDS)
            models = wire.models_in(listing)
            self.trouble = ""
        except openai.APIStatusError as error:
            if error.status_code == 401:
                raise self._wrong_key(error.status_code) from None
            # Not every server lists its models, or lets every key see them. The first request will tell.
            self.trouble = self._complaint(error)[:300] if error.status_code in (500, 502, 503, 504) else ""
        except _CONNECTION_ERRORS as error:
            self.trouble = self._connection_trouble(error)
        except asyncio.TimeoutError:
            if self.up and not self._timed_out:
                return  # a small server lists its models only when one of its threads is free
            self.trouble = "no response"
        if models and self._model not in models:
            raise CompositionError(
                f"{self.url} does not serve the model {self._model!r}. "
                f"Give --model one of: {self._redact(', '.join(list(models)[:20]))}"
            )
        self._context = models.get(self._model) or self._context
        self.up = not self.trouble
        if self.up:
            self._last_seen, self._timed_out = time.monotonic(), False

    async def watch(self, endpoints: Sequence["Endpoint"]) -> None:
        """Keep `up` true to the facts. A frozen node closes no connection, so its requests are taken back."""
        while True:
            if self.up:
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._suspect.wait(), HEARTBEAT_SECONDS)
            else:
                await asyncio.sleep(HEARTBEAT_SECONDS / 10)
            self._suspect.clear()
            await self.check()
            if self.silent:
                elsewhere = any(other.up and not other.silent for other in endpoints)
                for call, first in self._calls.items():
                    # If it is only busy, moving a request wastes work; so that happens once to each at most.
                    if not self.up or (elsewhere and first):
                        call.cancel()

    async def complete(self, body: wire.Body, timeout: float, first: bool) -> Reply:
        """Make one attempt. Raises TryAgain, Overflow, or CompositionError if no request can succeed."""
        self.in_flight += 1
        try:
            reply = await self._complete(body, timeout, first)
        except TryAgain as error:
            self._failures += 1
            self.rest_until = time.monotonic() + max(error.after, back_off(self._failures))
            raise
        finally:
            self.in_flight -= 1
        self._failures, self.rest_until, self._last_seen = 0, 0.0, time.monotonic()
        return reply

    async def _complete(self, body: wire.Body, timeout: float, first: bool) -> Reply:
        sent = wire.adapted(body, self._unknown_fields)
        try:
            text = await self._post(sent, timeout, first)
        except _CONNECTION_ERRORS as error:
            self._suspect.set()
            raise TryAgain(f"{self.url}: {self._connection_trouble(error)}") from None
        except openai.APIStatusError as error:
            status, complaint = error.status_code, self._complaint(error)
            detail = f"{self.url}: {complaint[:300]}"
            if status in (401, 403):
                raise self._wrong_key(status) from None
            if status in (404, 405) or status < 400:
                raise CompositionError(
                    f"{detail}. Check --model ({self._model!r}) and --base-url, which usually ends in /v1."
                ) from None
            if status in (408, 409, 429) or status >= 500:
                if status >= 500:
                    self._suspect.set()
                raise TryAgain(detail, status == 429, _retry_after(error)) from None
            if status == 413 or wire.OVERFLOW.search(complaint):
                raise Overflow(detail, self._context or wire.context_in(complaint)) from None
            if wire.OUT_OF_TOKENS.search(complaint):
                return Reply(finish_reason="length", tokens=body["max_tokens"])
            if unknown := wire.refused(body, complaint) & sent.keys():
                self._unknown_fields |= unknown
                return await self._complete(body, timeout, first)
            if wire.fixed_by_server(complaint):
                raise CompositionError(
                    f"{detail}. This model samples in one way only: give --temperature 1 --top-p 1 --top-k -1."
                ) from None
            return Reply(failure=Failure.REFUSED, detail=detail)
        reply = wire.reply_in(self._redact(text) if len(self._key) >= _SHORTEST_SECRET else text)
        if reply is None:
            raise TryAgain(f"{self.url}: the response holds no finished completion: {self._redact(text)[:200]!r}")
        return reply

    async def _post(self, body: wire.Body, timeout: float, first: bool) -> str:
        # A few at a time: requests that start together would all be built before the first is sent, and would go on
        # returning and waiting as a convoy.
        async with self._turnstile:
            await asyncio.sleep(0)
        # Not `chat.completions.create`: checking its typed arguments costs more than the request does.
        call = asyncio.ensure_future(self._api.post(f"{self.url}/chat/completions", body=body, cast_to=str))
        self._calls[call] = first
        try:
            await asyncio.wait([call], timeout=timeout)
            if not call.done():
                self._timed_out = True
                self._suspect.set()
                raise TryAgain(f"{self.url}: no reply in {timeout:g} s (raise --timeout if the model is that slow)")
            if call.cancelled():
                raise TryAgain(f"{self.url}: stopped responding")
            return call.result()
        finally:
            del self._calls[call]
            call.cancel()

    def _wrong_key(self, status: int) -> CompositionError:
        # The server's own words are left out: they often quote a part of the key.
        if self._key:
            return CompositionError(
                f"{self.url} refused the key in ${self._key_env} (HTTP {status}). Set the right one."
            )
        return CompositionError(f"{self.url} wants a key (HTTP {status}). Put it in ${self._key_env}.")

    def _complaint(self, error: openai.APIStatusError) -> str:
        return f"HTTP {error.status_code} {' '.join(self._redact(error.response.text).split())}".strip()

    def _connection_trouble(self, error: Exception) -> str:
        return self._redact(str(error.__cause__ or error))[:200] or "no response"

    def _redact(self, text: str) -> str:
        if self._key:
            escaped = json.dumps(self._key)[1:-1]
            for form in (escaped.replace("/", "\\/"), escaped, self._key):
                text = text.replace(form, "[key]")
        return text


def _retry_after(error: openai.APIStatusError) -> float:
    try:
        seconds = float(error.response.headers.get("retry-after", 0))
    except ValueError:
        return 0.0
    return min(seconds, _LONGEST_RETRY_AFTER_SECONDS) if seconds > 0 else 0.0
