"""Entry point of `verl-compose`."""

import io
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Annotated

import typer

from verl_compose.cli.flags import add_command, epilog
from verl_compose.cli.terminal import progress_bar, warn
from verl_composition import __version__, progress
from verl_composition.errors import CompositionError
from verl_composition.manual import GET_MANUAL, terms_in

COMMANDS = (
    "prepare", "build", "check", "show", "probe", "forecast", "eval", "eval-sets", "pilot", "report", "seeds",
    "recipes", "docs",
)  # fmt: skip


class _StderrHandler(logging.Handler):
    """Shows the library's log messages, since the library itself prints nothing."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


_HANDLER = _StderrHandler()


def make_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    functions = {name: command_named(name) for name in commands}
    summaries = " ".join((function.__doc__ or "").partition("\n")[0] for function in functions.values())
    app.callback(epilog=epilog(terms_in(summaries), GET_MANUAL))(_options)
    for name, function in functions.items():
        add_command(app, name, function)
    return app


def command_named(name: str) -> Callable[..., None]:
    return import_module(f"verl_compose.cli.commands.{name.replace('-', '_')}").command


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # Treat a scheduler's stop or a closed terminal like Ctrl-C, so that temporary files are removed.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # `nohup` ignores SIGHUP, and we keep that
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # escape what the locale cannot encode, as stderr does
        sys.stdout.reconfigure(errors="backslashreplace")
    progress.display.set(progress_bar)
    named = [name for name in arguments[:1] if name in COMMANDS]
    try:
        make_app(named or COMMANDS)(arguments, prog_name="verl-compose")
    except (CompositionError, OSError) as error:
        warn(f"error: {error}")
        sys.exit(1)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"verl-compose {__version__}")
        raise typer.Exit


def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Chain verifiable problems into harder ones for verl, and measure what that did."""
    for package in ("verl_compose", "verl_composition"):
        logger = logging.getLogger(package)
        logger.addHandler(_HANDLER)
        logger.setLevel(logging.INFO)
        # Importing verl gives the root logger a handler, which would show each message a second time.
        context.call_on_close(partial(setattr, logger, "propagate", logger.propagate))
        logger.propagate = False
