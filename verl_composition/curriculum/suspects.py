"""Finds the seeds whose label seems wrong, and decides when each is tried again. No label is ever changed.

A seed is a suspect once enough rollouts agree on one wrong answer. With less evidence than that, it is in doubt.
"""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from verl_composition.answers.identity import vote_key
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.answer_history import AnswerHistory, StockAnswers
from verl_composition.curriculum.outcome import GroupOutcome, PartCounts
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.state import State, reading
from verl_composition.formats import Format

logger = logging.getLogger(__name__)

_NAMED_A_STEP = 5  # The most new suspects that one step names in the log.


class _DoubtQueue:
    """Gives a small share of the draws to the seeds in doubt, starting with the one whose rollouts agree the most."""

    def __init__(self, pools: SeedPools) -> None:
        self._pools = pools
        self.due = 0
        """The number of the draw from which the next seed may be served."""
        self.waiting: dict[int, float] = {}
        """The agreement for each seed's index. A seed that was served comes back only after it has been observed."""
        self._queues: defaultdict[str | None, list[tuple[float, int]]] = defaultdict(list)
        """For each source a heap of (-agreement, index). An entry that differs from `waiting` is out of date."""

    def update(self, index: int, agreement: float) -> None:
        """An `agreement` of 0 takes the seed out of the queue."""
        self.waiting.pop(index, None)
        if agreement:
            self.waiting[index] = agreement
            heapq.heappush(self._queues[self._pools.source_of.get(index)], (-agreement, index))

    def take(self, draw: int, source: str | None) -> int | None:
        if draw < self.due or not self.waiting:
            return None
        queues = [queue for name, queue in self._queues.items() if source is None or name in (source, None)]
        while queue := min(filter(None, queues), key=lambda one: one[0], default=None):
            negated, index = heapq.heappop(queue)
            if self.waiting.get(index) == -negated:
                del self.waiting[index]
                self.due = draw + tuned.DRAWS_PER_CHECK
                return index
        return None


