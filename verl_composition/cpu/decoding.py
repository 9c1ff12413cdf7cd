"""Batched sampling from a transformers model. Rollouts of the same prompt share its prefill."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import torch
from transformers import TopKLogitsWarper, TopPLogitsWarper


@dataclass(frozen=True, slots=True)
class DecodeParams:
    """The names and meanings are vLLM's."""

    max_tokens: int
    stop_tokens: frozenset[int]
    temperature: float = 1.0
    top_k: int = -1
    top_p: float = 1.0


@dataclass(slots=True)
class Response:
    """It ends with its stop token, unless it reached `max_tokens` or was aborted first."""

    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    """Taken at the sampling temperature and before top-k and top-p, as the trainer computes them."""
    is_aborted: bool = False


def stop_tokens(tokenizer: Any, *configs: Any) -> frozenset[int]:
    """Every token that ends a response. A chat model often lists its end of turn only in its generation config."""
    found: set[int] = set()
    for source in (tokenizer, *configs):
        ids = getattr(source, "eos_token_id", None)
        if ids is not None:
            found.update([ids] if isinstance(ids, int) else ids)
    return frozenset(found)


@torch.inference_mode()
def decode(
    model: Any,
    prompts: Sequence[Sequence[int]],
    sampling: DecodeParams,
    generator: torch.Generator,
    abort: Event | None = None,
) -> list[Response]:
    """Sample one response to each prompt. Once `abort` is set, the unfinished ones end with the tokens they have."""
    distinct: dict[tuple[int, ...], int] = {}
    rows = torch.tensor([distinct.setdefault(tuple(prompt), len(distinct)) for prompt in prompts])
    width = max(map(len, distinct))
    ids = torch.tensor([(0,) * (width - len(prompt)) + prompt for prompt in distinct])
    mask = torch.arange(width) >= torch.tensor([[width - len(prompt)] for prompt in distinct])
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    output = model(ids, attention_mask=mask, position_ids=positions, use_cache=True, logits_to_keep=1)
    cache, logits = output.past_key_values, output.logits[rows, -1]

    responses = running = [Response() for _ in prompts]
    while True:
        tokens, log_probs = _pick(logits, sampling, generator)
        for response, token, log_prob in zip(running, tokens.tolist(), log_probs.tolist(), strict=True):
            response.tokens.append(token)
            response.log_probs.append(log_prob)
        going = [i for i, response in enumerate(running) if response.tokens[-1] not in sampling.stop_tokens]
        if not going or len(running[0].tokens) >= sampling.max_tokens:
            return responses
        if abort and abort.is_set():
            for i in going:
                running[i].is_aborted = True
            return responses
        # `rows` says which row of the cache each running response continues.
        rows, tokens, running = rows[going], tokens[going], [running[i] for i in going]
        if not torch.equal(rows, torch.arange(len(mask))):
            cache.reorder_cache(rows)
        mask = torch.nn.functional.pad(mask[rows], (0, 1), value=True)
        positions, rows = positions[rows, -1:] + 1, torch.arange(len(running))
        output = model(tokens[:, None], attention_mask=mask, position_ids=positions, past_key_values=cache)
        logits = output.logits[:, -1]


def _pick(
    logits: torch.Tensor, sampling: DecodeParams, generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    log_probs = scores = (logits.float() / (sampling.temperature or 1.0)).log_softmax(-1)
    if sampling.temperature == 0:
        tokens = scores.argmax(-1, keepdim=True)
    else:
        if sampling.top_k > 0:
            scores = TopKLogitsWarper(sampling.top_k)(None, scores)
        if sampling.top_p < 1:
            scores = TopPLogitsWarper(sampling.top_p)(None, scores)
        # This needs one random number for each row. `torch.multinomial` draws one for every token in the vocabulary.
        totals = scores.exp().cumsum(-1)
        shares = 1 - torch.rand(len(totals), 1, generator=generator)
        tokens = torch.searchsorted(totals, shares * totals[:, -1:])
    return tokens[:, 0], log_probs.gather(1, tokens)[:, 0]
