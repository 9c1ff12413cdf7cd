"""What the command `prepare` and the function `prepare` both do: make a bank, ask a model if wanted, and write."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from verl_compose.build.output import OutputOptions
from verl_compose.build.plan import PreparePlan
from verl_compose.llm.connection import Connection, store_beside
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.merging import ANALYSERS
from verl_composition.analysis.pass_rates import write_keeping_measurements
from verl_composition.analysis.prepare import PrepareResult, prepare_bank
from verl_composition.analysis.seeds.analysers import CustomAnalyser, is_custom
from verl_composition.analysis.seeds.sources import ReadOptions, as_sources
from verl_composition.errors import CompositionError


def run_prepare(
    source: Any,
    report: Callable[[PrepareResult, Bank], None],
    options: ReadOptions,
    outputs: OutputOptions,
    connection: Connection,
    plan: PreparePlan,
) -> tuple[Bank, str]:
    """Return the Bank, and what the model did and cost. `report` is told what was read before any model is asked."""
    sources, analyser, dry_run = as_sources(source), plan.analyser, plan.dry_run
    outputs.check(sources, options)
    custom = None if analyser in ANALYSERS else CustomAnalyser.of(analyser)
    client, summary = None, ""
    if analyser in ("llm", "hybrid"):
        if not (store := connection.store or (outputs.output and store_beside(outputs.output))):
            raise CompositionError("Replies are kept, so that none is paid for twice. Give --store or --output.")
        client = connection.client(store, offline=dry_run)
    elif connection.base_url or connection.model or connection.store or connection.extra_body:
        raise CompositionError("No model is used. Add --analyser llm or hybrid, or leave out the model's flags.")

    result = prepare_bank(sources, options, custom)
    if not dry_run or isinstance(outputs.rejects, list):
        outputs.list_rejects(result.rejects)
    bank = outputs.bank_of(result)
    report(result, bank)
    if client:
        from verl_compose.llm.analyser import analyse_bank

        hybrid, variants = analyser == "hybrid", plan.numbers == "fresh"
        ours = Bank((seed for seed in bank if not is_custom(seed)), bank.style)
        ours, summary = analyse_bank(
            ours, client, hybrid=hybrid, variants=variants, dry_run=dry_run, max_tokens=plan.max_tokens
        )
        bank = Bank([*ours, *bank], bank.style)
    if outputs.output and not dry_run:
        bank = write_keeping_measurements(bank, Path(outputs.output).expanduser())
    return bank, summary
