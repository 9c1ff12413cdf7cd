"""Writes measured pass rates into a bank's file."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from verl_composition.banks.bank import ANALYSIS_COLUMN
from verl_composition.chains.nouns import PassRate
from verl_composition.chains.rows import ROWS_PER_GROUP
from verl_composition.chains.text import seed_id
from verl_composition.files import atomic_path, open_parquet
from verl_composition.formats import Format


def record_pass_rates(bank: Path, rates: Mapping[str, PassRate], output: Path) -> None:
    """Copy the file `bank` to `output`, changing nothing but these pass rates: a user's own columns stay.

    The file is read afresh, because another model's probe may have finished while this one ran.
    """
    with open_parquet(bank) as file:
        table = file.read()
    cells = []
    for cell in table[ANALYSIS_COLUMN].to_pylist():
        fields = Format.BANK.load(cell, f"{bank}: `{ANALYSIS_COLUMN}`")
        if rate := rates.get(seed_id(fields["problem"])):
            fields["pass_rates"] = [*(old for old in fields["pass_rates"] if old["model"] != rate.model), rate]
        cells.append(Format.BANK.dump(fields, fields["version"]))
    column = table.schema.field(ANALYSIS_COLUMN)
    table = table.set_column(table.schema.get_field_index(ANALYSIS_COLUMN), column, pa.array(cells, column.type))
    with atomic_path(output.resolve()) as temporary:  # through a link, not over it
        pq.write_table(table, temporary, row_group_size=ROWS_PER_GROUP)
