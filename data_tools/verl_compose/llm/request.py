"""A request to a model, and its reply."""

from dataclasses import dataclass
from enum import Enum
from math import isfinite
from typing import Any

from verl_composition.chains.nouns import Messages
from verl_composition.errors import CompositionError

DEFAULT_MAX_TOKENS = 4096  # The paper's limit on a reply of its composer model.


@dataclass(frozen=True, slots=True)
class SamplingParams:
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = -1
    """0 and -1 switch it off."""
    max_tokens: int = DEFAULT_MAX_TOKENS
    seed: int = 0
    """Each sample's own random seed is derived from this, its request and its index."""

    def __post_init__(self) -> None:
        for flag, value, valid, rule in (
            ("--temperature", self.temperature, isfinite(self.temperature) and self.temperature >= 0, "0 or more"),
            ("--top-p", self.top_p, 0 < self.top_p <= 1, "above 0 and at most 1"),
            ("--top-k", self.top_k, -1 <= self.top_k < 2**31, "a number of tokens, or -1 for no limit"),
            ("--max-tokens", self.max_tokens, 1 <= self.max_tokens < 2**31, "a number of tokens, 1 or more"),
        ):
            if not valid:
                raise CompositionError(f"{flag} must be {rule}, got {value}")


@dataclass(frozen=True, slots=True)
class Request:
    messages: Messages
    sampling: SamplingParams = SamplingParams()
    schema: dict[str, Any] | None = None
    """A JSON schema for the reply. Some servers ignore it, so the caller still checks what comes back."""


class Failure(Enum):
    """Why there is no reply. None of these says anything about the model's ability."""

    CONTEXT = "context_overflow"
    REFUSED = "request_refused"
    UNANSWERED = "request_failed"


@dataclass(frozen=True, slots=True)
class Reply:
    """One sample. Look at `failure` first, then at `cut_off`, then at `text`."""

    text: str = ""
    """The answer, without the thinking. Empty if the output ended inside the thinking."""
    reasoning: str = ""
    finish_reason: str = ""
    tokens: int = 0
    """Output tokens, thinking included; 0 if the server does not count them."""
    prompt_tokens: int = 0
    failure: Failure | None = None
    detail: str = ""
    """What the server said about the failure."""
    began_thinking: bool = False
    """The output has `</think>` without `<think>`, which suggests that the chat template wrote the opening tag."""

    @property
    def cut_off(self) -> bool:
        return self.finish_reason in ("length", "repetition")
