"""What `probe` prints."""

from collections import Counter
from collections.abc import Collection
from statistics import fmean

from verl_compose.cli.terminal import say, show_shares, warn
from verl_compose.llm.probe import SampleOutcome
from verl_composition.chains.nouns import PassRate


def show_pass_rates(rates: Collection[PassRate], outcomes: Counter[SampleOutcome], seeds: int) -> None:
    always = sum(rate.correct == rate.total for rate in rates)
    never = sum(rate.correct == 0 for rate in rates)
    by_seed = {
        "always solved": always,
        "sometimes solved": len(rates) - always - never,
        "never solved": never,
        "not measured": seeds - len(rates),
    }
    say(f"Their mean is {fmean(rate.rate for rate in rates):.1%}.")
    show_shares("seeds", by_seed, seeds)
    show_shares("samples", {kind.value: outcomes[kind] for kind in SampleOutcome}, outcomes.total())
    say()
    if cut_off := sum(rate.cut_off == rate.total for rate in rates):
        warn(f"warning: {cut_off:,} seeds count as never solved because every reply was cut off. See --max-tokens.")
    if failed := outcomes[SampleOutcome.FAILED]:
        warn(f"warning: {failed:,} requests failed, so some rates rest on fewer samples or none.")
