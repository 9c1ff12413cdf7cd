import json
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_composition import Bank, CompositionError, Head, Seed, Site
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import record_of
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.rows import to_row, write_rows
from verl_composition.chains.types import PassRate, Span

SEEDS = [
    Seed.create(
        "Find $w$ if $6w = 84$.",
        "14",
        heads=[Head(14)],
        sites=[Site(6, (Span(13, 14, in_math=True, after=" \\cdot "),), strict=True)],
        pass_rates=[PassRate("a model", 3, 8)],
    ),
    replace(Seed.create("Is 391 prime? 是吗", "no", "physics"), no_head="text", no_site="guessable"),
]
STYLE = PromptStyle("Box it.", "Be brief.", "mine")


@pytest.fixture
def path(tmp_path):
    Bank(SEEDS, STYLE).write(tmp_path / "bank.parquet")
    return tmp_path / "bank.parquet"


def rewrite_analysis(path, change):
    table = pq.read_table(path)
    cells = [change(cell) for cell in table["analysis"].to_pylist()]
    pq.write_table(table.drop_columns("analysis").append_column("analysis", pa.array(cells, pa.string())), path)


def test_bank_comes_back_whole_also_through_pandas(path):
    pd.read_parquet(path).sample(frac=1, random_state=1).to_parquet(path)
    bank = Bank.read(path)
    assert list(bank) == list(Bank(reversed(SEEDS))) and len(bank) == 2
    assert bank.style == STYLE


def test_bank_joins_a_composed_file_as_verl_joins_them(path, tmp_path):
    datasets = pytest.importorskip("datasets")
    write_rows(tmp_path / "rows.parquet", [to_row(Composer().plain(SEEDS[0]), "mine", 0)])
    parts = [datasets.Dataset(pq.read_table(file)) for file in (path, tmp_path / "rows.parquet")]
    assert len(datasets.concatenate_datasets(parts)) == 3


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda cell: json.dumps({**json.loads(cell), "version": 99}), "format version 99.*Upgrade"),
        (lambda cell: cell[:-9], "row 0: `analysis` is not the versioned JSON"),
        (lambda cell: None, "row 0: `analysis` is not the versioned JSON"),
        (lambda cell: '{"version": 1}', "row 0 is damaged"),
    ],
)
def test_damaged_or_newer_analysis_is_refused_by_row(path, change, message):
    rewrite_analysis(path, change)
    with pytest.raises(CompositionError, match=message):
        Bank.read(path)


def test_other_files_are_refused_with_the_remedy(path, tmp_path):
    with pytest.raises(CompositionError, match="no such file"):
        Bank.read(tmp_path / "missing.parquet")
    write_rows(tmp_path / "rows.parquet", [])
    with pytest.raises(CompositionError, match=r"is not a bank.*verl-compose prepare"):
        Bank.read(tmp_path / "rows.parquet")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(CompositionError, match="not a whole parquet file"):
        Bank.read(path)


def test_failed_write_leaves_the_old_file_and_nothing_else(path):
    def rows():
        yield to_row(Composer().plain(SEEDS[0]), "mine", 0)
        raise KeyboardInterrupt

    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        write_rows(path, rows())
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_write_that_runs_out_of_room_names_the_file(path):
    code = "import sys, resource; from verl_composition import Bank; bank = Bank.read(sys.argv[1]); "
    code += "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); bank.write(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert f"CompositionError: Cannot write {path}: File too large" in result.stderr
    assert len(Bank.read(path)) == 2 and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("extra_info", [None, {}, {"chain": None}, {"chain": "of thought"}, {"chain": 3}, "text"])
def test_other_peoples_rows_have_no_record(extra_info):
    assert record_of(extra_info) is None
