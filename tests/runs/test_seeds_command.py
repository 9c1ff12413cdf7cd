"""`verl-compose seeds`: what it lists, exports and writes back."""

import csv
import json
import os
from dataclasses import replace

import pytest
from openpyxl import load_workbook

from saved_runs import save_checkpoint, save_run
from simulated import make_seed
from verl_compose.cli.app import make_app
from verl_compose.report.checkpoints import read_curriculum
from verl_compose.report.seeds import seeds_of_run
from verl_composition import Bank, CompositionError, Curriculum, Grader, Seed
from verl_composition.chains.rows import to_row
from verl_composition.sampling.filter import GroupRules, Rollout, filter_group
from verl_composition.sampling.group_log import GroupLog
from verl_composition.sampling.settings import StepSettings

SEEDS = [make_seed(number) for number in range(12)]
RIVALS = {SEEDS[3].id: "41", SEEDS[7].id: "42"}


def command(run, output=(), bank=(), drop_suspects=False, model=None):
    flags = [*(f"--output={path}" for path in output), *(f"--bank={path}" for path in bank)]
    flags += ["--drop-suspects"] * drop_suspects + [f"--model={model}"] * bool(model)
    make_app(["seeds"])(["seeds", str(run), *flags], standalone_mode=False)


@pytest.fixture
def run(tmp_path):
    save_run(tmp_path / "run", SEEDS, RIVALS)
    return tmp_path / "run"


def rates(bank):
    return {seed.id: pytest.approx(seed.pass_rates[-1].rate, abs=0.02) for seed in Bank.read(bank) if seed.pass_rates}


def test_suspects_come_first_and_the_export_is_the_curriculums_table(cli, tmp_path):
    curriculum = save_run(tmp_path, SEEDS, RIVALS)
    printed = cli("seeds", tmp_path, "-n", 3, "-o", tmp_path / "seeds.jsonl").stdout
    assert "step 6: 12 seeds seen, 2 suspect" in printed
    assert printed.index("label 5003, but 88% of rollouts gave 41 (6 groups)") < printed.index("75%")
    assert printed.count("apply the rule") == 3
    assert list(map(json.loads, (tmp_path / "seeds.jsonl").read_text().splitlines())) == [
        row | {"file": None, "row": None} for row in curriculum.seeds()
    ]


def test_every_way_to_name_a_run_finds_the_checkpoint_that_verl_would_resume(run):
    checkpoints = run / "checkpoints"
    file = checkpoints / "global_step_6" / "data.pt"
    state = read_curriculum(file).state
    (run / "state.json").write_text(json.dumps(state))
    assert all(read_curriculum(one).state == state for one in (run, checkpoints, file.parent, run / "state.json"))
    save_checkpoint(checkpoints, 10, {}).write_bytes(file.read_bytes()[:100])
    with pytest.raises(CompositionError, match=r"global_step_10.*not a whole data\.pt"):
        read_curriculum(run)
    (checkpoints / "latest_checkpointed_iteration.txt").write_text("6")
    assert read_curriculum(run).file == file


def test_a_checkpoint_runs_no_code(run):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(run / "ran"),)

    ours = {"version": 1, "kind": "bank", "prompts": read_curriculum(run).state}
    save_checkpoint(run / "checkpoints", 7, {"sampler": Planted(), "dataset_state": {"verl_composition": ours}})
    assert read_curriculum(run).file.parent.name == "global_step_7"
    assert not (run / "ran").exists()


@pytest.mark.parametrize(
    "saved, message",
    [
        (None, "trainer.save_freq"),
        ({"dataset_state": None}, "has no record of seeds"),
        ({"verl_composition": {"version": 1, "kind": "files", "prompts": {}}}, "has no record of seeds"),
        ({"verl_composition": {"version": 99}}, "version 99.*Upgrade"),
        ({"verl_composition": {"version": 1, "kind": "bank", "prompts": {"version": 1, "schedule": 3}}}, "damaged"),
    ],
)
def test_a_run_that_has_nothing_to_list_says_why(tmp_path, saved, message):
    if saved:
        save_checkpoint(tmp_path, 1, saved)
    with pytest.raises(CompositionError, match=message):
        command(tmp_path)


