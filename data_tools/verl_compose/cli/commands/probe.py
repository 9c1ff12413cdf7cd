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
    sites: Annotated[
        bool, typer.Option("--sites", help="Ask each masked problem instead, and record the sites that leak.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Ask about only this many seeds, a random choice.")] = None,
    samples: Annotated[
        int, typer.Option("--samples", "-n", min=1, max=1024, help="Samples for each seed, or each site.")
    ] = 8,
    temperature: Annotated[float, typer.Option(help="The defaults are those of the paper's training.")] = 1.0,
    top_p: float = 1.0,
    top_k: Annotated[int, typer.Option(help="-1 for no limit.")] = -1,
    max_tokens: flags.MaxTokens = 16384,
    seed: Annotated[int, typer.Option(help="Another number draws other samples.")] = 0,
    reward: flags.Reward = None,
    dry_run: flags.DryRun = False,
) -> None:
    """Record in a bank how often a model solves each seed, or which sites it does not need."""
    from verl_compose.cli.printing.probe import show_leaks, show_pass_rates
    from verl_compose.llm import probe
    from verl_composition.analysis.bank import Bank
    from verl_composition.analysis.pass_rates import record_pass_rates
    from verl_composition.chains.nouns import FEWEST_TO_LEAK

    if sites and samples < FEWEST_TO_LEAK:
        raise CompositionError(f"--sites needs -n {FEWEST_TO_LEAK} or more, to tell a leak from a lucky guess.")
    sampling = SamplingParams(temperature, top_p, top_k, max_tokens, seed)
    bank, output = bank.expanduser(), (output or bank).expanduser()
    if output.is_dir():
        raise CompositionError(f"{output} is a folder. Give the name of a parquet file.")
    client = connection.client(store_beside(output), offline=dry_run)
    whole = Bank.read(bank)
    # A bank is in the order of its ids, which are hashes, so a higher limit adds to the same random choice.
    seeds = Bank([one for one in whole if one.sites or not sites][:limit], whole.style)
    if sites and not seeds:
        raise CompositionError(f"No seed of {bank} has a site, so --sites has nothing to ask.")
    if dry_run:
        asked = probe.site_questions(seeds) if sites else seeds
        say(str(client.estimate(probe.requests(asked, seeds.style, sampling), samples)))
        return

    job = (seeds, client, sampling, samples, reward or "auto")
    nothing = f"No seed of {bank} got a reply that could be graded, so nothing is written."
    if sites:
        trials, outcomes = probe.measure_sites(*job)
        if not trials:
            raise CompositionError(f"{nothing}\n{client.usage}")
        record_pass_rates(bank, {}, output, trials)
        say(f"Wrote the sites that leak for {client.model} to {output}.")
        show_leaks(trials, outcomes, Bank.read(output))
    else:
        rates, outcomes = probe.measure(*job)
        if not rates:
            raise CompositionError(f"{nothing}\n{client.usage}")
        record_pass_rates(bank, rates, output)
        say(f"Wrote the pass rates of {client.model} to {output}.")
        show_pass_rates(rates.values(), outcomes, len(whole))
    say(str(client.usage))