class Suspects:
    """If `bars` is set, suspects are kept out of chains. With `checks_doubts` too, seeds in doubt are served alone."""

    def __init__(self, pools: SeedPools, bars: bool, checks_doubts: bool) -> None:
        self._pools, self._bars, self._checks_doubts = pools, bars, bars and checks_doubts
        self._doubts = _DoubtQueue(pools)
        self._histories: defaultdict[str, AnswerHistory] = defaultdict(AnswerHistory)
        self._stock_answers = StockAnswers()
        self._draws = 0
        self._retries: dict[int, tuple[int, int]] = {}
        """For the index of each suspect: the draw from which it may be retried, and its retries so far."""
        self._queues: defaultdict[str | None, list[tuple[int, int]]] = defaultdict(list)
        """For each source a heap of (draw, index). An entry that differs from `_retries` is out of date."""
        self._new: set[int] = set()
        self.barred = self._retries.keys() if bars else frozenset[int]()
        """The indices that no chain may hold. It is a view, so it stays up to date."""

    def observe(self, ids: Sequence[str], outcome: GroupOutcome) -> None:
        parts = outcome.parts
        if not parts and len(ids) == 1:
            parts = [{"tried": outcome.judged, "right": outcome.correct, "answers": {}}]
        after_suspect = False
        for position, (id_, index) in enumerate(zip(ids, self._pools.indices(ids), strict=True)):
            if index < 0:
                continue
            self._histories[id_].groups += 1
            # A rollout that matched a suspect's label may have carried a wrong value into the later problems.
            if parts and parts[position]["tried"] and not after_suspect:
                self._add_answers(index, parts[position], linked=position > 0)
            after_suspect |= index in self._retries

    def retries(self, source: str | None) -> Iterator[int]:
        """Count a draw, and give the seeds that it may serve alone. A suspect that is taken then waits for longer."""
        self._draws += 1
        for name in sorted(self._queues, key=str) if source is None else (source, None):
            queue = self._queues.get(name)
            while queue and queue[0][0] <= self._draws:
                due, index = heapq.heappop(queue)
                if (turn := self._retries.get(index)) and turn[0] == due:
                    self._schedule(index, self._next_retry(turn[1]), turn[1] + 1)
                    yield index
        if (doubted := self._doubts.take(self._draws, source)) is not None:
            yield doubted

    def end_step(self) -> float:
        """Name the step's new suspects, and return the share of all seeds that are suspect."""
        new, self._new = sorted(self._new & self._retries.keys()), set()
        for seed in (self._pools.seeds[index] for index in new[:_NAMED_A_STEP]):
            answer = self._histories[seed.id].commonest_wrong()[0]
            # This is a warning because trainers hide lower log levels.
            logger.warning(
                f"Seed {seed.id} is suspect: its label is {seed.answer[:80]!r}, but rollouts agree on {answer!r}. "
                f"It begins {seed.problem[:80]!r}."
            )
        if len(new) > _NAMED_A_STEP:
            logger.warning(f"{len(new) - _NAMED_A_STEP} more seeds are suspect. `verl-compose seeds` lists them all.")
        return len(self._retries) / len(self._pools.seeds)

    def state_dict(self) -> State:
        # A suspect's text is saved too, so that it can be shown without the bank.
        seeds = [(self._pools.seeds[index], turn) for index, turn in sorted(self._retries.items())]
        return {
            "version": Format.SEED_LEDGER.version,
            "draws": self._draws,
            "accounts": {id_: history.dump() for id_, history in self._histories.items()},
            "habits": self._stock_answers.dump(),
            "doubts": [self._doubts.due, sorted(self._pools.seeds[index].id for index in self._doubts.waiting)],
            "suspects": {
                seed.id: {"turn": list(turn), "problem": seed.problem, "answer": seed.answer} for seed, turn in seeds
            },
        }

    def load_state_dict(self, state: State) -> None:
        """Load into a new object. A suspect whose label has been changed since starts afresh."""
        pools = self._pools
        with reading(state, Format.SEED_LEDGER, "the seeds"):
            self._draws = int(state["draws"])
            for id_, fields in state["accounts"].items():
                if id_ in pools.index_of:
                    self._histories[id_] = AnswerHistory.load(fields)
            for id_, answer in state["habits"]:
                self._stock_answers.add(id_, answer)
            for id_, suspect in state["suspects"].items():
                if id_ in pools.index_of and pools.seeds[pools.index_of[id_]].answer == suspect["answer"]:
                    self._schedule(pools.index_of[id_], *map(int, suspect["turn"]))
                else:
                    self._histories.pop(id_, None)
            due, doubted = state.get("doubts", (0, ()))
            self._doubts.due = int(due)
            for id_ in doubted:
                if self._checks_doubts and id_ in self._histories:
                    self._doubts.update(pools.index_of[id_], self._histories[id_].doubt())

    def _add_answers(self, index: int, part: PartCounts, linked: bool) -> None:
        seed, right, answers = self._pools.seeds[index], part["right"], part["answers"]
        history = self._histories[seed.id]
        commonest = max(sorted(answers), key=answers.__getitem__, default="")
        label_wins = right > answers.get(commonest, 0)
        self._stock_answers.add(seed.id, "" if label_wins else commonest)
        if not linked:
            history.solved_unlinked = label_wins
            if label_wins and right >= tuned.CLEARING_ROLLOUTS:
                history.wrong_answers = {}
        elif history.solved_unlinked:
            # The model reaches the label when the seed has no link, so the link caused these wrong answers.
            answers = {}
        telling = {answer: times for answer, times in answers.items() if answer not in self._stock_answers}
        history.add(part["tried"], right, telling)

        if not history.disputes_label(tuned.LEEWAY if index in self._retries else 1):
            self._retries.pop(index, None)
        elif self._may_become_suspect(index):
            self._new.add(index)
            self._schedule(index, self._draws if history.solved_unlinked is None else self._next_retry(0), 0)
        if self._checks_doubts:
            doubt = history.doubt()
            self._doubts.update(index, doubt if doubt and self._may_become_suspect(index) else 0.0)

    def _may_become_suspect(self, index: int) -> bool:
        seed = self._pools.seeds[index]
        # The commonest wrong answer can be the label itself, if a scorer refuses its format.
        return index not in self._retries and self._histories[seed.id].commonest_wrong()[0] != vote_key(seed.answer)

    def _next_retry(self, retries: int) -> int:
        return self._draws + tuned.RETRY_LAPS[min(retries, len(tuned.RETRY_LAPS) - 1)] * len(self._pools.seeds)

    def _schedule(self, index: int, due: int, retries: int) -> None:
        self._retries[index] = due, retries
        if self._bars:
            heapq.heappush(self._queues[self._pools.source_of.get(index)], (due, index))
