"""`verl-compose show`: prints a summary of a file and a few of its rows."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[Path, typer.Argument(help="A bank, a composed file, or anyone's verl parquet.")],
    rows: Annotated[int, typer.Option("--rows", "-n", min=0, help="How many random rows to print.")] = 3,
    row: Annotated[list[int] | None, typer.Option(help="Print this row, counted from 0. May be repeated.")] = None,
    seed: Annotated[int, typer.Option(help="Random seed for the choice of rows.")] = 0,
) -> None:
    """Summarise a file and print a few of its rows."""
    from verl_compose.check.parquet import VerlFile
    from verl_compose.cli.printing.show import show_file

    show_file(VerlFile(file), row or [], rows, seed)
