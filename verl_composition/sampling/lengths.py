"""Keeps over-long prompts out of training. verl would cut them from the left, and a chain would lose its start."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from verl_composition.chains.rows import Row
from verl_composition.chains.types import Messages
from verl_composition.errors import CompositionError

PROBES = 200
"""How many prompts of each file or depth are measured at the start."""


@dataclass(frozen=True)
class LengthLimit:
    count: Callable[[Messages], int]
    tokens: int
    name: str
    """The config key that sets `tokens`, for messages."""
    prompt_key: str
    media_keys: Sequence[str]
    max_redrawn: float

    def fits(self, messages: Messages) -> bool:
        return self.count(messages) <= self.tokens

    def row_fits(self, row: Row) -> bool:
        return self._has_media(row) or self.fits(row[self.prompt_key])

    def check_prompts(self, what: str, prompts: Sequence[Messages]) -> None:
        """Refuse training prompts of which so many are too long that redrawing would change what is trained on."""
        lengths = self._lengths(what, prompts)
        over = sum(length > self.tokens for length in lengths)
        if over > self.max_redrawn * len(lengths):
            raise CompositionError(
                f"{what}: {over} of {len(lengths)} sampled prompts are longer than {self.name}={self.tokens}, and "
                f"would be skipped. Raise it (the longest has {max(lengths)} tokens), or accept the loss by "
                f"raising composition.max_redrawn ({self.max_redrawn:g})."
            )

    def check_table(self, what: str, table: Sequence[Row]) -> None:
        if not len(table):
            raise CompositionError(
                f"{what} has no rows to train on. With data.filter_overlong_prompts, all may have been too long."
            )
        rows = _sample(table)
        for column in (self.prompt_key, "reward_model"):
            if any(row.get(column) is None for row in rows):
                raise CompositionError(
                    f"{what} is not a verl training file: `{column}` is missing. "
                    "Make one from it with `verl-compose prepare` or `verl-compose build`."
                )
        self.check_prompts(what, self._text_prompts(rows))

    def _lengths(self, what: str, prompts: Sequence[Messages]) -> list[int]:
        remedy = f"`{self.prompt_key}` must be a list of messages, each with a role and content, that the model takes."
        if any(isinstance(messages, str) or not messages for messages in prompts):
            raise CompositionError(f"{what}: {remedy}")
        try:
            return [self.count(messages) for messages in prompts]
        except Exception as error:
            raise CompositionError(f"{what}: the chat template fails on a prompt ({error}). {remedy}") from error

    def _text_prompts(self, rows: list[Row]) -> list[Messages]:
        return [row.get(self.prompt_key) or [] for row in rows if not self._has_media(row)]

    def _has_media(self, row: Row) -> bool:
        """verl never cuts a prompt with pictures, video or audio. A long one fails, and is counted as a failure."""
        return any(row.get(key) for key in self.media_keys)


def _sample(table: Sequence[Row]) -> list[Row]:
    return [table[index] for index in random.Random(0).sample(range(len(table)), min(len(table), PROBES))]
