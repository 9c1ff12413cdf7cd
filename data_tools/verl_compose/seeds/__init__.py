"""From anybody's files to a Bank: sources -> tables -> entries -> merged, analysed Seeds."""

from verl_compose.seeds.load import Loaded, Reading, load_bank, load_seeds
from verl_compose.tables.sources import open_tables, refuse_overwrite
from verl_compose.tables.table import Table

__all__ = ["Loaded", "Reading", "Table", "load_bank", "load_seeds", "open_tables", "refuse_overwrite"]
