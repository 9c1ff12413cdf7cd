"""Writes measured pass rates and leaky Sites into a bank's file."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from verl_composition.analysis.bank import ANALYSIS_COLUMN, Bank, is_bank
from verl_composition.analysis.merging import confirmed_leaks
from verl_composition.chains.rows import ROWS_PER_GROUP
from verl_composition.chains.text import seed_id
from verl_composition.chains.types import PassRate, Seed, SiteTrial
from verl_composition.errors import CompositionError
from verl_composition.files import open_parquet, parquet_writer
from verl_composition.formats import Format
from verl_composition.locks import locked
from verl_composition.progress import data_log


def record_pass_rates(
    bank: Path,
    rates: Mapping[str, PassRate],
    output: Path,
    trials: Mapping[str, Sequence[SiteTrial]] | None = None,
    without: Collection[str] = (),
) -> None:
    """Copy the file `bank` to `output`, changing nothing but pass rates and leaks: a user's own columns stay.

    The Seeds in `without` are left out. Both files are read afresh, under a lock, because another model's probe may
    have finished while this one ran.
    """
    output = output.resolve()  # through a link, not over it
    with locked(output):
        table = _read(bank)
        if without:
            table = table.filter([seed_id(one["problem"]) not in without for one in _analyses(table, bank)])
        apart = output != bank.resolve() and is_bank(output)
        theirs = {one["problem"]: one for one in _analyses(_read(output), output)} if apart else {}
        cells, replaced = [], 0
        for fields in _analyses(table, bank):
            id_, copies = seed_id(fields["problem"]), (fields, theirs.get(fields["problem"], {}))
            by_model = {old["model"]: old for copy in copies for old in copy.get("pass_rates", ())}
            if rate := rates.get(id_):
                replaced += PassRate(**old) != rate if (old := by_model.pop(rate.model, None)) else 0
                by_model[rate.model] = rate
            known = [SiteTrial(**old) for copy in copies for old in copy.get("leaks", ())]
            leaks = confirmed_leaks([*known, *(trials or {}).get(id_, ())])
            changed = {"version": Format.BANK.version, "pass_rates": list(by_model.values()), "leaks": leaks}
            cells.append(Format.BANK.dump(fields | changed))
        column = table.schema.field(ANALYSIS_COLUMN)
        table = table.set_column(table.schema.get_field_index(ANALYSIS_COLUMN), column, pa.array(cells, column.type))
        # Keep the user's metadata, but not our checksum of the old file.
        kept = {key: one for key, one in (table.schema.metadata or {}).items() if not key.startswith(b"verl_compos")}
        with parquet_writer(output, table.schema.with_metadata(kept)) as writer:
            writer.write_table(table, row_group_size=ROWS_PER_GROUP)
    if replaced:
        logging.getLogger(__name__).warning(f"{output}: {replaced:,} earlier rates of the same model are replaced.")


def write_keeping_measurements(bank: Bank, output: Path) -> Bank:
    """Write `bank`, and keep what the bank at `output` has measured of each Seed that has not changed."""
    with locked(output := output.resolve()):
        earlier = _measured_seeds(output)
        kept = [_with_measurements(seed, earlier[seed.id]) for seed in bank if _is_same(seed, earlier.get(seed.id))]
        bank = Bank([*kept, *bank], bank.style) if kept else bank
        bank.write(output)
    if earlier:
        gone = len(earlier) - len(kept)
        data_log.warning(
            f"{output}: the pass rates and leaks of {len(kept):,} seeds are kept."
            + (f" {gone:,} measured seeds have another answer now, or are no longer among the seeds." if gone else "")
        )
    return bank


def _measured_seeds(path: Path) -> dict[str, Seed]:
    try:
        return {seed.id: seed for seed in Bank.read(path) if seed.pass_rates or seed.leaks} if is_bank(path) else {}
    except CompositionError as error:
        raise CompositionError(f"{error} It may hold measured pass rates, so remove it to make it anew.") from error


def _is_same(seed: Seed, earlier: Seed | None) -> bool:
    return earlier is not None and earlier.answer == seed.answer


def _with_measurements(seed: Seed, earlier: Seed) -> Seed:
    rates = {rate.model: rate for rate in (*earlier.pass_rates, *seed.pass_rates)}
    return replace(seed, pass_rates=tuple(rates.values()), leaks=confirmed_leaks([*earlier.leaks, *seed.leaks]))


def _read(path: Path) -> pa.Table:
    with open_parquet(path) as file:
        return file.read()


def _analyses(table: pa.Table, path: Path) -> Iterator[dict[str, Any]]:
    return (Format.BANK.load(cell, f"{path}: `{ANALYSIS_COLUMN}`") for cell in table[ANALYSIS_COLUMN].to_pylist())
