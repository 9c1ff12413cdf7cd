"""What `data.train_files` holds for a preset: seeds to compose, and rows to use as they are. It needs no tokenizer."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet as pq
from omegaconf import DictConfig

from verl_composition.analysis.bank import Bank, is_bank
from verl_composition.chains.nouns import Seed
from verl_composition.chains.wording import load_wording
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.errors import CompositionError
from verl_composition.plugin import data_files
from verl_composition.plugin.data_files import DataFile
from verl_composition.plugin.preparing import prepare_rows, prepare_seeds
from verl_composition.plugin.settings import RunSettings
from verl_composition.sampling.source_mix import require_sources, weigh
from verl_composition.sampling.source_rows import FileRows, SeedRows, source_of


@dataclass
class TrainingSet:
    whole: list[DataFile] = field(default_factory=list)
    """Rows that are used as they are."""
    staged: bool = False
    """Each of `whole` is a stage."""
    bank: Bank = field(default_factory=lambda: Bank([]))
    prepared: list[DataFile] = field(default_factory=list)
    """The rows of raw files that seeds of `bank` stand for."""
    banked: list[Seed] = field(default_factory=list)
    """The seeds of `bank` that came in banks."""
    alone: list[Seed] = field(default_factory=list)
    """Seeds of raw files that `bank` would never serve, and that are therefore used as they are."""
    notes: list[str] = field(default_factory=list)
    bank_files: list[Path] = field(default_factory=list)
    """Those given, and those made of raw files."""

    @classmethod
    def read(cls, names: Sequence[str], most: int, data: DictConfig, settings: RunSettings) -> "TrainingSet":
        """`most` is `data.train_max_samples`."""
        mode, rng_seed = settings.curriculum.mode, settings.curriculum.seed
        if not names:
            raise CompositionError("data.train_files is empty. Name a file to train on.")
        if mode == "static":
            found = cls(data_files.read_all(names, most, data, rng_seed))
        elif mode == "stages" and len(names) > 1 and not all(map(is_bank, names)):
            if settings.curriculum.stage_depths:
                raise CompositionError(
                    "composition.stage_depths needs a bank to compose from, but data.train_files holds one file a "
                    "stage. Remove it, or train on the file that `verl-compose prepare --keep-format` makes of them."
                )
            found = cls([file for name in names for file in data_files.read_all([name], most, data, rng_seed)], True)
        else:
            found = cls()
            found.fill(names, most, data, settings.curriculum)
        for file in found.whole:
            file.require_trainable(data)
        found.check_weights(data, settings.training.weights or {})
        return found

    def seed_rows(self, seeds: Sequence[Seed], data: DictConfig) -> FileRows:
        rows = SeedRows(seeds, self.bank.style, data.prompt_key)
        sources = [source_of(seed, self.bank.style, data.reward_fn_key) for seed in seeds]
        # Seeds with no format of their own all have the same columns.
        kinds = {tuple(seed.format.row()) if seed.format else (): place for place, seed in enumerate(seeds)}
        return FileRows("the bank", rows, sources, [column for place in kinds.values() for column in rows[place]])

    def all_rows(self, data: DictConfig) -> list[FileRows]:
        """Every row once, uncomposed."""
        return [*(file.rows(data) for file in (*self.whole, *self.prepared)), self.seed_rows(self.banked, data)]

    def fill(self, names: Sequence[str], most: int, data: DictConfig, settings: CurriculumSettings) -> None:
        """Take in banks and raw files, to compose from."""
        load_wording(settings.wording)  # a faulty file shows before the long work
        files = [self._open(name, data) for name in names]
        sizes = [pq.read_metadata(file).num_rows if isinstance(file, Path) else len(file.table) for file in files]
        picks = data_files.pick(sizes, most, data, settings.seed)
        raw_seeds: list[Seed] = []
        allowed = 0
        for file, size, places in zip(files, sizes, picks, strict=True):
            if isinstance(file, Path):
                allowed += size if places is None else len(places)
            else:
                raw_seeds += self._prepare(file if places is None else file.select(sorted(places)), data)
        if banks := [file for file in files if isinstance(file, Path)]:
            self.bank = Bank.read(*banks)
            self.bank_files += banks
            self.banked = list(self.bank)
            if allowed < len(self.banked):
                self.banked = random.Random(settings.seed).sample(self.banked, allowed)
        self._add(raw_seeds, data, settings)

    def _add(self, raw_seeds: list[Seed], data: DictConfig, settings: CurriculumSettings) -> None:
        seeds = [*self.banked, *raw_seeds]
        needs_link = settings.answer != "all"
        links = any(seed.heads for seed in seeds) and any(seed.sites for seed in seeds)
        can_chain = len(seeds) > 1 and (links or not needs_link)
        serves_any = not needs_link or (settings.mode == "adaptive" and settings.min_depth == 1)
        usable = [seed for seed in raw_seeds if can_chain and (serves_any or seed.heads or seed.sites)]
        self.bank = Bank([*self.banked, *usable], self.bank.style)

        def row_of(seed: Seed) -> tuple[str, str]:
            return source_of(seed, self.bank.style, data.reward_fn_key), seed.answer

        # The bank holds a problem once, but another source has its own format and share.
        self.alone = [
            seed for seed in raw_seeds if seed.id not in self.bank or row_of(self.bank[seed.id]) != row_of(seed)
        ]

    def _open(self, name: str, data: DictConfig) -> Path | DataFile:
        """A bank, or rows of verl's."""
        path = Path(name).expanduser()
        if is_bank(path):
            return path
        if data_files.is_readable(name) or not path.is_file():
            file = data_files.read(name)
            if "reward_model" in file.table.column_names or not path.is_file():
                file.require_trainable(data)
                return file
        seeds = prepare_seeds(path, data)
        dropped = f" Its other rows cannot be trained on: {seeds.reasons}." if seeds.left_out else ""
        note = f"{name} is no verl file, so its {len(seeds.bank):,} seeds ask for a box.{dropped}"
        self.notes.append("\n  ".join([note, *seeds.remarks]))
        return seeds.path

    def _prepare(self, file: DataFile, data: DictConfig) -> Iterable[Seed]:
        seeds = prepare_rows(file, data)
        # All of a source's rows may have been merged into copies of them from another.
        served = {source_of(seed, seeds.bank.style, data.reward_fn_key) for seed in seeds.bank}
        sources = file.rows(data).sources
        passing = {place for places in seeds.left_out.values() for place in places}
        passing |= {place for place, source in enumerate(sources) if source not in served}
        self.whole.append(file.select(sorted(passing)))
        self.prepared.append(file.select([place for place in range(len(sources)) if place not in passing]))
        reasons = f" ({seeds.reasons})" if seeds.left_out else ""
        note = (
            f"{file.name}: {len(sources):,} rows give {len(seeds.bank):,} seeds, "
            f"and {len(passing):,} pass through as they are{reasons}."
        )
        self.notes.append("\n  ".join([note, *seeds.remarks]))
        self.bank_files += [seeds.path] if len(seeds.bank) else []
        return seeds.bank

    def check_weights(self, data: DictConfig, weights: dict[str, float]) -> None:
        counts = [Counter(file.sources) for file in self.all_rows(data)]
        together: Counter[str] = sum(counts, Counter())
        require_sources(weights, together)
        for rows in filter(None, counts if self.staged else [together]):
            weigh(weights, rows)
