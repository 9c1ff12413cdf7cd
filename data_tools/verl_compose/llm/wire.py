"""Builds request bodies for the chat completions API, and parses responses and error messages."""

import hashlib
import json
import re
from collections.abc import Mapping, Set
from typing import Any

import orjson

from verl_compose.llm.request import Failure, Reply, Request
from verl_composition.answers.boxes import after_thinking

Body = dict[str, Any]

# These values switch the filters off. They are sent because vLLM fills in missing fields from generation_config.json.
_FILTERS_OFF = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_DEFAULT_SAMPLING = {"temperature": 1.0, "top_p": 1.0}
# The ways in which servers say that a request does not fit in the model's context.
OVERFLOW = re.compile(
    r"context[ _](?:length|size|window)|max_model_len|maximum model length|prompt (?:has|is too long)"
    r"|\binput_(?:tokens|text)\b",
    re.IGNORECASE,
)
# An error that names the output limit, and is no overflow, would come back for every request.
BAD_OUTPUT_LIMIT = re.compile(r"\bmax_(?:completion_|output_|new_)?tokens\b")
# OpenAI's reasoning models send this with HTTP 400, where other servers return a reply that is cut off.
OUT_OF_TOKENS = re.compile(r"max_tokens or model output limit was reached")
_CONTEXT = re.compile(r"(?:context length (?:is|of)(?: only)? |max_model_len=(?:max_total_tokens=)?)(\d{1,9})")


def key_and_body(request: Request, model: str, extra: Mapping[str, Any], index: int) -> tuple[str, Body]:
    """The store's key for sample `index` of `request`, and the body that asks for it."""
    sampling = request.sampling
    body = {
        "model": model,
        "messages": request.messages,
        **_FILTERS_OFF,
        "temperature": float(sampling.temperature),
        "top_p": float(sampling.top_p),
        "top_k": sampling.top_k or -1,
        "max_tokens": sampling.max_tokens,
        **extra,
    }
    if request.schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": request.schema}}
    key = hashlib.sha256(orjson.dumps([body, str(sampling.seed), index], option=orjson.OPT_SORT_KEYS)).hexdigest()
    # The random seed comes from the key, so that it differs for every prompt, sample and --seed.
    return key, {**body, "seed": int(key[:8], 16) >> 1}


def without_unsupported(body: Body, unsupported: Set[str]) -> Body:
    """Adapt `body` to a server that refuses the fields in `unsupported`. The reply keeps the original's key."""
    sent = {name: value for name, value in body.items() if name not in unsupported & _optional_fields(body)}
    if "max_tokens" in unsupported:
        sent.setdefault("max_completion_tokens", sent.pop("max_tokens"))
    return sent


def unsupported_fields(body: Body, error_text: str) -> set[str]:
    """The fields of `body` that `error_text` names, and that `without_unsupported` can remove or rename."""
    named = {name for name in _optional_fields(body) if re.search(rf"\b{name}\b", error_text)}
    named = (named - _DEFAULT_SAMPLING.keys()) | (named & locked_sampling_fields(error_text))
    return named | {"max_tokens"} if "max_completion_tokens" in error_text and "max_tokens" in error_text else named


def locked_sampling_fields(error_text: str) -> set[str]:
    """The sampling settings that the model does not let a client choose, according to `error_text`."""
    return {
        name
        for name in _DEFAULT_SAMPLING
        if re.search(rf"(?i)unsupported (?:parameter|value): \W*{name}\b", error_text)
    }


def _optional_fields(body: Body) -> set[str]:
    """The fields that can be left out without changing what the request asks for."""
    fields = {name for name, value in (_FILTERS_OFF | _DEFAULT_SAMPLING).items() if body.get(name) == value}
    if "response_format" in body:
        # The analyser and the judge only need an answer. Pass rates, in contrast, depend on the sampling settings.
        fields |= _DEFAULT_SAMPLING.keys()
    return (fields | {"seed", "response_format"}) & body.keys()


def parse_context_length(error_text: str) -> int | None:
    """The context length that an overflow message states."""
    match = _CONTEXT.search(error_text)
    return int(match[1]) if match else None


def parse_models(text: str) -> dict[str, tuple[int | None, str]]:
    """Each model of a `/models` listing, with its context length and the path of its weights, where it gives them."""
    try:
        return {
            str(model["id"]): (_count(model.get("max_model_len")) or None, _text(model.get("root")))
            for model in json.loads(text)["data"]
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def parse_reply(text: str) -> Reply | None:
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
    # JSON can contain half of a surrogate pair, which cannot be written as UTF-8.
    return "" if value is None else value.encode("utf-8", "replace").decode()


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 2**31 else 0
