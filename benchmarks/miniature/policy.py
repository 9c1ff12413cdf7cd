"""A tiny transformer, written in plain torch because a library's overhead would dominate."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.miniature.tokens import END, KINDS, MAX_DEPTH, MAX_NUMBER, MAX_SLOT, WORDS, read

MAX_RESPONSE_TOKENS = 48
_WIDTH, _LAYERS, _ATTENTION_HEADS, _ATTENTION_WIDTH = 64, 2, 3, 32
# Numbers start with sinusoidal embeddings of these periods. From random ones, sums take far longer to learn.
_PERIODS = (2, 3, 5, 8, 13, 24, 50, 200)
# A token has four features, which share one embedding table. These are their offsets in it, and row 0 is padding.
_KIND = 1
_NUMBER = _KIND + len(KINDS) + MAX_NUMBER
_PROBLEM = _NUMBER + MAX_NUMBER + 1
_SLOT = _PROBLEM + MAX_DEPTH + 1
EMBEDDING_ROWS = _SLOT + MAX_SLOT + 1
_WORD_FEATURES = np.array([(_KIND + KINDS.index(kind), _NUMBER + number) for kind, number in WORDS])
_HEADING = np.array([number if kind == "heading" else 0 for kind, number in WORDS])

Response = tuple[int, ...]


class _Layer(nn.Module):
    """Attention with one key and value for all heads, then a gated feed-forward block."""

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(_WIDTH, _ATTENTION_HEADS * _ATTENTION_WIDTH, bias=False)
        self.key_value = nn.Linear(_WIDTH, 2 * _ATTENTION_WIDTH, bias=False)
        self.mix = nn.Linear(_ATTENTION_HEADS * _ATTENTION_WIDTH, _WIDTH, bias=False)
        self.gate, self.up = (nn.Linear(_WIDTH, 2 * _WIDTH, bias=False) for _ in range(2))
        self.down = nn.Linear(2 * _WIDTH, _WIDTH, bias=False)

    def forward(self, hidden: Tensor, cache: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        (rows, length, _), normed = hidden.shape, _normed(hidden)
        cache = torch.cat([cache, self.key_value(normed)], 1)
        keys, values = cache.chunk(2, -1)
        queries = self.query(normed).view(rows, length * _ATTENTION_HEADS, _ATTENTION_WIDTH)
        weights = torch.baddbmm(mask, queries, keys.mT, alpha=_ATTENTION_WIDTH**-0.5).softmax(-1)
        hidden = hidden + self.mix((weights @ values).view(rows, length, -1))
        normed = _normed(hidden)
        return hidden + self.down(functional.silu(self.gate(normed)) * self.up(normed)), cache


class Policy(nn.Module):
    """Only the response passes through the layers. They attend to it, and to the embeddings of the prompt."""

    def __init__(self) -> None:
        super().__init__()
        angles = 2 * math.pi * torch.arange(-MAX_NUMBER, MAX_NUMBER + 1)[:, None] / torch.tensor(_PERIODS)
        waves = 2 * torch.cat([angles.sin(), angles.cos()], 1)
        table = functional.pad(torch.randn(EMBEDDING_ROWS, _WIDTH - waves.shape[1]) / 2, (waves.shape[1], 0))
        table[_NUMBER - MAX_NUMBER : _PROBLEM] = functional.pad(waves, (0, _WIDTH - waves.shape[1]))
        self.embeddings, self.outputs = nn.Parameter(table / 4), nn.Parameter(table[:_PROBLEM] / 8)
        self.layers = nn.ModuleList(_Layer() for _ in range(_LAYERS))

    @torch.inference_mode()
    def sample(
        self, prompts: Sequence[str], rollouts: int, generator: torch.Generator, temperature: float = 1.0
    ) -> list[list[Response]]:
        """A group of responses to each prompt. Rollouts share one row of the cache for as long as they agree."""
        features, caches, mask = self._prefill([encode(prompt) for prompt in prompts])
        said = np.full((len(prompts) * rollouts, MAX_RESPONSE_TOKENS), -1)
        running, outputs = np.arange(len(said)), self._outputs()
        rows = running // rollouts
        for position in range(MAX_RESPONSE_TOKENS):
            hidden, mask = self._embed(features[:, None]), functional.pad(mask, (0, 1))
            for number, layer in enumerate(self.layers):
                hidden, caches[number] = layer(hidden, caches[number], mask)
            totals = (_normed(hidden[:, 0]) @ outputs.T / temperature).softmax(-1).cumsum(-1)[rows]
            shares = 1 - torch.rand(len(rows), 1, generator=generator)
            said[running, position] = words = torch.searchsorted(totals, shares * totals[:, -1:])[:, 0].numpy()
            running, branches = running[words != END], (rows * len(WORDS) + words)[words != END]
            if not len(running):
                break
            branches, rows = np.unique(branches, return_inverse=True)
            parents, words = np.divmod(branches, len(WORDS))
            features, kept = _after(features[parents], words), torch.from_numpy(parents)
            caches, mask = [cache.index_select(0, kept) for cache in caches], mask.index_select(0, kept)
        responses = [tuple(row[:length]) for row, length in zip(said.tolist(), (said >= 0).sum(1), strict=True)]
        return [responses[start : start + rollouts] for start in range(0, len(responses), rollouts)]

    def log_likelihood(self, prompts: Sequence[str], responses: Sequence[Sequence[int]]) -> Tensor:
        """The log probability of each response, with gradients."""
        logits, words = self([encode(prompt) for prompt in prompts], responses), torch.from_numpy(_padded(responses))
        losses = functional.cross_entropy(logits.flatten(0, 1), words.flatten(), ignore_index=-1, reduction="none")
        return -losses.view(words.shape).sum(1)

    def forward(self, prompts: Sequence[np.ndarray], responses: Sequence[Sequence[int]]) -> Tensor:
        """The logits from which each word of each response is sampled. `prompts` come from `encode`."""
        first, caches, mask = self._prefill(prompts)
        words = _padded(responses)
        length = words.shape[1]
        features = [first]
        for position in range(length - 1):
            features.append(_after(features[-1], words[:, position]))
        causal = torch.full((length, length), -math.inf).triu(1).repeat_interleave(_ATTENTION_HEADS, 0)
        mask = functional.pad(mask, (0, length)) + functional.pad(causal, (mask.shape[2], 0))
        hidden = self._embed(np.stack(features, 1))
        for layer, cache in zip(self.layers, caches, strict=True):
            hidden, _ = layer(hidden, cache, mask)
        return _normed(hidden) @ self._outputs().T

    def _prefill(self, prompts: Sequence[np.ndarray]) -> tuple[np.ndarray, list[Tensor], Tensor]:
        """Return each prompt's last token, the keys and values of its other tokens, and their attention mask."""
        padded = np.zeros((len(prompts), max(map(len, prompts)), 4), int)
        for row, tokens in zip(padded, prompts, strict=True):
            row[-len(tokens) :] = tokens
        normed = _normed(self._embed(padded[:, :-1]))
        mask = torch.where(torch.from_numpy(padded[:, None, :-1, 0] > 0), 0.0, -math.inf)
        return padded[:, -1], [layer.key_value(normed) for layer in self.layers], mask

    def _embed(self, features: np.ndarray) -> Tensor:
        return _summed(self.embeddings, features)

    def _outputs(self) -> Tensor:
        return _summed(self.outputs, _WORD_FEATURES)