def test_exported_text_is_no_formula_and_steers_no_terminal(tmp_path, capsys):
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "a;=A1\x1b[2J"]
    seeds = [Seed.create(text, "-5") for text in texts]
    save_run(tmp_path, seeds, {seeds[-1].id: "=A2"})
    command(tmp_path, [tmp_path / "seeds.csv", tmp_path / "seeds.xlsx"])
    assert "\x1b" not in capsys.readouterr().out
    with (tmp_path / "seeds.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["problem"] for row in rows} == {*(f"'{text}" for text in texts[:-1]), texts[-1]}
    assert (rows[0]["suggested_answer"], rows[0]["answer"]) == ("'=A2", "-5")
    cells = [cell for row in load_workbook(tmp_path / "seeds.xlsx").active for cell in row]
    assert {"=A2", *texts[:-1]} <= {cell.value for cell in cells if cell.data_type == "s"}
    assert not any(cell.data_type == "f" for cell in cells)


@pytest.mark.parametrize("files", [1, 2])
def test_a_new_bank_has_the_pass_rates_with_or_without_the_suspects(tmp_path, files):
    save_run(tmp_path, SEEDS, RIVALS, files=files)
    command(tmp_path, [tmp_path / "all.parquet"])
    command(tmp_path, [tmp_path / "clean.parquet"], drop_suspects=True, model="mine")
    assert rates(tmp_path / "all.parquet") == {seed.id: 0 if seed.id in RIVALS else 0.75 for seed in SEEDS}
    clean = Bank.read(tmp_path / "clean.parquet")
    assert {replace(seed, pass_rates=()) for seed in clean} == {seed for seed in SEEDS if seed.id not in RIVALS}
    assert {seed.pass_rates[-1].model for seed in clean} == {"mine"}
    assert rates(tmp_path / "bank.parquet") == {}


def test_the_next_run_starts_warm(tmp_path):
    seeds = [make_seed(number) for number in range(60)]
    save_run(tmp_path, seeds, {seed.id: f"x{number}" for number, seed in enumerate(seeds[:30])})
    command(tmp_path, [tmp_path / "warm.parquet"])

    def hopeless_draws(bank):
        curriculum = Curriculum(Bank.read(tmp_path / bank), {"mode": "adaptive", "max_depth": 1})
        return sum(int(curriculum.draw().answer) < 5030 for _ in range(30))

    assert hopeless_draws("warm.parquet") < hopeless_draws("bank.parquet") / 2


def test_a_bank_that_exists_keeps_its_own_seeds_and_labels(run):
    mended, other = make_seed(3, answer=41), make_seed(99)
    Bank([mended, other, SEEDS[0], SEEDS[7]]).write(run / "next.parquet")
    with pytest.raises(CompositionError, match="would lose 1 suspect"):
        command(run, [run / "next.parquet"], drop_suspects=True)
    command(run, [run / "next.parquet"])
    assert rates(run / "next.parquet") == {SEEDS[0].id: 0.75, SEEDS[7].id: 0}
    assert {seed.answer for seed in Bank.read(run / "next.parquet")} == {"41", "5099", "5000", "5007"}


def test_suspects_are_named_after_the_bank_has_moved(run, capsys):
    moved = (run / "bank.parquet").rename(run / "moved.parquet")
    with pytest.raises(CompositionError, match=r"is gone\. Give it with --bank"):
        command(run, [run / "new.parquet"])
    assert "Take 1003" in capsys.readouterr().out
    command(run, [run / "new.parquet"], [moved])
    assert len(rates(run / "new.parquet")) == 12


def test_bad_outputs_and_banks_are_refused(run):
    Bank([make_seed(99)]).write(other := run / "other.parquet")
    (run / "rows.parquet").write_text("theirs")
    for arguments, message in [
        ({"output": [run / "seeds.txt"]}, "End its name in"),
        ({"output": [run / "rows.parquet"]}, "not a bank|parquet"),
        ({"drop_suspects": True}, "needs a bank to write"),
        ({"bank": [other]}, "none of the seeds"),
        ({"output": [other]}, "none of the run's seeds"),
    ]:
        with pytest.raises(CompositionError, match=message):
            command(run, **arguments)
    assert (run / "rows.parquet").read_text() == "theirs" and rates(other) == {}


@pytest.mark.parametrize("numbers, suspects", [("original", [SEEDS[3].id]), ("fresh", [])])
def test_a_group_log_does_not_blame_a_seed_for_its_variants_label(tmp_path, numbers, suspects):
    bank = Bank(make_seed(number, variants=1) for number in range(6))
    bank.write(tmp_path / "bank.parquet")
    curriculum, log = Curriculum(bank, {"mode": "static", "numbers": numbers}), GroupLog(tmp_path)

    def group(chain):
        row = to_row(chain, "sums", 0)
        result = Grader("boxed").grade(f"\\boxed{{{41 if chain.tail.id == SEEDS[3].id else chain.answer}}}", row).result
        rollout = Rollout(row["extra_info"], result, result["score"], 5, 5, 5, row=row | {"raw_prompt": row["prompt"]})
        return filter_group([rollout] * 8, False, StepSettings(), GroupRules(8, 100))

    for step in range(1, 6):
        log.write(step, {str(uid): group(curriculum.draw()) for uid in range(6)}, [])
    rows = seeds_of_run(tmp_path, [tmp_path / "bank.parquet"]).rows
    assert [row["id"] for row in rows if row["suspect"]] == suspects
    assert (rows[0]["id"], rows[0]["pass_rate"]) == (SEEDS[3].id, 0)
