"""From what the training files hold to the prompts of the preset, now that lengths can be measured."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from omegaconf import DictConfig

from verl_composition.analysis.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.plugin.data_files import DataFile
from verl_composition.plugin.settings import RunSettings
from verl_composition.plugin.training_set import TrainingSet
from verl_composition.sampling.bank_prompts import BankPrompts
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.prompts import DrawnPrompts, FilePrompts, StageFilePrompts
from verl_composition.sampling.source_mix import SourceMix
from verl_composition.sampling.source_rows import JoinedRows, source_of


def without_long_rows(
    found: TrainingSet, short: Callable[[DataFile], DataFile], limit: LengthLimit, data: DictConfig
) -> TrainingSet:
    """What `data.filter_overlong_prompts` leaves. `short` is verl's filter."""
    if not data.get("filter_overlong_prompts", True):
        return found
    kept = replace(found, whole=list(map(short, found.whole)), prepared=list(map(short, found.prepared)))
    if any(len(after.table) < len(before.table) for before, after in zip(found.prepared, kept.prepared, strict=True)):
        composer, banked = Composer(found.bank.style), {seed.id for seed in found.banked}
        seeds = (seed for seed in found.bank if seed.id in banked or limit.fits(composer.plain(seed).messages))
        kept.bank = Bank(seeds, found.bank.style)
    before, after = ({source for file in one.all_rows(data) for source in file.sources} for one in (found, kept))
    for source in sorted(before - after):
        say(f"warning: the source {source} is left out, because all its prompts are longer than {limit.name}.")
    return kept


def prompts_of(found: TrainingSet, limit: LengthLimit, data: DictConfig, settings: RunSettings) -> DrawnPrompts:
    curriculum, size = settings.curriculum, data.train_batch_size
    shares = SourceMix(settings.training.weights or {}, size, settings.training.budget(size))
    whole = [file.rows(data) for file in found.whole]
    if curriculum.mode == "static":
        return FilePrompts(JoinedRows(whole), limit, shares, curriculum.seed, data.shuffle)
    if found.staged:
        say(f"One file a stage: {'; '.join(f'{file.name}, {len(file.rows)} rows' for file in whole)}.")
        return StageFilePrompts([JoinedRows([file]) for file in whole], limit, shares, curriculum)

    prepared = [file.rows(data) for file in found.prepared]
    if whole or not len(found.bank):
        raw = JoinedRows([*whole, *prepared])
        limit.check_table(raw.name or "data.train_files", raw)
    if len(found.bank):
        say(f"Composing from {len(found.bank)} seeds, at depths {', '.join(map(str, curriculum.depths))}.")
    else:
        say("warning: no row can be composed, so all are used as they are.")
    sources = {seed.id: source_of(seed, found.bank.style, data.reward_fn_key) for seed in found.bank}
    alone = found.seed_rows(found.alone, data)
    rows = Counter(source for file in prepared for source in file.sources) - Counter(alone.sources)
    rows.update(sources[seed.id] for seed in found.banked)
    return BankPrompts(found.bank, sources, rows, JoinedRows([*whole, alone]), limit, shares, curriculum)
