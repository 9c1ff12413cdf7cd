"""What the page shows of a run's progress, group log and checkpoints, and of a forecast."""

import json
import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from html_page import MARKUP, Page
from saved_runs import save_run
from stored_results import write_log
from verl_compose.cli.commands.report import command
from verl_composition import Seed

SEEDS = [Seed.create(f"{MARKUP} problem", f"{MARKUP} label"), Seed.create("Add 2 and 2.", "4")]


def metrics(step):
    figures = {
        "uniform_pass_rate": 0.2 + step / 100,
        "pass_rate": 0.5,
        "groups": 8,
        "tokens_per_kept_group": 12_345,
        "position_1/acc": 0.9,
        "position_2/acc": 0.7,
        "right_after_wrong": 0.125,
        "suspect_seeds": 0.5,
    }
    for source, share in (("gsm8k", 0.75), (MARKUP, 0.25)):
        figures |= {f"source/{source}/{name}": share for name in ("share", "yield", "pass_rate")}
        figures[f"source/{source}/prompts"] = 4
    return {"critic/score/mean": 0.5} | {f"composition/{name}": value for name, value in figures.items()}


@pytest.fixture
def run(tmp_path, root):
    folder = tmp_path / "run"
    write_log(folder / "metrics/1.jsonl", [(step, metrics(step)) for step in range(1, 7)])
    save_run(folder, SEEDS, {SEEDS[0].id: f"{MARKUP} rival"})
    groups = pq.read_table(root / "tests/release/formats/v1/groups/step_0000001.parquet")
    rows = groups.to_pylist()
    rows[0] |= {"prompt": f"{MARKUP} prompt", "source": MARKUP, "wrong_answers": [{"answer": MARKUP, "count": 2}]}
    (folder / "checkpoints/groups").mkdir()
    pq.write_table(pa.Table.from_pylist(rows, groups.schema), folder / "checkpoints/groups/step_0000001.parquet")
    return folder


def page_of(folder, *inputs):
    command(list(map(str, inputs)), output=folder / "page.html")
    return Page(folder / "page.html")


def titles(page):
    return re.findall("<figcaption><b>(.*?)</b>", page.source)


def test_progress_leads_and_every_part_of_a_run_is_shown_as_text(run, capsys):
    page = page_of(run, run)
    assert re.match(r"Progress.*\n.*Uniform pass rate.*\nrun +21\.0% → 26\.0%", capsys.readouterr().out)
    assert titles(page)[0] == "Uniform pass rate"
    assert {"Tokens a kept group", "Accuracy by position", "Skipping", "Suspect seeds", "Yield"} <= set(titles(page))
    assert {"12,345", "12.5%", "Sources of run", "75.0%", "Suspect seeds of run, at step 6", "88%"} <= set(page.texts)
    assert {f"{MARKUP} {what}" for what in ("problem", "label", "rival", "prompt")} <= set(page.texts)
    assert "Add 2 and 2." not in page.texts
    assert not {"script", "img"} & set(page.tags)


def test_a_group_log_alone_is_a_run_and_joins_a_log_of_the_same_name(run):
    checkpoints = (run / "checkpoints").rename(run.parent / "elsewhere")
    assert "Some seeds are suspect" in page_of(run, run).source
    alone = page_of(run, checkpoints)
    assert "mixed" in titles(alone) and "Uniform pass rate" not in titles(alone)
    joined = page_of(run, f"x={run}", f"x={checkpoints}")
    assert "Suspect seeds of x, at step 6" in joined.texts and "x (2)" not in joined.texts
    assert titles(joined)[0] == "Uniform pass rate"


def test_damage_beside_the_checkpoints_costs_only_its_own_part(run):
    for file in (run / "checkpoints").glob("*/*"):
        file.write_bytes(file.read_bytes()[:50])
    page = page_of(run, run)
    assert "step_0000001.parquet is damaged" in page.source and "No suspect seeds are shown" in page.source
    assert titles(page)[0] == "Uniform pass rate"


def test_a_run_of_the_first_release_shows_what_it_has(tmp_path, root):
    old = {"composition/uniform_pass_rate": 0.25, "composition/wrong_link": 0.125, "composition/mixed": 0.5}
    write_log(tmp_path / "metrics/1.jsonl", [(1, old)])
    shutil.copytree(root / "tests/release/formats/v1/checkpoints", tmp_path / "checkpoints")
    page = page_of(tmp_path, tmp_path)
    assert titles(page) == ["Uniform pass rate", "mixed", "Wrong link"]
    assert "uspect" not in "".join(text for text in page.texts if "{" not in text)


def test_a_forecast_has_its_advice_charts_and_intervals(tmp_path, root, capsys):
    stored = json.loads((root / "tests/release/formats/v1/forecast/forecast.json").read_text())
    (tmp_path / "forecast.json").write_text(json.dumps(stored | {"source": MARKUP, "notes": [MARKUP]}))
    page = page_of(tmp_path, tmp_path)
    assert titles(page) == ["Groups", "Tokens a kept group", "Rollouts"]
    assert {MARKUP, stored["advice"]["sentences"][0], " ".join(stored["advice"]["overrides"])} <= set(page.texts)
    assert {"38%", "(21% to 57%)"} <= set(page.texts) and not {"script", "img"} & set(page.tags)
    assert stored["advice"]["sentences"][0] in capsys.readouterr().out
