"""Reads a forecast's sources as training reads `data.train_files`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from verl_composition.analysis.bank import is_bank
from verl_composition.analysis.prepare import PrepareResult, prepare_bank
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.tables.sources import open_tables


def read_as_training_would(sources: Sequence[str], reading: ReadOptions, restyled: bool) -> list[PrepareResult]:
    """A row in verl's layout keeps its own prompt and scorer, unless flags choose another style or other columns.

    There is one result for the sources that keep their format, and then one for the others, if there are any.
    """
    as_flagged = restyled or reading.keep_format or reading.problem_column or reading.answer_column
    kept = [] if as_flagged else [source for source in sources if _has_verls_layout(source, reading)]
    others = [source for source in sources if source not in kept]
    parts = ((kept, replace(reading, keep_format=True)), (others, reading))
    return [prepare_bank(some, options, check_names=not (kept and others)) for some, options in parts if some]


def _has_verls_layout(source: str, reading: ReadOptions) -> bool:
    if is_bank(Path(source).expanduser()):
        return False
    tables = open_tables(source, encoding=reading.encoding)
    return all({"prompt", "reward_model"} <= set(table.columns) for table in tables)
