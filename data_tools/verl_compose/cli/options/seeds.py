"""The flags that `prepare` and `build` share."""

from pathlib import Path
from typing import Annotated

import typer

from verl_composition.errors import CompositionError

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The parquet file to write.")]
ProblemColumn = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The problems' column, if it is not recognised; a.b looks inside a."),
]
AnswerColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The answers' column, if it is not recognised.")
]
Where = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Read only such rows; != also works. Repeatable.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="EVALSET", help="Drop seeds that match a problem of this set, composed or not. Repeatable."),
]
Domain = Annotated[
    str | None, typer.Option(metavar="NAME", help="The seeds' `ability`. [default: from the file, or math]")
]
Rejects = Annotated[
    Path | None, typer.Option(metavar="FILE", help="List each dropped row with its reason (.jsonl, .json, .csv, .tsv).")
]
Instruction = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="Ends each prompt. [default: the bank's, or a request for a boxed answer]"),
]
System = Annotated[str | None, typer.Option(metavar="TEXT", help="A system message. [default: the bank's, or none]")]
DataSource = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Chooses verl's scorer. [default: the bank's, or one that scores the box 0 or 1]"
    ),
]


def check(output: Path, rejects: Path | None, data_source: str | None, *texts: str | None) -> None:
    """Refuse at once what would otherwise fail only after the work is done."""
    if output.expanduser().is_dir():
        raise CompositionError(f"{output} is a folder. Give the name of a file to write.")
    if output.suffix != ".parquet":
        raise CompositionError(f"{output}: the output is parquet, and verl goes by the name. End it in .parquet.")
    if rejects and rejects.suffix.lower() in (".parquet", ".xlsx", ".xls"):
        raise CompositionError(f"--rejects {rejects}: the list is text. End its name in .jsonl, .json, .csv or .tsv.")
    if data_source is not None and not data_source.strip():
        raise CompositionError("--data-source is empty. Give a name, or leave the flag out.")
    for text in filter(None, (data_source, *texts)):
        if any("\ud800" <= character <= "\udfff" for character in text):
            raise CompositionError(f"The argument {text!r} is not UTF-8 text. Set the terminal's encoding to UTF-8.")
