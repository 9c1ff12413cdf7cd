"""`probe`, `eval` and `forecast` score a row as training does, and two of them at once lose nothing."""

import json
import re
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prompt_solver import synthetic_seeds
from scored_rows import BOX, HASHES, chain_row, own_format, plain_row
from scripted_server import ScriptedServer, completion
from verl_compose.cli.app import make_app
from verl_composition import Bank, CompositionError, PassRate, Seed
from verl_composition.analysis.pass_rates import record_pass_rates
from verl_composition.locks import locked
from verl_composition.reward.symbolic.pool import WorkerPool

EARLIER = "Problem 1: \\boxed{3/4}\nProblem 2: \\boxed{9}\n"
OWN = """
async def judge(data_source, solution_str, ground_truth, extra_info):
    return 1 if solution_str.endswith(f"#### {ground_truth}") and extra_info["level"] == 3 else -1
"""


def run(command, *arguments, server=None):
    flags = ("--base-url", server.url, "--model", server.model) if server else ()
    make_app([command])([command, *map(str, arguments), *flags], standalone_mode=False)


def in_turn(*replies):
    remaining = list(replies)
    return ScriptedServer(lambda call: remaining.pop())


def parquet(path, *rows):
    pq.write_table(pa.Table.from_pylist(list(rows)), path)
    return path


def bank_of(path, own=None):
    Bank([replace(Seed.create("Square 14.", "196"), format=own)]).write(path)
    return path


def rates(path):
    (seed,) = Bank.read(path)
    return {rate.model: (rate.correct, rate.total) for rate in seed.pass_rates}


def summary(folder):
    return json.loads((folder / "result.json").read_text())["summary"]["benchmarks"]


@pytest.mark.slow
def test_a_kept_format_is_sent_as_it_is_and_scored_by_verl(tmp_path):
    bank = bank_of(tmp_path / "bank.parquet", own_format("openai/gsm8k", HASHES))
    raw = parquet(tmp_path / "raw.parquet", plain_row("openai/gsm8k", HASHES))
    with in_turn(*["#### 196", "#### 196", "\\boxed{196}", "#### 5"] * 2) as server:
        run("probe", bank, "-n", 4, server=server)
        run("eval", raw, bank, "-o", tmp_path / "out", server=server)
    assert {call.prompt for call in server.calls} == {f"Square 14.{HASHES}"}
    assert rates(bank) == {"scripted": (2, 4)}
    for found in summary(tmp_path / "out").values():
        assert [found[key]["value"] for key in ("avg", "majority", "no_answer")] == [0.5, 1, 0.25]


def test_a_row_that_cannot_be_scored_here_is_refused_before_any_request(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "verl", None)
    with ScriptedServer(lambda call: "\\boxed{196}") as server:
        for source, message in (("openai/gsm8k", "not installed.*--reward"), ("taco", "by running the response")):
            bank = bank_of(tmp_path / "bank.parquet", own_format(source, HASHES))
            with pytest.raises(CompositionError, match=message):
                run("probe", bank, server=server)
        with pytest.raises(CompositionError, match="cannot be loaded"):
            run("probe", bank, "--reward", "box", server=server)
        assert not server.calls
        run("probe", bank, "-n", 1, "--reward", "boxed", server=server)
    assert rates(bank) == {"scripted": (1, 1)}


def test_a_users_function_grades_the_tail_and_is_never_loaded_from_a_plan(tmp_path):
    (tmp_path / "mine.py").write_text(OWN)
    file = parquet(tmp_path / "chains.parquet", chain_row("all", own_format("mine", HASHES)))
    reward, out = ("--reward", f"{tmp_path}/mine.py:judge"), tmp_path / "out"
    with in_turn(EARLIER + "#### 196", "#### 196", "#### 196", EARLIER + "#### 5") as server:
        run("eval", file, "-o", out, *reward, server=server)
    with pytest.raises(CompositionError, match="Give that again"):
        run("eval", "--regrade", "-o", out)
    run("eval", "--regrade", "-o", out, *reward)
    found = summary(out)["chains"]["by_depth"]["3"]
    assert [found[key]["value"] for key in ("avg", "last_answer", "all_answers")] == [0.25, 0.75, 0.25]


