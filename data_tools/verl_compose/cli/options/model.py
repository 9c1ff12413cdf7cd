"""The flags that every command with a model shares. Importing this is quick."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from verl_compose.llm.connection import DEFAULT_KEY_ENV, Connection, store_beside  # noqa: F401
from verl_compose.llm.request import DEFAULT_MAX_TOKENS  # noqa: F401

DEFAULT_RETRIES = Connection.retries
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


_FLAGS = {
    "base_url": BaseUrl,
    "model": Model,
    "store": Store,
    "concurrency": Concurrency,
    "timeout": Timeout,
    "retries": Retries,
    "api_key_env": ApiKeyEnv,
    "extra_body": ExtraBody,
}


def connection_flags(command: Callable[..., None], without: str = "") -> Callable[..., None]:
    """Decorate a command: its parameter `connection` becomes one flag for each field of a Connection."""
    named = inspect.Parameter.KEYWORD_ONLY
    flags = [
        inspect.Parameter(name, named, default=getattr(Connection, name), annotation=flag)
        for name, flag in _FLAGS.items()
        if name != without
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        connection = Connection(**{flag.name: given.pop(flag.name) for flag in flags})
        command(connection=connection, **given)

    parameters = []
    for own in inspect.signature(command).parameters.values():
        parameters += flags if own.name == "connection" else [own.replace(kind=named)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def make_client(base_url: Any, model: Any, store: Any, *, offline: bool = False, **flags: Any) -> Any:
    return Connection(base_url, model, **flags).client(store, offline)
