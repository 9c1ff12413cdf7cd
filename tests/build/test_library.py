"""`prepare` and `compose` give what the commands give, from anything that a program holds, and in silence."""

import json
import subprocess
import sys
from dataclasses import replace

import datasets
import numpy as np
import pandas as pd
import pytest
import typer

from seed_files import compose as command
from seed_files import physics_problems, rows_of, word_problems, write_jsonl
from verl_compose import compose, prepare
from verl_compose.cli.app import make_app
from verl_composition import Bank, CompositionError, Seed

ROWS = [*word_problems(12), {"problem": "What is lost?", "answer": None}, word_problems(1)[0]]
SOURCES = {
    "dicts": lambda: ROWS,
    "generator": lambda: iter(ROWS),
    "frame": lambda: pd.DataFrame(ROWS, index=["x"] * len(ROWS)),
    "floats": lambda: pd.DataFrame(ROWS).astype({"answer": "float32"}),
    "nullable": lambda: pd.DataFrame(ROWS).astype({"answer": "float"}).convert_dtypes().set_index("problem"),
    "numpy": lambda: [
        {"prompt": np.array([{"role": "user", "content": row["problem"]}]), "answer": np.int32(row["answer"]), 7: pd.NA}
        for row in word_problems(12)
    ],
    "dataset": lambda: datasets.Dataset.from_list(ROWS).shuffle(seed=1).with_format("numpy"),
    "splits": lambda: datasets.DatasetDict(
        test=datasets.Dataset.from_list(physics_problems(3)), train=datasets.Dataset.from_list(ROWS)
    ),
    "bank": lambda: prepare(ROWS),
    "seeds": lambda: list(prepare(ROWS)),
    "bare seeds": lambda: [Seed.create(**row) for row in word_problems(12)],
    "mixture": lambda: [pd.DataFrame(ROWS[:5]), prepare(ROWS[3:8]), *ROWS[8:]],
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    seeds = write_jsonl(folder / "seeds.jsonl", ROWS)
    command("build", seeds, "-o", folder / "rows.parquet", "--depth", 3, "--per-seed", 2, "--seed", 5)
    return rows_of(folder / "rows.parquet")


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_gives_the_commands_rows(built, kind):
    assert compose(SOURCES[kind](), depth=3, per_seed=2, seed=5).to_list() == built


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_can_be_excluded_or_give_the_heads(kind):
    others = physics_problems(3)
    left = word_problems(12) if kind == "splits" else others
    bank = prepare([ROWS, others], exclude=SOURCES[kind]())
    assert {seed.problem for seed in bank} == {row["problem"] for row in left}
    heads = {row["seed_ids"][0] for row in compose(others, heads_from=SOURCES[kind]())["extra_info"]}
    assert heads == {seed.id for seed in prepare(ROWS)}


def test_files_are_the_commands_and_drops_are_told(tmp_path, caplog):
    seeds, dropped = write_jsonl(tmp_path / "s.jsonl", [*ROWS, *physics_problems(2)]), []
    flags = ("--where", "subject!=physics", "--system", "Be brief.", "--rejects", tmp_path / "a.jsonl")
    command("prepare", seeds, "-o", tmp_path / "a.parquet", *flags)
    keywords = {"where": "subject!=physics", "system": "Be brief."}
    bank = prepare(seeds, output=tmp_path / "b.parquet", rejects=str(tmp_path / "b.jsonl"), **keywords)
    assert rows_of(tmp_path / "a.parquet") == rows_of(tmp_path / "b.parquet")
    assert (tmp_path / "a.jsonl").read_text() == (tmp_path / "b.jsonl").read_text() != ""
    assert "1 of 16 rows dropped (no_answer 1)" in caplog.text
    data = compose([bank, ROWS], output=str(tmp_path / "c.parquet"), rejects=dropped, per_seed=1)
    assert data.to_list() == rows_of(tmp_path / "c.parquet") and data[0]["prompt"][0]["content"] == "Be brief."
    assert [(one.place, one.reason.value) for one in dropped] == [("row 12", "no_answer")]


def test_warnings_about_files_reach_the_documented_logger(tmp_path, caplog):
    for name in ("train", "test"):
        write_jsonl(tmp_path / f"{name}.jsonl", word_problems(3))
    prepare(tmp_path)
    [record] = [record for record in caplog.records if "left out test.jsonl" in record.message]
    assert record.name.partition(".")[0] == "verl_compose"


def test_a_bank_keeps_its_analysis_as_a_frame_or_a_dataset(tmp_path):
    paid = Bank(replace(seed, analyser="llm") for seed in prepare(ROWS))
    paid.write(tmp_path / "bank.parquet")
    frame = pd.read_parquet(tmp_path / "bank.parquet")
    assert list(prepare(frame)) == list(prepare(datasets.Dataset.from_pandas(frame))) == list(paid)
    prepare([{**ROWS[0], "answer": "5"}], output=tmp_path / "other.parquet")
    assert len(prepare(pd.concat([frame, pd.read_parquet(tmp_path / "other.parquet")]))) == len(paid) - 1


@pytest.mark.parametrize("name, function", [("prepare", prepare), ("build", compose)])
def test_every_flag_is_a_keyword_with_the_same_default(name, function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = typer.main.get_command(make_app()).commands[name].params
    flags = {one.name: getattr(one.default, "value", one.default) for one in options}
    assert list(function(ROWS, **{**flags, "sources": None, "output": None})) == list(function(ROWS))
    for flag in set(flags) - {"sources"}:
        with pytest.raises(CompositionError, match=r"^(?!Unknown keyword)"):
            function([], **{flag: "no such thing"})


@pytest.mark.parametrize(
    "flags, message",
    [
        ({"depth": 25}, "--depth must be less than or equal to 24"),
        ({"per_seed": 0}, "--per-seed must be greater than or equal to 1"),
        ({"limit": 2.5}, "--limit must be a valid integer"),
        ({"anchor": "middle"}, "--anchor must be 'tail' or 'head'"),
        ({"sites": "all"}, "--sites must be 'safe' or 'strict'"),
        ({"concatenate": True, "answer": "bound"}, "has no links"),
        ({"depth": 1, "heads_from": pd.DataFrame(ROWS)}, "no earlier problems"),
        ({"max_prompt_tokens": 9}, "needs --tokenizer"),
        ({"min_pass_rate": "high"}, "--min-pass-rate must be a valid number"),
        ({"min_pass_rate": 0.9, "max_pass_rate": 0.1}, "must not be above --max-pass-rate"),
        ({"output": "rows.json"}, "End it in .parquet"),
        ({"data_source": " "}, "--data-source is empty"),
        ({"system": 3}, "--system must be a valid string"),
        ({"system": "\udcff"}, "is not UTF-8 text"),
        ({"exclude": 3}, "object of type int"),
        ({"perseed": 3}, "Unknown keyword: perseed"),
    ],
)
def test_bad_arguments_are_refused(flags, message):
    with pytest.raises(CompositionError, match=message):
        compose(ROWS, **flags)


@pytest.mark.parametrize("source", [[], pd.DataFrame(columns=["problem", "answer"]), Bank([])])
def test_an_empty_source_is_refused(source):
    with pytest.raises(CompositionError, match="has no rows"):
        prepare(source)


QUIET = """
import csv, gc, multiprocessing, os, sys
import verl_compose
assert "pyarrow" not in sys.modules
import datasets
from concurrent.futures import ThreadPoolExecutor

def state():
    return gc.get_threshold(), gc.get_freeze_count() > 0, csv.field_size_limit(), datasets.are_progress_bars_disabled()

def work():
    os.fork = None
    gc.freeze()
    before = state()
    with ThreadPoolExecutor(2) as threads:
        made = list(threads.map(lambda name: verl_compose.compose(name, per_seed=1, instruction=""), sys.argv[1:]))
    assert made[0].to_list() == made[1].to_list() and len(made[0]) > 800 and state() == before

child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start()
child.join()
sys.exit(child.exitcode)
"""


def test_threads_of_a_daemon_print_nothing_and_change_nothing(tmp_path):
    problem = "A crate holds {} jars. How many jars are in 17 crates?"
    rows = [{"problem": problem.format(n), "answer": str(17 * n)} for n in range(23, 900)]
    frame = pd.DataFrame([*rows, {"problem": "Long. " * 30_000, "answer": "1"}])
    frame.to_csv(tmp_path / "s.csv", index=False)
    for name in ("train", "test"):  # leaving out the second gives a warning
        write_jsonl(tmp_path / "folder" / f"{name}.jsonl", rows[:3])
    (tmp_path / "repo").mkdir()
    frame.to_json(tmp_path / "repo" / "train.jsonl", orient="records", lines=True)
    configs = [{"config_name": "default", "data_files": "train.jsonl"}]
    (tmp_path / "repo" / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
    program = f"import os; os.environ.update(HF_HOME={str(tmp_path / 'hf')!r}, HF_HUB_OFFLINE='1')\n{QUIET}"
    arguments = [sys.executable, "-c", program, tmp_path / "s.csv", tmp_path / "repo", tmp_path / "folder"]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
