"""`verl-compose forecast`"""

from dataclasses import asdict
from pathlib import Path

from verl_compose.build.output import OutputOptions
from verl_compose.build.plan import ChainOptions
from verl_compose.cli.flags import REWARD, SOURCES, changed
from verl_compose.cli.terminal import say
from verl_compose.llm.connection import Connection, store_beside
from verl_compose.llm.request import DRY_RUN, REUSE, SamplingParams
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.errors import CompositionError
from verl_composition.options import option

_ADAPTIVE = CurriculumSettings(mode="adaptive")


def command(
    sources: tuple[str, ...] = SOURCES,
    *,
    output: Path | None = option(None, "The folder for the replies and `forecast.json`.", "DIR", "-o"),
    connection: Connection,
    depths: str = option("1,2,3,4", "Depths to measure. Depth 1 is always added.", "LIST"),
    groups: int = option(64, "Groups at each depth. 64 gives shares to within 12 points.", ge=1, le=10_000),
    samples: int = option(8, "Rollouts in a group, as `rollout.n` in training.", short="-n", ge=2, le=1024),
    sampling: SamplingParams = changed(max_tokens=16384),
    steps: int = option(250, "Training steps of the run to forecast.", ge=1, le=10**9),
    batch_size: int = option(256, "Groups that each step trains on.", ge=1, le=10**9),
    budget: int | None = option(
        None, "The most tokens to generate, counting stored replies. 0 needs no server.", "TOKENS", ge=0, le=10**15
    ),
    save: bool = option(False, "Record in the bank the pass rates, and the sites that the model did not need."),
    chains: ChainOptions = changed(answer=_ADAPTIVE.answer, numbers=_ADAPTIVE.numbers),
    reward: str | None = REWARD,
    reuse: bool = REUSE,
    dry_run: bool = DRY_RUN,
    reading: ReadOptions,
    writing: OutputOptions = changed(without=("output", "rejects")),
) -> None:
    """Measure what composing would do for a model, and say how to train.

    Give it the sampling settings of your training.
    """
    from verl_compose.cli.printing.evaluation import show_forecast
    from verl_compose.cli.printing.seeds import say_reading, warn_of_style
    from verl_compose.forecast.result import FORECAST_FILE, ForecastSettings
    from verl_compose.forecast.seeds import read_as_training_would
    from verl_compose.forecast.session import ForecastSession
    from verl_compose.llm.groups import GroupSampler
    from verl_compose.overwriting import FORECAST, refuse_overwrite
    from verl_composition.analysis.bank import Bank, is_bank
    from verl_composition.analysis.pass_rates import record_pass_rates
    from verl_composition.workers import every_core

    first, output = Path(sources[0]).expanduser(), output and output.expanduser()
    if save and not (len(sources) == 1 and is_bank(first)):
        raise CompositionError("--save writes into one bank. Make it with `verl-compose prepare`, and forecast that.")
    if output and output.is_file():
        raise CompositionError(f"{output} is a file. Give a folder for the forecast.")
    if output:
        refuse_overwrite([(output / FORECAST_FILE, FORECAST)], sources, reading.force)
    beside = store_beside(first if first.is_file() else "forecast")
    client = connection.client(output / "replies" if output else beside, offline=dry_run or budget == 0)
    composing = {key: value for key, value in asdict(chains).items() if value != getattr(_ADAPTIVE, key)}
    settings = ForecastSettings(
        client.model, sampling, _depths(depths), groups, samples, steps, batch_size, budget, composing
    )
    writing.check(sources, reading)
    with every_core():
        parts = read_as_training_would(sources, reading, restyled=bool(writing.style_flags))
    banks = [writing.bank_of(part) for part in parts]
    bank = Bank({seed.id: seed for one in reversed(banks) for seed in one}.values(), banks[-1].style)
    for part in parts:
        say_reading(part)
    warn_of_style(bank.style)
    source = ", ".join(part.sources for part in parts).encode(errors="replace").decode()  # a name need not be Unicode
    sampler = GroupSampler(client, reward or "auto", reuse or budget == 0)
    session = ForecastSession(bank, source, settings, sampler, output)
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
        hint = f"A request is sent only if --max-tokens ({sampling.max_tokens:,}) more would fit."
        notes = forecast.notes if budget is None else [*forecast.notes, hint]
        raise CompositionError(" ".join(["No group was measured.", *notes]))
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
