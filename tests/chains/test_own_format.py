"""A composed row is its tail's row with a longer problem."""

import json
import random
from dataclasses import replace

import datasets
import pyarrow.parquet as pq
import pytest

from user_rows import GSM8K, sums, write
from verl_compose import compose
from verl_composition import Bank, CompositionError
from verl_composition.analysis.rules import analyse
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import record_of
from verl_composition.chains.rows import to_row
from verl_composition.chains.types import RowFormat

ENDING = ' Output the final answer after "####".'


def own(problem, answer, **extra_info):
    columns = {
        "data_source": "openai/gsm8k",
        "ability": "MATH",
        "agent_name": "single_turn_agent",
        "reward_model": {"style": "rule", "ground_truth": f"{answer:,}"},
        "extra_info": extra_info,
    }
    return replace(
        analyse(problem, str(answer)), format=RowFormat("Q: ", ENDING, (("system", "Be brief."),), json.dumps(columns))
    )


ROPE = own("A rope of 83 feet loses 37 feet. How many feet are left?", 46, index=7)
SQUARE = own("One square has side 39. What is its area?", 1521, index=8)


def row_of(*seeds, **settings):
    return to_row(Composer(**settings).compose(seeds, random.Random(0)), "unused", 0)


def test_the_row_keeps_all_of_its_tail_and_the_instruction_once():
    row = row_of(ROPE, SQUARE)
    system, user = row.pop("prompt")
    assert system == {"role": "system", "content": "Be brief."}
    assert user["content"].startswith("Q: Solve these 2") and user["content"].endswith(f"to Problem 2.{ENDING}")
    assert user["content"].count("####") == 1 and "boxed" not in user["content"]
    record = record_of(row["extra_info"])
    assert [part.problem(user["content"]) for part in record.parts] == [ROPE.problem, SQUARE.problem]
    assert [row["extra_info"].pop(key) for key in ("depth", "seed_ids", "chain")][:2] == [2, [ROPE.id, SQUARE.id]]
    assert row == SQUARE.format.row()


def test_a_users_own_keys_are_never_overwritten():
    info = row_of(ROPE, own(SQUARE.problem, 1521, depth="deep", chain="of thought", seed_ids=3))["extra_info"]
    assert (info["depth"], info["chain"], info["seed_ids"]) == ("deep", "of thought", 3)
    assert record_of(info).seed_ids == (ROPE.id, SQUARE.id)


def test_all_answers_leave_the_tail_to_the_users_instruction():
    prompt = row_of(ROPE, SQUARE, answer="all")["prompt"][-1]["content"]
    assert prompt.endswith(f"Problem 1: \\boxed{{...}}\n\nThe final answer is the answer to Problem 2.{ENDING}")


def test_a_sandbox_is_no_box_and_an_instruction_that_asks_for_one_leaves_the_last_line_clean():
    def prompt(system, ending):
        tail = replace(SQUARE, format=replace(SQUARE.format, earlier=(("system", system),), ending=ending))
        return row_of(ROPE, tail, answer="all")["prompt"][-1]["content"]

    assert "Problem 2: " not in prompt("You have a sandbox.", ENDING)
    assert prompt("Be brief.", " Use \\boxed{}.").endswith("answer to Problem 2.\n\nUse \\boxed{}.")


def test_a_bound_answer_would_not_be_the_rows_own_label():
    with pytest.raises(CompositionError, match="answer=bound gives a row a new label"):
        compose(Bank([ROPE, SQUARE]), answer="bound")


def test_a_bank_keeps_each_seeds_format_and_is_the_users_own_file(tmp_path):
    Bank([ROPE, SQUARE]).write(path := tmp_path / "bank.parquet")
    assert list(Bank.read(path)) == list(Bank([ROPE, SQUARE]))
    assert pq.read_table(path)["agent_name"].to_pylist() == ["single_turn_agent"] * 2
    assert {info["index"] for info in compose(path)["extra_info"]} == {7, 8}


def test_types_that_do_not_join_stay_whole_in_a_bank(tmp_path, caplog):
    seeds = [ROPE, own(SQUARE.problem, 1521, index="a-uuid"), analyse("Add 58 and 19.", "77")]
    Bank(seeds).write(path := tmp_path / "bank.parquet")
    assert "types that do not join" in caplog.text
    assert list(Bank.read(path)) == list(Bank(seeds))
    assert {"7", "a-uuid"} <= {info["index"] for info in compose(path)["extra_info"]}


def test_build_writes_sources_whose_columns_differ_in_type_and_verl_reads_each_rows_own_values(tmp_path, cli):
    numbers, words = sums(12, level=3), sums(24, "other", level="17")[12:]
    for one in numbers:
        one["extra_info"] |= {"tags": ["a"]}
    for one in words:
        one["extra_info"] |= {"tags": {"a": 1}}
        one["reward_model"]["ground_truth"] = int(one["reward_model"]["ground_truth"])
    files, built = (
        [write(tmp_path / "a.parquet", numbers), write(tmp_path / "b.parquet", words)],
        tmp_path / "c.parquet",
    )
    cli("build", *files, "--keep-format", "-o", built)
    cli("check", built)
    rows = datasets.load_dataset("parquet", data_files=str(built), cache_dir=str(tmp_path))["train"]
    assert {row["data_source"] for row in rows} == {GSM8K, "other"}
    for row in rows:
        tail = [*numbers, *words][row["extra_info"]["index"]]
        assert row["extra_info"].items() >= tail["extra_info"].items() and row["extra_info"]["depth"] == 2
        assert (row["level"], row["reward_model"]) == (tail["level"], tail["reward_model"])
