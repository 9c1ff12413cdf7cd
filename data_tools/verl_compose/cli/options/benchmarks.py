"""The flags that `eval` and `eval-sets` share."""

from typing import Annotated

import typer

from verl_compose.evaluate.catalogue import CATALOGUE

Benchmarks = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[BENCHMARK]...",
        help=f"{', '.join(CATALOGUE)}; NAME=FILE for a local or another hub copy; or any seed file or composed file.",
        show_default=False,
    ),
]
Limit = Annotated[
    int | None, typer.Option("--limit", min=1, help="Keep this many problems of each benchmark, always the same ones.")
]
OptionSeed = Annotated[
    int, typer.Option("--option-seed", min=0, max=2**32, help="Random seed for shuffling options, as in GPQA.")
]
Instruction = Annotated[str, typer.Option("--instruction", metavar="TEXT", help="Appended to each problem.")]
System = Annotated[str, typer.Option("--system", metavar="TEXT", help="A system message.", show_default=False)]
