"""`verl-compose check`: exit 1 if a file holds an unsound row or would break a run."""

from itertools import combinations
from pathlib import Path

import typer

from verl_compose.cli.terminal import say
from verl_compose.llm.connection import Connection, store_beside
from verl_compose.llm.request import DRY_RUN, MAX_TOKENS
from verl_composition.errors import CompositionError
from verl_composition.options import REQUIRED, option


def command(
    files: tuple[Path, ...] = option(
        REQUIRED, "A verl parquet file. If there are several, verl must be able to join them.", "FILE"
    ),
    *,
    bank: tuple[Path, ...] = option((), "Also compare every seed and answer with this bank."),
    tokenizer: str | None = option(None, "The model whose tokenizer measures the prompts.", "MODEL"),
    max_prompt_tokens: int | None = option(None, "Fail on a longer prompt. It needs `--tokenizer`.", ge=1),
    judge: bool = option(False, "Have a model review some prompts. Its verdicts leave the exit code alone."),
    sample: int = option(200, "How many prompts the judge reviews.", ge=1),
    seed: int = option(0, "The random seed for choosing them."),
    connection: Connection,
    max_tokens: int = MAX_TOKENS,
    dry_run: bool = DRY_RUN,
) -> None:
    """Verify every row, and fail if one is unsound or would break a verl run."""
    from verl_compose.build.tokens import token_counter
    from verl_compose.check.findings import check_file
    from verl_compose.check.parquet import VerlFile
    from verl_compose.check.verl_requirements import join_fault
    from verl_composition.analysis.bank import Bank

    if not judge and (connection.base_url or connection.model or dry_run):
        raise CompositionError("--base-url, --model and --dry-run are for the judge. Add --judge, or leave them out.")
    if judge and len(files) > 1:
        raise CompositionError("--judge reviews one file at a time. Give one FILE.")
    client = connection.client(store_beside(files[0]), offline=dry_run) if judge else None
    counter = token_counter(tokenizer, max_prompt_tokens)
    opened = [VerlFile(file) for file in files]
    # Read each bank by itself. Reading them together would merge near copies, and refuse different prompt styles.
    seeds = Bank(one for path in bank for one in Bank.read(path)) if bank else None

    passed = True
    for file in opened:
        findings = check_file(file, seeds, counter.count if counter else None, max_prompt_tokens)
        say(f"{file.path}: {findings}")
        passed &= findings.passed
    for first, second in combinations(opened, 2):
        if fault := join_fault(first.schema, second.schema):
            say(f"FAILED: verl cannot join {first.path} and {second.path}: {fault}. Give both the same types.")
            passed = False
    if client:
        from verl_compose.llm.judge import judge_file

        say(str(judge_file(files[0], client, sample=sample, rng_seed=seed, dry_run=dry_run, max_tokens=max_tokens)))
    raise typer.Exit(0 if passed else 1)
