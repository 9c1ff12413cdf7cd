"""The flags that `eval` and `eval-sets` share. Importing this is quick."""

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
    int | None, typer.Option("--limit", min=1, help="Keep this many problems of each: always the same sample.")
]
OptionSeed = Annotated[
    int, typer.Option("--option-seed", min=0, max=2**32, help="Shuffles options that have no order, as GPQA's.")
]
Instruction = Annotated[str, typer.Option("--instruction", metavar="TEXT", help="Ends each prompt.")]
System = Annotated[str, typer.Option("--system", metavar="TEXT", help="A system message.", show_default=False)]
