"""`eval` and `eval-sets`, as commands, against a scripted server on loopback."""

import json
import random
import re
import subprocess
import sys
import threading
from collections import Counter
from itertools import count

import pyarrow.parquet as pq
import pytest

from scripted_server import HANG, ScriptedServer, completion, error
from verl_compose.cli.app import make_app
from verl_compose.evaluate.catalogue import PAPER_SUITE
from verl_compose.evaluate.loading import load_benchmarks, resolve
from verl_compose.evaluate.options import BenchmarkOptions
from verl_composition import compute_score
from verl_composition.chains.composer import Composer
from verl_composition.chains.rows import ROW_SCHEMA, to_row, write_rows
from verl_composition.chains.types import ANSWER, Head, Seed, Site, Span
from verl_composition.errors import CompositionError


def run(command, *arguments):
    """The command in this process, which spares each test the imports."""
    make_app([command])([command, *map(str, arguments)], standalone_mode=False)


def endpoint(server):
    return "--base-url", server.url, "--model", server.model


def doubles(path, numbers=range(3)):
    path.write_text(json.dumps([{"problem": f"Double {n}.", "answer": 2 * n} for n in numbers]))
    return path


def number(call):
    return int(re.search(r"\d+", call.prompt)[0])


def solver(call):
    return f"It is \\boxed{{{2 * number(call)}}}"


def result(folder):
    return json.loads((folder / "result.json").read_text())


def values(folder, name):
    found = result(folder)["summary"]["benchmarks"][name]
    return {key: one.get("value") if isinstance(one, dict) else one for key, one in found.items()}


@pytest.fixture
def quiz(tmp_path):
    wrong = {f"Incorrect Answer {n}": f"moon {n}" for n in (1, 2, 3)}
    rows = [{"Question": f"Secret imp {n}?", "Correct Answer": "star", **wrong} for n in range(8)]
    (tmp_path / "quiz.json").write_text(json.dumps(rows))
    return tmp_path / "quiz.json"


def test_every_figure_is_what_the_replies_imply(tmp_path, cli):
    def box(answer):
        return completion(f"\\boxed{{{answer}}}", tokens=10)

    cut = completion(None, "length", tokens=130, reasoning="Perhaps \\boxed{6}")
    replies = {
        1: [box(2), box("2.0"), box(3), box(4)],
        2: [box(4), box(5), box(5), completion("No box.", tokens=10)],
        3: [cut, box(1), box(1), box(1)],
    }
    with ScriptedServer(lambda call: replies[number(call)].pop()) as server:
        shown = cli("eval", doubles(tmp_path / "own.json", [1, 2, 3]), "-o", tmp_path / "out", *endpoint(server))
    found = values(tmp_path / "out", "own")
    expected = {"avg": 3 / 12, "pass": 2 / 3, "majority": 1 / 3, "tokens": 20, "cut_off": 1 / 12, "no_answer": 2 / 12}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert re.search(r"own +3 +4 +25\.0 \[0\.0, 50\.0\] +66\.7 .* 33\.3 .* 20 +8\.3 +16\.7", shown.stdout)
    stored = result(tmp_path / "out")
    assert stored["version"] == 1
    assert stored["settings"].items() >= {"model": "scripted", "temperature": 0.6, "max_tokens": 4096}.items()
    assert len(stored["benchmarks"]["own"]["origin"]["digest"]) == 12
    assert len({call.body["seed"] for call in server.calls}) == 12


def test_the_paper_suite_sends_the_papers_settings_and_counts(tmp_path, capsys):
    files = [doubles(tmp_path / f"{name}.json", [index]) for index, name in enumerate(PAPER_SUITE)]
    with ScriptedServer(lambda call: solver(call) if number(call) in (0, 4, 5) else "\\boxed{-1}") as server:
        run("eval", *files, "--suite", "paper", "-o", tmp_path / "out", *endpoint(server))
    assert Counter(map(number, server.calls)) == dict(enumerate([32, 32, 8, 4, 8, 1]))
    sent = {tuple(call.body[key] for key in ("temperature", "top_p", "top_k", "max_tokens")) for call in server.calls}
    assert sent == {(0.6, 0.95, 20, 32768)}
    averages = result(tmp_path / "out")["summary"]["averages"]
    assert {title: one["value"] for title, one in averages.items()} == {
        "Math average": 0.25,
        "General average": 1,
        "Overall": 0.5,
    }
    assert re.search(r"Overall +50\.0", capsys.readouterr().out)


