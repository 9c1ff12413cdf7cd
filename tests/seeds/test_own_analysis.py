"""A user's own analysis is plugged in, checked and never overwritten, also where banks are joined."""

import sys
from dataclasses import replace

import pytest

from scripted_server import ScriptedServer
from seed_files import compose, word_problems, write_jsonl
from verl_compose import prepare
from verl_composition import Bank, CompositionError, Head, PassRate, PromptStyle, Seed, Site, Span
from verl_composition.analysis.rules import analyse

ROWS = word_problems(4)
MODULE = """
import re
from verl_composition import Head, Seed, Site, Span

def moles(problem, answer, domain):
    mass = re.search(r"\\d+", problem)
    head = Head(int(answer.split()[0]), "the number of moles in {answer}")
    return Seed.create(problem, answer, domain, heads=[head], sites=[Site(int(mass[0]), (Span(*mass.span()),))])
"""


def own(problem, answer, domain="math"):
    head, site = Head(int(answer) + 1, "one more than {answer}"), Site(int(problem[11:13]), (Span(11, 13),))
    return Seed.create(problem, answer, domain, heads=[head], sites=[site])


@pytest.mark.parametrize("mark", ["own", "rules", "mine:function"])
def test_own_analysis_outlives_everything(tmp_path, mark):
    mine = replace(own(**ROWS[0]), analyser=mark)
    Bank([mine]).write(path := tmp_path / "mine.parquet")
    with ScriptedServer(lambda call: "no JSON here") as server:
        model = {"base_url": server.url, "model": server.model, "store": tmp_path / "replies"}
        for flags in (
            {},
            {"domain": "physics"},
            {"analyser": lambda *row: analyse(*row)},
            {"analyser": "llm", **model},
        ):
            bank = prepare([prepare(ROWS), ROWS, path], **flags)
            assert len(bank) == 4 and bank[mine.id] == replace(mine, domain=flags.get("domain", "math"))
        assert server.calls and not any(mine.problem in call.prompt for call in server.calls)


def test_a_plugged_analyser_replaces_the_rules_in_a_bank():
    bank = prepare(prepare(ROWS), analyser=own)
    assert list(bank) == list(Bank(replace(own(**row), analyser=f"{__name__}:own") for row in ROWS))


def test_a_module_in_the_current_folder_gives_rows_that_pass_the_check(tmp_path, monkeypatch):
    (tmp_path / "wet_lab.py").write_text(MODULE)
    rows = [{"problem": f"How many moles are in {18 * n} g of water?", "answer": f"{n} mol"} for n in range(3, 13)]
    write_jsonl(tmp_path / "s.jsonl", rows)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", search := [folder for folder in sys.path if folder])
    compose("prepare", "s.jsonl", "-o", "bank.parquet", "--analyser", "wet_lab:moles")
    assert {seed.analyser for seed in Bank.read("bank.parquet")} == {"wet_lab:moles"} and str(tmp_path) not in search
    assert "Wrote 30 rows" in compose("build", "bank.parquet", "-o", "r.parquet", "--per-seed", 3, "--depth", 3).stdout
    assert "OK." in compose("check", "r.parquet", "--bank", "bank.parquet").stdout


@pytest.mark.parametrize(
    "analyser, message",
    [
        ("rulez", "must be rules, llm, hybrid or MODULE:FUNCTION"),
        ("no_such_module:f", "cannot be loaded.*no_such_module"),
        ("json:nothing", "cannot be loaded.*nothing"),
        ("llm", "--store or --output"),
        (lambda *row: 1 / 0, "row 0: the analyser .* ZeroDivisionError"),
        (lambda *row: None, "row 0: .*must return a Seed"),
        (lambda problem, *rest: own(problem + " Why?", *rest), "row 0: .*the row's problem"),
        (lambda *row: replace(own(*row), sites=(Site(5, (Span(11, 13),)),)), "row 0: .*does not match its text"),
    ],
)
def test_a_faulty_analyser_is_refused(analyser, message):
    with pytest.raises(CompositionError, match=message):
        prepare(ROWS, analyser=analyser)


def test_several_banks_are_read_as_the_command_reads_them(tmp_path, caplog):
    first, second, rated = tmp_path / "a.parquet", tmp_path / "b.parquet", (PassRate("m", 3, 8),)
    Bank(replace(seed, pass_rates=rated) for seed in prepare(ROWS[:3])).write(first)
    mine = own(**ROWS[1])
    prepare([{**ROWS[0], "answer": "5"}, mine, ROWS[3]], output=second)
    bank = Bank.read(first, second)
    assert "2 seeds are dropped" in caplog.text
    assert {seed.problem for seed in bank} == {row["problem"] for row in ROWS[1:]}
    assert bank[mine.id] == replace(mine, pass_rates=rated)
    assert list(bank) == list(Bank.read(second, first)) == list(prepare([first, second]))
    Bank(bank, PromptStyle(system="Be brief.")).write(second)
    with pytest.raises(CompositionError, match=r"different --system\. Give --system to `verl-compose prepare`"):
        Bank.read(first, second)
