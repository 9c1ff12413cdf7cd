"""What the model's chat template makes of a prompt: its text, its length, and whether it opens the thinking."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from omegaconf import DictConfig

from verl_composition.answers.boxes import opens_thinking
from verl_composition.chains.types import Messages
from verl_composition.errors import CompositionError
from verl_composition.plugin.data_files import DataFile, Mask
from verl_composition.plugin.internals import prompt_encoder
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.tables.copies import Indices

# How many of a prompt's last tokens are searched for the tag that opens the thinking.
_LAST_TOKENS = 32
# Prompts are measured from the longest text down, until this many in a row have fitted.
_ENOUGH_THAT_FIT = 1000


class ChatTemplate:
    def __init__(self, config: DictConfig, max_redrawn: float, tokenizer: Any, processor: Any, tools: Any) -> None:
        data, actor = config.data, config.actor_rollout_ref
        self._tokenizer, self._data = tokenizer, data
        options = data.get("apply_chat_template_kwargs") or {}
        self._render = partial((processor or tokenizer).apply_chat_template, tools=tools, **options)
        try:
            self._encode = prompt_encoder(config, tokenizer, processor, tools)
            self._encode_without_tools = prompt_encoder(config, tokenizer, processor, None) if tools else self._encode
            self._encode([{"role": "user", "content": "What is 1 + 1?"}])
        except Exception as error:
            # In a rollout this error would only mark every group as failed.
            raise CompositionError(
                f"The tokenizer of {actor.model.path} cannot render a chat prompt: {error} "
                "If it has no chat template, give it one with actor_rollout_ref.model.custom_chat_template."
            ) from error
        tokens = actor.rollout.prompt_length
        self.limit = LengthLimit(
            lambda messages: len(self._encode(messages)),
            tokens,
            "data.max_prompt_length" if tokens == data.max_prompt_length else "actor_rollout_ref.rollout.prompt_length",
            data.prompt_key,
            (data.image_key, data.video_key, data.audio_key),
            max_redrawn,
        )

    def text(self, messages: Messages) -> str:
        with suppress(Exception):  # Decoding is the second choice, because a tokenizer may lose characters.
            return self._render(messages, tokenize=False, add_generation_prompt=True)
        return self._tokenizer.decode(self._encode(messages))

    def opens_thinking(self, messages: list[dict[str, Any]]) -> bool:
        without_media = [one if isinstance(one.get("content"), str) else one | {"content": ""} for one in messages]
        with suppress(Exception):  # A prompt that the template refuses fails in its rollouts, as in plain verl.
            # Decode as verl decodes responses. If the tags are special tokens, the reward never sees the closing one.
            last = self._encode(without_media)[-_LAST_TOKENS:]
            return opens_thinking(self._tokenizer.decode(last, skip_special_tokens=True))
        return False

    def lengths_above(self, file: DataFile, tokens: int, with_tools: bool = True) -> Indices:
        """For each row of the file's `table`, its length if that is above `tokens`, and otherwise 0.

        verl never cuts a prompt with media, and its filter drops one that the template refuses, so these have 0 too.
        """
        key, file = self._data.prompt_key, file.where(~file.has_media(self._data))
        prompts = [prompt for batch in file.batches([key]) for prompt in batch[key].to_pylist()]
        encode = self._encode if with_tools else self._encode_without_tools
        lengths, fitted = np.zeros(len(file.table), np.int64), 0
        for index in np.argsort([-len(str(prompt).encode()) for prompt in prompts]):
            with suppress(Exception):
                if (length := len(encode(prompts[index]))) > tokens:
                    lengths[file.used[index]], fitted = length, -1
            if (fitted := fitted + 1) == _ENOUGH_THAT_FIT:
                break
        return lengths

    def passes_filter(self, file: DataFile) -> Mask:
        """A quick stand-in for `data.filter_overlong_prompts`, which tokenizes every row."""
        return self.lengths_above(file, self._data.max_prompt_length) == 0
