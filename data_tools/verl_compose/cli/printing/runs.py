"""What `seeds` prints."""

from verl_compose.cli.terminal import say, show_table, warn
from verl_compose.report.seeds import RunSeeds
from verl_composition.curriculum.listing import SeedRow


def show_run_seeds(found: RunSeeds, limit: int) -> None:
    suspects = [row for row in found.rows if row["suspect"]]
    rated = [row for row in found.rows if row["pass_rate"] is not None and not row["suspect"]]
    seen = sum(row["groups"] > 0 for row in found.rows)
    say(f"{found.file}, step {found.step}: {seen:,} seeds seen, {len(suspects):,} suspect.")
    if not found.has_answers:
        warn(
            "note: this checkpoint kept no answers, so it names no suspects, and its `groups` are lower bounds. "
            "It has pass rates only if the run was adaptive."
        )
    for note in found.notes:
        warn(f"note: {note}")
    if found.lost or not (found.banks or all(row["problem"] for row in found.rows if not row["suspect"])):
        gone = f"{', '.join(map(str, found.lost))} is gone. " if found.lost else ""
        warn(f"note: {gone}For the text of every problem, give the run's bank with --bank.")

    if suspects[:limit]:
        say(
            "\nSuspects. On a hard set, a suspect is often just a hard problem on which the model repeats its own "
            "mistake. Read the problem before you change its label."
        )
    for row in suspects[:limit]:
        say(
            f"\n{row['id']}  label {_short(row['answer'], 80)}, but {row['agreement']:.0%} of rollouts gave "
            f"{_short(row['suggested_answer'], 80)} ({row['groups']} groups)\n  {_short(row['problem'], 300)}"
        )
        if row["file"]:
            say(f"  in {row['file']}, row {row['row']} (the first is 0)")
    if len(suspects) > limit:
        say(f"\n{len(suspects) - limit:,} suspects are not shown. Raise --rows, or export all with -o seeds.xlsx.")
    if least := rated[: max(limit - len(suspects), 0)]:
        say(
            f"\nThe least solved of the {len(rated):,} others that have a pass rate. In an adaptive run that is the "
            "curriculum's estimate, which leaves out cut-off responses and is mostly a guess after few groups.\n"
        )
        show_table(["seed", "label", "groups", "pass rate"], map(_cells, least))
    say()


def _cells(row: SeedRow) -> tuple[str, ...]:
    name = f"{row['id']}  {_short(row['problem'], 60)}"
    return name, _short(row["answer"], 20), str(row["groups"]), f"{row['pass_rate']:.0%}"


def _short(text: str | None, limit: int) -> str:
    text = " ".join((text or "").split())
    return text if len(text) <= limit else f"{text[: limit - 3]}..."
