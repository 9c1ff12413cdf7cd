"""Brings a run's rows to its scorers before anything is trained: to try each, and to see what they must grade."""

from omegaconf import DictConfig

from verl_composition.chains.record import record_of
from verl_composition.plugin.reward.trial import check_scorers
from verl_composition.plugin.settings import TrainingSettings
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.lengths import PROBES
from verl_composition.sampling.source_rows import JoinedRows

_TRIED = 16


def try_scorers(config: DictConfig, settings: TrainingSettings, use: str, table: JoinedRows) -> None:
    """Say which scorer grades each source, and raise if it would not pay a right answer."""
    if not settings.check_scorers:
        return
    sources = {
        f"{use} {source}": [{"data_source": source, **row} for row in rows]
        for source, rows in table.samples(_TRIED).items()
    }
    if lines := check_scorers(config, sources, settings.correct_metric, settings.correct_above):
        say("\n  ".join(["Scorers:", *lines]))


def grades_parts(table: JoinedRows) -> bool:
    """Whether some file was built so that the earlier problems of its chains are paid for."""
    rows = (row for file in table.files for rows in JoinedRows([file]).samples(PROBES).values() for row in rows)
    records = filter(None, (record_of(row.get("extra_info")) for row in rows))
    return any(record.label == "all" or record.partial_credit for record in records)
