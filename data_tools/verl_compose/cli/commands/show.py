"""`verl-compose show`: prints a summary of a file and a few of its rows."""

from pathlib import Path

from verl_composition.options import REQUIRED, option


def command(
    file: Path = option(REQUIRED, "A bank, a composed file, or anyone's verl parquet.", "FILE"),
    *,
    rows: int = option(3, "How many random rows to print.", short="-n", ge=0),
    row: tuple[int, ...] = option((), "Print this row, counted from 0."),
    seed: int = option(0, "The random seed for choosing rows."),
) -> None:
    """Summarise a file and print a few of its rows."""
    from verl_compose.check.parquet import VerlFile
    from verl_compose.cli.printing.show import show_file

    show_file(VerlFile(file), list(row), rows, seed)
