"""Files as people save them, folders, and names that are not what they seem."""

import datetime
import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seed_files import word_problems, write_jsonl
from verl_compose import prepare
from verl_composition.analysis.prepare import prepare_bank
from verl_composition.errors import CompositionError
from verl_composition.tables.hub import is_hub_name

ROWS = [
    ('Zoë has 14 "big" figs, and eats 5.\nHow many remain?', "9"),
    ("What is 3/8 + 1/8; reduced?", "1/2"),
    ("Write 40/16 as a decimal.", "2.5"),
]
FRAME = pd.DataFrame(ROWS, columns=["problem", "answer"])
CSV = FRAME.to_csv(index=False)
JSONL = FRAME.to_json(orient="records", lines=True)


def pairs(*sources):
    return sorted((seed.problem, seed.answer) for seed in prepare(sources))


SAVED = {
    "plain.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "tabs.tsv": FRAME.to_csv(sep="\t"),
    "titled.csv": "Term 2, week 3\n,\n\n" + CSV.replace("problem,answer", " Problem , ANSWER ") + ",\nTotal,12\n",
    "joined.csv": CSV + CSV,
    "guarded.csv": CSV.replace(",1/2", ",'1/2").replace(",2.5", ',"=""2.5"""'),
    "mac.csv": CSV.replace("ë", "e\u0308").replace("has 14", "has\xa014"),
    "lines.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "lines.json": JSONL,
    "mixed_keys.jsonl": JSONL.replace('"problem"', '"question"', 1),
    "array.jsonl": FRAME.to_json(orient="records", indent=2),
    "wrapped.json": '{"name": "x", "data": ' + FRAME.to_json(orient="records") + "}",
    **{f"{orient}.json": FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "table")},
}


