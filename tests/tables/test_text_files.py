"""Encodings, streaming, column names and splits."""

import gzip
import json
import tracemalloc

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seed_files import word_problems, write_jsonl
from verl_compose import prepare
from verl_composition.errors import CompositionError
from verl_composition.tables import json_rows, text
from verl_composition.tables.sources import open_tables

LATEX = r"Find $\frac{\sqrt{3}}{2}+x^{2}-\{1\}$. " * 9


def problems(source, **options):
    return [cells["problem"] for table in open_tables(source, **options) for _, cells in table.rows(["problem"])]


@pytest.mark.parametrize(
    "problem, encoding",
    [
        ("Zoë has 12 apples. How many?", "cp1252"),
        ("It is 30°C and falls by 15. What is it now?", "cp1252"),
        (LATEX + "What is ½ of 8 €?", "cp1252"),
        ("小明有12个苹果，又买了7个。他现在有多少个苹果？", "gbk"),
        ("太郎はりんごを12個持っています。全部でいくつですか。", "cp932"),
        ("У Маши 12 яблок и она купила ещё 7. Сколько стало?", "cp1251"),
        ("Zoë has 12 apples at 4°.", "UTF-16"),
    ],
)
def test_what_excel_saves_is_read_and_its_encoding_named(tmp_path, caplog, problem, encoding):
    (tmp_path / "s.txt").write_bytes(f"problem\tanswer\r\n{problem}\t4\r\n".encode(encoding))
    assert problems(tmp_path / "s.txt") == [problem]
    assert caplog.messages == [f"{tmp_path / 's.txt'} is not UTF-8, and is read as {encoding}."]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(["", LATEX, "charset=latin1 "]), st.text("½×÷²°éß√π≤个가я€", min_size=1, max_size=4))
def test_utf8_stays_utf8_however_short(tmp_path_factory, before, letters):
    path = tmp_path_factory.getbasetemp() / "short.csv"
    path.write_bytes(f"problem\n{before}{letters}".encode())
    assert problems(path) == [before + letters]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_sample_may_end_inside_a_character(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 20)
    (tmp_path / "s.csv").write_bytes("problem\n😀个个个个个😀 and more".encode(encoding))
    assert problems(tmp_path / "s.csv") == ["😀个个个个个😀 and more"]


def test_another_encoding_after_the_sample_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 8)
    (tmp_path / "s.json").write_bytes('[{"problem": "Zoë"}]'.encode("cp1252"))
    with pytest.raises(CompositionError, match="starts as UTF-8, but does not go on so"):
        problems(tmp_path / "s.json")


@pytest.mark.parametrize("chunk", range(1, 40, 3))
def test_json_reads_alike_wherever_a_chunk_ends(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(json_rows, "_CHUNK_CHARS", chunk)
    rows = [{"problem": f'{"é" * n}😀 "a" \\b', "more": [-1.5e-7, None, False, float("-inf")]} for n in range(12)]
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=1))
    lines = write_jsonl(tmp_path / "a.jsonl", rows)
    assert problems(tmp_path / "a.json") == problems(lines) == [row["problem"] for row in rows]
    assert [place for place, _ in open_tables(lines)[0].rows([])] == [f"line {n}" for n in range(1, 13)]
    for broken in (json.dumps(rows, indent=1).replace("},\n {", "}\n {", 1), json.dumps(rows)[:-1], "[\n {}, {1}]"):
        (tmp_path / "b.json").write_text(broken)
        with pytest.raises(json.JSONDecodeError) as whole:
            json.loads(broken)
        with pytest.raises(CompositionError, match=f"line {whole.value.lineno}, column {whole.value.colno}: not valid"):
            problems(tmp_path / "b.json")


@pytest.mark.parametrize("name", ["s.jsonl", "s.json", "s.csv", "s.jsonl.gz"])
def test_memory_follows_the_columns_that_are_used(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 1 << 16)
    monkeypatch.setattr(json_rows, "_CHUNK_CHARS", 1 << 16)
    frame = pd.DataFrame(word_problems(100)).assign(trace="and so on " * 10_000)
    content = frame.to_csv() if name == "s.csv" else frame.to_json(orient="records", lines="jsonl" in name)
    (tmp_path / name).write_bytes(gzip.compress(content.encode()) if name.endswith("gz") else content.encode())
    tracemalloc.start()
    rows = list(open_tables(tmp_path / name)[0].rows(["problem", "answer"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(rows) == 100
    assert peak < len(content) / 3


@pytest.mark.parametrize(
    "names", [("input", "target"), ("Problem Text", "answer_number"), ("instruction", "output"), ("题目", "答案")]
)
def test_usual_column_names_need_no_flags(tmp_path, names):
    [row] = word_problems(1)
    wrapped = {"label": "Spring term", "examples": [dict(zip(names, row.values(), strict=True))]}
    (tmp_path / "s.json").write_text(json.dumps(wrapped))
    assert [(seed.problem, seed.answer) for seed in prepare([tmp_path / "s.json"])] == [tuple(row.values())]


def test_a_vague_column_counts_only_where_there_is_no_better(tmp_path):
    [row] = word_problems(1)
    alpaca = write_jsonl(tmp_path / "a.jsonl", [{"instruction": row["problem"], "input": "", "output": row["answer"]}])
    topics = write_jsonl(tmp_path / "b.jsonl", [row, {"problem": "What is 14 times 23?", "label": "algebra"}])
    for file in (alpaca, topics):
        assert [(seed.problem, seed.answer) for seed in prepare([file])] == [tuple(row.values())]


@pytest.mark.parametrize(
    "other", ["test.jsonl", "mathTest.jsonl", "eval/1.jsonl", "held_out.jsonl", "train_test_split/val.jsonl"]
)
def test_a_folder_leaves_out_its_test_set_and_says_so(tmp_path, caplog, other):
    for name in ("seeds.jsonl", "latest_contest.jsonl", other):
        write_jsonl(tmp_path / name, [{"problem": name}])
    assert problems(tmp_path) == ["latest_contest.jsonl", "seeds.jsonl"]
    assert f"left out {other}," in caplog.text
    assert other in problems(tmp_path, split="test")


def test_a_workbook_leaves_out_its_test_sheet(tmp_path, caplog):
    with pd.ExcelWriter(tmp_path / "s.xlsx") as book:
        for title in ("Seeds", "Test set"):
            pd.DataFrame({"problem": [title]}).to_excel(book, sheet_name=title)
    assert problems(tmp_path / "s.xlsx") == ["Seeds"]
    assert "left out Test set," in caplog.text