@pytest.mark.parametrize("fault", [error(500), error(400, "This model's maximum context length is 9 tokens")])
def test_a_failed_request_is_no_wrong_answer_and_is_asked_again(tmp_path, fault):
    arguments = ["eval", doubles(tmp_path / "own.json"), "-o", tmp_path / "out", "--retries", 0]
    with ScriptedServer(lambda call: fault if number(call) == 1 else solver(call)) as server:
        with pytest.raises(CompositionError, match="Some samples of own have no reply"):
            run(*arguments, *endpoint(server))
        assert values(tmp_path / "out", "own").items() >= {"avg": 1, "pass": 1, "majority": 1, "missing": 4}.items()
    with ScriptedServer(solver) as server:
        run(*arguments, *endpoint(server))
    assert list(map(number, server.calls)) == [1] * 4
    assert values(tmp_path / "out", "own")["missing"] == 0


def test_no_reply_at_all_gives_no_result(tmp_path):
    with ScriptedServer(lambda call: error(500)) as server, pytest.raises(CompositionError):
        run("eval", doubles(tmp_path / "own.json"), "-o", tmp_path / "out", "--retries", 0, *endpoint(server))
    assert not (tmp_path / "out/result.json").exists()


def test_a_killed_run_resumes_to_the_result_of_an_unbroken_one(tmp_path):
    def by_seed(call):
        return solver(call) if call.body["seed"] % 2 else "\\boxed{-1}"

    stuck = threading.Event()

    def until_stuck(call):
        if call.number < 17:
            return by_seed(call)
        stuck.set()
        return HANG

    arguments = ["eval", doubles(tmp_path / "own.json", range(10)), "--concurrency", "1", "-o"]
    with ScriptedServer(until_stuck) as first:
        command = [sys.executable, "-m", "verl_compose", *arguments, tmp_path / "killed", *endpoint(first)]
        with subprocess.Popen(command) as process:
            stuck.wait(120)
            process.kill()
    (log,) = (tmp_path / "killed/replies").iterdir()
    kept = log.read_bytes().count(b"\n")
    assert kept >= 16
    with log.open("ab") as file:
        file.write(b'{"version":1,"key":"torn')
    with ScriptedServer(by_seed) as second:
        run(*arguments, tmp_path / "killed", *endpoint(second))
        assert len(second.calls) == 40 - kept
        run(*arguments, tmp_path / "unbroken", *endpoint(second))
    assert result(tmp_path / "killed") == result(tmp_path / "unbroken")
    assert 0 < values(tmp_path / "killed", "own")["avg"] < 1


def test_grading_is_redone_without_a_server_or_the_benchmarks_file(tmp_path):
    file, out = doubles(tmp_path / "own.json"), tmp_path / "out"
    with ScriptedServer(solver) as server:
        arguments = ["eval", file, "-o", out, "--extra-body", '{"b": 1, "a": {"d": 1, "c": 2}}', *endpoint(server)]
        run(*arguments)
    before = result(out)
    file.unlink()
    (out / "result.json").unlink()
    run("eval", "--regrade", "-o", out)
    assert result(out) == before

    file.write_text(json.dumps([{"problem": f"Double {n}.", "answer": 2} for n in range(3)]))
    run(*arguments, "--reuse")
    assert values(out, "own")["avg"] == pytest.approx(1 / 3)


