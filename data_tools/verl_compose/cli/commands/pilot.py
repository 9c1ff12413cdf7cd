"""`verl-compose pilot`."""

from pathlib import Path

from verl_compose.cli.commands import report
from verl_composition.options import REQUIRED, option


def command(
    script: tuple[str, ...] = option(
        REQUIRED,
        "Your training command, after `--`. It must pass further arguments on to verl, last.",
        "COMMAND",
    ),
    *,
    tokens: float = option(REQUIRED, "How many tokens each run may generate, such as 2e8.", "N", ge=1, le=1e15),
    output: Path = option(REQUIRED, "The folder for the runs and the report.", "DIR", "-o"),
    every: int = option(10, "Validate and save at this interval of steps.", "STEPS", ge=1),
    repeats: int = option(1, "Runs of each preset, with different random seeds.", ge=1, le=100),
    static: tuple[str, ...] = option((), "An override for the static runs alone.", "KEY=VALUE"),
    adaptive: tuple[str, ...] = option((), "An override for the adaptive runs alone.", "KEY=VALUE"),
) -> None:
    """Train with the static and adaptive presets on equal tokens, and compare them.

    The same command resumes, or goes on if you raise `--tokens`.

    Example: `verl-compose pilot --tokens 2e8 -o runs/pilot -- bash run_grpo.sh`
    """
    from verl_compose.overwriting import REPORT, refuse_overwrite
    from verl_compose.pilot import plan_pilot

    page, extra = output / "report.html", {"static": static, "adaptive": adaptive}
    runs = list(plan_pilot(script, output, round(tokens), every, repeats, extra))
    refuse_overwrite([(page, REPORT)])
    for run in runs:
        run.train()
    report.command(tuple(f"{run.preset}={run.folder}" for run in runs), output=page, force=False)
