"""`verl-compose probe`"""

from pathlib import Path
from typing import Annotated

import typer

from verl_compose.cli.options import model as flags
from verl_compose.cli.terminal import say
from verl_compose.llm.connection import Connection, store_beside
from verl_compose.llm.request import SamplingParams
from verl_composition.errors import CompositionError


@flags.connection_flags
def command(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="A file that `prepare` wrote.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a copy here. Default: update BANK.")
    ] = None,
    *,
    connection: Connection,
    samples: Annotated[int, typer.Option("--samples", "-n", min=1, max=1024, help="Samples for each seed.")] = 8,
    temperature: Annotated[float, typer.Option(help="The defaults are those of the paper's training.")] = 1.0,
    top_p: float = 1.0,
    top_k: Annotated[int, typer.Option(help="-1 for no limit.")] = -1,
    max_tokens: flags.MaxTokens = 16384,
    seed: Annotated[int, typer.Option(help="Another number draws other samples.")] = 0,
    reward: flags.Reward = None,
    dry_run: flags.DryRun = False,
) -> None:
    """Record in a bank how often a model solves each seed."""
    from verl_compose.cli.printing.probe import show_pass_rates
    from verl_compose.llm import probe
    from verl_composition.banks.bank import Bank
    from verl_composition.banks.pass_rates import record_pass_rates

    sampling = SamplingParams(temperature, top_p, top_k, max_tokens, seed)
    bank, output = bank.expanduser(), (output or bank).expanduser()
    if output.is_dir():
        raise CompositionError(f"{output} is a folder. Give the name of a parquet file.")
    client = connection.client(store_beside(output), offline=dry_run)
    seeds = Bank.read(bank)
    if dry_run:
        say(str(client.estimate(probe.requests(seeds, sampling), samples)))
        return

    rates, outcomes = probe.measure(seeds, client, sampling, samples, reward or "auto")
    if not rates:
        raise CompositionError(
            f"No seed of {bank} got a reply that could be graded, so nothing is written.\n{client.usage}"
        )
    record_pass_rates(bank, rates, output)
    say(f"Wrote the pass rates of {client.model} to {output}.")
    show_pass_rates(rates.values(), outcomes, len(seeds))
    say(str(client.usage))