@pytest.mark.parametrize("name", SAVED)
def test_text_reads_like_a_clean_file(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    assert pairs(tmp_path / name) == sorted(ROWS)


def test_compressed_and_extensionless_files(tmp_path):
    (tmp_path / "seeds.jsonl.gz").write_bytes(gzip.compress(JSONL.encode()))
    FRAME.to_parquet(tmp_path / "aime")
    assert pairs(tmp_path / "seeds.jsonl.gz") == pairs(tmp_path / "aime") == sorted(ROWS)


def test_numeric_columns_keep_their_value(tmp_path):
    numbers = pa.table({"problem": ["a 1?", "b 2?", "c 3?"], "answer": pa.array([72, 0.1, None], pa.float32())})
    pq.write_table(numbers, tmp_path / "n.parquet")
    numbers.to_pandas().to_csv(tmp_path / "n.csv")
    assert pairs(tmp_path / "n.parquet") == pairs(tmp_path / "n.csv") == [("a 1?", "72"), ("b 2?", "0.1")]
    assert pairs(write_jsonl(tmp_path / "n.jsonl", [{"problem": "a?", "answer": 3**60}])) == [("a?", str(3**60))]


def test_verl_columns_printed_into_a_csv(tmp_path):
    row = {"prompt": [{"role": "user", "content": "Find $\\frac{8}{2}$."}], "reward_model": {"ground_truth": "4"}}
    pd.DataFrame([row]).to_csv(tmp_path / "verl.csv")
    assert pairs(tmp_path / "verl.csv") == [("Find $\\frac{8}{2}$.", "4")]


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_decimal_comma_is_not_taken_for_a_list(tmp_path, separator):
    (tmp_path / "s.csv").write_text("problem;answer\nHalve 5.;2,5\nDouble 4.;8\n".replace(";", separator))
    loaded = prepare_bank([tmp_path / "s.csv"])
    assert [(reject.place, reject.reason.value) for reject in loaded.rejects] == [("line 2", "ambiguous_number")]


@pytest.mark.parametrize("cell", [" $(5.00)", "($1,200.00)", " $-   ", "€ (3)"])
def test_an_accounting_format_does_not_lose_its_sign(tmp_path, cell):
    (tmp_path / "s.csv").write_text(f'problem,answer\nFind the profit on 3.,"{cell}"\nPrice 4.,$8.00\n', "utf-8")
    loaded = prepare_bank([tmp_path / "s.csv"])
    assert [(reject.place, reject.reason.value) for reject in loaded.rejects] == [("line 2", "ambiguous_number")]


def test_workbook_cells_are_read_as_typed_or_dropped(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this workbook"])
    sheet = book.create_sheet("Seeds")
    sheet["B1"] = "Spring problems"
    sheet.append([None, "Question", "Answer"])
    cells = [(72.0, "0.00"), (0.35, "0%"), (1 / 3, "# ?/?"), (datetime.date(2024, 1, 2), "d-mmm"), ("=1+1", "General")]
    for number, (value, shown_as) in enumerate(cells):
        sheet.append([None, f"Item {number}?", value])
        sheet.cell(sheet.max_row, 3).number_format = shown_as
    book.save(tmp_path / "s.xlsx")
    loaded = prepare_bank([tmp_path / "s.xlsx"])
    assert [seed.answer for seed in loaded.seeds] == ["72", "35\\%", "1/3"]
    assert [(r.place, r.reason.value) for r in loaded.rejects] == [
        ("row 6", "answer_became_date"),
        ("row 7", "no_answer"),
    ]


BAD = {
    "cut.jsonl": (JSONL[:-9].encode(), "line 3, column .*not valid JSON"),
    "latex.json": (b'[{"problem": "\\sqrt 4", "answer": "2"}]', "line 1.*backslash twice"),
    "deep.json": (b"[" * 100_000, "nested too deeply"),
    "strings.json": (b'["a", "b"]', "row 0 is not a JSON object"),
    "empty.csv": (b"", "has no rows"),
    "header.csv": (b"problem,answer\n", "has no rows"),
    "headless.tsv": (b"A baker has 94 rolls and sells 28. How many are left?\t66\n", "header row seems to be missing"),
    "binary.csv": (b"\x81\x20\x98\x20\xff", "line 1 is not valid UTF-8"),
    "commas.csv": (b"problem,answer\nAdd 2, 3 and 4.,9\n", "line 2: 3 cells stand under 2 headers"),
    "quote.csv": (b'problem,answer,topic\n"Add 2 and 4.,"6",Algebra\n', "line 2: a quote is not closed"),
    "twice.csv": (b"problem,answer,answer\nAdd 2 and 4.,6,7\n", "more than one column named `answer`"),
    "pointer.parquet": (b"version https://git-lfs", "not a whole parquet file"),
    "old.xlsx": (b"not a zip", "not a readable workbook"),
    "seeds.docx": (b"PK", "cannot tell the format"),
    "unanswered.csv": (b"problem,answer\nAdd 2 and 4.,\n", "no row is usable .no_answer: 1"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_file_is_named_with_its_cause(tmp_path, name):
    content, cause = BAD[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CompositionError, match=f"{name}.*{cause}"):
        prepare([tmp_path / name])


def test_a_folder_gives_its_training_split(tmp_path):
    rows = word_problems(6)
    write_jsonl(tmp_path / "train" / "algebra" / "1.json", rows[:1])
    write_jsonl(tmp_path / "train-001.jsonl", rows[1:3])
    write_jsonl(tmp_path / "contest.jsonl", rows[3:4])
    write_jsonl(tmp_path / "test.jsonl", rows[4:])
    write_jsonl(tmp_path / ".cache" / "x.json", [{"other": 1}])
    (tmp_path / "README.md").write_text("Notes")
    assert pairs(tmp_path) == sorted(tuple(row.values()) for row in rows[:4])
    assert pairs(f"{tmp_path}:test") == sorted(tuple(row.values()) for row in rows[4:])


def test_folders_that_the_datasets_library_loads(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    rows = word_problems(6)
    splits = {"math": rows[:2], "code": rows[2:3]}
    datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in splits.items()}).save_to_disk(tmp_path / "saved")
    assert (len(pairs(tmp_path / "saved")), len(pairs(f"{tmp_path}/saved:code"))) == (2, 1)
    with pytest.raises(CompositionError, match=r"no split `dev`.*math, code"):
        pairs(f"{tmp_path}/saved:dev")

    repo = tmp_path / "repo"
    write_jsonl(repo / "a.jsonl", rows[:2])
    write_jsonl(repo / "b.jsonl", rows[2:])
    (repo / "README.md").write_text(
        "---\nconfigs:\n- config_name: main\n  data_files: a.jsonl\n  default: true\n"
        "- config_name: all\n  data_files: b.jsonl\n---\n"
    )
    assert (len(pairs(repo)), len(pairs(f"{repo}:all:train"))) == (2, 4)
    with pytest.raises(CompositionError, match="CONFIG:SPLIT"):
        pairs(f"{repo}:other:train")


def test_a_mistyped_path_is_not_taken_for_a_hub_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "data" / "seeds.jsonl", word_problems(1))
    assert not any(
        map(is_hub_name, ["seeds", "data/seeds", "dta/seeds.jsonl", "dta/s.parqet", "./a/b", "/a/b", "a/b/c"])
    )
    assert all(map(is_hub_name, ["openai/gsm8k", "AI-MO/NuminaMath-1.5"]))
    with pytest.raises(CompositionError, match=r"no such file or folder. Did you mean data/seeds.jsonl"):
        pairs("data/seed.jsonl")


def test_an_unknown_hub_name_costs_one_request(tmp_path, cli):
    asked = []

    class NoSuchRepo(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), NoSuchRepo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        result = cli("prepare", "dta/seeds", "-o", "bank.parquet", code=1, cwd=tmp_path, env=env)
        server.shutdown()
    assert "dta/seeds: no such file or folder, and no such dataset on the hub" in result.stderr
    assert [path for path in asked if "dta" in path] == ["/api/datasets/dta/seeds"]
    assert not list(tmp_path.iterdir())
