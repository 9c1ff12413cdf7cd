"""A hard bound on generated tokens.

Only what a server generated for an attempt that was lost, to a timeout or a kill, escapes it. `--retries 0` keeps that
small.
"""

import asyncio

from verl_compose.llm.client import Client
from verl_compose.llm.request import Failure, Reply, Request


def charge(reply: Reply, max_tokens: int) -> int:
    """The tokens that a reply costs. It is `max_tokens` if the server gave no count, or if its reply was lost."""
    if reply.failure:
        return max_tokens if reply.failure is Failure.UNANSWERED else 0
    return reply.tokens or max_tokens * bool(reply.text or reply.reasoning)


class TokenBudget:
    """Sends requests in order. One is sent only if all in flight could reach their token limit within the budget."""

    def __init__(self, client: Client, limit: int | None, spent: int) -> None:
        self._client, self._limit, self.spent = client, limit, spent
        self._reserved = 0
        self._queue_lock, self._returned = asyncio.Lock(), asyncio.Event()

    async def ask(self, request: Request, index: int) -> Reply | None:
        """None if the budget has no room for it. A stored reply is already among the tokens spent."""
        if self._client.stored(request, index):
            return await self._client.ask(request, index)
        max_tokens = request.sampling.max_tokens
        async with self._queue_lock:
            while self._limit is not None and self.spent + self._reserved + max_tokens > self._limit:
                if not self._reserved:
                    return None
                self._returned.clear()
                await self._returned.wait()
            self._reserved += max_tokens
        reply = await self._client.ask(request, index)
        self.spent += charge(reply, max_tokens)
        self._reserved -= max_tokens
        self._returned.set()
        return reply
