"""`verl-compose seeds`."""

from pathlib import Path

from verl_compose.cli.flags import FORCE
from verl_compose.cli.terminal import say
from verl_composition.errors import CompositionError
from verl_composition.options import REQUIRED, option


def command(
    run: Path = option(REQUIRED, "A run folder, a checkpoint, or `Curriculum.state_dict()` as JSON.", "RUN"),
    *,
    output: tuple[Path, ...] = option(
        (), "Write the table as CSV, XLSX or JSONL, or the pass rates into a `.parquet` bank.", "FILE", "-o"
    ),
    bank: tuple[Path, ...] = option((), "The run's bank, if the run folder has none."),
    drop_suspects: bool = option(False, "Leave the suspects out of a new bank."),
    model: str | None = option(None, "The pass rates' name in the bank. [default: the run's and its step]", "NAME"),
    rows: int = option(20, "How many seeds to print.", short="-n", ge=0),
    force: bool = FORCE,
) -> None:
    """List what a run learnt of each seed, suspects first."""
    from verl_compose.cli.printing.runs import show_run_seeds
    from verl_compose.overwriting import SEED_TABLE, refuse_overwrite
    from verl_compose.report.export import WRITERS, export
    from verl_compose.report.seeds import seeds_of_run, write_bank
    from verl_composition.analysis.bank import is_bank

    tables = [path for path in output if path.suffix.lower() != ".parquet"]
    new_banks = [path for path in output if path not in tables]
    for path in tables:
        if path.suffix.lower() not in WRITERS:
            raise CompositionError(f"Cannot write {path}. End its name in {', '.join(WRITERS)} or .parquet.")
    refuse_overwrite([(path, SEED_TABLE) for path in tables], force=force)
    for path in new_banks:  # A bank that exists is updated, not replaced.
        if path.expanduser().exists() and not is_bank(path):
            raise CompositionError(f"{path} exists and is not a bank. Choose another file.")
    if drop_suspects and not new_banks:
        raise CompositionError("--drop-suspects needs a bank to write: add -o NEW_BANK.parquet.")

    found = seeds_of_run(run, bank)
    if not found.banks and (present := list(filter(is_bank, new_banks))):
        found = seeds_of_run(run, present)
    wrote, name = [], model or found.name
    try:  # write before printing, because a closed pipe ends the command
        for path in tables:
            export(found.rows, path)
            wrote.append(f"Wrote {path}: {len(found.rows):,} seeds.")
        for path in new_banks:
            rated, dropped = write_bank(found, path, name, drop_suspects)
            without = f", without {dropped:,} suspects" if drop_suspects else ""
            wrote.append(f"Wrote {path}{without}: {rated:,} seeds have a pass rate under the name {name!r}.")
    finally:
        show_run_seeds(found, rows)
        for line in wrote:
            say(line)
