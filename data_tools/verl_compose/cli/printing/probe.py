"""What `probe` prints."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

from verl_compose.cli.terminal import say, show_table, warn
from verl_compose.llm.probe import REQUEST_FAILED
from verl_composition.analysis.bank import Bank
from verl_composition.chains.seed_options import sound_sites
from verl_composition.chains.types import PassRate, SiteTrial


def show_pass_rates(rates: Collection[PassRate], seeds: int) -> None:
    always = sum(rate.correct == rate.total for rate in rates)
    never = sum(rate.correct == 0 for rate in rates)
    by_seed = {
        "always solved": always,
        "sometimes solved": len(rates) - always - never,
        "never solved": never,
        "not measured": seeds - len(rates),
    }
    say(f"Their mean is {fmean(rate.rate for rate in rates):.1%}.")
    _show_shares("seeds", by_seed, seeds)
    if cut_off := sum(rate.cut_off == rate.total for rate in rates):
        warn(f"warning: {cut_off:,} seeds count as never solved because every reply was cut off. See --max-tokens.")


def show_leaks(trials: Mapping[str, Sequence[SiteTrial]], bank: Bank) -> None:
    every = [trial for some in trials.values() for trial in some]
    leaky, never = sum(trial.leaks for trial in every), sum(trial.correct == 0 for trial in every)
    by_site = {
        "leaky, so no longer used": leaky,
        "solved rarely, perhaps by luck": len(every) - leaky - never,
        "never solved": never,
    }
    say(f"Seeds with no site left: {sum(bool(seed.sites) and not sound_sites(seed) for seed in bank):,}.")
    _show_shares("sites", by_site, len(every))


def show_samples(endings: Counter[str]) -> None:
    _show_shares("samples", endings, endings.total())
    say()
    if failed := endings[REQUEST_FAILED]:
        warn(f"warning: {failed:,} requests failed, so some rates rest on fewer samples or none.")


def _show_shares(unit: str, counts: Mapping[str, int], total: int) -> None:
    say()
    show_table([unit, "count", "share"], [(name, f"{n:,}", f"{n / total:.1%}") for name, n in counts.items()])
