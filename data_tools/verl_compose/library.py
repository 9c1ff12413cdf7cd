"""`prepare` and `compose` are the commands `prepare` and `build` as Python functions. See docs/python.md."""

import logging
from collections import Counter
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from verl_compose.build.job import BuildJob
from verl_compose.build.output import OutputOptions
from verl_compose.build.plan import BuildPlan, PreparePlan
from verl_compose.build.prepare_job import run_prepare
from verl_compose.build.selection import Selection
from verl_compose.llm.connection import Connection
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.prepare import PrepareResult, ungradable_answers
from verl_composition.analysis.seeds.drops import counted
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.errors import CompositionError

if TYPE_CHECKING:
    import datasets

_log = logging.getLogger(__name__)


def prepare(source: Any, **flags: Any) -> Bank:
    """Clean, merge and analyse seeds.

    `source` is a path, a hub name, a DataFrame, a Dataset or a Bank, or a list of these, of dicts or of Seeds. Each
    flag of `verl-compose prepare` is a keyword. `analyser` may be a function, and `rejects` a list to fill.
    """
    options = _grouped(flags, "prepare", ReadOptions, OutputOptions, Connection, PreparePlan)
    bank, summary = run_prepare(source, _log_bank, *options)
    if summary:
        _log.info(summary)
    return bank


def compose(source: Any, **flags: Any) -> "datasets.Dataset":
    """The rows that `verl-compose build` writes. Each of its flags is a keyword; `source` is as for `prepare`."""
    import datasets

    job = BuildJob(source, *_grouped(flags, "build", ReadOptions, OutputOptions, Selection, BuildPlan))
    loads = job.load()
    for result, _ in loads:
        _log_drops(result)
    assembler, choices = job.select(loads)
    for choice in choices:
        _log.info(choice)
    batches: list[pa.RecordBatch] = []
    job.draw(assembler, batches)
    if assembler.tally.rows < assembler.wanted:
        _log.warning(f"{assembler.tally.rows:,} of {assembler.wanted:,} rows ({counted(assembler.tally.short)}).")
    for sentence in assembler.fresh_numbers():
        _log.log(logging.INFO if assembler.tally.fresh_tails else logging.WARNING, f"{sentence.capitalize()}.")
    return datasets.Dataset(pa.Table.from_batches(batches))


def _grouped(flags: dict[str, Any], command: str, *groups: Any) -> list[Any]:
    """Build each dataclass in `groups` from the flags that are its fields. A flag that is None is left out."""
    given = {name: value for name, value in flags.items() if value is not None}
    if unknown := sorted(given.keys() - {field.name for group in groups for field in fields(group)}):
        raise CompositionError(f"Unknown keyword: {', '.join(unknown)}. `verl-compose {command} --help` lists them.")
    return [group.of(given) for group in groups]


def _log_bank(result: PrepareResult, bank: Bank) -> None:
    _log_drops(result)
    for sentence in ungradable_answers(bank):
        _log.warning(f"{result.sources}: {sentence}.")


def _log_drops(result: PrepareResult) -> None:
    if reasons := Counter(reject.reason.value for reject in result.rejects):
        _log.warning(f"{result.sources}: {reasons.total():,} of {result.rows:,} rows dropped ({counted(reasons)}).")
    for change in result.changes.sentences():
        _log.warning(f"{result.sources}: {change}.")
    if left_out := result.left_out.sentence():
        _log.log(logging.WARNING if result.left_out.matters else logging.INFO, f"{result.sources}: {left_out}.")
