"""What a run learnt of each seed, and a bank that holds it."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from verl_compose.report.checkpoints import CHECKPOINTS, NoCurriculum, read_curriculum
from verl_compose.report.logged_seeds import replay_log
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.pass_rates import record_pass_rates
from verl_composition.chains.types import PassRate
from verl_composition.curriculum.constants import GROUP
from verl_composition.curriculum.listing import SeedRow, list_seeds
from verl_composition.errors import CompositionError
from verl_composition.sampling.run_folder import RunFolder
from verl_composition.sampling.seed_files import Entry, read_entries


class RunSeeds(NamedTuple):
    file: Path
    step: int
    rows: list[SeedRow]
    has_answers: bool
    """Whether the checkpoint records the rollouts' answers. Without them, no seed can be suspect."""
    bank: Bank
    banks: list[Path]
    """The files that `bank` was read from."""
    lost: list[Path]
    """Banks that the checkpoint names, but that no longer exist."""
    notes: list[str]
    """What is damaged or missing in the run's logs."""

    @property
    def name(self) -> str:
        """The run's name and step."""
        file = self.file.resolve()
        folders = (one.name for one in file.parents[file.name == "data.pt" :] if one.name != CHECKPOINTS)
        return f"{next(folders, 'run') if file.name == 'data.pt' or file.is_dir() else file.stem} step {self.step}"


def seeds_of_run(run: Path, banks: Sequence[Path] = ()) -> RunSeeds:
    """`banks` replace the run's own. A run with no curriculum in a checkpoint is read from its group log."""
    folder = RunFolder.find(run)
    try:
        saved = read_curriculum(folder.root if folder and run.name == folder.own.name else run)
    except NoCurriculum:
        if not folder:
            raise
        saved = None
    recorded = [folder.bank_file] if folder and folder.bank_file.is_file() else saved.banks if saved else []
    files = [one.expanduser() for one in banks] or [one for one in recorded if one.is_file()]
    bank, entries = Bank.read(*files) if files else Bank([]), read_entries(folder) if folder else {}
    if saved:
        file, state, step, _ = saved
    elif folder and (replayed := replay_log(folder, bank, entries)):
        file, (state, step) = folder.groups_folder, replayed
    else:
        raise NoCurriculum(f"{run} has no curriculum in a checkpoint, and no group log. Try again after its next step.")
    rows = [_completed(row, bank, entries.get(row["id"], {})) for row in list_seeds(state, bank)]
    if banks and any(row["groups"] for row in rows) and not any(row["groups"] and row["id"] in bank for row in rows):
        raise CompositionError(f"{_names(files)} has none of the seeds that {file} knows. Name the run's own bank.")
    lost = [] if banks else [one for one in recorded if one not in files]
    return RunSeeds(file, step, rows, "ledger" in state, bank, files, lost, folder.notes if folder else [])


def _completed(row: SeedRow, bank: Bank, entry: Entry) -> SeedRow:
    """Add the seed's file and row, and its text if no bank had it. A bank knows the file that it was prepared from."""
    file, number = (row["id"] in bank and bank[row["id"]].origin) or (entry.get("file"), entry.get("row"))
    return row | {name: row[name] or entry.get(name) for name in ("answer", "problem")} | {"file": file, "row": number}


def write_bank(found: RunSeeds, output: Path, model: str, drop_suspects: bool) -> tuple[int, int]:
    """Record the pass rates as those of `model`. Returns how many it wrote, and how many seeds it left out.

    A bank that exists is updated, and loses no seed. A new one is a copy of the run's.
    """
    output = output.expanduser()
    exists = output.exists()
    if not exists and (found.lost or not found.banks):
        why = f"{_names(found.lost)} is gone" if found.lost else f"{found.file} does not say where the run's bank is"
        raise CompositionError(
            f"{why}. Give it with --bank. For a run on raw files, `verl-compose prepare --keep-format` makes it."
        )
    files, bank = ([output], Bank.read(output)) if exists else (found.banks, found.bank)
    # Skip a seed whose label has changed, because its pass rate was measured against the old label.
    rows = [row for row in found.rows if row["id"] in bank and row["answer"] in (bank[row["id"]].answer, None)]
    if not rows:
        raise CompositionError(f"{_names(files)} has none of the run's seeds. Choose another file.")
    rates = {row["id"]: _rate(row, model) for row in rows if row["pass_rate"] is not None}
    dropped = {row["id"] for row in rows if row["suspect"] and drop_suspects}
    if dropped and exists:
        raise CompositionError(f"{output} exists, and would lose {len(dropped):,} suspect seeds. Name a new file.")
    if len(dropped) == len(bank):
        raise CompositionError("Every seed is suspect, so none would be left. Check the column of the answers.")
    with TemporaryDirectory() as scratch:
        source = files[0]
        if len(files) > 1:
            bank.write(source := Path(scratch) / "bank.parquet")
        record_pass_rates(source, rates, output, without=dropped)
    return len(rates.keys() - dropped), len(dropped)


def _rate(row: SeedRow, model: str) -> PassRate:
    """Express the estimate as counts, over at least one group of rollouts."""
    total = max(row["rollouts"], GROUP)
    return PassRate(model, round(row["pass_rate"] * total), total)


def _names(files: Sequence[Path]) -> str:
    return ", ".join(map(str, files))
