"""The miniature's policy as a transformers model and tokenizer, so that verl can train it.

Importing this module registers both with transformers' Auto classes. Token ids below `_PAD` are the words of a
response. The policy reads each token of a prompt as four features, so here it takes four ids above `_PAD`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizer,
)
from transformers.modeling_outputs import CausalLMOutputWithPast

from benchmarks.miniature.policy import EMBEDDING_ROWS, Policy, encode
from benchmarks.miniature.tokens import END, WORDS, write

_PAD = len(WORDS)
_TOKENS = [{END: "<end>", _PAD: "<pad>"}.get(index, str(index)) for index in range(_PAD + EMBEDDING_ROWS)]
_IDS = {token: index for index, token in enumerate(_TOKENS)}
# The logit of every id that a response cannot contain. With minus infinity, verl's entropy would be NaN.
_NEVER = -1e4


class ToyTokenizer(PreTrainedTokenizer):
    """Encodes prompts and decodes responses, which is all that verl needs."""

    vocab_size = len(_TOKENS)

    def get_vocab(self) -> dict[str, int]:
        return dict(_IDS)

    def _tokenize(self, text: str) -> list[str]:
        return [_TOKENS[_PAD + feature] for feature in encode(text).flatten()]

    def _convert_token_to_id(self, token: str) -> int | None:
        return _IDS.get(token)

    def _convert_id_to_token(self, index: int) -> str:
        return _TOKENS[index]

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return write([_IDS[token] for token in tokens if _IDS[token] < _PAD])


class ToyConfig(PreTrainedConfig):
    model_type = "composition_toy"
    # verl reads these from every model. The policy itself does not use them.
    num_attention_heads = num_key_value_heads = 1
    max_position_embeddings = 512
    tie_word_embeddings = False


@dataclass
class _History:
    """Takes the place of a key-value cache. The policy is small enough to read the whole sequence at every step."""

    ids: torch.Tensor

    def reorder_cache(self, rows: torch.Tensor) -> None:
        self.ids = self.ids[rows]


class ToyForCausalLM(PreTrainedModel):
    config_class = ToyConfig
    _no_split_modules = ("Policy",)
    _supports_sdpa = True

    def __init__(self, config: ToyConfig) -> None:
        super().__init__(config)
        self.policy = Policy()
        self.post_init()

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, past_key_values: _History | None = None, **_: Any
    ) -> CausalLMOutputWithPast:
        history = past_key_values or _History(input_ids[:, :0])
        history.ids = torch.cat([history.ids, input_ids], 1)
        ids = history.ids.where(attention_mask.bool(), _PAD)
        prompts = [row[row > _PAD].reshape(-1, 4) - _PAD for row in ids.numpy()]
        logits = self.policy(prompts, [[*row[row < _PAD], END] for row in ids.numpy()])
        # The logits that belong at a position are those that follow the response words up to it.
        words_so_far = (ids < _PAD).cumsum(1)[:, -input_ids.shape[1] :]
        logits = logits[torch.arange(len(ids))[:, None], words_so_far]
        logits = torch.nn.functional.pad(logits, (0, EMBEDDING_ROWS), value=_NEVER)
        return CausalLMOutputWithPast(logits=logits, past_key_values=history)


def save_policy(policy: Policy, folder: Path) -> None:
    model = ToyForCausalLM(ToyConfig())
    model.policy = policy
    model.save_pretrained(folder)
    template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    ToyTokenizer(eos_token=_TOKENS[END], pad_token=_TOKENS[_PAD], chat_template=template).save_pretrained(folder)


def load_policy(folder: Path) -> Policy:
    return ToyForCausalLM.from_pretrained(folder, dtype=torch.float32).policy


AutoConfig.register(ToyConfig.model_type, ToyConfig)
AutoModelForCausalLM.register(ToyConfig, ToyForCausalLM)
AutoTokenizer.register(ToyConfig, ToyTokenizer)
