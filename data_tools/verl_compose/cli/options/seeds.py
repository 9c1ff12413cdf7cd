"""The flags that `prepare` and `build` share."""

from pathlib import Path
from typing import Annotated

import typer

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The parquet file to write.")]
ProblemColumn = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="The problems' column, if it is not recognised. a.b reads key b of column a, and a+b joins two columns.",
    ),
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
    typer.Option(
        metavar="TEXT", help="The text that ends each prompt. [default: the bank's, or a request for a boxed answer]"
    ),
]
System = Annotated[str | None, typer.Option(metavar="TEXT", help="A system message. [default: the bank's, or none]")]
DataSource = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Chooses verl's scorer. [default: the bank's, or one that scores the box 0 or 1]"
    ),
]
KeepFormat = Annotated[
    bool,
    typer.Option(
        "--keep-format", help="Keep each row's own system prompt, instruction, data source and other columns."
    ),
]
AsIs = Annotated[
    bool, typer.Option("--as-is", help="Learn no instruction from the file, and join no other column to a problem.")
]
Force = Annotated[
    bool, typer.Option("--force", help="Go on even if most problems have no number, or most rows conflict.")
]
