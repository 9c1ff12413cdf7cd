"""Which Seeds' labels are in doubt, and when each is tried again. No label is ever changed."""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from verl_composition.answers.identity import vote_key
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.doubts import DoubtedSeeds
from verl_composition.curriculum.ledger import Account, Habits
from verl_composition.curriculum.roles import Roles
from verl_composition.curriculum.state import State, reading
from verl_composition.curriculum.verdicts import PartCounts
from verl_composition.formats import Format

logger = logging.getLogger(__name__)

_NAMED_A_STEP = 5


class Suspects:
    """Unless it `bars` them, suspects are only named. If it `asks` too, a Seed is served alone to settle a doubt."""

    def __init__(self, roles: Roles, bars: bool, asks: bool) -> None:
        self._roles, self._bars, self._asks = roles, bars, bars and asks
        self._doubts = DoubtedSeeds(roles)
        self._accounts: defaultdict[str, Account] = defaultdict(Account)
        self._habits = Habits()
        self._draws = 0
        self._turns: dict[int, tuple[int, int]] = {}
        """For the place of each suspect: the draw from which it may be retried, and its retries so far."""
        self._queues: defaultdict[str | None, list[tuple[int, int]]] = defaultdict(list)
        """For each source a heap of (draw, place). An entry that `_turns` does not bear out is void."""
        self._new: set[int] = set()
        self.barred = self._turns.keys() if bars else frozenset[int]()
        """The places that no Chain may hold. It is a view, so it stays up to date."""

    def observe(self, ids: Sequence[str], parts: Sequence[PartCounts]) -> None:
        after_suspect = False
        for position, (id_, place) in enumerate(zip(ids, self._roles.places(ids), strict=True)):
            if place < 0:
                continue
            self._accounts[id_].groups += 1
            # Whoever matched a doubtful label may have carried a wrong value on.
            if parts and parts[position]["tried"] and not after_suspect:
                self._weigh(place, parts[position], linked=position > 0)
            after_suspect |= place in self._turns

    def retries(self, source: str | None) -> Iterator[int]:
        """Count a draw, and give the Seeds that it may serve alone. A suspect that is taken then waits for longer."""
        self._draws += 1
        for name in sorted(self._queues, key=str) if source is None else (source, None):
            queue = self._queues.get(name)
            while queue and queue[0][0] <= self._draws:
                due, place = heapq.heappop(queue)
                if (turn := self._turns.get(place)) and turn[0] == due:
                    self._schedule(place, self._later(turn[1]), turn[1] + 1)
                    yield place
        if (doubted := self._doubts.take(self._draws, source)) is not None:
            yield doubted

    def end_step(self) -> float:
        """Name the step's new suspects, and return the share of all Seeds that are suspect."""
        new, self._new = sorted(self._new & self._turns.keys()), set()
        for seed in (self._roles.seeds[place] for place in new[:_NAMED_A_STEP]):
            answer = self._accounts[seed.id].leader()[0]
            # A warning, because trainers hide lower levels.
            logger.warning(
                f"Seed {seed.id} is suspect: its label is {seed.answer[:80]!r}, but rollouts agree on {answer!r}. "
                f"It begins {seed.problem[:80]!r}."
            )
        if len(new) > _NAMED_A_STEP:
            logger.warning(f"So are {len(new) - _NAMED_A_STEP} more. `verl-compose seeds` lists a run's suspects.")
        return len(self._turns) / len(self._roles.seeds)

    def state_dict(self) -> State:
        # With its text, a suspect can be named where the bank is not at hand.
        seeds = [(self._roles.seeds[place], turn) for place, turn in sorted(self._turns.items())]
        return {
            "version": Format.SEED_LEDGER.version,
            "draws": self._draws,
            "accounts": {id_: account.dump() for id_, account in self._accounts.items()},
            "habits": self._habits.dump(),
            "doubts": [self._doubts.due, sorted(self._roles.seeds[place].id for place in self._doubts.waiting)],
            "suspects": {
                seed.id: {"turn": list(turn), "problem": seed.problem, "answer": seed.answer} for seed, turn in seeds
            },
        }

    def load_state_dict(self, state: State) -> None:
        """Load into a new object. A suspect whose label has been changed since starts afresh."""
        roles = self._roles
        with reading(state, Format.SEED_LEDGER, "the seeds"):
            self._draws = int(state["draws"])
            accounts = state["accounts"].items()
            self._accounts.update((id_, Account.load(fields)) for id_, fields in accounts if id_ in roles.place)
            for id_, answer in state["habits"]:
                self._habits.add(id_, answer)
            for id_, suspect in state["suspects"].items():
                if id_ in roles.place and roles.seeds[roles.place[id_]].answer == suspect["answer"]:
                    self._schedule(roles.place[id_], *map(int, suspect["turn"]))
                else:
                    self._accounts.pop(id_, None)
            due, doubted = state.get("doubts", (0, ()))
            self._doubts.due = int(due)
            for id_ in doubted:
                if self._asks and id_ in self._accounts:
                    self._doubts.note(roles.place[id_], self._accounts[id_].doubt())

    def _weigh(self, place: int, part: PartCounts, linked: bool) -> None:
        seed, right, answers = self._roles.seeds[place], part["right"], part["answers"]
        account = self._accounts[seed.id]
        commonest = max(sorted(answers), key=answers.__getitem__, default="")
        label_wins = right > answers.get(commonest, 0)
        self._habits.add(seed.id, "" if label_wins else commonest)
        if not linked:
            account.solved_unlinked = label_wins
            if label_wins and right >= tuned.CLEARING_ROLLOUTS:
                account.rivals = {}
        elif account.solved_unlinked:
            # The label is reached where there is no link to skip or to misread, so the link is to blame.
            answers = {}
        account.add(part["tried"], right, {answer: n for answer, n in answers.items() if answer not in self._habits})

        if not account.disputes_label(tuned.LEEWAY if place in self._turns else 1):
            self._turns.pop(place, None)
        elif self._may_be_named(place):
            self._new.add(place)
            self._schedule(place, self._draws if account.solved_unlinked is None else self._later(0), 0)
        if self._asks:
            doubt = account.doubt()
            self._doubts.note(place, doubt if doubt and self._may_be_named(place) else 0.0)

    def _may_be_named(self, place: int) -> bool:
        seed = self._roles.seeds[place]
        # A scorer may refuse the label itself, for its format.
        return place not in self._turns and self._accounts[seed.id].leader()[0] != vote_key(seed.answer)

    def _later(self, retries: int) -> int:
        return self._draws + tuned.RETRY_LAPS[min(retries, len(tuned.RETRY_LAPS) - 1)] * len(self._roles.seeds)

    def _schedule(self, place: int, due: int, retries: int) -> None:
        self._turns[place] = due, retries
        if self._bars:
            heapq.heappush(self._queues[self._roles.source_of.get(place)], (due, place))
