"""`verl-compose report`."""

from pathlib import Path

from verl_compose.cli.flags import FORCE
from verl_compose.cli.terminal import say
from verl_composition.files import atomic_path
from verl_composition.options import REQUIRED, option


def command(
    inputs: tuple[str, ...] = option(
        REQUIRED,
        "A run's folder, log or checkpoints, or a folder that `eval` or `forecast` wrote. NAME=PATH names it.",
        "RUN_OR_RESULT",
    ),
    *,
    output: Path | None = option(None, "The HTML page to write.", "FILE", "-o"),
    force: bool = FORCE,
) -> None:
    """Show training runs, evaluations and forecasts, in the terminal and on one self-contained page.

    Evaluations are compared with the first one given.
    """
    from verl_compose.cli.printing.evaluation import show_forecast, show_report_table
    from verl_compose.evaluate.tables import paper_table
    from verl_compose.overwriting import REPORT, refuse_overwrite
    from verl_compose.report.inputs import find_inputs, read_inputs
    from verl_compose.report.page import render_page
    from verl_compose.report.training import source_tables, training_tables

    found = find_inputs(inputs)
    refuse_overwrite([(output, REPORT)], [file for one in found for file in one.files], force)
    runs, results, forecasts = read = read_inputs(found)
    comparison = paper_table(results) if results else None
    if output:  # write before printing, because a closed pipe ends the command
        with atomic_path(output) as temporary:
            temporary.write_text(render_page(read, comparison), encoding="utf-8")
    for table in [*training_tables(runs), *source_tables(runs)] if runs else ():
        show_report_table(table)
    if comparison:
        # A terminal has room for many benchmarks down it, and not across.
        show_report_table(comparison, transposed=True)
    for name, forecast in forecasts.items():
        say(f"Forecast {name}: {forecast.settings.model} on {forecast.source}")
        show_forecast(forecast)
        say()
    if output:
        say(f"Wrote {output}")
