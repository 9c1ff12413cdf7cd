"""Seeds whose label looks wrong on too little evidence. `adaptive` seldom serves what is never solved, so we ask."""

import heapq
from collections import defaultdict

from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.roles import Roles


class DoubtedSeeds:
    """Gives a bounded share of the draws to the Seeds on whose wrong answer the most rollouts agree."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self.due = 0
        """The draw from which the next may be served."""
        self.waiting: dict[int, float] = {}
        """The agreement for each place. One that has been served waits again only once it has been observed."""
        self._queues: defaultdict[str | None, list[tuple[float, int]]] = defaultdict(list)
        """For each source a heap of (-agreement, place). An entry that `waiting` does not bear out is void."""

    def note(self, place: int, agreement: float) -> None:
        """An `agreement` of 0 ends the doubt."""
        self.waiting.pop(place, None)
        if agreement:
            self.waiting[place] = agreement
            heapq.heappush(self._queues[self._roles.source_of.get(place)], (-agreement, place))

    def take(self, draw: int, source: str | None) -> int | None:
        if draw < self.due or not self.waiting:
            return None
        queues = [queue for name, queue in self._queues.items() if source is None or name in (source, None)]
        while queue := min(filter(None, queues), key=lambda one: one[0], default=None):
            negated, place = heapq.heappop(queue)
            if self.waiting.get(place) == -negated:
                del self.waiting[place]
                self.due = draw + tuned.DRAWS_PER_DOUBT
                return place
        return None