def test_a_folder_gains_benchmarks_and_samples_but_not_other_settings(tmp_path):
    one, two, out = doubles(tmp_path / "one.json", [1]), doubles(tmp_path / "two.json", [2]), tmp_path / "out"
    with ScriptedServer(solver) as server:
        for file, samples in ((one, 2), (two, 2), (one, 3)):
            run("eval", file, "-n", samples, "-o", out, "--reuse", *endpoint(server))
        with pytest.raises(CompositionError, match=r"other settings \(temperature 0.6, not 1.0\)"):
            run("eval", one, "--temperature", 1, "-o", out, *endpoint(server))
    assert len(server.calls) == 5
    assert {name: scored["samples"] for name, scored in result(out)["benchmarks"].items()} == {"one": 3, "two": 2}


def test_a_composed_file_gives_accuracy_by_depth_and_link_accuracy(tmp_path, capsys):
    earlier = Seed.create("Triple 3.", "9", heads=[Head(9, ANSWER, "integer")])
    tail = Seed.create("Square 14.", "196", sites=[Site(14, (Span(7, 9, False),))])
    chains = [Composer().plain(earlier), Composer().compose([earlier, tail], random.Random(0))]
    write_rows(tmp_path / "chains.parquet", (to_row(chain, "any", index) for index, chain in enumerate(chains)))
    turn = count()

    def script(call):
        if "Problem 2" not in call.prompt:
            return "\\boxed{9}"
        found = [(9, 14, 196), (9, 14, 1), (9, 14, 1), (8, 13, 169)][next(turn)]
        return completion(f"\\boxed{{{found[2]}}}", reasoning="So X = {}. Then Y = {}.".format(*found))

    with ScriptedServer(script) as server:
        run("eval", tmp_path / "chains.parquet", "-o", tmp_path / "out", *endpoint(server))
    assert {call.prompt for call in server.calls} == {chain.messages[0]["content"] for chain in chains}
    by_depth = result(tmp_path / "out")["summary"]["benchmarks"]["chains"]["by_depth"]
    assert {depth: {key: one["value"] for key, one in found.items()} for depth, found in by_depth.items()} == {
        "1": {"avg": 1, "last_answer": 1, "all_answers": 1},
        "2": {"avg": 0.25, "last_answer": 0.25, "link_acc": 0.75},
    }
    assert re.search(r"chains +2 +1 +25\.0 .* 75\.0", capsys.readouterr().out)


def test_choice_questions_reach_no_result_or_report_even_when_the_model_quotes_them(tmp_path, quiz, capsys):
    def script(call):
        return call.prompt + "\n\\boxed{\\text{(" + re.search(r"(\w)\. star", call.prompt)[1] + ")}}"

    with ScriptedServer(script) as server:
        run("eval", quiz, "--option-seed", 5, "-o", tmp_path / "out", *endpoint(server))
    run("report", tmp_path / "out", "-o", tmp_path / "report.html")
    assert values(tmp_path / "out", "quiz")["avg"] == 1
    page = (tmp_path / "report.html").read_text()
    assert "shuffled with seed 5" in page
    assert "Secret" not in page + (tmp_path / "out/result.json").read_text() + "".join(capsys.readouterr())


def test_a_dry_run_counts_calls_and_writes_nothing(tmp_path, capsys):
    run(
        "eval", doubles(tmp_path / "aime24.json"), "--suite", "paper", "--model", "m", "--dry-run", "-o", tmp_path / "o"
    )
    assert "up to 96 calls" in capsys.readouterr().out
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--model", "m"], "Nothing to evaluate"),
        (["own.json", "--model", "m"], "--base-url is missing"),
        (["own.json", "--model", "m", "--dry-run", "--top-p", 2], "--top-p must be"),
        (["own.json", "--model", "m", "--dry-run", "--system", "\udcff"], "not UTF-8"),
        (["own.json", "-o", "own.json"], "is a file"),
        (["--regrade"], "has no plan.json"),
        (["--regrade", "-n", 2], "give only -o"),
        (["--regrade", "own.json"], "give only -o"),
    ],
)
def test_bad_flags_are_refused(tmp_path, monkeypatch, arguments, message):
    doubles(tmp_path / "own.json")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CompositionError, match=message):
        run("eval", "-o", "out", *arguments)
    assert not (tmp_path / "out").exists()


