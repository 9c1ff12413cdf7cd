"""`verl-compose probe`"""

from pathlib import Path

from verl_compose.cli.flags import FORCE, REWARD, changed
from verl_compose.cli.terminal import say
from verl_compose.llm.connection import Connection, store_beside
from verl_compose.llm.request import DRY_RUN, REUSE, SamplingParams
from verl_composition.errors import CompositionError
from verl_composition.options import REQUIRED, option


def command(
    bank: Path = option(REQUIRED, "A file that `prepare` wrote.", "BANK"),
    *,
    output: Path | None = option(None, "Write a copy here. [default: update BANK]", "FILE", "-o"),
    connection: Connection,
    sites: bool = option(False, "Hide each site in turn. Chains then avoid those that the model does not need."),
    limit: int | None = option(None, "Probe only this many randomly chosen seeds.", ge=1),
    samples: int = option(8, "Samples for each seed, or each site.", short="-n", ge=1, le=1024),
    sampling: SamplingParams = changed(max_tokens=16384),
    reward: str | None = REWARD,
    reuse: bool = REUSE,
    dry_run: bool = DRY_RUN,
    force: bool = FORCE,
) -> None:
    """Record in a bank how often a model solves each seed, or which sites it does not need."""
    from verl_compose.cli.printing.probe import show_leaks, show_pass_rates, show_samples
    from verl_compose.llm.groups import GroupSampler, samples_of
    from verl_compose.llm.probe import Probe
    from verl_compose.overwriting import BANK, refuse_overwrite
    from verl_composition.analysis.bank import Bank
    from verl_composition.analysis.pass_rates import record_pass_rates
    from verl_composition.chains.types import FEWEST_TO_LEAK

    if sites and samples < FEWEST_TO_LEAK:
        raise CompositionError(f"--sites needs -n {FEWEST_TO_LEAK} or more, to tell a leak from a lucky guess.")
    bank, output = bank.expanduser(), (output or bank).expanduser()
    if output.resolve() != bank.resolve():
        refuse_overwrite([(output, BANK)], force=force)
    client = connection.client(store_beside(output), offline=dry_run)
    whole = Bank.read(bank)
    # A bank is sorted by id, and ids are hashes. So its first seeds are a random sample, which a higher limit extends.
    seeds = Bank([one for one in whole if one.sites or not sites][:limit], whole.style)
    if sites and not seeds:
        raise CompositionError(f"No seed of {bank} has a site, so --sites has nothing to ask.")
    probe, sampler = Probe(seeds, sampling, samples, sites), GroupSampler(client, reward or "auto", reuse)
    sampler.begin(probe.groups)
    if dry_run:
        say(str(client.estimate(samples_of(probe.groups))))
        return

    measurements, endings = probe.run(sampler)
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
