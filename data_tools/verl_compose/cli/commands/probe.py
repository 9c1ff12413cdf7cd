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
        bool, typer.Option("--sites", help="Hide each site in turn, and record those that the model does not need.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Probe only this many randomly chosen seeds.")] = None,
    samples: Annotated[
        int, typer.Option("--samples", "-n", min=1, max=1024, help="Samples for each seed, or each site.")
    ] = 8,
    temperature: Annotated[float, typer.Option(help="The defaults are those of the paper's training.")] = 1.0,
    top_p: float = 1.0,
    top_k: Annotated[int, typer.Option(help="-1 for no limit.")] = -1,
    max_tokens: flags.MaxTokens = 16384,
    seed: Annotated[int, typer.Option(help="Random seed for sampling.")] = 0,
    reward: flags.Reward = None,
    dry_run: flags.DryRun = False,
) -> None:
    """Record in a bank how often a model solves each seed, or which sites it does not need."""
    from verl_compose.cli.printing.probe import show_leaks, show_pass_rates, show_samples
    from verl_compose.llm.groups import GroupSampler, samples_of
    from verl_compose.llm.probe import Probe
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
    # A bank is sorted by id, and ids are hashes. So its first seeds are a random sample, which a higher limit extends.
    seeds = Bank([one for one in whole if one.sites or not sites][:limit], whole.style)
    if sites and not seeds:
        raise CompositionError(f"No seed of {bank} has a site, so --sites has nothing to ask.")
    probe = Probe(seeds, sampling, samples, sites)
    if dry_run:
        say(str(client.estimate(samples_of(probe.groups))))
        return

    measurements, endings = probe.run(GroupSampler(client, reward or "auto"))
    rates, trials = measurements.pass_rates(), measurements.site_trials()
    if not (rates or trials):
        raise CompositionError(f"No seed of {bank} got a reply, so nothing is written.\n{client.usage}")
    record_pass_rates(bank, rates, output, trials)
    if sites:
        say(f"Wrote the sites that leak for {client.model} to {output}.")
        show_leaks(trials, Bank.read(output))
    else:
        say(f"Wrote the pass rates of {client.model} to {output}.")
        show_pass_rates(rates.values(), len(whole))
    show_samples(endings)
    say(str(client.usage))
