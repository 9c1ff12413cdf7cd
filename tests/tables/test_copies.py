"""Finding copies in Arrow agrees with comparing the rows in Python."""

import random

import pyarrow as pa
import pytest

from user_rows import chats, sums, write
from verl_composition.analysis.prepare import prepare_bank
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.tables import copies
from verl_composition.tables.copies import find_copies


def random_row(rng, number):
    message = rng.choice([None, {"role": None, "content": None}, {"role": "user", "content": rng.choice(["", "a"])}])
    return {
        "prompt": rng.choice([None, [], [message], [message, message], [{"role": "user", "content": "a"}, message]]),
        "weight": rng.choice([None, 0.5]),
        "task_id": rng.choice(["x", "y"]),
        "uid": f"u{number}",
        "nothing": None,
        "extra_info": rng.choice([None, {"index": number, "tags": rng.choice([None, [[1], []], [[], [1]]])}]),
    }


@pytest.mark.parametrize("batch_rows", [7, 3000])
def test_rows_are_copies_exactly_if_they_differ_only_in_their_ids(batch_rows, monkeypatch):
    monkeypatch.setattr(copies, "_ROWS_AT_ONCE", 50)
    rng = random.Random(0)
    table = pa.Table.from_pylist(rows := [random_row(rng, number) for number in range(3000)])
    found = find_copies(table.to_batches(batch_rows), table.schema, not_ids=["task_id"])
    keys = [repr(row | {"uid": 0, "extra_info": row["extra_info"] and [row["extra_info"]["tags"]]}) for row in rows]
    order = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    assert found.copy_of.tolist() == [order[key] for key in keys] and len(order) < 400
    assert found.distinct.to_pylist() == [rows[keys.index(key)] for key in order]
    assert found.ids["uid",].to_pylist() == [row["uid"] for row in rows]


def test_unusual_types_and_empty_tables_are_taken():
    table = pa.table({"kind": pa.array(["a", "b", "a"]).dictionary_encode(), "cell": pa.array(["1"] * 3, pa.json_())})
    assert find_copies(table.to_batches(), table.schema).copy_of.tolist() == [0, 1, 0]
    table = table.append_column("map", pa.array([{"a": 1}, {"a": 1}, {"a": 2}], pa.map_(pa.string(), pa.int8())))
    assert find_copies(table.to_batches(), table.schema).copy_of.tolist() == [0, 1, 2]
    assert not len(find_copies([], table.schema).distinct)


@pytest.mark.parametrize("keep_format", [False, True])
def test_a_parquet_file_with_copies_is_prepared_as_the_same_rows_in_a_list_are(tmp_path, keep_format):
    wrong = sums(1)[0] | {"reward_model": {"style": "rule", "ground_truth": "1"}}
    rows = [*sums(6), *chats(2), wrong] * 3
    rows = [row | {"extra_info": row["extra_info"] | {"index": index}} for index, row in enumerate(rows)]
    options = ReadOptions(keep_format=keep_format, force=True)
    ours, plain = (prepare_bank(source, options) for source in (write(tmp_path / "rows.parquet", rows), rows))
    assert (ours.seeds, ours.rows, ours.merged) == (plain.seeds, 27, plain.merged) and len(ours.seeds) == 5
    assert {one.row: one.reason for one in ours.rejects} == {one.row: one.reason for one in plain.rejects}
