"""What `show` prints."""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import Any

from verl_compose.check.parquet import VerlFile
from verl_compose.check.verl_requirements import schema_faults
from verl_compose.cli.printing.seeds import say_coverage
from verl_compose.cli.terminal import say
from verl_composition.analysis.bank import Bank, is_bank
from verl_composition.chains.record import ChainRecord, record_of
from verl_composition.chains.types import Seed
from verl_composition.errors import CompositionError
from verl_composition.progress import progress

# The most values that the summary lists for each count.
_VALUES_SHOWN = 8
_TALLIED = ("depth", "question", "relations", "numbers", "data_source", "ability")


def show_file(file: VerlFile, numbers: list[int], count: int, rng_seed: int) -> None:
    """Print a summary, then the rows `numbers`, or else `count` random ones."""
    for fault in schema_faults(file.schema):
        raise CompositionError(f"{file.path} is not a verl file: {fault}.")
    for number in numbers:
        if not 0 <= number < len(file):
            raise CompositionError(f"{file.path} has no row {number}: its {len(file):,} rows are numbered from 0.")
    wanted = set(numbers or random.Random(rng_seed).sample(range(len(file)), min(count, len(file))))
    bank = Bank.read(file.path) if is_bank(file.path) else None

    tallies: dict[str, Counter[object]] = {name: Counter() for name in _TALLIED}
    seeds: set[str] = set()
    tails: set[str] = set()
    lengths, chosen = [], {}
    for number, row in enumerate(progress(file, f"Reading {file.path.name}", len(file))):
        facts = {"data_source": row["data_source"], "ability": row.get("ability")}
        with suppress(CompositionError):  # `check` names a damaged record
            if record := record_of(row.get("extra_info")):
                facts |= {"depth": record.depth, "question": record.label if record.depth > 1 else None}
                tallies["relations"].update(site.kind for part in record.parts for site in part.sites)
                tallies["numbers"].update("fresh" if part.change else "original" for part in record.parts)
                seeds.update(ids := _seed_ids(row, record))
                tails.update(ids[-1:])
        for name, value in facts.items():
            if value is not None:
                tallies[name][str(value)] += 1
        lengths.append(sum(len(str(message["content"])) for message in row["prompt"] or () if message))
        if number in wanted:
            chosen[number] = row

    say(f"{file.path}: {'a bank of ' if bank else ''}{len(file):,} {'seeds' if bank else 'rows'}")
    if not tallies["numbers"]["fresh"]:
        del tallies["numbers"]
    for name, tally in tallies.items():
        if tally:
            more = f", and {len(tally) - _VALUES_SHOWN:,} more" if len(tally) > _VALUES_SHOWN else ""
            say(f"  {name}: " + ", ".join(f"{value} ({n:,})" for value, n in tally.most_common(_VALUES_SHOWN)) + more)
    if seeds and not bank:
        say(f"  seeds: {len(seeds):,}, of which {len(tails):,} are tails")
    if lengths:
        say(f"  prompt characters: median {median(lengths):,.0f}, longest {max(lengths):,}")
    if bank:
        say_coverage(bank)
    for number, row in chosen.items():
        _show_row(number, row, bank)


def _show_row(number: int, row: dict[str, Any], bank: Bank | None) -> None:
    say(f"\n--- row {number} ---")
    messages = [message for message in row["prompt"] or () if message]
    for message in messages:
        say(f"[{message['role']}]\n{message['content']}" if len(messages) > 1 else str(message["content"]))
    say(f"\nlabel: {(row['reward_model'] or {}).get('ground_truth')}")
    record = record_of(row.get("extra_info"))
    if record is None:
        return
    symbols = [symbol for part in record.parts for symbol in (*part.sites, part.head) if symbol]
    if symbols:
        say("values: " + ", ".join(f"{symbol.symbol} = {symbol.value}" for symbol in symbols))
    for index, part in enumerate(record.parts, 1):
        if change := part.change:
            say(
                f"fresh number in Problem {index}: {change.value} in place of {change.old_value}, "
                f"so the answer is {part.answer} in place of {change.old_answer}"
            )
    if record.depth > 1:
        say("links:\n" + "\n".join(_tree(record)))
    ids = _seed_ids(row, record)
    say("seeds: " + " > ".join(ids))
    if bank and ids and ids[0] in bank:
        _show_analysis(bank[ids[0]])


def _seed_ids(row: dict[str, Any], record: ChainRecord) -> list[str]:
    return list(map(str, record.seed_ids or row["extra_info"].get("seed_ids") or []))


def _tree(record: ChainRecord) -> Iterator[str]:
    """Lines that draw the Links as a tree, with each problem above those that it depends on."""
    parts = record.parts
    feeds = {
        source: (index, site) for index, part in enumerate(parts) for site in part.sites for source in site.sources
    }

    def branch(index: int, stem: str, indent: str) -> Iterator[str]:
        line = f"{stem}Problem {index + 1}: {parts[index].answer}"
        if head := parts[index].head:
            line += f"; {head.symbol} = {head.value}"
        if index in feeds:
            site = feeds[index][1]
            line += f" --{site.kind}--> {site.symbol} = {site.value}"
        yield line
        sources = sorted(source for source in feeds if feeds[source][0] == index)
        for source in sources:
            last = source == sources[-1]
            yield from branch(source, indent + ("`- " if last else "|- "), indent + ("   " if last else "|  "))

    for index in range(len(parts)):
        if index not in feeds:
            yield from branch(index, "  ", "  ")


def _show_analysis(seed: Seed) -> None:
    heads = "; ".join(f"{head.value} = {head.definition.replace('{answer}', 'the answer')}" for head in seed.heads)
    sites = ", ".join(f"{site.value}{'' if site.strict else ' (not strict)'}" for site in seed.sites)
    say(f"heads: {heads or f'none ({seed.no_head})'}")
    say(f"sites: {sites or f'none ({seed.no_site})'}")
    for site in seed.sites:
        if site.variants:
            say(f"variants of {site.value}: " + ", ".join(f"{one.value} gives {one.answer}" for one in site.variants))
    for leak in seed.leaks:
        say(f"leaky site {leak.value}: solved without it by {leak.model}, {leak.correct} of {leak.total}")
    for rate in seed.pass_rates:
        say(f"solved by {rate.model}: {rate.correct} of {rate.total}")
