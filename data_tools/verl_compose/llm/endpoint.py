"""One server: sends it requests, classifies its errors and checks its health."""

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

HEARTBEAT_SECONDS = 10.0  # The time between two health checks of a server that is up.
FIRST_BACK_OFF_SECONDS, LONGEST_BACK_OFF_SECONDS = 0.5, 30.0  # The wait before a retry doubles within this range.
_MAX_MISSED_HEARTBEATS = 6  # A server that answers nothing for this many heartbeats counts as unresponsive.
_SEND_BURST = 8  # How many requests may start in one turn of the event loop.
_LONGEST_RETRY_AFTER_SECONDS = 300.0  # A longer Retry-After header is cut to this.
# Shorter keys are placeholders such as EMPTY or 0, and blanking those out of a reply would change its answer.
_SHORTEST_SECRET = 8
# `openai` lets aiohttp's own error through when the response is not HTTP at all.
_CONNECTION_ERRORS = (openai.APIConnectionError, aiohttp.ClientError)
# The pool already limits concurrency. The class comes from httpx or httpx2, depending on the release of `openai`.
_NO_LIMIT = type(openai.DEFAULT_CONNECTION_LIMITS)(max_connections=1 << 20)


@dataclass
class RetryableError(Exception):
    """The request may succeed later or elsewhere."""

    detail: str
    rate_limited: bool = False
    after: float = 0.0


@dataclass
class ContextOverflow(Exception):
    """The prompt and the output that was asked for do not fit in the model's context."""

    detail: str
    context: int | None


def back_off(failures: int) -> float:
    """Seconds to wait. Jittered, so that requests that failed together do not return together."""
    return min(FIRST_BACK_OFF_SECONDS * 2 ** min(failures - 1, 20), LONGEST_BACK_OFF_SECONDS) * random.uniform(0.5, 1)


