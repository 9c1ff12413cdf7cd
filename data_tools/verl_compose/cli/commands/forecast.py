"""`verl-compose forecast`"""

from pathlib import Path
from typing import Annotated

import typer

from verl_compose.cli.options import model as flags
from verl_compose.cli.options import seeds as seed_flags
from verl_compose.cli.terminal import say
from verl_compose.llm.connection import Connection, store_beside
from verl_compose.llm.request import SamplingParams
from verl_composition.chains import MAX_DEPTH
from verl_composition.errors import CompositionError


@flags.connection_flags
def command(
    sources: Annotated[
        list[str], typer.Argument(metavar="SEEDS_OR_BANK...", help="Files, folders, hub names or banks.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Keep forecast.json and the replies here.")
    ] = None,
    *,
    connection: Connection,
    depths: Annotated[
        str, typer.Option(metavar="LIST", help="Depths to measure. Depth 1 is always added.")
    ] = "1,2,3,4",
    groups: Annotated[int, typer.Option(min=1, max=10_000, help="Groups at each depth.")] = 64,
    samples: Annotated[
        int, typer.Option("--samples", "-n", min=2, max=1024, help="Rollouts in a group, as rollout.n in training.")
    ] = 8,
    temperature: Annotated[float, typer.Option(help="Use your training's value. The defaults are the paper's.")] = 1.0,
    top_p: float = 1.0,
    top_k: Annotated[int, typer.Option(help="-1 for no limit.")] = -1,
    max_tokens: flags.MaxTokens = 16384,
    steps: Annotated[int, typer.Option(min=1, max=10**9, help="Training steps of the run to forecast.")] = 250,
    batch_size: Annotated[int, typer.Option(min=1, max=10**9, help="Groups that each step trains on.")] = 256,
    budget: Annotated[
        int | None,
        typer.Option(min=0, max=10**15, metavar="TOKENS", help="The most tokens to generate, over all launches."),
    ] = None,
    save: Annotated[
        bool, typer.Option("--save", help="Record the measured pass rates and leaky sites in the bank.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, max=10**9, help="Random seed for the chains and for sampling.")] = 0,
    sites: Annotated[str, typer.Option(metavar="safe|strict", help="This and the next four: as in `build`.")] = "safe",
    answer: Annotated[str, typer.Option(metavar="tail|all|bound")] = "tail",
    shape: Annotated[str, typer.Option(metavar="line|tree")] = "line",
    relations: Annotated[str, typer.Option(metavar="offset|mixed")] = "offset",
    wording: Annotated[str, typer.Option(metavar="en|zh|FILE")] = "en",
    reward: flags.Reward = None,
    dry_run: flags.DryRun = False,
    as_is: seed_flags.AsIs = False,
    force: seed_flags.Force = False,
    keep_format: seed_flags.KeepFormat = False,
    instruction: seed_flags.Instruction = None,
    system: seed_flags.System = None,
    data_source: seed_flags.DataSource = None,
    problem_column: seed_flags.ProblemColumn = None,
    answer_column: seed_flags.AnswerColumn = None,
    where: seed_flags.Where = None,
    exclude: seed_flags.Exclude = None,
    domain: seed_flags.Domain = None,
) -> None:
    """Measure what composing would do for a model, and say how to train."""
    from verl_compose.build.output import OutputOptions
    from verl_compose.cli.printing.forecast import show_forecast
    from verl_compose.cli.printing.seeds import say_reading, warn_of_style
    from verl_compose.forecast.result import ForecastSettings
    from verl_compose.forecast.session import ForecastSession
    from verl_compose.llm.groups import GroupSampler
    from verl_composition.analysis.bank import is_bank
    from verl_composition.analysis.pass_rates import record_pass_rates
    from verl_composition.analysis.prepare import prepare_bank
    from verl_composition.analysis.seeds.sources import ReadOptions
    from verl_composition.curriculum.settings import CurriculumSettings
    from verl_composition.workers import every_core

    first, output = Path(sources[0]).expanduser(), output and output.expanduser()
    if save and not (len(sources) == 1 and is_bank(first)):
        raise CompositionError("--save writes into one bank. Make it with `verl-compose prepare`, and forecast that.")
    if output and output.is_file():
        raise CompositionError(f"{output} is a file. Give a folder for the forecast.")
    beside = store_beside(first if first.is_file() else "forecast")
    client = connection.client(output / "replies" if output else beside, offline=dry_run or budget == 0)
    given = {"sites": sites, "answer": answer, "shape": shape, "relations": relations, "wording": wording}
    composing = {key: value for key, value in given.items() if value != getattr(CurriculumSettings, key)}
    sampling = SamplingParams(temperature, top_p, top_k, max_tokens, seed)
    settings = ForecastSettings(
        client.model, sampling, _depths(depths), groups, samples, steps, batch_size, budget, composing
    )
    writing = OutputOptions(instruction=instruction, system=system, data_source=data_source)
    writing.check(sources, domain, keep_format=keep_format)
    reading = ReadOptions(problem_column, answer_column, where or (), exclude or (), domain, keep_format, as_is, force)
    with every_core():
        loaded = prepare_bank(sources, reading)
    bank = writing.bank_of(loaded)
    say_reading(loaded)
    warn_of_style(bank.style)
    source = loaded.sources.encode(errors="replace").decode()  # a file's name need not be valid Unicode
    session = ForecastSession(bank, source, settings, GroupSampler(client, reward or "auto"), output)
    if dry_run:
        say(str(session.estimate()))
        return

    try:
        session.sample()
    except (KeyboardInterrupt, SystemExit, CompositionError):
        if client.usage.calls or client.usage.stored:
            show_forecast(session.forecast())
        raise
    say(str(client.usage))
    forecast = session.forecast()
    if not forecast.depths:
        hint = [] if budget is None else [f"A request is sent only if --max-tokens ({max_tokens:,}) more would fit."]
        raise CompositionError(" ".join(["No group was measured.", *forecast.notes, *hint]))
    if save:
        measurements = session.measurements()
        rates, trials = measurements.pass_rates(), measurements.site_trials()
        record_pass_rates(first, rates, first, trials)
        leaky = sum(trial.leaks for some in trials.values() for trial in some)
        say(f"Wrote {len(rates):,} pass rates and {leaky:,} leaky sites to {first}.")
    show_forecast(forecast)


def _depths(given: str) -> tuple[int, ...]:
    allowed = {str(depth): depth for depth in range(1, MAX_DEPTH + 1)}
    words = set(given.strip("[]").replace(",", " ").split())
    if not words <= allowed.keys() or not words - {"1"}:
        raise CompositionError(f"--depths must list depths up to {MAX_DEPTH}, one of them above 1, such as 1,2,4.")
    return tuple(sorted({1, *map(allowed.__getitem__, words)}))
