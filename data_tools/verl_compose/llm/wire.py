"""The JSON of the chat completions API, as real servers read and write it."""

import hashlib
import json
import re
from collections.abc import Mapping, Set
from typing import Any

import orjson

from verl_compose.llm.request import Failure, Reply, Request
from verl_composition.answers.boxes import after_thinking

Body = dict[str, Any]

# vLLM takes a sampling field that is left out from the model's generation_config.json, so even these are sent.
_NEUTRAL = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_SAMPLING = {"temperature": 1.0, "top_p": 1.0}
OVERFLOW = re.compile(
    r"context[ _](?:length|size|window)|max_model_len|maximum model length|prompt (?:has|is too long)"
    r"|\binput_(?:tokens|text)\b|max_(?:completion_)?tokens.{0,40}too large",
    re.IGNORECASE,
)
# OpenAI's reasoning models can answer so, with HTTP 400, where other servers return a reply that is cut off.
OUT_OF_TOKENS = re.compile(r"max_tokens or model output limit was reached")
_CONTEXT = re.compile(r"(?:context length (?:is|of)(?: only)? |max_model_len=(?:max_total_tokens=)?)(\d{1,9})")


def body_of(request: Request, model: str, extra: Mapping[str, Any], index: int) -> tuple[str, Body]:
    """The store's key for sample `index` of `request`, and the body that asks for it."""
    sampling = request.sampling
    body = {
        "model": model,
        "messages": request.messages,
        **_NEUTRAL,
        "temperature": float(sampling.temperature),
        "top_p": float(sampling.top_p),
        "top_k": sampling.top_k or -1,
        "max_tokens": sampling.max_tokens,
        **extra,
    }
    if request.schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": request.schema}}
    key = hashlib.sha256(orjson.dumps([body, str(sampling.seed), index], option=orjson.OPT_SORT_KEYS)).hexdigest()
    # Taken from the key, so that runs with neighbouring seeds share no sample, and problems share no random stream.
    return key, {**body, "seed": int(key[:8], 16) >> 1}


def adapted(body: Body, unknown: Set[str]) -> Body:
    """`body` for a server that refuses the fields in `unknown`. The store's key stays that of `body` itself."""
    sent = {name: value for name, value in body.items() if name not in unknown & _dispensable(body)}
    if "max_tokens" in unknown:
        sent.setdefault("max_completion_tokens", sent.pop("max_tokens"))
    return sent


def refused(body: Body, complaint: str) -> set[str]:
    """The fields of `body` that `complaint` is about, and that `adapted` can do without."""
    named = {name for name in _dispensable(body) if re.search(rf"\b{name}\b", complaint)}
    named = (named - _SAMPLING.keys()) | (named & fixed_by_server(complaint))
    return named | {"max_tokens"} if "max_completion_tokens" in complaint and "max_tokens" in complaint else named


def fixed_by_server(complaint: str) -> set[str]:
    """The sampling settings that, by `complaint`, this model does not let a client choose."""
    return {name for name in _SAMPLING if re.search(rf"(?i)unsupported (?:parameter|value): \W*{name}\b", complaint)}


def _dispensable(body: Body) -> set[str]:
    """The fields without which the request asks for the same thing."""
    fields = {name for name, value in (_NEUTRAL | _SAMPLING).items() if body.get(name) == value}
    if "response_format" in body:
        # A question of the analyser or the judge wants an answer. Only `probe` and `eval` measure a distribution.
        fields |= _SAMPLING.keys()
    return (fields | {"seed", "response_format"}) & body.keys()


def context_in(complaint: str) -> int | None:
    """The context length that an overflow message states."""
    match = _CONTEXT.search(complaint)
    return int(match[1]) if match else None


def models_in(text: str) -> dict[str, int | None]:
    """Each model of a `/models` listing with its context length. Empty if `text` is no such listing."""
    try:
        return {str(model["id"]): _count(model.get("max_model_len")) or None for model in json.loads(text)["data"]}
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}


def reply_in(text: str) -> Reply | None:
    """The reply in a response's body, or None if it holds no finished generation."""
    try:
        completion = json.loads(text)
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        message, finish_reason = choice["message"], _text(choice.get("finish_reason"))
        content = _text(message.get("content"))
        reasoning = _text(message.get("reasoning") or message.get("reasoning_content"))
        tokens, prompt_tokens = _count(usage.get("completion_tokens")), _count(usage.get("prompt_tokens"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    if finish_reason in ("abort", "error"):
        return None
    if finish_reason == "content_filter":
        return Reply(failure=Failure.REFUSED, detail="the server's content filter withheld the reply")
    # With no reasoning parser the thinking stays in the content, and the template may have opened the tag already.
    after = after_thinking(content, thinking_open=True)
    began_thinking = after is not None and after_thinking(content[: len(content) - len(after) - 1]) is not None
    if "</think>" in content:
        thinking, _, content = content.rpartition("</think>")
        reasoning += thinking.lstrip().removeprefix("<think>")
    elif content.lstrip().startswith("<think>"):
        reasoning, content = content.lstrip().removeprefix("<think>"), ""
    return Reply(content, reasoning, finish_reason or "stop", tokens, prompt_tokens, began_thinking=began_thinking)


def _text(value: Any) -> str:
    # JSON can carry half a surrogate pair, which no file can.
    return "" if value is None else value.encode("utf-8", "replace").decode()


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 2**31 else 0