def test_gpqa_out_of_reach_explains_its_gate_and_nothing_is_written(tmp_path, cli):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    failed = cli(
        "eval-sets", doubles(tmp_path / "own.json"), "gpqa_diamond", "-o", tmp_path / "out", code=1, env=offline
    )
    assert re.search("gated: accept its terms.*HF_TOKEN.*gpqa_diamond=FILE", failed.stderr)
    assert not (tmp_path / "out").exists()


def test_validation_files_join_score_and_load_back_as_the_same_benchmarks(tmp_path, quiz):
    import datasets

    arguments = [f"aime24={doubles(tmp_path / 'own.json')}", f"gpqa_diamond={quiz}"]
    run("eval-sets", *arguments, "--option-seed", 3, "--system", "Be brief.", "-o", tmp_path / "sets")
    files = sorted(map(str, (tmp_path / "sets").iterdir()))
    assert all(pq.read_schema(file).equals(ROW_SCHEMA) for file in files)
    write_rows(tmp_path / "train.parquet", [to_row(Composer().plain(Seed.create("One?", "1")), "train", 0)])
    tables = [pq.read_table(file) for file in (*files, tmp_path / "train.parquet")]
    rows = datasets.concatenate_datasets([datasets.Dataset(table) for table in tables])
    assert Counter(rows["data_source"]) == {"aime24": 3, "gpqa_diamond": 8, "train": 1}
    assert rows[0]["prompt"][0] == {"role": "system", "content": "Be brief."}
    for row in rows:
        gold = row["reward_model"]["ground_truth"]
        scored = [compute_score(row["data_source"], f"\\boxed{{{a}}}", gold, row["extra_info"]) for a in (gold, "H")]
        assert [one["acc"] for one in scored] == [1, 0]

    original = load_benchmarks(resolve(arguments), BenchmarkOptions(system="Be brief.", option_seed=3))
    reloaded = load_benchmarks(resolve(files), BenchmarkOptions())
    for name, benchmark in original.items():
        assert reloaded[name].problems == benchmark.problems
        assert reloaded[name].origin.digest == benchmark.origin.digest
    assert reloaded["gpqa_diamond"].origin.option_seed == 3


def test_eval_sets_takes_a_data_source_for_stock_verl_and_spares_its_inputs(tmp_path):
    run("eval-sets", doubles(tmp_path / "own.json"), "--data-source", "lighteval/MATH", "-o", tmp_path)
    assert pq.read_table(tmp_path / "own.parquet")["data_source"].to_pylist() == ["lighteval/MATH"] * 3
    with pytest.raises(CompositionError, match="also an input"):
        run("eval-sets", tmp_path / "own.parquet", "--limit", 1, "-o", tmp_path)


@pytest.mark.slow
def test_a_real_model_is_evaluated_through_a_real_server(tmp_path, cli):
    from llama_server import MODEL, llama_server

    file, out = doubles(tmp_path / "own.json", [2, 3]), tmp_path / "out"
    with llama_server() as url:
        arguments = ["eval", file, "--suite", "paper", "-n", 2, "--max-tokens", 24, "-o", out]
        first = cli(*arguments, "--base-url", url, "--model", MODEL)
    lines = [json.loads(line) for log in (out / "replies").iterdir() for line in log.read_text().splitlines()]
    replies = [line for line in lines if "finished" not in line]
    assert len(replies) == 4
    assert all(reply["text"] and 0 < reply["tokens"] <= 24 for reply in replies)
    found = values(out, "own")
    assert found["missing"] == 0
    assert found["tokens"] == pytest.approx(sum(reply["tokens"] for reply in replies) / 4)
    assert found["cut_off"] == sum(reply["finish_reason"] == "length" for reply in replies) / 4
    assert cli("eval", "--regrade", "-o", out).stdout == first.stdout
    cli("report", out, "-o", tmp_path / "report.html")
    assert MODEL in (tmp_path / "report.html").read_text()
