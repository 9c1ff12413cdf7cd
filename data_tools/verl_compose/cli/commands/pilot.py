"""`verl-compose pilot`."""

from pathlib import Path

from verl_compose.cli.commands import report
from verl_composition.options import REQUIRED, option


def command(
    script: tuple[str, ...] = option(
        REQUIRED,
        "The command that starts your training, after `--`. It must pass further arguments on to verl.",
        "COMMAND",
    ),
    *,
    tokens: float = option(REQUIRED, "How many tokens each run may generate, such as 2e8.", "N", ge=1, le=1e15),
    output: Path = option(REQUIRED, "The folder for the runs and the report.", "DIR", "-o"),
    every: int = option(10, "Validate and save after so many steps.", "STEPS", ge=1),
    repeats: int = option(1, "Runs of each preset, with different random seeds.", ge=1, le=100),
    static: tuple[str, ...] = option((), "An override for the static runs alone.", "KEY=VALUE"),
    adaptive: tuple[str, ...] = option((), "An override for the adaptive runs alone.", "KEY=VALUE"),
) -> None:
    """Train as static and as adaptive on one token budget, and compare the two.

    Example: verl-compose pilot --tokens 2e8 -o runs/pilot -- bash run_grpo.sh

    Run the same command again to resume, or with more --tokens to go on.
    """
    from verl_compose.overwriting import REPORT, refuse_overwrite
    from verl_compose.pilot import plan_pilot

    page, extra = output / "report.html", {"static": static, "adaptive": adaptive}
    runs = list(plan_pilot(script, output, round(tokens), every, repeats, extra))
    refuse_overwrite([(page, REPORT)])
    for run in runs:
        run.train()
    report.command(tuple(f"{run.preset}={run.folder}" for run in runs), output=page, force=False)
