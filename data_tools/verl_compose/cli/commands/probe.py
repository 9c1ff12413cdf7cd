"""`verl-compose probe`"""

from pathlib import Path
from typing import Annotated

import typer

from verl_compose.cli.options import model as flags
from verl_compose.cli.terminal import say, show_table, warn
from verl_compose.llm.request import Sampling
from verl_composition.errors import CompositionError


def command(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="A file that `prepare` wrote.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a copy here. Default: update BANK.")
    ] = None,
    base_url: flags.BaseUrl = None,
    model: flags.Model = None,
    samples: Annotated[int, typer.Option("--samples", "-n", min=1, max=1024, help="Samples for each seed.")] = 8,
    temperature: Annotated[float, typer.Option(help="The defaults are those of the paper's training.")] = 1.0,
    top_p: float = 1.0,
    top_k: Annotated[int, typer.Option(help="-1 for no limit.")] = -1,
    max_tokens: flags.MaxTokens = 16384,
    seed: Annotated[int, typer.Option(help="Another number draws other samples.")] = 0,
    store: flags.Store = None,
    concurrency: flags.Concurrency = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = flags.DEFAULT_RETRIES,
    api_key_env: flags.ApiKeyEnv = flags.DEFAULT_KEY_ENV,
    extra_body: flags.ExtraBody = None,
    dry_run: flags.DryRun = False,
) -> None:
    """Record in a bank how often a model solves each seed."""
    from verl_compose.llm import probe
    from verl_composition.banks.bank import Bank

    sampling = Sampling(temperature, top_p, top_k, max_tokens, seed)
    bank, output = bank.expanduser(), (output or bank).expanduser()
    if output.is_dir():
        raise CompositionError(f"{output} is a folder. Give the name of a parquet file.")
    client = flags.make_client(
        base_url,
        model,
        store or flags.store_beside(output),
        concurrency=concurrency,
        timeout=timeout,
        retries=retries,
        api_key_env=api_key_env,
        extra_body=extra_body,
        offline=dry_run,
    )
    seeds = Bank.read(bank)
    if dry_run:
        say(str(client.estimate(probe.requests(seeds, sampling), samples)))
        return

    rates, outcomes = probe.measure(seeds, client, sampling, samples)
    if not rates:
        raise CompositionError(
            f"No seed of {bank} got a reply that could be graded, so nothing is written.\n{client.usage}"
        )
    probe.record(bank, rates, output)

    always = sum(rate.correct == rate.total for rate in rates.values())
    never = sum(rate.correct == 0 for rate in rates.values())
    mean = sum(rate.rate for rate in rates.values()) / len(rates)
    say(f"Wrote the pass rates of {model} to {output}. Their mean is {mean:.1%}.\n")
    by_seed = {
        "always solved": always,
        "sometimes solved": len(rates) - always - never,
        "never solved": never,
        "not measured": len(seeds) - len(rates),
    }
    for unit, counts in (("seeds", by_seed), ("samples", {kind.value: outcomes[kind] for kind in probe.Outcome})):
        total = sum(counts.values())
        show_table([unit, "count", "share"], [(name, f"{n:,}", f"{n / total:.1%}") for name, n in counts.items()])
        say()
    say(str(client.usage))
    if only_cut_off := sum(rate.cut_off == rate.total for rate in rates.values()):
        warn(
            f"warning: {only_cut_off:,} seeds count as never solved because every reply was cut off. See --max-tokens."
        )
    if outcomes[probe.Outcome.FAILED]:
        warn(
            f"warning: {outcomes[probe.Outcome.FAILED]:,} requests failed, so some rates rest on fewer samples or none."
        )
