"""Checksums, temporary files, and output in an ASCII locale."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from seed_files import word_problems, write_jsonl
from verl_compose import prepare
from verl_composition import Bank, Seed
from verl_composition.analysis.bank import is_bank
from verl_composition.errors import CompositionError
from verl_composition.files import atomic_path, open_parquet, parquet_writer

WRITER = """
import sys
from verl_composition.files import atomic_path
with atomic_path(sys.argv[1]) as temporary:
    print(temporary, flush=True)
    sys.stdin.read()
"""
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def bank(tmp_path):
    Bank(Seed.create(**row) for row in word_problems(30)).write(tmp_path / "bank.parquet")
    return tmp_path / "bank.parquet"


def flip(path, whole, offset, bit=0):
    path.write_bytes(whole[:offset] + bytes([whole[offset] ^ 1 << bit]) + whole[offset + 1 :])


def test_no_flipped_bit_silently_changes_a_bank(bank):
    whole, seeds, rng, refused = bank.read_bytes(), list(Bank.read(bank)), random.Random(0), 0
    for _ in range(300):
        flip(bank, whole, rng.randrange(len(whole)), rng.randrange(8))
        try:
            assert list(Bank.read(bank)) == seeds
        except CompositionError:
            refused += 1
    assert refused > 290


def test_other_readers_can_verify_the_pages(bank):
    column = pq.read_metadata(bank).row_group(0).column(0)
    flip(bank, bank.read_bytes(), column.data_page_offset - 2)
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(bank, page_checksum_verification=True)
    assert is_bank(bank)  # or training would take it for a plain file


def test_a_file_that_was_written_again_is_not_taken_for_damaged(bank, tmp_path):
    with open_parquet(bank) as file:
        table = file.read().slice(0, 5)
    pq.write_table(table, tmp_path / "theirs.parquet")
    with parquet_writer(tmp_path / "ours.parquet", table.schema) as writer:
        writer.write_table(table)
    assert len(Bank.read(tmp_path / "theirs.parquet")) == len(Bank.read(tmp_path / "ours.parquet")) == 5


def test_only_a_dead_writers_temporary_file_is_removed(tmp_path):
    def left_after_a_write():
        with atomic_path(tmp_path / "out"):
            pass
        return {file.name for file in tmp_path.glob(".*")}

    elsewhere = ".a.verl-compose-00000000-1-{}.tmp"
    kept = {".out.notes.tmp": 0, ".other.0123abcd.tmp": 0, elsewhere.format("0" * 8): None}
    for name, changed in {**kept, elsewhere.format("1" * 8): 0}.items():
        (tmp_path / name).touch()
        if changed is not None:
            os.utime(tmp_path / name, (changed, changed))
    command = [sys.executable, "-c", WRITER, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        live = tmp_path / writer.stdout.readline().strip()
        os.utime(live, (0, 0))
        assert left_after_a_write() == {*kept, live.name}
        writer.kill()
    assert left_after_a_write() == set(kept)


def test_commands_survive_an_ascii_locale(tmp_path, cli):
    rows = [{**row, "problem": f"Zoë 小明 {n}: {row['problem']}"} for n, row in enumerate(word_problems(3))]
    seeds, bank = write_jsonl(tmp_path / "größe.jsonl", rows), tmp_path / "bänk.parquet"
    cli("prepare", seeds, "-o", bank, env=ASCII)
    assert "\\u5c0f\\u660e" in cli("show", bank, env=ASCII).stdout
    assert {seed.origin[0] for seed in Bank.read(bank)} == {seeds.name}


@pytest.mark.parametrize(
    "given, stored",
    [
        (["{home}/data/a.jsonl"], ["a.jsonl"]),
        (["~/a.jsonl", "../home/alice/b.jsonl", "sets/c.jsonl"], ["a.jsonl", "b.jsonl", "sets/c.jsonl"]),
        (["~/math/a.jsonl", "{home}/gsm8k/a.jsonl", "~/a.jsonl"], ["math/a.jsonl", "gsm8k/a.jsonl", "~/a.jsonl"]),
    ],
)
def test_a_bank_names_each_seeds_file_and_row_but_not_the_home_folder(tmp_path, monkeypatch, given, stored):
    home, rows = tmp_path / "home/alice", word_problems(2 * len(given))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(home))
    files = [name.format(home=home) for name in given]
    for number, path in enumerate(Path(name).expanduser() for name in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_jsonl(path, rows[2 * number : 2 * number + 2])
    prepare(files).write("bank.parquet")
    origins = {seed.problem: seed.origin for seed in Bank.read("bank.parquet")}
    assert [origins[row["problem"]] for row in rows] == [(name, row) for name in stored for row in (0, 1)]
    table = pq.read_table("bank.parquet")
    assert "alice" not in f"{table.to_pylist()} {table.schema.metadata}"
