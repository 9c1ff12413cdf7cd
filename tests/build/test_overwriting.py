"""No command replaces a file that is not its own earlier output, and `prepare` keeps what was measured."""

import json
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest

from verl_compose import compose, prepare
from verl_composition import Bank, CompositionError, Curriculum, PassRate
from verl_composition.chains.types import SiteTrial

SEEDS = [{"problem": f"A crate holds {n} jars. How many are in 17 crates?", "answer": 17 * n} for n in range(23, 35)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seeds.jsonl").write_text("".join(json.dumps(row) + "\n" for row in SEEDS))
    curriculum = Curriculum(prepare("seeds.jsonl", output="bank.parquet"))
    curriculum.observe(curriculum.draw().key, 3, 8)
    curriculum.end_step()
    (tmp_path / "state.json").write_text(json.dumps(curriculum.state_dict()))
    (tmp_path / "run.jsonl").write_text(json.dumps({"step": 1, "data": {"composition/mixed": 0.5}}) + "\n")
    return tmp_path


@pytest.mark.parametrize(
    "command, file",
    [
        ("prepare seeds.jsonl -o mine.parquet", "mine.parquet"),
        ("prepare seeds.jsonl -o bank.parquet --rejects mine.csv", "mine.csv"),
        ("build bank.parquet -o mine.parquet", "mine.parquet"),
        ("eval-sets mine=seeds.jsonl -o .", "mine.parquet"),
        ("seeds state.json --bank bank.parquet -o seeds.jsonl", "seeds.jsonl"),
        ("seeds state.json --bank bank.parquet -o mine.csv", "mine.csv"),
        ("seeds state.json --bank bank.parquet -o mine.xlsx", "mine.xlsx"),
        ("report run.jsonl -o mine.html", "mine.html"),
    ],
)
def test_a_users_file_needs_force_and_an_earlier_output_does_not(cli, folder, command, file):
    table, path = pd.DataFrame(SEEDS), folder / file
    if not path.exists():
        getattr(table, {".xlsx": "to_excel"}.get(path.suffix, f"to_{path.suffix[1:]}"))(path)
    before = path.read_bytes()
    assert "--force" in cli(*command.split(), code=1).stderr
    assert path.read_bytes() == before
    cli(*command.split(), "--force")
    assert path.read_bytes() != before
    cli(*command.split())


@pytest.mark.parametrize(
    "command, file",
    [("probe bank.parquet -o mine.parquet", "mine.parquet"), ("forecast bank.parquet -o .", "forecast.json")],
)
def test_a_command_that_asks_a_model_refuses_before_it_asks(cli, folder, command, file):
    (folder / file).write_text("mine")
    assert "--force" in cli(*command.split(), "--model", "m", "--dry-run", code=1).stderr


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".tsv"])
def test_a_list_of_dropped_rows_is_replaced(folder, suffix):
    for problem in ('Why "so", {and} how?', "Why?"):
        prepare([*SEEDS, {"problem": problem, "answer": None}], rejects=f"dropped{suffix}")
    assert "Why?" in (folder / f"dropped{suffix}").read_text()


def test_another_commands_output_and_an_edited_one_are_kept(cli, folder):
    with pytest.raises(CompositionError, match="not a training file"):
        compose("seeds.jsonl", output="bank.parquet")
    pd.read_parquet("bank.parquet").assign(note="mine").to_parquet("bank.parquet")
    with pytest.raises(CompositionError, match="not a bank"):
        prepare("seeds.jsonl", output="bank.parquet")
    cli("seeds", "state.json", "-o", "table.csv", "-o", "table.xlsx")
    pd.read_csv("table.csv").assign(note="mine").to_csv("table.csv", index=False)
    book = openpyxl.load_workbook("table.xlsx")
    book.create_sheet("notes")
    book.save("table.xlsx")
    for name in ("table.csv", "table.xlsx"):
        assert "--force" in cli("seeds", "state.json", "-o", name, code=1).stderr


def test_mending_a_label_keeps_what_was_measured_of_the_other_seeds(folder):
    measured = {"pass_rates": (PassRate("policy", 3, 8),), "leaks": (SiteTrial("policy", 17, 8, 8),)}
    Bank([replace(seed, **measured) for seed in Bank.read("bank.parquet")]).write("bank.parquet")
    returned = prepare([SEEDS[0] | {"answer": 392}, *SEEDS[1:]], output="bank.parquet")
    for bank in (returned, Bank.read("bank.parquet")):
        found = {seed.answer: (seed.pass_rates, seed.leaks) for seed in bank}
        assert found.pop("392") == ((), ())
        assert set(found.values()) == {tuple(measured.values())} and len(found) == 11
