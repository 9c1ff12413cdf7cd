"""Files that a release wrote still open, whole. A new format version adds a folder here; none is ever rewritten."""

import json
import shutil
from pathlib import Path

import pytest

from stored_results import read_forecast
from verl_composition import Bank, Curriculum, compute_score
from verl_composition.formats import Format

FORMATS = Path(__file__).with_name("formats")


@pytest.fixture(params=[1])
def stored(request, tmp_path):
    return Path(shutil.copytree(FORMATS / f"v{request.param}", tmp_path / "stored"))


def test_every_version_of_every_kind_has_a_folder_of_samples():
    assert {folder.name for folder in FORMATS.iterdir()} == {
        f"v{version}" for kind in Format for version in range(1, kind.version + 1)
    }


def test_bank_keeps_its_ids_analysis_and_pass_rates(stored):
    bank = Bank.read(stored / "bank.parquet")
    found = {
        seed.id: {
            "problem": seed.problem,
            "answer": seed.answer,
            "heads": [head.value for head in seed.heads],
            "sites": [[site.value, site.strict] for site in seed.sites],
            "pass_rates": [[rate.model, rate.correct, rate.total] for rate in seed.pass_rates],
        }
        for seed in bank
    }
    assert found == json.loads((stored / "bank.json").read_text())


def test_composed_files_pass_check_and_give_link_metrics(stored, cli):
    import pyarrow.parquet as pq

    files = [stored / f"{name}.parquet" for name in ("bank", "tail", "bound", "concatenated")]
    assert cli("check", *files, "--bank", stored / "bank.parquet").stdout.count("OK.") == 4
    row = pq.read_table(stored / "tail.parquet").to_pylist()[0]
    label = row["reward_model"]["ground_truth"]
    result = compute_score(row["data_source"], rf"\boxed{{{label}}}", label, row["extra_info"])
    assert (result["score"], result["links"]) == (1, 4)


@pytest.mark.parametrize("mode, metric, value", [("stages", "stage", 2), ("adaptive", "seeds_seen", 1)])
def test_curriculum_goes_on_from_its_state(stored, mode, metric, value):
    saved = json.loads((stored / f"{mode}.json").read_text())
    curriculum = Curriculum(Bank.read(stored / "bank.parquet"), saved["settings"])
    curriculum.load_state_dict(saved["state"])
    curriculum.observe(saved["key"], correct=3, total=8)
    metrics = curriculum.end_step()
    assert (metrics[metric], metrics["groups"]) == (value, 1)


def test_suspects_stay_named(stored):
    curriculum = Curriculum(Bank.read(stored / "bank.parquet"))
    curriculum.load_state_dict(json.loads((stored / "suspects.json").read_text()))
    first, second, *_ = curriculum.seeds()
    assert (first["suggested_answer"], first["groups"], second["suspect"]) == ("41", 3, False)


def test_the_seeds_of_a_first_release_checkpoint_are_listed_and_written_back(stored, cli):
    unnamed = cli("seeds", stored, "-o", stored / "new.parquet", code=1)
    assert "step 6: 7 seeds seen" in unnamed.stdout and "Give it with --bank" in unnamed.stderr
    listed = cli("seeds", stored, "-o", stored / "bank.parquet")
    assert "kept no answers" in listed.stderr and "A bag holds 14 red" in listed.stdout
    rates = {seed.id: seed.pass_rates[-1] for seed in Bank.read(stored / "bank.parquet")}
    assert {rate.model for rate in rates.values()} == {"stored step 6"}
    assert [id_ for id_, rate in rates.items() if rate.rate < 0.5] == ["8bfa03277cdb6467"]


def test_stored_replies_are_graded_again_with_no_server(stored, cli):
    def score():
        return json.loads((stored / "result" / "result.json").read_text())["summary"]["benchmarks"]["tail"]["avg"]

    before = score()["value"]
    assert "tail" in cli("report", stored / "result", "-o", stored / "report.html").stdout
    cli("eval", "--regrade", "-o", stored / "result")
    assert 0 < score()["value"] == before


