"""`verl-compose report`."""

from pathlib import Path

from verl_compose.cli.flags import FORCE
from verl_compose.cli.terminal import say
from verl_composition.files import atomic_path
from verl_composition.options import REQUIRED, option


def command(
    inputs: tuple[str, ...] = option(
        REQUIRED,
        "A run folder or log, or a folder that `eval` or `forecast` wrote. `NAME=PATH` names it.",
        "RUN_OR_RESULT",
    ),
    *,
    output: Path | None = option(None, "The HTML page to write. A `.json` file gets the figures.", "FILE", "-o"),
    force: bool = FORCE,
) -> None:
    """Show and compare training runs, evaluations and forecasts.

    Each is compared with the first of its kind, and runs at equal tokens. Runs with the same NAME are pooled.
    """
    from verl_compose.cli.printing.evaluation import show_forecast, show_report_table
    from verl_compose.cli.printing.report import show_verdicts
    from verl_compose.evaluate.tables import paper_table
    from verl_compose.forecast.tables import forecast_tables
    from verl_compose.overwriting import REPORT, refuse_overwrite
    from verl_compose.report.inputs import find_inputs, read_inputs
    from verl_compose.report.page import render_page
    from verl_compose.report.summary import as_json
    from verl_compose.report.training import source_tables, training_tables
    from verl_compose.report.verdict import compare

    found = find_inputs(inputs)
    refuse_overwrite([(output, REPORT)], [file for one in found for file in one.files], force)
    runs, results, forecasts = read = read_inputs(found)
    comparison, evaluations = compare(runs), paper_table(results) if results else None
    tables = [*training_tables(runs), *source_tables(runs)] if runs else []
    if output:  # write before printing, because a closed pipe ends the command
        if output.suffix.lower() == ".json":
            others = [evaluations, *(table for one in forecasts.values() for table in forecast_tables(one))]
            text = as_json(comparison, [*tables, *filter(None, others)])
        else:
            text = render_page(read, comparison, evaluations)
        with atomic_path(output) as temporary:
            temporary.write_text(text, encoding="utf-8")
    show_verdicts(comparison)
    for table in tables:
        show_report_table(table)
    if evaluations:
        # A terminal has room for many benchmarks down it, and not across.
        show_report_table(evaluations, transposed=True)
    for name, forecast in forecasts.items():
        say(f"Forecast {name}: {forecast.settings.model} on {forecast.source}")
        show_forecast(forecast)
        say()
    if output:
        say(f"Wrote {output}")
