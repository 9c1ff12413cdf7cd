"""The settings for reaching a model. The HTTP client is imported late, so that `--help` stays fast."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import orjson

from verl_composition.errors import CompositionError
from verl_composition.files import StrPath
from verl_composition.manual import GET_RECIPES
from verl_composition.options import Options, option

if TYPE_CHECKING:
    from verl_compose.llm.client import Client

_OPENAI_KEY_ENV = "OPENAI_API_KEY"
_OPENAI = re.compile(r"https://(?:[a-z]+\.)?api\.openai\.com(?::443)?/")
# The client sets these request fields itself, so --extra-body may not.
_OWN_FIELDS = frozenset(
    ("model", "messages", "n", "stream", "seed", "response_format", "temperature", "top_p", "top_k", "max_tokens")
)


@dataclass(frozen=True)
class Connection(Options):
    """A model behind one or more OpenAI-compatible endpoints."""

    base_url: str | Sequence[str] | None = option(
        (), "An OpenAI-compatible endpoint, or several with commas. `OPENAI_BASE_URL` is not read.", "URL"
    )
    model: str | None = option(None, "The model's name on the server.", "NAME")
    store: StrPath | None = option(
        None, "Where replies are kept, so that a command can resume. [default: FILE.replies]", "DIR"
    )
    concurrency: int | None = option(None, "Total requests in flight. [default: 64 for each endpoint]", ge=1, le=16384)
    timeout: float | None = option(None, "Seconds to wait for one reply. [default: 120 + max-tokens / 4]", gt=0)
    retries: int = option(5, "How often a failed request is sent again.", ge=0)
    api_key_env: str | None = option(
        None,
        f"The environment variable whose key goes to every endpoint. [default: {_OPENAI_KEY_ENV}, for OpenAI only]",
        "NAME",
    )
    extra_body: Any = option(
        None, "More fields for every request, such as `chat_template_kwargs` to turn thinking off.", "JSON"
    )

    def client(self, default_store: StrPath, offline: bool = False) -> "Client":
        """Validate the settings and create a client. An `offline` client only reads its store, and needs no URL."""
        urls = _urls(self.base_url if isinstance(self.base_url, str) else " ".join(self.base_url or ()))
        if not urls and not offline:
            raise CompositionError(
                "--base-url is missing, and there is no default. Give your server's address, "
                f"such as --base-url http://localhost:8000/v1. recipes/serve.sh starts one ({GET_RECIPES})."
            )
        if not self.model:
            raise CompositionError("--model is missing. Give the name under which the server offers the model.")
        # A key goes only to the service that it is meant for, unless the user names it.
        key_env = self.api_key_env or (_OPENAI_KEY_ENV if all(map(_OPENAI.match, urls)) else None)
        key, extra = "" if offline or not key_env else _key(key_env), _extra_body(self.extra_body)

        from verl_compose.llm.client import Client
        from verl_compose.llm.store import ReplyStore
        from verl_composition.tables.sources import require_text

        require_text(self.model)
        store = ReplyStore(self.store or default_store)
        return Client(replace(self, api_key_env=key_env), [] if offline else urls, key, extra, store)


def store_beside(file: StrPath) -> Path:
    """The default store of a command that writes or reviews `file`."""
    return Path(f"{Path(file).expanduser()}.replies")


def _urls(given: str) -> list[str]:
    # Addresses are printed in messages, so one that may hold a secret is refused without being repeated.
    if "@" in given or "?" in given:
        raise CompositionError("--base-url takes no user, password or query. Give a key with --api-key-env.")
    return list(dict.fromkeys(map(_url, given.replace(",", " ").split())))


def _url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise CompositionError(f"--base-url {url!r} is not an address. Write it as http://HOST:PORT/v1.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/chat/completions') or '/v1'}"


def _key(name: str) -> str:
    key = os.environ.get(name, "").strip()
    if not key and name != _OPENAI_KEY_ENV:
        # The message does not quote the name, which may be the key itself.
        raise CompositionError(
            "--api-key-env must name an environment variable that is set. Give the name, not the key."
        )
    if not re.fullmatch(r"[ -~]*", key):
        raise CompositionError(f"${name} holds a line break or a character outside ASCII. Set it to the key alone.")
    return key


def _extra_body(given: str | dict[str, Any] | None) -> dict[str, Any]:
    try:
        fields = orjson.loads(given if given and isinstance(given, str) else orjson.dumps(given or {}))
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        fields = None
    if not isinstance(fields, dict):
        raise CompositionError(
            """--extra-body must be a JSON object, such as '{"chat_template_kwargs": {"enable_thinking": false}}'."""
        )
    if taken := sorted(_OWN_FIELDS & fields.keys()):
        raise CompositionError(f"--extra-body cannot set {', '.join(taken)}, which the command sets. Remove it.")
    return fields
