"""Runs compared with a baseline at equal tokens."""

import json
import shutil

import pytest

from html_page import MARKUP, Page
from scripted_runs import solved, write_run
from stored_results import write_log
from verl_compose.cli.commands.report import command
from verl_composition.sampling.run_folder import RunFolder

RISING = {0: solved(20), 1000: solved(30), 2000: solved(40)}


@pytest.fixture
def report(tmp_path):
    def figures(*inputs):
        command(list(map(str, inputs)), output=tmp_path / "figures.json", force=False)
        return json.loads((tmp_path / "figures.json").read_text())

    return figures


def test_a_run_that_is_ahead_by_step_is_equal_by_tokens(tmp_path, report, capsys):
    costly = write_run(tmp_path / "costly", {0: solved(20), 1500: solved(35), 2200: solved(42), 4000: solved(60)})
    (verdict,) = report(write_run(tmp_path / "plain", RISING), costly)["verdicts"]
    assert (verdict["tokens"], verdict["outcome"]) == (2000, "cannot_be_told_apart")
    assert verdict["difference"] == pytest.approx(0)
    assert [verdict[side]["tokens_to_baseline_best"] for side in ("baseline", "run")] == [2000, 2200]
    printed = capsys.readouterr().out
    assert printed.startswith(verdict["sentence"]) and "not the luck of training" in printed


@pytest.mark.parametrize("count, outcome", [(50, "better"), (30, "worse"), (42, "cannot_be_told_apart")])
def test_the_interval_is_paired_by_problem(tmp_path, report, count, outcome):
    # Without pairing, 50 of 100 against 40 of 100 would not differ.
    other = write_run(tmp_path / "other", RISING | {2000: solved(count)})
    (verdict,) = report(write_run(tmp_path / "plain", RISING), other)["verdicts"]
    assert verdict["outcome"] == outcome and verdict["difference"] == pytest.approx(count / 100 - 0.4)
    assert (verdict["run"]["tokens_to_baseline_best"] is None) == (count < 40)


def test_identical_runs_have_an_interval_of_some_width(tmp_path, report):
    (verdict,) = report(write_run(tmp_path / "a", RISING), write_run(tmp_path / "b", RISING))["verdicts"]
    assert verdict["interval"][0] < -0.01 and verdict["interval"][1] > 0.01


def test_a_straight_line_between_distant_validations_decides_nothing(tmp_path, report):
    # Both may have risen to 60% at once. The line would put the second at 40%.
    first = write_run(tmp_path / "a", {0: solved(20), 1000: solved(60)})
    second = write_run(tmp_path / "b", {0: solved(20), 2000: solved(60)})
    assert report(first, second)["verdicts"][0]["outcome"] == "cannot_be_told_apart"


def test_repeats_are_pooled_but_not_another_method_under_the_same_name(tmp_path, report):
    for mode, counts in (("static", (38, 42)), ("adaptive", (50, 60))):
        for seed, count in enumerate(counts):
            validations = RISING | {2000: solved(count)}
            write_run(tmp_path / f"runs/{mode}{seed}", validations, data__seed=seed, composition__mode=mode)
    figures = report(tmp_path / "runs")
    (verdict,) = figures["verdicts"]
    assert [verdict[side]["accuracy_by_run"] for side in ("baseline", "run")] == [[0.38, 0.42], [0.5, 0.6]]
    assert verdict["difference"] == pytest.approx(0.15)
    assert set(figures["differing_settings"]) == {"data.seed", "composition.mode"}
    mixed = report(*(f"{name}={tmp_path}/runs/{run}" for name, run in (["a", "static0"], ["a", "adaptive0"])))
    assert not mixed["verdicts"] and "differ in more than their seeds: composition.mode" in mixed["notes"][-1]


def test_only_shared_problems_are_compared(tmp_path, report):
    plain = write_run(tmp_path / "plain", RISING)
    figures = report(plain, write_run(tmp_path / "some", RISING, first_key=30))
    assert figures["verdicts"][0]["problems"] == 70 and "60 of the 130 problems" in figures["notes"][-1]
    figures = report(plain, write_run(tmp_path / "none", RISING, first_key=100))
    assert not figures["verdicts"] and "no problem in common" in figures["notes"][-1]