def _padded(responses: Sequence[Sequence[int]]) -> np.ndarray:
    length = max(map(len, responses))
    return np.array([[*response, *[-1] * (length - len(response))] for response in responses])


def _summed(table: Tensor, features: np.ndarray) -> Tensor:
    flat = torch.from_numpy(features.reshape(-1, features.shape[-1]))
    return functional.embedding_bag(flat, table, mode="sum").view(*features.shape[:-1], _WIDTH)


def _normed(hidden: Tensor) -> Tensor:
    return functional.layer_norm(hidden, (_WIDTH,))


@lru_cache(maxsize=1 << 13)
def encode(prompt: str) -> np.ndarray:
    """For each token of the prompt, the four rows of the embedding table that are summed to embed it."""
    tokens = [(KINDS.index(kind), number, problem, slot) for kind, number, problem, slot in read(prompt)]
    return np.array(tokens) + np.array([_KIND, _NUMBER, _PROBLEM, _SLOT])


def _after(previous: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The features of `words`, each of which follows a token of `previous`."""
    heading = _HEADING[words]
    problem = np.where(heading, _PROBLEM + heading, previous[:, 2])
    slot = np.where(heading, _SLOT, np.minimum(previous[:, 3] + 1, _SLOT + MAX_SLOT))
    return np.column_stack([_WORD_FEATURES[words], problem, slot])