def test_a_shaped_reward_is_read_on_its_own_scale(tmp_path):
    shaped = "return ('####' in solution_str) + 2 * solution_str.endswith('#### ' + ground_truth)"
    (tmp_path / "mine.py").write_text(f"def compute_score(solution_str, ground_truth, **row):\n    {shaped}")
    bank, out = bank_of(tmp_path / "bank.parquet", own_format("mine", HASHES)), tmp_path / "out"
    reward = ("--reward", tmp_path / "mine.py")
    with in_turn(*["#### 196", "#### 5", "#### 7", "196"] * 2) as server:
        run("probe", bank, "-n", 4, *reward, server=server)
        run("eval", bank, "-o", out, *reward, server=server)
    assert rates(bank) == {"scripted": (1, 4)} and summary(out)["bank"]["avg"]["value"] == 0.25
    run("eval", "--regrade", "-o", out, *reward)
    assert summary(out)["bank"]["avg"]["value"] == 0.25


def test_eval_sets_keeps_what_a_kept_format_is_scored_by(tmp_path):
    row = chain_row("all", own_format("openai/gsm8k", HASHES))
    run("eval-sets", parquet(tmp_path / "chains.parquet", row), "-o", tmp_path / "sets")
    assert pq.read_table(tmp_path / "sets/chains.parquet").to_pylist() == [row]


@pytest.mark.parametrize(
    ("replies", "right"),
    [
        ([completion("\\boxed{196}", "length"), "\\boxed{196}"], 1),
        (["Hm.</think>\\boxed{196}", "</think>\\boxed{196}", "Perhaps \\boxed{196}"], 2),
        (["Hm.[/THINK]\\boxed{196}", "Perhaps \\boxed{196}"], 1),
        (["[THINK]Hm.[/THINK]\\boxed{196}", "[THINK]\\boxed{196}", "\\boxed{196}"], 2),
        (["Stray </think> \\boxed{196}", "\\boxed{196}", "\\boxed{196}"], 3),
    ],
)
def test_unfinished_thinking_and_cut_off_replies_score_nothing(tmp_path, replies, right):
    bank = bank_of(tmp_path / "bank.parquet")
    with in_turn(*replies * 2) as server:
        run("probe", bank, "-n", len(replies), server=server)
        run("eval", bank, "-n", len(replies), "-o", tmp_path / "out", server=server)
    run("eval", "--regrade", "-o", tmp_path / "out")
    assert rates(bank) == {"scripted": (right, len(replies))}
    assert summary(tmp_path / "out")["bank"]["avg"]["value"] == pytest.approx(right / len(replies))


def test_a_grader_timeout_counts_as_wrong_in_all_three_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(WorkerPool, "ask", lambda *_: None)  # every symbolic comparison overruns
    seeds, bank, asked = synthetic_seeds(8), tmp_path / "bank.parquet", Counter()
    Bank(seeds).write(bank)

    def every_other_reply_is_right(call):
        asked[call.prompt] += 1
        answer = next((seed.answer for seed in seeds if call.prompt.startswith(seed.problem)), "-1")
        return rf"\boxed{{{answer}}}" if asked[call.prompt] % 2 else r"\boxed{\sin(1)}"

    with ScriptedServer(every_other_reply_is_right) as server:
        run("probe", bank, "-n", 2, server=server)
        run("eval", bank, "-n", 2, "-o", tmp_path / "out", server=server)
        run("forecast", bank, "-n", 2, "--groups", 4, "--depths", 2, "-o", tmp_path / "out", server=server)
    printed = capsys.readouterr().out
    assert re.search(r"grading timed out +8 ", printed) and "8 answers took too long" in printed
    assert [seed.pass_rates for seed in Bank.read(bank)] == [(PassRate("scripted", 1, 2),)] * 8
    assert summary(tmp_path / "out")["bank"]["avg"]["value"] == 0.5
    assert json.loads((tmp_path / "out/forecast.json").read_text())["depths"][0]["pass_rate"]["value"] == 0.5


