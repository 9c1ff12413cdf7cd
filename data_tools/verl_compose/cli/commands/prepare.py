"""`verl-compose prepare`: seeds in, a bank out."""

from enum import Enum
from typing import Annotated

import typer

from verl_compose.cli.options import model as llm
from verl_compose.cli.options import seeds as flags
from verl_compose.cli.terminal import say
from verl_composition.errors import CompositionError


class Analyser(str, Enum):
    RULES = "rules"
    LLM = "llm"
    HYBRID = "hybrid"


def command(
    sources: Annotated[list[str], typer.Argument(metavar="SEEDS...", help="Files, folders, hub names or banks.")],
    output: flags.Output,
    exclude: flags.Exclude = None,
    problem_column: flags.ProblemColumn = None,
    answer_column: flags.AnswerColumn = None,
    where: flags.Where = None,
    domain: flags.Domain = None,
    rejects: flags.Rejects = None,
    instruction: flags.Instruction = None,
    system: flags.System = None,
    data_source: flags.DataSource = None,
    analyser: Annotated[
        Analyser,
        typer.Option(help="llm asks a model about every seed; hybrid, about those that the rules cannot serve."),
    ] = Analyser.RULES,
    base_url: llm.BaseUrl = None,
    model: llm.Model = None,
    dry_run: llm.DryRun = False,
    max_tokens: llm.MaxTokens = llm.DEFAULT_MAX_TOKENS,
    store: llm.Store = None,
    concurrency: llm.Concurrency = None,
    timeout: llm.Timeout = None,
    retries: llm.Retries = llm.DEFAULT_RETRIES,
    api_key_env: llm.ApiKeyEnv = llm.DEFAULT_KEY_ENV,
    extra_body: llm.ExtraBody = None,
) -> None:
    """Analyse seeds once, into a bank for `build` or for live training."""
    from verl_compose.cli.printing.build import override
    from verl_compose.cli.printing.seeds import say_coverage, say_reading, warn_of_style
    from verl_compose.seeds import Reading, load_seeds, refuse_overwrite
    from verl_compose.seeds.drops import write_rejects

    refuse_overwrite([output, rejects], [*sources, *(exclude or ())])
    flags.check(output, rejects, data_source, instruction, system, domain)
    client = None
    if analyser is not Analyser.RULES:
        client = llm.make_client(
            base_url,
            model,
            store or llm.store_beside(output),
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
            api_key_env=api_key_env,
            extra_body=extra_body,
            offline=dry_run,
        )
    elif base_url or model or store or extra_body:
        raise CompositionError("The rules use no model. Add --analyser llm or hybrid, or leave out the model's flags.")

    loaded = load_seeds(sources, Reading(problem_column, answer_column, where or (), exclude or (), domain))
    if rejects and not dry_run:
        write_rejects(rejects, loaded.rejects)
    bank = loaded.bank(instruction=instruction, system=system, data_source=data_source)
    say_reading(loaded)
    warn_of_style(bank.style)
    if client:
        from verl_compose.llm.analyser import analyse_bank

        hybrid = analyser is Analyser.HYBRID
        bank, summary = analyse_bank(bank, client, hybrid=hybrid, dry_run=dry_run, max_tokens=max_tokens)
        say(summary)
    if dry_run:
        say("Dry run: nothing was written." if client else "Dry run: the rules make no calls, and nothing was written.")
        return
    bank.write(output)
    say(f"Wrote a bank of {len(bank):,} seeds to {output}.")
    say_coverage(bank)
    say("Compose it with `verl-compose build`, or during training, with these flags for verl:")
    say(f"  +composition=adaptive {override('data.train_files', output)}")
