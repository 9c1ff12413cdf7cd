"""A hard bound on generated tokens."""

import asyncio

from verl_compose.llm.client import Client
from verl_compose.llm.request import Failure, Reply, Request


def charge(reply: Reply, most: int) -> int:
    """Where the server gives no count, or may have generated a reply that never came, the most that it could be."""
    if reply.failure:
        return most if reply.failure is Failure.UNANSWERED else 0
    return reply.tokens or most * bool(reply.text or reply.reasoning)


class TokenBudget:
    """Lets requests through in their order, each only if the longest possible replies to all in flight would fit."""

    def __init__(self, client: Client, limit: int | None, spent: int) -> None:
        self._client, self._limit, self.spent = client, limit, spent
        self._reserved = 0
        self._turn, self._returned = asyncio.Lock(), asyncio.Event()

    async def ask(self, request: Request, index: int) -> Reply | None:
        """None if the budget has no room for it. A stored reply is already among the tokens spent."""
        if self._client.stored(request, index):
            return await self._client.ask(request, index)
        most = request.sampling.max_tokens
        async with self._turn:
            while self._limit is not None and self.spent + self._reserved + most > self._limit:
                if not self._reserved:
                    return None
                self._returned.clear()
                await self._returned.wait()
            self._reserved += most
        reply = await self._client.ask(request, index)
        self.spent += charge(reply, most)
        self._reserved -= most
        self._returned.set()
        return reply
