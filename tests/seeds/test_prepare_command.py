"""Merging, excluding, the list of rejects, and the bank that comes out."""

import csv
import json
from dataclasses import replace

import pytest

from scripted_server import ScriptedServer
from seed_files import compose, word_problems, write_jsonl
from verl_compose import prepare
from verl_composition import Bank, CompositionError, PassRate
from verl_composition.analysis.prepare import prepare_bank
from verl_composition.analysis.spelling import matching

EVAL = (
    "Let $x = \\dfrac{3}{4}$ and $y \\le 2\\pi$. Find the largest value of $\\left(x + y\\right) \\cdot 12$ up to 10."
)


def test_copies_merge_and_conflicts_drop_in_any_order(tmp_path):
    rows = [
        {"problem": "Halve  the number $\\frac{6}{4}$.", "answer": "0.75"},
        {"problem": "Halve the number $\\frac{6}{4}$.\n", "answer": "\\frac34"},
        {"problem": "Add 15 and 27.", "answer": "42"},
        {"problem": "add \\(15\\) and $27$", "answer": "42"},
        {"problem": "Add 15 and 28.", "answer": "43"},
        {"problem": "add $15$  and 28.", "answer": "44"},
        {"problem": "Find (2 + 3) * 4.", "answer": "20"},
        {"problem": "Find 2 + (3 * 4).", "answer": "14"},
    ]
    forward = prepare_bank([write_jsonl(tmp_path / "a.jsonl", rows)])
    backward = prepare_bank([write_jsonl(tmp_path / "b.jsonl", rows[::-1])])
    assert list(forward.bank()) == list(backward.bank())
    assert sorted(seed.answer for seed in forward.seeds) == ["0.75", "14", "20", "42"]
    assert [(r.place, r.reason.value) for r in forward.rejects] == [
        (f"line {n}", "conflicting_duplicate") for n in (5, 6)
    ]
    assert forward.merged == 2


@pytest.mark.parametrize(
    "seed, matches",
    [
        (EVAL.upper().replace(" ", "  "), True),
        ("Let \\(x=\\frac34\\) and \\[y\\leq2\\pi.\\] Find the largest value of $(x+y)\\times 12$ up to $10$", True),
        ("Let x = 3/4 and y ≤ 2π. Find the largest value of (x + y) × 12 up to 10.", True),
        (f"Problem 7. {EVAL} Give an integer.", True),
        (EVAL + "\n[asy]\n" + "draw((0,0)--(1,1));\n" * 30 + "[/asy]", True),
        (EVAL.removesuffix(" up to 10."), True),
        (EVAL.replace("12", "13"), False),
        (EVAL.replace("x + y", "x - y"), False),
        (EVAL.replace("up to 10", "up to 100"), False),
        ("Find the largest value of", False),
    ],
)
def test_exclusion_sees_through_light_rewording(seed, matches):
    assert matching([seed], [EVAL]) == ({seed} if matches else set())


def test_exclude_needs_no_answers_and_applies_to_a_bank(tmp_path):
    rows = word_problems(5)
    compose("prepare", write_jsonl(tmp_path / "s.jsonl", rows), "-o", tmp_path / "bank.parquet")
    held_out = write_jsonl(tmp_path / "eval.jsonl", [{"Question": rows[0]["problem"].lower()}])
    for source in ("s.jsonl", "bank.parquet"):
        bank = prepare([tmp_path / source], exclude=[held_out])
        assert {seed.problem for seed in bank} == {row["problem"] for row in rows[1:]}


def test_prepare_accounts_for_every_row(tmp_path, cli):
    rows = word_problems(4)
    seeds = write_jsonl(tmp_path / "s.jsonl", [*rows, rows[0], {"problem": "Why 3?", "answer": ""}])
    result = cli("prepare", seeds, "-o", tmp_path / "new" / "bank.parquet", "--rejects", tmp_path / "rejects.jsonl")
    for line in (
        "Read 6 rows",
        "4 seeds",
        "duplicates merged: 1",
        "no_answer: 1 (first: line 6)",
        "a head: 4 (100.0%)",
    ):
        assert line in result.stdout
    assert len(Bank.read(tmp_path / "new" / "bank.parquet")) == 4
    expected = {"source": str(seeds), "place": "line 6", "reason": "no_answer", "problem": "Why 3?", "answer": ""}
    assert json.loads((tmp_path / "rejects.jsonl").read_text()) == expected


