"""A request to a model, and its reply."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from verl_composition.chains.types import Messages
from verl_composition.options import Options, option

DEFAULT_MAX_TOKENS = 4096  # The paper's limit on a reply of its composer model.

# Options that several commands share.
MAX_TOKENS = option(DEFAULT_MAX_TOKENS, "The most tokens in one reply, thinking included.", ge=1, le=2**31 - 1)
DRY_RUN = option(False, "Only estimate calls and tokens. This needs no server.")
REUSE = option(False, "Use a finished command's replies again. Give this only if the weights have not changed.")


@dataclass(frozen=True)
class SamplingParams(Options):
    temperature: float = option(1.0, "The sampling temperature.", ge=0)
    top_p: float = option(1.0, "The probability mass to sample from.", gt=0, le=1)
    top_k: int = option(-1, "How many tokens to sample from. -1 means all.", ge=-1, le=2**31 - 1)
    max_tokens: int = MAX_TOKENS
    seed: int = option(0, "The random seed.", ge=-(2**63), le=2**63 - 1)
    """Each sample's own random seed is derived from this, its request and its index."""


@dataclass(frozen=True, slots=True)
class Request:
    messages: Messages
    sampling: SamplingParams = SamplingParams()
    schema: dict[str, Any] | None = None
    """A JSON schema for the reply. Some servers ignore it, so the caller still checks what comes back."""


class Failure(Enum):
    """Why there is no reply. None of these says anything about the model's ability."""

    CONTEXT = "context_overflow"  # The prompt alone is longer than the model's context.
    REFUSED = "request_refused"  # The server rejected this request.
    UNANSWERED = "request_failed"  # No attempt brought a reply.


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
