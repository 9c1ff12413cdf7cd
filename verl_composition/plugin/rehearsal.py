"""Reads, prepares and scores the data before Ray starts. The dataset does the same later, with the cache warm."""

from collections.abc import Sequence

from omegaconf import DictConfig

from verl_composition.plugin.data_files import file_names, paths_of, read_all
from verl_composition.plugin.scorers import try_scorers
from verl_composition.plugin.settings import RunSettings
from verl_composition.plugin.training_set import TrainingSet
from verl_composition.sampling.source_rows import JoinedRows


def rehearse(config: DictConfig, settings: RunSettings) -> None:
    data = config.data
    train, validation = file_names(data, "train_files"), file_names(data, "val_files")
    if _are_here(train):
        found = TrainingSet.read(train, data.get("train_max_samples", -1), data, settings)
        try_scorers(config, settings.training, "training", JoinedRows(found.all_rows(data)))
    if _are_here(validation):
        files = read_all(validation, data.get("val_max_samples", -1), data, settings.curriculum.seed)
        try_scorers(config, settings.training, "validation", JoinedRows(file.rows(data) for file in files))


def _are_here(names: Sequence[str]) -> bool:
    """If not, they may be in HDFS, or on the node of a cluster where the trainer will run."""
    return all(map(paths_of, names))
