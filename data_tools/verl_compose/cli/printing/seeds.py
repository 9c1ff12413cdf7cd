"""Tells people what became of their rows."""

from collections import Counter

from verl_compose.cli.terminal import say, warn
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.prepare import PrepareResult
from verl_composition.analysis.seeds.drops import REMEDIES, counted
from verl_composition.chains.render import DEFAULT_DATA_SOURCE, PromptStyle

_NAMED_TABLES = 4  # more files than this are counted, and not named


def say_reading(result: PrepareResult) -> None:
    names = (
        "; ".join(result.tables)
        if len(result.tables) <= _NAMED_TABLES
        else f"{len(result.tables):,} files in {result.sources}"
    )
    say(f"Read {result.rows:,} rows from {names}: {len(result.seeds):,} seeds.")
    if result.unselected:
        say(f"  left out by --where: {result.unselected:,}")
    for reason, count in Counter(reject.reason for reject in result.rejects).most_common():
        first = next(reject for reject in result.rejects if reject.reason is reason)
        location = first.place if len(result.tables) == 1 else f"{first.source}, {first.place}"
        remedy = f"; {REMEDIES[reason]}" if reason in REMEDIES else ""
        say(f"  dropped, {reason.value}: {count:,} (first: {location}{remedy})")
    for sentence in result.remarks():
        say(f"  {sentence}")


def say_coverage(bank: Bank) -> None:
    for what, lacks in (
        ("a head", [seed.no_head or "no_head" for seed in bank if not seed.heads]),
        ("a site", [seed.no_site or "no_site" for seed in bank if not seed.sites]),
    ):
        count, without = len(bank) - len(lacks), f"; without: {counted(Counter(lacks))}" if lacks else ""
        say(f"  with {what}: {count:,} ({count / len(bank):.1%}){without}")
    strict = sum(any(site.strict for site in seed.sites) for seed in bank)
    say(f"  with a strict site: {strict:,} ({strict / len(bank):.1%})")
    varied = sum(seed.has_variants for seed in bank)
    say(f"  with a variant, for --numbers fresh: {varied:,} ({varied / len(bank):.1%})")
    if leaky := sum(bool(seed.leaks) for seed in bank):
        say(f"  with a leaky site, which is passed over: {leaky:,}")
    if models := Counter(rate.model for seed in bank for rate in seed.pass_rates):
        say(f"  with a pass rate: {counted(models)}")


def warn_of_style(style: PromptStyle) -> None:
    if style.data_source == DEFAULT_DATA_SOURCE and "box" not in (style.instruction + style.system).lower():
        warn("warning: the reward reads the last \\boxed{}, and neither --instruction nor --system asks for one.")
