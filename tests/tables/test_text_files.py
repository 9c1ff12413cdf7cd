"""Encodings, streaming, column names and splits."""

import gzip
import json
import tracemalloc

import pandas as pd
import pytest

from seed_files import compose, rows_of, word_problems, write_jsonl
from verl_compose import prepare
from verl_composition.errors import CompositionError
from verl_composition.tables import json_rows
from verl_composition.tables.sources import open_tables


def problems(source, **options):
    return [cells["problem"] for table in open_tables(source, **options) for _, cells in table.rows(["problem"])]


SAVED = [
    ("Zoë has 12 apples at 30°C. How many are ½ of them?", "cp1252"),
    ("Zażółć 12 gęsi i 7 jaźni. Ile to razem?", "cp1250"),
    ("小明有12个苹果，又买了7个。他现在有多少个苹果？", "gbk"),
    ("У Маши 12 яблок и она купила ещё 7. Сколько стало?", "cp1251"),
]


def sheet(problem):
    return f"problem\tanswer\r\nAdd 3 and 4.\t7\r\n{problem}\t19\r\n"


@pytest.mark.parametrize("problem, encoding", SAVED)
def test_a_code_page_is_refused_until_it_is_named(tmp_path, problem, encoding):
    (path := tmp_path / "s.txt").write_bytes(sheet(problem).encode(encoding))
    with pytest.raises(CompositionError, match=r"s.txt, line 3 is not valid UTF-8.*--encoding.*cp1252"):
        prepare(path)
    assert problem in {seed.problem for seed in prepare(path, encoding=encoding)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("flag", [None, "cp1252"])
def test_a_byte_order_mark_decides(tmp_path, encoding, flag):
    (tmp_path / "s.txt").write_bytes(("\ufeff" + sheet(SAVED[1][0])).encode(encoding))
    assert problems(tmp_path / "s.txt", encoding=flag)[1] == SAVED[1][0]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_other_unicode_is_refused_until_it_is_named(tmp_path, encoding):
    (tmp_path / "s.txt").write_bytes(sheet(SAVED[3][0]).encode(encoding))
    with pytest.raises(CompositionError, match="line 1 is not valid UTF-8"):
        problems(tmp_path / "s.txt")
    assert problems(tmp_path / "s.txt", encoding=encoding)[1] == SAVED[3][0]


def test_a_stray_byte_is_located_however_late_it_comes(tmp_path):
    good = '{"problem": "Zoë has \ufffd and 3 × 4."}\n'.encode() * 4000
    (tmp_path / "s.jsonl.gz").write_bytes(gzip.compress(good + b'{"problem": "30\xb0"}\n' + good))
    with pytest.raises(CompositionError, match="line 4001 is not valid UTF-8"):
        problems(tmp_path / "s.jsonl.gz")


@pytest.mark.parametrize("name", ["excel", "base64"])
def test_a_name_that_is_no_text_encoding_is_refused(tmp_path, name):
    with pytest.raises(CompositionError, match=f"--encoding '{name}' is not a text encoding"):
        prepare(write_jsonl(tmp_path / "s.jsonl", word_problems(2)), encoding=name)


@pytest.mark.parametrize("command", ["prepare", "build", "eval-sets"])
def test_commands_take_the_encoding(tmp_path, command):
    lines = "".join(f"Zoë asks. {row['problem']}\t{row['answer']}\n" for row in word_problems(4))
    (tmp_path / "s.tsv").write_bytes(f"problem\tanswer\n{lines}".encode("cp1252"))
    more = {"prepare": ["--as-is"], "build": ["--as-is", "--heads-from", tmp_path / "s.tsv"]}.get(command, [])
    output = tmp_path / ("sets" if command == "eval-sets" else "out.parquet")
    compose(command, tmp_path / "s.tsv", *more, "--encoding", "cp1252", "-o", output)
    [written] = [path for path in tmp_path.rglob("*.parquet") if path.is_file()]
    assert "Zoë asks." in rows_of(written)[0]["prompt"][-1]["content"]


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
