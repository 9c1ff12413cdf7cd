"""`--keep-format`: a Seed is its user's row again, and every other row is named."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seed_files import compose, rows_of, word_problems, write_jsonl
from verl_compose import prepare
from verl_composition.errors import CompositionError

ENDING = ' Let\'s think step by step and output the final answer after "####".'
SYSTEM = {"role": "system", "content": "You are a careful tutor."}


def own_rows(count=4, template="{}" + ENDING):
    return [
        {
            "data_source": "openai/gsm8k",
            "prompt": [SYSTEM, {"role": "user", "content": template.replace("{}", row["problem"], 1)}],
            "ability": "Math",
            "reward_model": {"style": "rule", "ground_truth": f"{row['answer']}.0"},
            "extra_info": {"index": index, "tags": ["a", "é"]},
            "agent_name": "single_turn_agent",
            "question": row["problem"],
        }
        for index, row in enumerate(word_problems(count))
    ]


def as_given(path):
    rows = sorted(rows_of(path), key=lambda row: row["extra_info"]["index"])
    for row in rows:
        row.pop("analysis", None)
        for key in ("depth", "seed_ids", "chain"):
            del row["extra_info"][key]
    return rows


@pytest.mark.parametrize("template", ["{}" + ENDING, "  {}\r\n", "Solve the following problem.\n{}\n\n" + ENDING])
def test_a_row_of_depth_one_is_the_users_row(tmp_path, template):
    rows = own_rows(template=template)
    rows[0]["prompt"][1]["content"] = rows[0]["prompt"][1]["content"].replace("shop has ", "shop has\xa0")
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "own.parquet")
    compose("prepare", tmp_path / "own.parquet", "--keep-format", "-o", tmp_path / "bank.parquet")
    compose("build", tmp_path / "bank.parquet", "--depth", 1, "-o", tmp_path / "plain.parquet")
    again = prepare(tmp_path / "plain.parquet", keep_format=True, output=tmp_path / "again.parquet")
    for name in ("bank", "plain", "again"):
        assert as_given(tmp_path / f"{name}.parquet") == rows
    assert [seed.id for seed in again] == [seed.id for seed in prepare(word_problems(4))]
    assert all(seed.heads and seed.sites for seed in again)


def test_a_bare_problem_is_asked_for_the_box_that_its_scorer_reads(tmp_path):
    prepare([{**word_problems(1)[0], "level": 3}], keep_format=True, output=tmp_path / "bank.parquet")
    [row] = rows_of(tmp_path / "bank.parquet")
    assert "\\boxed" in row["prompt"][0]["content"]
    assert (row["level"], row["reward_model"]["ground_truth"]) == (3, word_problems(1)[0]["answer"])


def test_a_named_column_says_where_the_problem_stands_in_the_prompt():
    [seed] = prepare(own_rows(1, "Hello. {} Bye."), keep_format=True, problem_column="question")
    assert (seed.format.opening, seed.format.ending) == ("Hello. ", " Bye.")


def user(content, **more):
    return {"role": "user", "content": content, **more}


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"prompt": [user("Add 3 and 4."), {"role": "assistant", "content": "<think>"}]}, "conversation"),
        ({"prompt": [user("Add 3 and 4."), {"role": "assistant", "content": "7"}, user("And 5?")]}, "conversation"),
        ({"prompt": [user("Add 3 and 4.", name="ann")]}, "format_not_kept"),
        ({"prompt": [user([{"type": "text", "text": "Add 3 and 4."}])]}, "format_not_kept"),
        ({"extra_info": {"made": datetime.date(2024, 1, 2)}}, "format_not_kept"),
        ({"extra_info": "7"}, "format_not_kept"),
        ({"images": [{"bytes": b"\x89PNG"}]}, "needs_image"),
        ({"ability": "Coding"}, "code"),
        ({"reward_model": {"ground_truth": '{"func_name": "validate_lowercase", "N": 3}'}}, "no_answer"),
        ({"reward_model": {"style": "model", "ground_truth": "12"}}, "no_answer"),
        (
            {"prompt": [user("Which is prime? (A) 4 (B) 5 (C) 6")], "reward_model": {"ground_truth": "B"}},
            "multiple_choice",
        ),
    ],
)
def test_a_row_that_would_not_come_back_whole_is_dropped(change, reason):
    rows, rejects = own_rows(2), []
    assert len(prepare([rows[0], rows[1] | change], keep_format=True, rejects=rejects)) == 1
    assert [(reject.place, reject.reason.value) for reject in rejects] == [("row 1", reason)]


def test_every_row_is_listed_when_none_is_a_seed(tmp_path):
    [row] = own_rows(1)
    rows = [row, row, row | {"reward_model": {"ground_truth": "1"}}, row | {"ability": "code"}]
    listed = tmp_path / "rejects.jsonl"
    with pytest.raises(CompositionError, match="no row is usable"):
        prepare(rows, keep_format=True, rejects=listed)
    assert sorted(json.loads(line)["place"] for line in listed.open()) == [f"row {number}" for number in range(4)]


@pytest.mark.parametrize("command", ["prepare", "build"])
@pytest.mark.parametrize("flag", ["--instruction", "--system", "--data-source"])
def test_a_style_that_would_be_ignored_is_refused(tmp_path, command, flag):
    seeds, bank = write_jsonl(tmp_path / "s.jsonl", own_rows()), tmp_path / "bank.parquet"
    prepare(seeds, keep_format=True, output=bank)
    for source in ([seeds, "--keep-format"], [bank]):
        with pytest.raises(CompositionError, match=f"--keep-format.* {flag} would have no effect"):
            compose(command, *source, flag, "x", "-o", tmp_path / "out.parquet")


@pytest.mark.parametrize("command", ["prepare", "build"])
def test_without_the_flag_what_is_left_out_is_named(tmp_path, command):
    rows = [{name: cell for name, cell in row.items() if name != "question"} for row in own_rows()]
    arguments = (command, write_jsonl(tmp_path / "s.jsonl", rows), "-o", tmp_path / "out.parquet")
    said = compose(*arguments).stdout
    for part in ("--keep-format", "system prompt", ENDING.strip(), "`data_source`, `extra_info`, `agent_name`"):
        assert part in said
    assert "left out" not in compose(*arguments, "--keep-format").stdout