class Endpoint:
    def __init__(self, url: str, model: str, key: str, key_env: str | None) -> None:
        self.url, self._model, self._key, self._key_env = url, model, key, key_env
        self.up = False
        self.last_error = ""
        """Why the last health check failed."""
        self.back_off_until = 0.0
        """After a failure, other endpoints are preferred until this time."""
        self.in_flight = 0
        self.weights = ""
        """Where the server says that it loaded the model from. vLLM gives the path, and most others nothing."""
        self._requests: dict[asyncio.Task[str], bool] = {}
        """The requests in flight, and whether each is a first attempt."""
        self._last_seen = time.monotonic()
        self._timed_out = False
        self._failures = 0
        self._context: int | None = None
        self._unsupported_fields: set[str] = set()
        self._check_now = asyncio.Event()
        self._send_slots = asyncio.Semaphore(_SEND_BURST)
        # The address and the key are always given, so the package's own defaults never apply.
        self._api = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "EMPTY",
            max_retries=0,
            timeout=openai.Timeout(None, connect=HEARTBEAT_SECONDS / 2),
            # The default transport scans all its connections for every request, which is slow with 256 in flight.
            http_client=openai.DefaultAioHttpClient(follow_redirects=False, limits=_NO_LIMIT),
        )
        if not key:  # The package reads these two from the environment, and they belong to an account at OpenAI.
            self._api.organization = self._api.project = None

    @property
    def unresponsive(self) -> bool:
        """The server is frozen, or too busy to answer anything. A client cannot tell which."""
        return time.monotonic() - self._last_seen > _MAX_MISSED_HEARTBEATS * HEARTBEAT_SECONDS

    async def close(self) -> None:
        await self._api.close()

    async def check(self) -> None:
        """Update `up`. A wrong key or model raises here, because llama-server would answer for any model name."""
        models = {}
        try:
            listing = await asyncio.wait_for(self._api.get("/models", cast_to=str), HEARTBEAT_SECONDS)
            models = wire.parse_models(listing)
            self.last_error = ""
        except openai.APIStatusError as error:
            if error.status_code == 401:
                raise self._wrong_key(error.status_code) from None
            # Not every server lists its models, or lets every key see them. The first request will tell.
            self.last_error = self._error_text(error)[:300] if error.status_code in (500, 502, 503, 504) else ""
        except _CONNECTION_ERRORS as error:
            self.last_error = self._connection_error(error)
        except asyncio.TimeoutError:
            if self.up and not self._timed_out:
                return  # a small server lists its models only when one of its threads is free
            self.last_error = "no response"
        if models and self._model not in models:
            raise CompositionError(
                f"{self.url} does not serve the model {self._model!r}. "
                f"Give --model one of: {self._redact(', '.join(list(models)[:20]))}"
            )
        context, weights = models.get(self._model, (None, ""))
        self._context, self.weights = context or self._context, weights or self.weights
        self.up = not self.last_error
        if self.up:
            self._last_seen, self._timed_out = time.monotonic(), False

    async def watch(self, endpoints: Sequence["Endpoint"]) -> None:
        """Check the server's health for ever. Cancel requests to a frozen server, which never closes a connection."""
        while True:
            if self.up:
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._check_now.wait(), HEARTBEAT_SECONDS)
            else:
                await asyncio.sleep(HEARTBEAT_SECONDS / 10)
            self._check_now.clear()
            await self.check()
            if self.unresponsive:
                elsewhere = any(other.up and not other.unresponsive for other in endpoints)
                for call, first in self._requests.items():
                    # The server may only be busy, and then moving a request wastes work. So each moves at most once.
                    if not self.up or (elsewhere and first):
                        call.cancel()

    async def complete(self, body: wire.Body, timeout: float, first: bool) -> Reply:
        """Make one attempt. Raises RetryableError, ContextOverflow, or CompositionError if no request can succeed."""
        self.in_flight += 1
        try:
            reply = await self._complete(body, timeout, first)
        except RetryableError as error:
            self._failures += 1
            self.back_off_until = time.monotonic() + max(error.after, back_off(self._failures))
            raise
        finally:
            self.in_flight -= 1
        self._failures, self.back_off_until, self._last_seen = 0, 0.0, time.monotonic()
        return reply

    async def _complete(self, body: wire.Body, timeout: float, first: bool) -> Reply:
        sent = wire.without_unsupported(body, self._unsupported_fields)
        try:
            text = await self._post(sent, timeout, first)
        except _CONNECTION_ERRORS as error:
            self._check_now.set()
            raise RetryableError(f"{self.url}: {self._connection_error(error)}") from None
        except openai.APIStatusError as error:
            status, error_text = error.status_code, self._error_text(error)
            detail = f"{self.url}: {error_text[:300]}"
            if status in (401, 403):
                raise self._wrong_key(status) from None
            if status in (404, 405) or status < 400:
                raise CompositionError(
                    f"{detail}. Check --model ({self._model!r}) and --base-url, which usually ends in /v1."
                ) from None
            if status in (408, 409, 429) or status >= 500:
                if status >= 500:
                    self._check_now.set()
                raise RetryableError(detail, status == 429, _retry_after(error)) from None
            if status == 413 or wire.OVERFLOW.search(error_text):
                raise ContextOverflow(detail, self._context or wire.parse_context_length(error_text)) from None
            if wire.OUT_OF_TOKENS.search(error_text):
                return Reply(finish_reason="length", tokens=body["max_tokens"])
            if unsupported := wire.unsupported_fields(body, error_text) & sent.keys():
                self._unsupported_fields |= unsupported
                return await self._complete(body, timeout, first)
            if wire.BAD_OUTPUT_LIMIT.search(error_text):
                raise CompositionError(f"{detail}. Lower --max-tokens ({body['max_tokens']:,}).") from None
            if wire.locked_sampling_fields(error_text):
                raise CompositionError(
                    f"{detail}. This model has fixed sampling settings: give --temperature 1 --top-p 1 --top-k -1."
                ) from None
            return Reply(failure=Failure.REFUSED, detail=detail)
        reply = wire.parse_reply(self._redact(text) if len(self._key) >= _SHORTEST_SECRET else text)
        if reply is None:
            raise RetryableError(f"{self.url}: the response holds no finished completion: {self._redact(text)[:200]!r}")
        return reply

    async def _post(self, body: wire.Body, timeout: float, first: bool) -> str:
        # Start a few at a time. Otherwise all requests are built before the first is sent, and then return in bursts.
        async with self._send_slots:
            await asyncio.sleep(0)
        # `chat.completions.create` would spend more CPU time on checking its arguments than on the request.
        call = asyncio.ensure_future(self._api.post(f"{self.url}/chat/completions", body=body, cast_to=str))
        self._requests[call] = first
        try:
            await asyncio.wait([call], timeout=timeout)
            if not call.done():
                self._timed_out = True
                self._check_now.set()
                raise RetryableError(
                    f"{self.url}: no reply in {timeout:g} s (raise --timeout if the model is that slow)"
                )
            if call.cancelled():
                raise RetryableError(f"{self.url}: stopped responding")
            return call.result()
        finally:
            del self._requests[call]
            call.cancel()

    def _wrong_key(self, status: int) -> CompositionError:
        # The server's message is left out, because it often quotes a part of the key.
        if self._key:
            return CompositionError(
                f"{self.url} refused the key in ${self._key_env} (HTTP {status}). Set the right one."
            )
        remedy = f"Put it in ${self._key_env}" if self._key_env else "Name its variable with --api-key-env"
        return CompositionError(f"{self.url} wants a key (HTTP {status}). {remedy}.")

    def _error_text(self, error: openai.APIStatusError) -> str:
        return f"HTTP {error.status_code} {' '.join(self._redact(error.response.text).split())}".strip()

    def _connection_error(self, error: Exception) -> str:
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
