"""Finds the seeds whose label seems wrong, and decides when each is tried again. No label is ever changed.

A seed is a suspect once enough rollouts agree on one wrong answer. With less evidence than that, it is in doubt.
Each variant of a seed has a label of its own, and is judged by itself under the same rule.
"""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterator

from verl_composition.answers.identity import vote_key
from verl_composition.chains.types import Seed
from verl_composition.chains.variants import seed_with
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.answer_history import AnswerHistory, SourceNorms, StockAnswers
from verl_composition.curriculum.doubts import DoubtQueue, Problem
from verl_composition.curriculum.key import ChainKey
from verl_composition.curriculum.outcome import GroupOutcome, PartCounts
from verl_composition.curriculum.pools import SeedPools
from verl_composition.curriculum.state import State, reading
from verl_composition.formats import Format

logger = logging.getLogger(__name__)

_NAMED_A_STEP = 5  # The most new suspects that one step names in the log.


class Suspects:
    """If `bars` is set, suspects are kept out of chains. With `checks_doubts` too, seeds in doubt are served alone."""

    def __init__(self, pools: SeedPools, bars: bool, checks_doubts: bool) -> None:
        self._pools, self._bars, self._checks_doubts = pools, bars, bars and checks_doubts
        self._doubts = DoubtQueue(pools)
        self._histories: defaultdict[Problem, AnswerHistory] = defaultdict(AnswerHistory)
        self._norms: defaultdict[str | None, SourceNorms] = defaultdict(SourceNorms)
        self._stock_answers = StockAnswers()
        self._draws = 0
        self._retries: dict[int, tuple[int, int]] = {}
        """For the index of each suspect: the draw from which it may be retried, and its retries so far."""
        self._queues: defaultdict[str | None, list[tuple[int, int]]] = defaultdict(list)
        """For each source a heap of (draw, index). An entry that differs from `_retries` is out of date."""
        self._new: set[Problem] = set()
        self.variants: set[Problem] = set()
        """The suspect variants. They are not retried, because their seed can be asked in other ways."""
        self.barred = self._retries.keys() if bars else frozenset[int]()
        """The indices that no chain may hold. It is a view, so it stays up to date."""

    def bars_variant(self, id_: str, name: str) -> bool:
        return self._bars and (self._pools.index_of[id_], name) in self.variants

    def distrusts_variant(self, index: int, name: str) -> bool:
        """Whether a variant is barred or in doubt, so that its groups say nothing about how hard its seed is."""
        return bool(name) and self._bars and ((index, name) in self.variants or (index, name) in self._doubts.waiting)

    def observe(self, key: ChainKey, outcome: GroupOutcome) -> None:
        parts = outcome.parts
        if not parts and key.depth == 1:
            parts = [{"tried": outcome.judged, "right": outcome.correct, "answers": {}}]
        after_suspect = False
        names = key.variants or [""] * key.depth
        for position, problem in enumerate(zip(self._pools.indices(key.seed_ids), names, strict=True)):
            if (index := problem[0]) < 0:
                continue
            self._histories[index, ""].groups += 1
            # A rollout that matched a suspect's label may have carried a wrong value into the later problems.
            if parts and parts[position]["tried"] and not after_suspect and self._label(problem) is not None:
                self._add_answers(problem, parts[position], linked=position > 0)
            after_suspect |= self._is_suspect(problem)

    def retries(self, source: str | None) -> Iterator[Seed]:
        """Count a draw, and give the problems that it may serve alone. A suspect that is taken then waits longer."""
        self._draws += 1
        for name in sorted(self._queues, key=str) if source is None else (source, None):
            queue = self._queues.get(name)
            while queue and queue[0][0] <= self._draws:
                due, index = heapq.heappop(queue)
                if (turn := self._retries.get(index)) and turn[0] == due:
                    self._schedule(index, self._next_retry(turn[1]), turn[1] + 1)
                    yield self._pools.seeds[index]
        if doubted := self._doubts.take(self._draws, source):
            yield from filter(None, [seed_with(self._pools.seeds[doubted[0]], doubted[1])])

    def end_step(self) -> float:
        """Name the step's new suspects, and return the share of all seeds that are suspect."""
        new, self._new = sorted(filter(self._is_suspect, self._new)), set()
        for index, name in new[:_NAMED_A_STEP]:
            seed, answer = self._pools.seeds[index], self._histories[index, name].commonest_wrong()[0]
            subject = f"The variant {name} of seed {seed.id}" if name else f"Seed {seed.id}"
            # This is a warning because trainers hide lower log levels.
            logger.warning(
                f"{subject} is suspect: its label is {str(self._label((index, name)))[:80]!r}, but rollouts agree on "
                f"{answer!r}. It begins {seed.problem[:80]!r}."
            )
        if len(new) > _NAMED_A_STEP:
            logger.warning(f"{len(new) - _NAMED_A_STEP} more are suspect. `verl-compose seeds` lists all such seeds.")
        return len(self._retries) / len(self._pools.seeds)

    def state_dict(self) -> State:
        """The format stores an `AnswerHistory` as an "account", and the `StockAnswers` as "habits"."""
        seeds, accounts = self._pools.seeds, {}
        variants: dict[str, State] = {}
        for problem, history in self._histories.items():
            index, name = problem
            if name:
                facts = {"answer": self._label(problem), "suspect": problem in self.variants}
                variants.setdefault(seeds[index].id, {})[name] = facts | {"account": history.dump()}
            else:
                accounts[seeds[index].id] = history.dump()
        doubted = sorted(f"{seeds[index].id} {name}".rstrip() for index, name in self._doubts.waiting)
        return {
            "version": Format.SEED_LEDGER.version,
            "draws": self._draws,
            "accounts": accounts,
            "variants": variants,
            "habits": self._stock_answers.dump(),
            "doubts": [self._doubts.due, doubted],
            # A suspect's text is saved too, so that it can be shown without the bank.
            "suspects": {
                seeds[index].id: {"turn": list(turn), "problem": seeds[index].problem, "answer": seeds[index].answer}
                for index, turn in sorted(self._retries.items())
            },
        }

    def load_state_dict(self, state: State) -> None:
        """Load a state that has been fitted to the bank into a new object. A relabelled variant starts afresh."""
        index_of = self._pools.index_of
        with reading(state, Format.SEED_LEDGER, "the seeds"):
            self._draws = int(state["draws"])
            for id_, fields in state["accounts"].items():
                self._histories[index_of[id_], ""] = AnswerHistory.load(fields)
            for id_, variants in state["variants"].items():
                for name, saved in variants.items():
                    if self._label(problem := (index_of[id_], name)) == saved["answer"]:
                        self._histories[problem] = AnswerHistory.load(saved["account"])
                        self.variants.update([problem] if saved["suspect"] else [])
            for (index, _), history in self._histories.items():
                self._norms[self._pools.source_of.get(index)].count(history)
            for id_, answer in state["habits"]:
                self._stock_answers.add(id_, answer)
            for id_, suspect in state["suspects"].items():
                self._schedule(index_of[id_], *map(int, suspect["turn"]))
            due, doubted = state.get("doubts", (0, ()))
            self._doubts.due = int(due)
            for id_, _, name in (text.partition(" ") for text in doubted):
                if self._checks_doubts and (problem := (index_of.get(id_, -1), name)) in self._histories:
                    self._doubts.update(problem, self._histories[problem].doubt(tuned.AGREEING_SHARE))

    def _add_answers(self, problem: Problem, part: PartCounts, linked: bool) -> None:
        index, name = problem
        seed, right, answers = self._pools.seeds[index], part["right"], part["answers"]
        if name and answers:
            # A model that recites the original's answer must not get rid of the variant that exposes it.
            recited = vote_key(seed.answer)
            answers = {answer: times for answer, times in answers.items() if answer != recited}
        history, norms = self._histories[problem], self._norms[self._pools.source_of.get(index)]
        norms.count(history, -1)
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
        norms.count(history)
        self._judge(problem, norms.needed_share())

    def _judge(self, problem: Problem, share: float) -> None:
        (index, name), history = problem, self._histories[problem]
        if not history.disputes_label(share, tuned.LEEWAY if self._is_suspect(problem) else 1):
            self.variants.discard(problem)
            if not name:
                self._retries.pop(index, None)
        elif self._may_become_suspect(problem):
            self._new.add(problem)
            if name:
                self.variants.add(problem)
            else:
                self._schedule(index, self._draws if history.solved_unlinked is None else self._next_retry(0), 0)
        if self._checks_doubts:
            doubt = history.doubt(share)
            self._doubts.update(problem, doubt if doubt and self._may_become_suspect(problem) else 0.0)

    def _is_suspect(self, problem: Problem) -> bool:
        return problem in self.variants if problem[1] else problem[0] in self._retries

    def _may_become_suspect(self, problem: Problem) -> bool:
        # The commonest wrong answer can be the label itself, if a scorer refuses its format.
        commonest = self._histories[problem].commonest_wrong()[0]
        return not self._is_suspect(problem) and commonest != vote_key(str(self._label(problem)))

    def _label(self, problem: Problem) -> str | None:
        """None if the bank has no such variant, as for a chain that was drawn before a resume."""
        seed, name = self._pools.seeds[problem[0]], problem[1]
        answers = (one.answer for site in seed.sites for one in site.variants if f"{site.value}->{one.value}" == name)
        return next(answers, None) if name else seed.answer

    def _next_retry(self, retries: int) -> int:
        return self._draws + tuned.RETRY_LAPS[min(retries, len(tuned.RETRY_LAPS) - 1)] * len(self._pools.seeds)

    def _schedule(self, index: int, due: int, retries: int) -> None:
        self._retries[index] = due, retries
        if self._bars:
            heapq.heappush(self._queues[self._pools.source_of.get(index)], (due, index))
