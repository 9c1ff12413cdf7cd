"""The flags that every command with a model shares. Importing this is quick."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import orjson
import typer

from verl_composition.errors import CompositionError
from verl_composition.files import StrPath

if TYPE_CHECKING:
    from verl_compose.llm.client import Client

DEFAULT_KEY_ENV = "OPENAI_API_KEY"
DEFAULT_RETRIES = 5
DEFAULT_MAX_TOKENS = 4096
_CONCURRENCY_PER_ENDPOINT = 64
_OWN_FIELDS = frozenset(
    ("model", "messages", "n", "stream", "seed", "response_format", "temperature", "top_p", "top_k", "max_tokens")
)

BaseUrl = Annotated[
    list[str] | None,
    typer.Option(
        "--base-url", metavar="URL", help="An OpenAI-compatible endpoint. For several, repeat it or use commas."
    ),
]
Model = Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model's name on the server.")]
Store = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="Where replies are kept. Default: FILE.replies, beside the file."),
]
Concurrency = Annotated[
    int | None,
    typer.Option("--concurrency", min=1, max=16384, help="Requests in flight, in all. Default: 64 for each endpoint."),
]
Timeout = Annotated[
    float | None,
    typer.Option("--timeout", metavar="SECONDS", help="Wait for one reply. Default: 120, and 1 for 4 output tokens."),
]
Retries = Annotated[int, typer.Option("--retries", min=0, help="Times that a failed request is sent again.")]
ApiKeyEnv = Annotated[
    str, typer.Option("--api-key-env", metavar="NAME", help="The environment variable that holds the key, if any.")
]
ExtraBody = Annotated[
    str | None,
    typer.Option("--extra-body", metavar="JSON", help="More fields for every request, such as chat_template_kwargs."),
]
MaxTokens = Annotated[int, typer.Option("--max-tokens", min=1, help="The most output tokens for one reply.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate calls and tokens; send and write nothing.")]


def store_beside(file: StrPath) -> Path:
    """The default store of a command that writes or reviews `file`."""
    return Path(f"{Path(file).expanduser()}.replies")


def make_client(
    base_url: Sequence[str] | None,
    model: str | None,
    store: StrPath,
    *,
    concurrency: int | None = None,
    timeout: float | None = None,
    retries: int = DEFAULT_RETRIES,
    api_key_env: str = DEFAULT_KEY_ENV,
    extra_body: str | None = None,
    offline: bool = False,
) -> "Client":
    """Check the flags and make their client. An `offline` one has only its store, and needs no address."""
    urls = _urls(" ".join(base_url or ()))
    if not urls and not offline:
        raise CompositionError(
            "--base-url is missing, and there is no default. Give your server's address, "
            "such as --base-url http://localhost:8000/v1 (recipes/serve.sh starts one)."
        )
    if not model:
        raise CompositionError("--model is missing. Give the name under which the server offers the model.")
    if timeout is not None and not 0 < timeout < float("inf"):
        raise CompositionError(f"--timeout must be a number of seconds above 0, got {timeout}")
    key, extra = "" if offline else _key(api_key_env), _extra_body(extra_body)

    from verl_compose.llm.client import Client
    from verl_compose.llm.store import ReplyStore

    return Client(
        [] if offline else urls,
        model,
        ReplyStore(store),
        concurrency=concurrency or _CONCURRENCY_PER_ENDPOINT * max(len(urls), 1),
        retries=retries,
        timeout=timeout,
        key=key,
        key_env=api_key_env,
        extra_body=extra,
    )


def _urls(given: str) -> list[str]:
    # Addresses are printed in messages, so one that may hold a secret is refused without being repeated.
    if "@" in given or "?" in given:
        raise CompositionError(
            f"--base-url takes no user, password or query. Put the key in ${DEFAULT_KEY_ENV}, or see --api-key-env."
        )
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
    if not key and name != DEFAULT_KEY_ENV:
        # Not repeated: it may be the key itself.
        raise CompositionError(
            "--api-key-env must name an environment variable that is set. Give the name, not the key."
        )
    if not re.fullmatch(r"[ -~]*", key):
        raise CompositionError(f"${name} holds a line break or a character outside ASCII. Set it to the key alone.")
    return key


def _extra_body(text: str | None) -> dict[str, Any]:
    try:
        fields = orjson.loads(text or "{}")
    except orjson.JSONDecodeError:
        fields = None
    if not isinstance(fields, dict):
        raise CompositionError(
            """--extra-body must be a JSON object, such as '{"chat_template_kwargs": {"enable_thinking": false}}'."""
        )
    if taken := sorted(_OWN_FIELDS & fields.keys()):
        raise CompositionError(f"--extra-body cannot set {', '.join(taken)}, which the command sets. Remove it.")
    return fields