def test_rejects_stay_text_in_a_spreadsheet(tmp_path):
    rows = [{"problem": "=SUM(1,2)", "answer": answer} for answer in ("1/2", "-x")]
    seeds = write_jsonl(tmp_path / "s.jsonl", rows + word_problems(1))
    compose("prepare", seeds, "-o", tmp_path / "bank.parquet", "--rejects", tmp_path / "rejects.csv")
    with (tmp_path / "rejects.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [(row["problem"], row["answer"]) for row in csv.DictReader(file)]
    assert cells == [("'=SUM(1,2)", "'1/2"), ("'=SUM(1,2)", "'-x")]
    read_back = prepare_bank([tmp_path / "rejects.csv"]).rejects
    assert [{"problem": reject.problem, "answer": reject.answer} for reject in read_back] == rows


@pytest.mark.parametrize("command", ["prepare", "build"])
def test_an_unwritable_output_is_refused_before_any_work(tmp_path, command):
    seeds = write_jsonl(tmp_path / "s.jsonl", word_problems(3))
    with pytest.raises(CompositionError, match=r"Cannot write .*s\.jsonl is a file, not a folder"):
        compose(command, seeds, "-o", seeds / "new" / "out.parquet", "--rejects", tmp_path / "rejects.csv")
    assert list(tmp_path.iterdir()) == [seeds]


def test_no_output_replaces_an_input(tmp_path):
    seeds, bank = write_jsonl(tmp_path / "s.jsonl", word_problems(3)), tmp_path / "bank.parquet"
    compose("prepare", seeds, "-o", bank)
    (tmp_path / "link.parquet").symlink_to(bank)
    before, other = (seeds.read_bytes(), bank.read_bytes()), tmp_path / "other.parquet"
    for arguments in (
        ("build", bank, "-o", bank),
        ("build", tmp_path / "link.parquet", "-o", bank),
        ("build", seeds, "--heads-from", bank, "-o", bank),
        ("prepare", seeds, "--exclude", bank, "-o", bank),
        ("prepare", tmp_path, "-o", bank),
        ("prepare", seeds, "-o", other, "--rejects", seeds),
    ):
        with pytest.raises(CompositionError, match="would be overwritten"):
            compose(*arguments)
    assert (seeds.read_bytes(), bank.read_bytes()) == before
    assert not other.exists()


def test_a_bank_keeps_its_analysis_and_rates_beside_its_own_seeds(tmp_path):
    seeds = write_jsonl(tmp_path / "s.jsonl", word_problems(3))
    paid = Bank(replace(seed, analyser="llm", pass_rates=(PassRate("m", 3, 8),)) for seed in prepare([seeds]))
    paid.write(tmp_path / "bank.parquet")
    assert list(prepare([seeds, tmp_path / "bank.parquet"])) == list(paid)


def test_a_new_domain_gives_a_bank_the_analysis_of_that_domain(tmp_path):
    seeds, physics = write_jsonl(tmp_path / "s.jsonl", word_problems(2)), "physics"
    compose("prepare", seeds, "-o", tmp_path / "bank.parquet")
    assert list(prepare([tmp_path / "bank.parquet"], domain=physics)) == list(prepare([seeds], domain=physics))


def test_where_applies_to_a_bank(tmp_path):
    rows = [{**row, "subject": subject} for row, subject in zip(word_problems(2), ("physics", "algebra"), strict=True)]
    compose("prepare", write_jsonl(tmp_path / "s.jsonl", rows), "-o", tmp_path / "bank.parquet")
    bank = prepare([tmp_path / "bank.parquet"], where=["ability=physics"])
    assert [seed.problem for seed in bank] == [rows[0]["problem"]]


def test_a_model_is_asked_only_when_chosen_and_never_in_a_dry_run(tmp_path):
    unserved = {"problem": "Which shape has 17 corners fewer than its twin?", "answer": "\\text{a kite}"}
    seeds, bank = write_jsonl(tmp_path / "s.jsonl", [*word_problems(3), unserved]), tmp_path / "bank.parquet"
    with ScriptedServer(lambda call: "no JSON here") as server:
        asking = ("prepare", seeds, "-o", bank, "--base-url", server.url, "--model", server.model)
        with pytest.raises(CompositionError, match="--analyser llm"):
            compose(*asking)
        assert "calls" in compose(*asking, "--analyser", "llm", "--dry-run").stdout
        assert (len(server.calls), list(tmp_path.iterdir())) == (0, [seeds])
        compose(*asking, "--analyser", "hybrid")
        assert not any("A shop has" in call.prompt for call in server.calls)
        assert sum(bool(seed.heads) for seed in Bank.read(bank)) == 3
        compose(*asking, "--analyser", "llm")
        assert any("A shop has" in call.prompt for call in server.calls)
    assert not any(seed.heads for seed in Bank.read(bank))
