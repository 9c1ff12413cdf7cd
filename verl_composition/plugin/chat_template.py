"""What the model's chat template makes of a prompt: its length in tokens, and whether it opens the thinking."""

from contextlib import suppress
from typing import Any

from verl_composition.answers.boxes import opens_thinking
from verl_composition.errors import CompositionError
from verl_composition.plugin.run import TrainerRun
from verl_composition.sampling.lengths import LengthLimit

# How many of a prompt's last tokens are searched for the tag that opens the thinking.
_LAST_TOKENS = 32


class ChatTemplate:
    def __init__(self, run: TrainerRun, tokenizer: Any, processor: Any, tools: Any) -> None:
        data, actor = run.config.data, run.config.actor_rollout_ref
        self._tokenizer = tokenizer
        try:
            self._encode = run.trainer.prompt_encoder(tokenizer, processor, tools)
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
            run.settings.training.max_redrawn,
        )

    def opens_thinking(self, messages: list[dict[str, Any]]) -> bool:
        without_media = [one if isinstance(one.get("content"), str) else one | {"content": ""} for one in messages]
        with suppress(Exception):  # A prompt that the template refuses fails in its rollouts, as in plain verl.
            # Decode as verl decodes responses. If the tags are special tokens, the reward never sees the closing one.
            last = self._encode(without_media)[-_LAST_TOKENS:]
            return opens_thinking(self._tokenizer.decode(last, skip_special_tokens=True))
        return False
