"""A Llama small enough to learn the task in minutes, and a tokenizer that keeps its sequences short."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from demo.task import AMOUNTS, CHANGES
from verl_composition import Chain
from verl_composition.cpu.decoding import DecodeParams, Response, decode

SYMBOLS = "XYZWUVPQ"
MAX_RESPONSE_TOKENS = 40
_PAD, _END, _UNKNOWN, _ASK, _REPLY = "<pad>", "<end>", "<unk>", "<ask>", "<reply>"
_OFFSETS = range(1, len(AMOUNTS) + 1)
_TOTALS = range(4 * max(AMOUNTS) + 1)
_WIDTH = 64
# Of the waves that give each number its first embedding.
_PERIODS = (2, 3, 5, 8, 13, 24, 50, 200)


def _prompt_phrases() -> dict[str, tuple[str, int | None]]:
    """Every phrase that tells one prompt from another, with its kind and the number that it stands for."""
    phrases: dict[str, tuple[str, int | None]] = {f"has {n} ": ("start", n) for n in AMOUNTS}
    for words, change in CHANGES.items():
        phrases |= {f", {words}": ("first", change), f"then {words}": ("second", change)}
    for masked in (", finds $", ", loses $", "then finds $", "then loses $"):
        phrases[masked] = (masked, None)
    for n in _OFFSETS:
        phrases |= {f"is {n} more than": ("offset", n), f"is {n} less than": ("offset", -n)}
    phrases["is equal to"] = ("offset", 0)
    for symbol in SYMBOLS:
        phrases |= {f"Let ${symbol}$": (f"head {symbol}", None), f"Here ${symbol}$": (f"site {symbol}", None)}
    return {**phrases, "Final question": ("bound", None)}


def _response_words() -> dict[str, tuple[str, int | None]]:
    words: dict[str, tuple[str, int | None]] = {str(n): ("number", n) for n in _TOTALS}
    for symbol in SYMBOLS:
        words |= {f"; then {symbol} = ": (f"says head {symbol}", None), f". {symbol} = ": (f"says site {symbol}", None)}
    for word in ("; then ", "; add ", "; total ", "; then \\boxed{", "; total \\boxed{", "}"):
        words[word] = (word, None)
    return words


def _vocabulary() -> dict[str, tuple[str, int | None]]:
    special: dict[str, tuple[str, int | None]] = {word: (word, None) for word in (_PAD, _END, _UNKNOWN, _ASK, _REPLY)}
    return special | _prompt_phrases() | _response_words()


def _new_tokenizer() -> Any:
    """It reads a phrase as one token, and passes over the rest: names, things and the prompt's fixed frame."""
    plain = Tokenizer(models.WordLevel({word: i for i, word in enumerate(_vocabulary())}, unk_token=_UNKNOWN))
    phrases = Regex("|".join(map(re.escape, _prompt_phrases())))
    plain.pre_tokenizer, plain.decoder = pre_tokenizers.Split(phrases, "removed", invert=True), decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=plain, pad_token=_PAD, eos_token=_END, unk_token=_UNKNOWN, extra_special_tokens=[_ASK, _REPLY]
    )
    tokenizer.chat_template = (
        _ASK + "{% for message in messages %}{{ message.content }}{% endfor %}"
        "{% if add_generation_prompt %}" + _REPLY + "{% endif %}"
    )
    return tokenizer


def _first_embeddings() -> torch.Tensor:
    """A random vector for each kind of token, beside waves of its number. From noise, sums take far longer to learn."""
    kinds: dict[str, torch.Tensor] = {}
    rows = []
    for kind, number in _vocabulary().values():
        angles = torch.tensor([2 * math.pi * (number or 0) / period for period in _PERIODS])
        waves = torch.cat([angles.sin(), angles.cos()]) * (0 if number is None else 2)
        rows.append(torch.cat([waves, kinds.setdefault(kind, torch.randn(_WIDTH - len(waves)) * 0.8)]))
    return torch.stack(rows) * 0.1


class Policy:
    """An ordinary transformers model and tokenizer, so that verl can load the same checkpoint."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer
        # Below transformers' wrapper, whose checks cost more than the model does.
        self._plain = tokenizer.backend_tokenizer

    @classmethod
    def untrained(cls, rng_seed: int = 0) -> "Policy":
        tokenizer = _new_tokenizer()
        config = LlamaConfig(
            vocab_size=len(tokenizer),
            hidden_size=_WIDTH,
            intermediate_size=2 * _WIDTH,
            num_hidden_layers=3,
            num_attention_heads=4,
            max_position_embeddings=128,
            bos_token_id=None,
            pad_token_id=tokenizer.pad_token_id,
            eos_token_id=tokenizer.eos_token_id,
        )
        torch.manual_seed(rng_seed)
        model = LlamaForCausalLM(config)
        model.model.embed_tokens.weight.data = _first_embeddings()
        model.lm_head.weight.data = model.model.embed_tokens.weight.data.clone()
        return cls(model, tokenizer)

    @classmethod
    def load(cls, folder: Path) -> "Policy":
        return cls(LlamaForCausalLM.from_pretrained(folder), PreTrainedTokenizerFast.from_pretrained(folder))

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        self.model.save_pretrained(folder)

    def prompt(self, chain: Chain) -> list[int]:
        return self._plain.encode(f"{_ASK}{chain.messages[-1]['content']}{_REPLY}").ids

    def response(self, words: Sequence[str]) -> list[int]:
        return [self._plain.token_to_id(word) for word in (*words, _END)]

    def text(self, response: Response) -> str:
        return self._plain.decode(response.tokens)

    def sample(
        self, chains: Sequence[Chain], rollouts: int, generator: torch.Generator, temperature: float = 1.0
    ) -> list[list[Response]]:
        """A group of `rollouts` responses to each Chain."""
        sampling = DecodeParams(MAX_RESPONSE_TOKENS, frozenset([self.tokenizer.eos_token_id]), temperature)
        prompts = [prompt for prompt in map(self.prompt, chains) for _ in range(rollouts)]
        responses = decode(self.model, prompts, sampling, generator)
        return [responses[start : start + rollouts] for start in range(0, len(responses), rollouts)]

    def log_likelihood(
        self, prompts: Sequence[list[int]], responses: Sequence[list[int]], gap: int = 0
    ) -> torch.Tensor:
        """The log probability of each response, with gradients. It starts `gap` positions after its prompt ends."""
        rows = [prompt + response for prompt, response in zip(prompts, responses, strict=True)]
        width = max(map(len, rows))
        ids = torch.tensor([row + [0] * (width - len(row)) for row in rows])
        spans = torch.tensor([[len(prompt), len(row)] for prompt, row in zip(prompts, rows, strict=True)])
        scored = (spans[:, :1] <= torch.arange(1, width)) & (torch.arange(1, width) < spans[:, 1:])
        positions = torch.arange(width - 1) + gap * (spans[:, :1] <= torch.arange(1, width))
        # Without a mask, transformers would take a gap for the start of another sequence.
        mask = torch.ones_like(positions)
        hidden = self.model.model(ids[:, :-1], mask, positions, use_cache=False).last_hidden_state[scored]
        losses = torch.nn.functional.cross_entropy(self.model.lm_head(hidden), ids[:, 1:][scored], reduction="none")
        return torch.zeros(len(rows)).index_add(0, scored.nonzero()[:, 0], -losses)
