"""Serves a problem again soon if its label looks wrong, so that the doubt is settled either way."""

import heapq
from collections import defaultdict

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.pools import SeedPools

Problem = tuple[int, str]
"""The index of a seed, and the name of one of its variants or "" for the original."""


class DoubtQueue:
    """Gives a small share of the draws to the problems in doubt. The one whose rollouts agree the most comes first."""

    def __init__(self, pools: SeedPools) -> None:
        self._pools = pools
        self.due = 0
        """The number of the draw from which the next problem may be served."""
        self.waiting: dict[Problem, float] = {}
        """The agreement for each problem. One that was served comes back only after it has been observed."""
        self._queues: defaultdict[str | None, list[tuple[float, Problem]]] = defaultdict(list)
        """For each source a heap of (-agreement, problem). An entry that differs from `waiting` is out of date."""

    def update(self, problem: Problem, agreement: float) -> None:
        """An `agreement` of 0 takes the problem out of the queue."""
        self.waiting.pop(problem, None)
        if agreement:
            self.waiting[problem] = agreement
            heapq.heappush(self._queues[self._pools.source_of.get(problem[0])], (-agreement, problem))

    def take(self, draw: int, source: str | None) -> Problem | None:
        if draw < self.due or not self.waiting:
            return None
        queues = [queue for name, queue in self._queues.items() if source is None or name in (source, None)]
        while queue := min(filter(None, queues), key=lambda one: one[0], default=None):
            negated, problem = heapq.heappop(queue)
            if self.waiting.get(problem) == -negated:
                del self.waiting[problem]
                self.due = draw + tuned.DRAWS_PER_CHECK
                return problem
        return None
