"""Sorts `data.train_files` into seeds to compose and rows to use as they are, and makes the prompts of both."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pyarrow.parquet as pq
from omegaconf import DictConfig

from verl_composition.analysis.bank import Bank, is_bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.types import Seed
from verl_composition.chains.wording import load_wording
from verl_composition.curriculum.curriculum import Curriculum
from verl_composition.errors import CompositionError
from verl_composition.plugin import data_files
from verl_composition.plugin.data_files import DataFile
from verl_composition.plugin.preparing import prepare_rows, prepare_seeds
from verl_composition.plugin.settings import RunSettings
from verl_composition.sampling.bank_prompts import BankPrompts
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.prompts import DrawnPrompts, FilePrompts, StageFilePrompts
from verl_composition.sampling.source_mix import SourceMix, require_sources, source_weights
from verl_composition.sampling.source_rows import FileRows, JoinedRows, SeedRows, source_of


class TrainingSet:
    """Reading needs no tokenizer, so it can be done before Ray starts. A raw file is a verl file that is no bank."""

    def __init__(self, names: Sequence[str], max_samples: int, data: DictConfig, settings: RunSettings) -> None:
        self.notes: list[str] = []
        """What to tell the user about each file."""
        self.bank_files: list[Path] = []
        """The banks that were given, and those that were made of raw files."""
        self._data, self._settings, self._training = data, settings.curriculum, settings.training
        self._bank = Bank([])
        self._as_is: list[DataFile] = []  # rows that are trained on unchanged
        self._prepared: list[DataFile] = []  # rows of raw files that became seeds
        self._given_seeds: list[Seed] = []  # seeds that came in banks
        self._unchained: list[Seed] = []  # seeds of raw files that the Curriculum would never serve
        self._file_per_stage = self._settings.has_stages and len(names) > 1 and not all(map(is_bank, names))

        if not names:
            raise CompositionError("data.train_files is empty. Name a file to train on.")
        if not self._settings.composes:
            self._as_is = data_files.read_all(names, max_samples, data, self._settings.seed)
        elif not self._file_per_stage:
            self._read_seeds(names, max_samples)
        elif self._settings.stage_depths:
            raise CompositionError(
                "composition.stage_depths needs a bank to compose from, but data.train_files holds one file a "
                "stage. Remove it, or train on the file that `verl-compose prepare --keep-format` makes of them."
            )
        else:
            for name in names:
                self._as_is += data_files.read_all([name], max_samples, data, self._settings.seed)
        for file in self._as_is:
            file.require_trainable(data)
        self._check_weights()

    def all_rows(self) -> list[FileRows]:
        """Every row once, uncomposed."""
        return [*(file.rows(self._data) for file in self._as_is + self._prepared), self._seed_rows(self._given_seeds)]

    def drop_long_rows(self, verl_filter: Callable[[DataFile], DataFile], limit: LengthLimit) -> None:
        """Apply `data.filter_overlong_prompts` to the rows of raw files, and to the seeds that were made of them."""
        if not self._data.get("filter_overlong_prompts", True):
            return
        sources = {source for file in self.all_rows() for source in file.sources}
        seed_rows = sum(len(file.table) for file in self._prepared)
        self._as_is, self._prepared = list(map(verl_filter, self._as_is)), list(map(verl_filter, self._prepared))
        if sum(len(file.table) for file in self._prepared) < seed_rows:
            composer, given = Composer(self._bank.style), {seed.id for seed in self._given_seeds}
            seeds = (seed for seed in self._bank if seed.id in given or limit.fits(composer.plain(seed).messages))
            self._bank = Bank(seeds, self._bank.style)
        for source in sorted(sources.difference(*(file.sources for file in self.all_rows()))):
            say(f"warning: the source {source} is left out, because all its prompts are longer than {limit.name}.")

    def prompts(self, limit: LengthLimit, group_size: int) -> DrawnPrompts:
        data, settings, size = self._data, self._settings, self._data.train_batch_size
        mix = SourceMix(self._training.weights or {}, size, self._training.budget(size))
        as_is, prepared = ([file.rows(data) for file in files] for files in (self._as_is, self._prepared))
        if not settings.composes:
            return FilePrompts(JoinedRows(as_is), limit, mix, settings.seed, data.shuffle)
        if self._file_per_stage:
            say(f"One file a stage: {'; '.join(f'{file.name}, {len(file.rows)} rows' for file in as_is)}.")
            return StageFilePrompts([JoinedRows([file]) for file in as_is], limit, mix, settings)

        if as_is or not len(self._bank):
            raw = JoinedRows(as_is + prepared)
            limit.check_table(raw.name or "data.train_files", raw)
        sources = {seed.id: self._source_of(seed) for seed in self._bank}
        if sources:
            say(f"Composing from {len(sources)} seeds, at depths {', '.join(map(str, settings.depths))}.")
            curriculum = Curriculum(self._bank, settings, limit.fits, sources, group_size=group_size)
        else:
            say("warning: no row can be composed, so all are used as they are.")
            curriculum = None
        unchained = self._seed_rows(self._unchained)
        chains = Counter(source for file in prepared for source in file.sources) - Counter(unchained.sources)
        chains.update(sources[seed.id] for seed in self._given_seeds)
        return BankPrompts(curriculum, chains, JoinedRows([*as_is, unchained]), limit, mix, settings)

    def _read_seeds(self, names: Sequence[str], max_samples: int) -> None:
        load_wording(self._settings.wording)  # Report a faulty wording file before the slow work.
        files = list(map(self._open, names))
        sizes = [pq.read_metadata(file).num_rows if isinstance(file, Path) else len(file.table) for file in files]
        picks = data_files.pick(sizes, max_samples, self._data, self._settings.seed)
        raw_seeds: list[Seed] = []
        max_given = 0
        for file, size, indices in zip(files, sizes, picks, strict=True):
            if isinstance(file, Path):
                max_given += size if indices is None else len(indices)
            else:
                raw_seeds += self._prepare(file if indices is None else file.select(sorted(indices)))
        if banks := [file for file in files if isinstance(file, Path)]:
            self._bank = Bank.read(*banks)
            self.bank_files += banks
            self._given_seeds = list(self._bank)
            if max_given < len(self._given_seeds):
                self._given_seeds = random.Random(self._settings.seed).sample(self._given_seeds, max_given)
        self._add_raw_seeds(raw_seeds)

    def _open(self, name: str) -> Path | DataFile:
        """The path of a bank, or the rows of a raw file. A plain table of problems and answers is made into a bank."""
        path = Path(name).expanduser()
        if is_bank(path):
            return path
        if data_files.is_readable(name) or not path.is_file():
            file = data_files.read(name)
            if "reward_model" in file.table.column_names or not path.is_file():
                file.require_trainable(self._data)
                return file
        seeds = prepare_seeds(path, self._data)
        dropped = f" Its other rows cannot be trained on: {seeds.reasons}." if seeds.left_out else ""
        note = f"{name} is no verl file, so its {len(seeds.bank):,} seeds ask for a box.{dropped}"
        self.notes.append("\n  ".join([note, *seeds.remarks]))
        return seeds.path

    def _prepare(self, file: DataFile) -> Iterable[Seed]:
        """The seeds of a raw file. Its other rows are used as they are."""
        seeds = prepare_rows(file, self._data)
        sources = file.rows(self._data).sources
        as_is = {index for indices in seeds.left_out.values() for index in indices}
        # A source has no seeds at all if each of its rows was merged with a copy from another source.
        with_seeds = {source_of(seed, seeds.bank.style, self._data.reward_fn_key) for seed in seeds.bank}
        as_is |= {index for index, source in enumerate(sources) if source not in with_seeds}
        self._as_is.append(file.select(sorted(as_is)))
        self._prepared.append(file.select([index for index in range(len(sources)) if index not in as_is]))
        reasons = f" ({seeds.reasons})" if seeds.left_out else ""
        note = (
            f"{file.name}: {len(sources):,} rows give {len(seeds.bank):,} seeds, "
            f"and {len(as_is):,} pass through as they are{reasons}."
        )
        self.notes.append("\n  ".join([note, *seeds.remarks]))
        self.bank_files += [seeds.path] if len(seeds.bank) else []
        return seeds.bank

    def _add_raw_seeds(self, raw_seeds: list[Seed]) -> None:
        """Put those that the Curriculum can serve in the bank. The others are served as single problems."""
        seeds = self._given_seeds + raw_seeds
        needs_link = self._settings.answer != "all"
        has_link = any(seed.heads for seed in seeds) and any(seed.sites for seed in seeds)
        can_chain = len(seeds) > 1 and (has_link or not needs_link)
        serves_any = not needs_link or self._settings.serves_unlinked_seeds
        usable = [seed for seed in raw_seeds if can_chain and (serves_any or seed.heads or seed.sites)]
        self._bank = bank = Bank(self._given_seeds + usable, self._bank.style)
        for seed in raw_seeds:
            # The bank holds each problem once, but a copy in another source has its own format and weight.
            held = bank[seed.id] if seed.id in bank else None  # noqa: SIM401
            if held is None or (self._source_of(held), held.answer) != (self._source_of(seed), seed.answer):
                self._unchained.append(seed)

    def _check_weights(self) -> None:
        weights = self._training.weights or {}
        counts = [Counter(file.sources) for file in self.all_rows()]
        together: Counter[str] = sum(counts, Counter())
        require_sources(weights, together)
        for rows in filter(None, counts if self._file_per_stage else [together]):
            source_weights(weights, rows)

    def _source_of(self, seed: Seed) -> str:
        return source_of(seed, self._bank.style, self._data.reward_fn_key)

    def _seed_rows(self, seeds: Sequence[Seed]) -> FileRows:
        rows = SeedRows(seeds, self._bank.style, self._data.prompt_key)
        # One row for each set of columns. Seeds with no format of their own all have the same set.
        examples = {tuple(seed.format.row()) if seed.format else (): index for index, seed in enumerate(seeds)}
        columns = [column for index in examples.values() for column in rows[index]]
        return FileRows("the bank", rows, list(map(self._source_of, seeds)), columns)
