"""The flags shared by all commands that call a model."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from verl_compose.llm.connection import Connection

MaxTokens = Annotated[int, typer.Option("--max-tokens", min=1, help="The most output tokens for one reply.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate calls and tokens; send and write nothing.")]
Reward = Annotated[
    str | None,
    typer.Option(
        "--reward",
        metavar="auto|boxed|FILE[:NAME]",
        help="auto (default) scores each row as training would, boxed grades the last box, FILE is your own function.",
    ),
]

_FLAGS = {
    "base_url": Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An OpenAI-compatible endpoint. For several, repeat it or use commas."),
    ],
    "model": Annotated[str | None, typer.Option("--model", metavar="NAME", help="The model's name on the server.")],
    "store": Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where replies are kept. Default: FILE.replies, beside the file.")
    ],
    "concurrency": Annotated[
        int | None, typer.Option(min=1, max=16384, help="Total requests in flight. Default: 64 for each endpoint.")
    ],
    "timeout": Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long to wait for one reply. Default: 120 + max-tokens / 4."),
    ],
    "retries": Annotated[int, typer.Option(min=0, help="How often a failed request is sent again.")],
    "api_key_env": Annotated[
        str, typer.Option(metavar="NAME", help="The environment variable that holds the key, if any.")
    ],
    "extra_body": Annotated[
        str | None, typer.Option(metavar="JSON", help="More fields for every request, such as chat_template_kwargs.")
    ],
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