def test_version_2_keeps_each_seeds_format_and_every_link(cli):
    import pyarrow.parquet as pq

    folder = FORMATS / "v2"
    seeds = sorted(Bank.read(folder / "own_bank.parquet"), key=lambda seed: int(seed.answer))
    assert [seed.answer for seed in seeds] == ["20", "46", "87", "270", "312", "361"]
    assert seeds[0].format.earlier == (("system", "Be brief."),) and seeds[0].format.ending.endswith('"####".')
    assert seeds[0].format.row()["extra_info"] == {"split": "train", "index": 4, "shelf": "s4"}
    for name in ("own_rows", "trees"):
        assert "OK. 3 rows, 3 of them verified" in cli("check", folder / f"{name}.parquet").stdout
    info = pq.read_table(folder / "trees.parquet").to_pylist()[0]["extra_info"]
    *earlier, last = [part["answer"] for part in json.loads(info["chain"])["parts"]]
    lines = "".join(f"第 {n} 题：\\boxed{{{answer}}}\n" for n, answer in enumerate(earlier, 1))
    scores = [compute_score("", f"{lines}第 4 题：\\boxed{{{tail}}}", last, info)["score"] for tail in (last, -1)]
    assert scores == [1, 0.5 * 3 / 4]


def test_version_2_replies_are_graded_again_from_the_measurement_that_finished(cli, tmp_path):
    """The sample also holds wrong replies from a later measurement that was interrupted."""
    folder = Path(shutil.copytree(FORMATS / "v2" / "result", tmp_path / "result"))
    cli("eval", "--regrade", "-o", folder)
    assert json.loads((folder / "result.json").read_text())["summary"]["benchmarks"]["sums"]["avg"]["value"] == 1


def test_version_2_keeps_leaky_sites():
    bank = Bank.read(FORMATS / "v2" / "leaky_bank.parquet")
    leaks = [(leak.model, leak.value, leak.correct, leak.total) for seed in bank for leak in seed.leaks]
    assert leaks == [("scripted", 831, 8, 8), ("scripted", 351, 8, 8)]


def test_version_3_keeps_variants_and_the_rows_made_of_them(cli):
    bank, rows = (FORMATS / "v3" / f"fresh_{name}.parquet" for name in ("bank", "rows"))
    variants = [one for seed in Bank.read(bank) for site in seed.sites for one in site.variants]
    assert sorted((one.value, one.answer, one.heads[0].value) for one in variants) == [
        (24, "168", 168),
        (35, "245", 245),
        (47, "329", 329),
    ]
    assert "OK. 3 rows, 3 of them verified" in cli("check", rows, "--bank", bank).stdout
    assert "numbers: fresh (6)" in cli("show", rows).stdout


def test_forecast_keeps_its_figures_and_advice(stored):
    forecast = read_forecast(stored / "forecast")
    assert [(one.depth, round(24 * one.mixed.value)) for one in forecast.depths] == [(1, 9), (2, 10), (4, 17)]
    assert (forecast.tokens, forecast.advice.overrides[-1]) == (164_210, "composition.answer=all")


def test_group_log_keeps_its_columns(stored):
    import pandas as pd

    log = pd.read_parquet(stored / "groups")
    assert list(zip(log.outcome, log.trained, strict=True)) == [
        ("mixed", True),
        ("solve_all", False),
        ("failed", False),
    ]
    assert list(log.parts[0][0]["answers"]) == [{"answer": "41", "count": 3}] and len(log.seed_ids[0]) == log.depth[0]


def test_a_run_folder_keeps_its_manifest_metrics_validation_and_seeds(stored):
    from verl_compose.report.seeds import seeds_of_run
    from verl_composition.sampling.checkpoints import read_note
    from verl_composition.sampling.run_folder import RunFolder

    folder = RunFolder.find(stored / "run")
    assert folder.manifest()["settings"] == {"composition.mode": "static"}
    assert [line["composition/tokens_total"] for line in folder.metrics().values()] == [0, 80]
    assert [result[:4] for result in folder.validation()[1]] == [("24fe42848876446c", "sums", 3, 8)]
    assert read_note(folder.root / "global_step_1")["cost"]["tokens"] == 80
    (seed,) = seeds_of_run(folder.root).rows
    assert (seed["problem"], seed["file"], seed["row"], seed["pass_rate"]) == (
        "What is 9 + 8?",
        "sums.parquet",
        5,
        0.375,
    )


def test_version_2_of_a_forecast_keeps_its_share_of_unreadable_answers():
    forecast = read_forecast(FORMATS / "v2" / "forecast")
    assert (forecast.depths[0].no_answer.value, forecast.advice.verdict) == (1, "unreadable")


def test_a_report_keeps_the_keys_of_its_figures(stored, cli):
    from scripted_runs import solved, write_run

    before = json.loads((stored / "report.json").read_text())
    runs = [
        write_run(stored / name, {0: solved(2, 10), 100: solved(count, 10)}) for name, count in (("a", 3), ("b", 9))
    ]
    cli("report", *runs, "-o", stored / "report.json")
    after = json.loads((stored / "report.json").read_text())
    assert before.keys() <= after.keys() and after["runs"][0]["name"] == "a"
    assert all(before[part][0].keys() <= after[part][0].keys() for part in ("verdicts", "runs"))
