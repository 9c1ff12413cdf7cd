"""Sorts `data.train_files` into seeds to compose and rows to use as they are, and makes the prompts of both."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray
from omegaconf import DictConfig

from verl_composition.analysis.bank import Bank, is_bank
from verl_composition.analysis.rules.refusals import SeedFault
from verl_composition.chains.types import Seed
from verl_composition.chains.wording import load_wording
from verl_composition.curriculum.curriculum import Curriculum
from verl_composition.errors import CompositionError
from verl_composition.plugin import data_files
from verl_composition.plugin.data_files import DataFile, Mask
from verl_composition.plugin.overlap import ValidationProblems
from verl_composition.plugin.plan import SourcePlan
from verl_composition.plugin.preparing import prepare_rows, prepare_seeds
from verl_composition.plugin.settings import RunSettings
from verl_composition.sampling.bank_prompts import BankPrompts
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.prompts import DrawnPrompts, FilePrompts, StageFilePrompts
from verl_composition.sampling.source_mix import SourceMix, require_sources, source_weights
from verl_composition.sampling.source_rows import FileRows, JoinedRows, SeedRows, source_of

_SHOWN_INSTRUCTIONS = 3
# A row with such a fault is no problem that we understand, so the Curriculum does not serve it even alone.
_FAULTS = {fault.value for fault in SeedFault}


@dataclass
class _RawFile:
    """A verl file that is no bank, and what becomes of each row of its `table`."""

    file: DataFile
    reasons: NDArray[np.object_]
    """Why the row is used as it is, or "" if the Curriculum serves it. Most reasons are those of `Drop` and
    `SeedFault`. `no_partner` means that the other seeds cannot form a chain with it, and `copy_of_another_row` that
    the bank already has its problem, from another source or with another answer.
    """
    seeds: list[tuple[Seed, list[int]]] = field(default_factory=list)
    """Each seed with the rows that hold its problem. It was made of the first."""

    @classmethod
    def of(cls, file: DataFile, reason: str = "") -> "_RawFile":
        return cls(file, np.full(len(file.table), reason, dtype=object))

    def as_is(self) -> DataFile:
        return self.file.where(self.reasons != "")

    def in_bank(self) -> DataFile:
        return self.file.where(self.reasons == "")


class TrainingSet:
    """Reading needs no tokenizer. `validation` is told of every row, so that it can count the problems that it has."""

    def __init__(
        self,
        names: Sequence[str],
        max_samples: int,
        data: DictConfig,
        settings: RunSettings,
        validation: ValidationProblems,
    ) -> None:
        self.notes: list[str] = []
        """What to tell the user about each file."""
        self.bank = Bank([])
        self.bank_files: list[Path] = []
        """The banks that were given, and those that were made of raw files."""
        self.file_per_stage = settings.curriculum.has_stages and len(names) > 1 and not all(map(is_bank, names))
        self._data, self._settings, self._training = data, settings.curriculum, settings.training
        self._validation = validation
        self._raw: list[_RawFile] = []
        self._given_seeds: list[Seed] = []  # seeds that came in banks
        self._given_origins: dict[str, tuple[str, int]] = {}
        self._sources: dict[str, str] = {}  # of each seed in the bank, by its id
        self._left_out: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by source, and then by reason
        self._overruled: set[str] = set()

        if not names:
            raise CompositionError("data.train_files is empty. Name a file to train on.")
        if self._settings.numbers == "fresh" and (
            self.file_per_stage or (self._settings.mode == "static" and not self._settings.composes)
        ):
            raise CompositionError(
                "composition.numbers=fresh has no effect on files that are trained on as they are. Build them with "
                "--numbers fresh, or use stages with composition.stage_depths=[1]."
            )
        if not self._settings.composes:
            self._read_as_is(names, max_samples, "static_mode")
        elif not self.file_per_stage:
            self._read_seeds(names, max_samples)
        elif self._settings.stage_depths:
            raise CompositionError(
                "composition.stage_depths needs a bank to compose from, but data.train_files holds one file a "
                "stage. Remove it, or train on the file that `verl-compose prepare --keep-format` makes of them."
            )
        else:
            for name in names:
                self._read_as_is([name], max_samples, "one_file_a_stage")
        if self._left_out and not any(self._source_counts()):
            raise CompositionError(
                "composition.exclude_validation leaves no row to train on, because every training problem is also in "
                "data.val_files. Validate on other problems."
            )
        self._check_weights()

    @property
    def origins(self) -> dict[str, tuple[str, int]]:
        """By its id, the file that each seed of the bank came from, and the number of its row there, from 0."""
        origins = {seed.id: self._given_origins[seed.id] for seed in self._given_seeds}
        for raw in self._raw:
            firsts = raw.file.distinct()
            numbers = dict(zip(firsts.copy_of.tolist(), firsts.numbers.tolist(), strict=True))
            for seed, rows in raw.seeds:
                if seed.id in self.bank and not raw.reasons[rows[0]] and rows[0] in numbers:
                    origins.setdefault(seed.id, (raw.file.name, numbers[rows[0]]))
        return origins

    def distinct_rows(self) -> JoinedRows:
        """The rows before they are composed, without their copies."""
        return JoinedRows([*(raw.file.distinct().rows(self._data) for raw in self._raw), self._given_rows()])

    def drop_long_rows(self, fitting: Callable[[DataFile], Mask]) -> None:
        """Apply `data.filter_overlong_prompts` to the rows of raw files, and to the seeds that were made of them."""
        for raw in self._raw:
            fits = fitting(raw.file)
            raw.file = self._keeping(raw.file, fits, "too_long")
            raw.seeds = [(seed, rows) for seed, rows in raw.seeds if fits[rows[0]]]
        kept = {seed.id for seed in self._given_seeds} | {seed.id for raw in self._raw for seed, _ in raw.seeds}
        self.bank = Bank((seed for seed in self.bank if seed.id in kept), self.bank.style)

    def prompts(self, limit: LengthLimit, group_size: int, may_change_tails: bool) -> DrawnPrompts:
        data, settings, size = self._data, self._settings, self._data.train_batch_size
        mix = SourceMix(self._training.weights or {}, size, self._training.budget(size))
        as_is = [raw.as_is().rows(data) for raw in self._raw]
        if not settings.composes:
            return FilePrompts(JoinedRows(as_is), limit, mix, settings.seed, data.shuffle)
        if self.file_per_stage:
            return StageFilePrompts([JoinedRows([file]) for file in as_is], limit, mix, settings)

        if self._raw and (any(len(raw.file) for raw in self._raw) or not len(self.bank)):
            rows = JoinedRows(raw.file.distinct().rows(data) for raw in self._raw)
            limit.check_table(rows.name, rows)
        curriculum = None
        if len(self.bank):
            curriculum = Curriculum(
                self.bank, settings, limit.fits, self._sources, group_size, may_change_tail=lambda _: may_change_tails
            )
        chains = Counter(self._sources[seed.id] for seed in self._given_seeds)
        for raw in self._raw:
            chains += raw.in_bank().source_counts(data)
        return BankPrompts(curriculum, chains, JoinedRows(as_is), limit, mix, settings)

    def source_plans(self, can_join: Callable[[Seed], bool]) -> list[SourcePlan]:
        """What becomes of each source's rows. `can_join` says whether a seed can take some place in a chain."""
        fates: defaultdict[str, Counter[str]] = defaultdict(Counter)
        instructions: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for raw in self._raw:
            file, reasons, sources = raw.file, raw.reasons.copy(), raw.file.sources(self._data)
            for seed, rows in raw.seeds:
                if not (reasons[rows[0]] or can_join(seed)):
                    reasons[rows] = _why_unlinked(seed)
                instructions[sources[rows[0]]].update(self._instructions(seed))
            used = file.used
            for source, reason, copies in zip(sources[used], reasons[used], file.copies[used].tolist(), strict=True):
                fates[source][reason] += copies
        for seed in self._given_seeds:
            fates[self._sources[seed.id]]["" if can_join(seed) else _why_unlinked(seed)] += 1
            instructions[self._sources[seed.id]].update(self._instructions(seed))
        plans = []
        for name in {**fates, **self._left_out}:
            passed, left_out = fates[name], self._left_out[name]
            if (self._training.weights or {}).get(name) == 0:
                passed, left_out = Counter(), left_out + Counter(weight_0=passed.total())
            total, composed = passed.total() + left_out.total(), passed.pop("", 0)
            found = [text for text, _ in instructions[name].most_common(_SHOWN_INSTRUCTIONS)]
            plans.append(SourcePlan(name, total, composed, dict(passed), dict(left_out), found))
        return plans

    def _read_as_is(self, names: Sequence[str], max_samples: int, reason: str) -> None:
        for file in data_files.read_all(names, max_samples, self._data, self._settings.seed):
            file.require_trainable(self._data)
            self._raw.append(_RawFile.of(self._without_validation(file), reason))

    def _read_seeds(self, names: Sequence[str], max_samples: int) -> None:
        load_wording(self._settings.wording)  # Report a faulty wording file before the slow work.
        files = list(map(self._open, names))
        sizes = [pq.read_metadata(file).num_rows if isinstance(file, Path) else len(file) for file in files]
        picks = data_files.pick(sizes, max_samples, self._data, self._settings.seed)
        raw_files, max_given = [], 0
        for file, size, indices in zip(files, sizes, picks, strict=True):
            if isinstance(file, Path):
                max_given += size if indices is None else len(indices)
            else:
                raw_files.append(self._without_validation(file if indices is None else file.select(sorted(indices))))
        options = [self._options(file.name, set(file.source_counts(self._data))) for file in raw_files]
        self._check_overruled()
        self._raw = [self._prepare(file, one) for file, one in zip(raw_files, options, strict=True)]
        if banks := [file for file in files if isinstance(file, Path)]:
            self._read_banks(banks, max_given)
        self._add_raw_seeds()

    def _open(self, name: str) -> Path | DataFile:
        """The path of a bank, or the rows of a raw file. A plain table of problems and answers is made into a bank."""
        path = Path(name).expanduser()
        if is_bank(path):
            return path
        if data_files.is_readable(name) or not path.is_file():
            file = data_files.read(name, self._data)
            if "reward_model" in file.table.column_names or not path.is_file():
                file.require_trainable(self._data)
                return file
        prepared = prepare_seeds(path, self._data, **self._options(name, set()))
        for reason, rows in prepared.left_out.items():
            self._left_out[prepared.bank.style.data_source][reason] += len(rows)
        for id_, rows in prepared.origins.items():
            self._given_origins.setdefault(id_, (name, rows[0]))
        self.notes.append(f"{name} is no verl file, so its {len(prepared.bank):,} seeds ask for a box")
        self.notes += [f"{name}: {remark}" for remark in prepared.remarks]
        return prepared.path

    def _read_banks(self, paths: list[Path], most: int) -> None:
        self.bank = Bank.read(*paths)
        self.bank_files += paths
        for path in paths:  # A bank's rows are in the order of its seeds.
            for number, seed in enumerate(Bank.read(path) if paths[1:] else self.bank):
                self._given_origins.setdefault(seed.id, (str(path), number))
        seeds = list(self.bank)
        if most < len(seeds):
            seeds = random.Random(self._settings.seed).sample(seeds, most)
        self._sources = {seed.id: source_of(seed, self.bank.style, self._data.reward_fn_key) for seed in seeds}
        held_out = self._validation.seeds_in(seeds)
        for seed in seeds:
            if self._training.exclude_validation and seed.id in held_out:
                self._left_out[self._sources.pop(seed.id)]["in_validation"] += 1
            else:
                self._given_seeds.append(seed)

    def _prepare(self, file: DataFile, options: dict[str, Any]) -> _RawFile:
        prepared, raw = prepare_rows(file, self._data, **options), _RawFile.of(file)
        for reason, rows in prepared.left_out.items():
            raw.reasons[rows] = reason
        raw.seeds = [(seed, prepared.origins[seed.id]) for seed in prepared.bank]
        self.bank_files += [prepared.path] if raw.seeds else []
        self.notes += [f"{file.name}: {remark}" for remark in prepared.remarks]
        if copies := len(file) - len(file.used):
            self.notes.append(f"{file.name}: {copies:,} rows are copies. They count towards their source's weight")
        return raw

    def _add_raw_seeds(self) -> None:
        """Put those that the Curriculum can serve in the bank. The rows of the others are used as they are."""
        seeds = self._given_seeds + [seed for raw in self._raw for seed, _ in raw.seeds]
        has_tail = self._settings.answer == "all" or any(seed.sites for seed in seeds)
        can_chain = len(seeds) > 1 and has_tail and any(seed.heads for seed in seeds)
        held = {seed.id: seed for seed in self._given_seeds}
        for raw in self._raw:
            sources, served = raw.file.sources(self._data), set()
            for seed, rows in raw.seeds:
                is_served = (
                    seed.heads or seed.sites or (self._settings.serves_unlinked_seeds and seed.no_head not in _FAULTS)
                )
                if not (can_chain and is_served):
                    raw.reasons[rows] = "no_partner" if seed.heads or seed.sites else _why_unlinked(seed)
                    continue
                # The bank holds each problem once, but a copy in another source has its own format and weight.
                first = self._sources.setdefault(seed.id, sources[rows[0]]), held.setdefault(seed.id, seed).answer
                for row in rows:
                    if (sources[row], seed.answer) == first:
                        served.add(sources[row])
                    else:
                        raw.reasons[row] = "copy_of_another_row"
            # Preparing also merges rows that differ only in spelling, and that may leave a source without a seed.
            raw.reasons[(raw.reasons == "") & [source not in served for source in sources]] = "copy_of_another_row"
        self.bank = Bank(held.values(), self.bank.style)

    def _options(self, name: str, sources: set[str]) -> dict[str, Any]:
        """The entries of `always_compose` and `never_compose` that name this file or one of its sources."""
        known = {*sources, name, Path(name).name, Path(name).stem, "all"}
        options = {
            key: [one for one in getattr(self._training, key) if one in known]
            for key in ("always_compose", "never_compose")
        }
        self._overruled.update(*options.values())
        return {key: names for key, names in options.items() if names}

    def _check_overruled(self) -> None:
        for key in ("always_compose", "never_compose"):
            if unknown := sorted(set(getattr(self._training, key)) - self._overruled):
                raise CompositionError(
                    f"composition.{key} names {unknown[0]!r}, which is neither a source nor the name of a raw file in "
                    "data.train_files. For a bank, give the flag of that name to `verl-compose prepare`."
                )

    def _without_validation(self, file: DataFile) -> DataFile:
        is_new = np.ones(len(file.table), bool)
        is_new[self._validation.rows_in(file)] = False
        return self._keeping(file, is_new, "in_validation") if self._training.exclude_validation else file

    def _keeping(self, file: DataFile, mask: Mask, reason_for_others: str) -> DataFile:
        for source, count in file.where(~mask).source_counts(self._data).items():
            self._left_out[source][reason_for_others] += count
        return file.where(mask)

    def _source_counts(self) -> list[Counter[str]]:
        given = Counter(self._sources[seed.id] for seed in self._given_seeds)
        return [*(raw.file.source_counts(self._data) for raw in self._raw), given]

    def _check_weights(self) -> None:
        weights, counts = self._training.weights or {}, self._source_counts()
        together: Counter[str] = sum(counts, Counter())
        require_sources(weights, together)
        for rows in filter(None, counts if self.file_per_stage else [together]):
            source_weights(weights, rows)

    def _instructions(self, seed: Seed) -> Iterator[str]:
        texts = (seed.format.opening, seed.format.ending) if seed.format else (self.bank.style.instruction,)
        return filter(None, map(str.strip, texts))

    def _given_rows(self) -> FileRows:
        seeds = self._given_seeds
        rows = SeedRows(seeds, self.bank.style, self._data.prompt_key)
        # One row for each set of columns. Seeds with no format of their own all have the same set.
        examples = {tuple(seed.format.row()) if seed.format else (): index for index, seed in enumerate(seeds)}
        columns = [column for index in examples.values() for column in rows[index]]
        return FileRows("the bank", rows, [self._sources[seed.id] for seed in seeds], columns)


def _why_unlinked(seed: Seed) -> str:
    return seed.no_head if seed.no_head in _FAULTS else "no_number_to_link"