def test_logs_of_plain_verl_and_of_an_earlier_release_are_placed_by_tokens(tmp_path, report):
    accuracy = "val-core/math/acc/mean@1"
    plain = {"response_length/mean": 30, "prompt_length/mean": 10, "perf/total_num_tokens": 800, accuracy: 0.3}
    counts = {"groups": 20, "prompts": 20, "yield": 0.5, "surplus": 0.25, "filled": 0, "tokens_per_kept_group": 100}
    old = {f"composition/{name}": value for name, value in counts.items()} | {accuracy: 0.5}
    for name, metrics in (("plain", plain), ("old", old)):
        write_log(tmp_path / name / "metrics/1.jsonl", [(0, {accuracy: 0.2}), (1, metrics), (2, metrics)])
    figures = report(tmp_path / "plain", tmp_path / "old")
    assert [run["cost"]["tokens"] for run in figures["runs"]] == [1200, 1600]
    assert [(one["outcome"], one["difference"]) for one in figures["verdicts"]] == [("no_interval", pytest.approx(0.2))]

    resumed = RunFolder(tmp_path / "old/checkpoints")
    resumed.log(3, {"composition/tokens_total": 2500})
    (run,) = report(tmp_path / "old")["runs"]
    assert (run["steps"], run["cost"]["tokens"], run["notes"]) == (3, 2500, [])


def test_a_moved_folder_with_damage_and_a_gap_is_still_compared(tmp_path, report):
    moved = shutil.move(write_run(tmp_path / "run", RISING | {3000: solved(50)}), tmp_path / "moved")
    folder = RunFolder(moved)
    (folder.validation_folder / "step_0000001.parquet").write_bytes(b"PAR1")
    lines = folder.metrics_file.read_text().splitlines(keepends=True)
    folder.metrics_file.write_text("".join([lines[0], "\0\0\n", *lines[2:]]))
    figures = report(write_run(tmp_path / "plain", RISING), folder.metrics_file)
    assert figures["verdicts"][0]["difference"] == 0
    notes = " ".join(figures["runs"][1]["notes"])
    assert "lacks step 1." in notes and "step_0000001.parquet is damaged" in notes and "Line 2" in notes


def test_the_page_leads_with_the_verdict_and_shows_users_text_as_text(tmp_path):
    runs = [write_run(tmp_path / name, RISING, source=MARKUP, data__note=MARKUP + name) for name in "ab"]
    command(list(map(str, runs)), output=tmp_path / "page.html", force=False)
    page = Page(tmp_path / "page.html")
    assert (
        page.source.index("generated tokens") < page.source.index("cannot be told apart") < page.source.index("<table")
    )
    assert {"a/model", "/data/train.parquet (SHA-256 abababab)", "data.note", MARKUP + "b"} <= set(page.texts)
    assert not {"script", "img"} & set(page.tags)


def test_the_tables_keep_the_baseline_count_the_whole_run_and_admit_what_is_not_measured(tmp_path, report):
    def log(name, metrics):
        steps = [(n, {f"composition/{key}": value for key, value in metrics(n).items()}) for n in range(1, 11)]
        return write_log(tmp_path / f"{name}.jsonl", steps)

    plain = log(
        "plain", lambda n: {"pass_rate": n / 20, "groups": 8, "tokens_per_kept_group": 100 * n, "mean_depth": 1}
    )
    chains = {"mean_depth": 2, "right_after_wrong": 0, "groups": 8}
    adaptive = log("adaptive", lambda n: chains | {"uniform_pass_rate": n / 10, "uniform_groups": 3 * n})
    progress, cost, latest = (
        [[f"{cell['text']} {cell['interval']}".strip() for cell in row[1:]] for row in table["rows"]]
        for table in report(plain, adaptive)["tables"]
    )
    assert progress == [["5.0% → 50.0% (8 → 8 groups)"], ["10.0% → 100.0% (3 → 30 groups)"]]
    assert cost[0] == ["550"]
    assert [row[-1] for row in latest] == ["-", "not measurable"]