def test_a_users_function_that_raises_is_named_before_any_request(tmp_path):
    (tmp_path / "mine.py").write_text("async def compute_score(**row):\n    return row['missing']")
    with in_turn() as server, pytest.raises(CompositionError, match=r"mine\.py raised KeyError"):
        run("probe", bank_of(tmp_path / "bank.parquet"), "--reward", tmp_path / "mine.py", server=server)
    assert not server.calls


def test_golds_that_rules_cannot_grade_are_counted_and_named(tmp_path, capsys, caplog):
    rows = [{"problem": f"Divide {n} by 3.", "answer": answer} for n, answer in ((2, "0.67"), (3, "1"))]
    run("eval", parquet(tmp_path / "thirds.parquet", *rows), "-o", tmp_path / "out", "--model", "m", "--dry-run")
    said = " ".join(capsys.readouterr().err.split())
    assert said.count("1 of 2 golds safely (short_rounding") == 1 and "row 0." in said
    assert "golds safely" not in caplog.text  # The root logger's handlers, such as verl's, would say it again.


@pytest.mark.parametrize("output", ["bank.parquet", "copy.parquet"])
def test_probes_that_end_together_keep_every_rate(tmp_path, output):
    bank = bank_of(tmp_path / "bank.parquet")
    (seed,) = Bank.read(bank)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda m: record_pass_rates(bank, {seed.id: PassRate(m, 1, 2)}, tmp_path / output), "abcdef"))
    assert sorted(rates(tmp_path / output)) == list("abcdef")
    assert {path.name for path in tmp_path.iterdir()} == {bank.name, output}


def test_the_lock_of_a_killed_process_is_no_obstacle(tmp_path):
    code = "import os, pathlib, sys\nfrom verl_composition.locks import locked\n"
    code += "with locked(pathlib.Path(sys.argv[1])): os._exit(0)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "file"], check=True)
    assert list(tmp_path.iterdir())
    with locked(tmp_path / "file"):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flags", [(), ("--temperature", 0)])
def test_an_eval_that_is_overtaken_keeps_the_others_result(tmp_path, flags):
    slow, quick = (parquet(tmp_path / f"{name}.parquet", plain_row("mine", BOX + name)) for name in ("slow", "quick"))
    asked, overtaken, out = threading.Event(), threading.Event(), tmp_path / "out"

    def script(call):
        if call.prompt.endswith("slow"):
            asked.set()
            overtaken.wait(60)
        return "\\boxed{196}"

    with ScriptedServer(script) as server, ThreadPoolExecutor(1) as pool:
        first = pool.submit(run, "eval", slow, "-o", out, *flags, server=server)
        assert asked.wait(60)
        run("eval", quick, "-o", out, server=server)
        overtaken.set()
        error = first.exception()
    assert "other settings" in str(error) if flags else error is None
    assert {name: one["avg"]["value"] for name, one in summary(out).items()} == {"quick": 1} | (
        {} if flags else {"slow": 1}
    )


def test_a_cut_plan_says_how_to_recover_and_that_works(tmp_path):
    arguments = ("eval", bank_of(tmp_path / "bank.parquet"), "-o", tmp_path / "out")
    with ScriptedServer(lambda call: "\\boxed{196}") as server:
        run(*arguments, server=server)
        plan = tmp_path / "out/plan.json"
        plan.write_bytes(plan.read_bytes()[:90])
        with pytest.raises(CompositionError, match=r"plan\.json .*cut short.*Remove it and run.* --reuse"):
            run(*arguments, server=server)
        plan.unlink()
        run(*arguments, "--reuse", server=server)
    assert len(server.calls) == 4 and summary(tmp_path / "out")["bank"]["avg"]["value"] == 1
