"""The loop that `probe`, `eval` and `forecast` share: sample a group of replies to each prompt, then grade them.

Sampling only fills the reply store, and grading only reads it. So an interrupted command resumes, and stored replies
can be graded again without a server. The replies of a command that finished are not used for a new measurement unless
the user asks, because the server may by now hold other weights under the same name.

The rules are those of training. A reply that is cut off, or on which the grader times out, counts as wrong. A request
that failed has no reply, and is left out of its group.
"""

import logging
from collections.abc import Callable, Collection, Coroutine, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from verl_compose.llm.client import CHARACTERS_PER_TOKEN, Client
from verl_compose.llm.request import Failure, Reply, Request, SamplingParams
from verl_compose.llm.rewards import check_grader, load_grader
from verl_composition.chains.rows import Row
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.progress import progress
from verl_composition.reward.grade import Grade

Ask = Callable[[Request, int], Coroutine[Any, Any, Reply | None]]
"""`Client.ask`, or a wrapper around it that returns None for a request that it does not send."""
_TRANSIENT = (Failure.UNANSWERED,)  # The failures that may not recur. A prompt that was refused will be refused again.


@dataclass(frozen=True, eq=False)
class PromptGroup:
    """A row in verl's format, and the samples that are wanted of its prompt."""

    row: Row
    sampling: SamplingParams
    indexes: range
    """The samples' numbers, which are part of their keys in the reply store."""

    @property
    def request(self) -> Request:
        return Request(self.row["prompt"], self.sampling)


@dataclass(frozen=True)
class GradedGroup:
    """The grades of a group's replies. The replies themselves are long, and stay in the store."""

    grades: list[Grade]
    outcome: GroupOutcome
    prompt_tokens: int
    uncounted_tokens: int
    """The estimated length of the replies whose tokens the server did not count. `outcome.tokens` lacks it."""


def samples_of(groups: Iterable[PromptGroup]) -> Iterator[tuple[Request, int]]:
    return ((group.request, index) for group in groups for index in group.indexes)


class GroupSampler:
    def __init__(self, client: Client, reward: str = "auto", reuse: bool = False) -> None:
        """`reward` and `reuse` are the values of the flags with those names."""
        self.client, self._grader, self._reuse = client, load_grader(reward), reuse
        self._is_checked = False

    def begin(self, groups: Iterable[PromptGroup]) -> int:
        """Set aside the stored replies that may be another model's, and return how many. Call it before sampling."""
        store, log = self.client.store, logging.getLogger(__name__)
        if self._reuse:
            return 0
        keys = self._keys(groups)
        stored = sum(key in store for key in keys)
        store.renew(keys)
        if any(key in store for key in keys):
            store.renew(keys, self.client.served_weights())
        if resumed := sum(key in store for key in keys):
            log.warning(
                f"Resuming an unfinished command with its {resumed:,} replies. If {self.client.model} has had other "
                f"weights since, remove {store.folder} first."
            )
        if stored > resumed:
            log.warning(
                f"{stored - resumed:,} stored replies are asked for again, because {self.client.model} may have had "
                "other weights then. If it has not changed, --reuse takes them."
            )
        return stored - resumed

    def check(self, groups: Iterable[PromptGroup]) -> None:
        """Call this before `sample`, so that no tokens are spent on rows that cannot be graded."""
        self._grader = check_grader(self._grader, (group.row for group in groups))
        self._is_checked = True

    def sample(
        self, groups: Sequence[PromptGroup], ask: Ask | None = None, unfinished_by: Collection[Failure] = _TRANSIENT
    ) -> Generator[tuple[PromptGroup, int, Reply | None], None, None]:
        """Request the samples that the store lacks. Yield the group, index and reply of every sample as it ends.

        The measurement counts as finished unless a request was not sent, or failed in a way that `unfinished_by` lists.
        """
        ask = ask or self.client.ask

        async def work(sample: tuple[PromptGroup, int]) -> tuple[PromptGroup, int, Reply | None]:
            group, index = sample
            return group, index, await ask(group.request, index)

        samples = ((group, index) for group in groups for index in group.indexes)
        is_finished = True
        with closing(self.client.run(work, samples)) as results:
            for _, (group, index, reply) in progress(results, "Sampling", sum(len(one.indexes) for one in groups)):
                is_finished &= reply is not None and reply.failure not in unfinished_by
                yield group, index, reply
        self.client.store.end_measurement(self._keys(groups), is_finished)

    def sample_all(self, groups: Sequence[PromptGroup], unfinished_by: Collection[Failure] = _TRANSIENT) -> None:
        for _ in self.sample(groups, unfinished_by=unfinished_by):
            pass

    def grade_all(self, groups: Sequence[PromptGroup]) -> Iterator[GradedGroup]:
        if not self._is_checked:  # Stored replies are being graded again.
            self.check(groups)
        thinking_open = self.template_opens_thinking(groups)
        return (self.grade(group, thinking_open) for group in progress(groups, "Grading", len(groups)))

    def grade(self, group: PromptGroup, thinking_open: bool) -> GradedGroup:
        replies, grades = self.stored_replies(group), []
        for reply in replies:
            response = _as_generated(reply, thinking_open)
            grades.append(
                self._grader.grade(
                    response, group.row, thinking_open=thinking_open, cut_off=reply.cut_off, tokens=reply.tokens
                )
            )
        uncounted = (reply.reasoning + reply.text for reply in replies if not reply.tokens)
        return GradedGroup(
            grades,
            GroupOutcome.from_grades(grades),
            prompt_tokens=replies[0].prompt_tokens if replies else 0,
            uncounted_tokens=sum(round(len(text) / CHARACTERS_PER_TOKEN) for text in uncounted),
        )

    def template_opens_thinking(self, groups: Iterable[PromptGroup]) -> bool:
        """Whether the chat template ends the prompt with `<think>`, which a server does not tell.

        It is taken to do so if at least half of the finished replies close a thinking block that they never opened.
        """
        began = [reply.began_thinking for group in groups for reply in self.stored_replies(group) if not reply.cut_off]
        return 2 * sum(began) >= len(began) > 0

    def stored_replies(self, group: PromptGroup) -> list[Reply]:
        return [reply for index in group.indexes if (reply := self.client.stored(group.request, index))]

    def _keys(self, groups: Iterable[PromptGroup]) -> list[str]:
        return [self.client.key(request, index) for request, index in samples_of(groups)]


def _as_generated(reply: Reply, thinking_open: bool) -> str:
    """The reply with its thinking put back, as the reward sees it in training."""
    if not (reply.reasoning or reply.began_thinking):
        return reply.text
    opening = "" if thinking_open else "<think>"
    return opening + reply.reasoning + (f"</think>{reply.text}" if reply.text else "")
