"""What a run learnt of each seed, and a bank that holds it."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from verl_compose.report.checkpoints import CHECKPOINTS, read_curriculum
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.pass_rates import record_pass_rates
from verl_composition.chains.types import PassRate
from verl_composition.curriculum.constants import GROUP
from verl_composition.curriculum.listing import SeedRow, list_seeds
from verl_composition.errors import CompositionError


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

    @property
    def name(self) -> str:
        """The run's name and step."""
        file = self.file.resolve()
        folders = (one.name for one in file.parents[1:] if one.name != CHECKPOINTS)
        return f"{next(folders, 'run') if file.name == 'data.pt' else file.stem} step {self.step}"


def seeds_of_run(run: Path, banks: Sequence[Path] = ()) -> RunSeeds:
    """`banks` replace those that the checkpoint names. Without any bank, only suspects have their text."""
    file, state, step, recorded = read_curriculum(run)
    files = [one.expanduser() for one in banks] or [one for one in recorded if one.is_file()]
    bank = Bank.read(*files) if files else Bank([])
    rows = list_seeds(state, bank)
    if banks and any(row["groups"] for row in rows) and not any(row["groups"] and row["id"] in bank for row in rows):
        raise CompositionError(f"{_names(files)} has none of the seeds that {file} knows. Name the run's own bank.")
    lost = [] if banks else [one for one in recorded if one not in files]
    return RunSeeds(file, step, rows, "ledger" in state, bank, files, lost)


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
