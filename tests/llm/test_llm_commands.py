"""`prepare`, `probe`, `build` and `check --judge` as a user runs them, against a scripted server."""

import json
import re
import subprocess
import sys
import threading
import tracemalloc
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scripted_composer import composer
from scripted_server import HANG, ScriptedServer, completion, error
from verl_compose.cli.app import make_app
from verl_compose.llm.judge import judge_file
from verl_compose.llm.probe import Probe
from verl_compose.llm.request import SamplingParams
from verl_composition.analysis import rules
from verl_composition.analysis.bank import Bank
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.types import PassRate, Seed
from verl_composition.errors import CompositionError

KEY = "sk-test-0123456789abcdef"
PROBLEMS = {f"A van carries {n} crates of {n + 30} jars. How many jars is that?": n * (n + 30) for n in range(13, 19)}


def flags(server):
    return "--base-url", server.url, "--model", server.model, "--api-key-env", "OPENAI_API_KEY"


def crates(call):
    return int(re.search(r"carries (\d+)", call.prompt)[1])


def right(call):
    return f"\\boxed{{{crates(call) * (crates(call) + 30)}}}"


def rates(path):
    return {int(seed.problem.split()[3]): seed.pass_rates for seed in Bank.read(path)}


@pytest.fixture
def seeds(tmp_path):
    path = tmp_path / "seeds.json"
    path.write_text(json.dumps([{"problem": problem, "answer": answer} for problem, answer in PROBLEMS.items()]))
    return path


@pytest.fixture
def bank(tmp_path):
    path = tmp_path / "bank.parquet"
    seeds = [rules.analyse(problem, str(answer)) for problem, answer in PROBLEMS.items()]
    Bank(seeds, PromptStyle("Box it.", "Be brief.")).write(path)
    return path


def test_a_killed_prepare_resumes_and_its_bank_builds_sound_prompts(cli, seeds, tmp_path):
    bank, train, stuck = tmp_path / "bank.parquet", tmp_path / "train.parquet", threading.Semaphore(0)

    def stalling(call):
        if call.number < 10:
            return composer()(call)
        stuck.release()
        return HANG

    with ScriptedServer(stalling) as server:
        prepare = ["prepare", seeds, "-o", bank, "--analyser", "llm", "--concurrency", "1"]
        process = subprocess.Popen([sys.executable, "-m", "verl_compose", *prepare, *flags(server)])
        try:
            assert stuck.acquire(timeout=120)
        finally:
            process.kill()
            process.wait()
    assert not bank.exists()

    with ScriptedServer(
        composer(review=lambda call: {"flaw": "garbled"} if call.number % 4 == 0 else {}), key=KEY
    ) as server:
        result = cli(*prepare, *flags(server), env={"OPENAI_API_KEY": KEY, "OPENAI_LOG": "debug"})
        assert len(server.calls) == 4 * len(PROBLEMS) - 10
        assert {seed.analyser for seed in Bank.read(bank)} == {"llm"}
        written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        assert KEY not in result.stdout + result.stderr and KEY.encode() not in written

        cli("build", bank, "-o", train, "--per-seed", 2)
        result = cli("check", train, "--bank", bank, "--judge", *flags(server), env={"OPENAI_API_KEY": KEY})
    assert "3 of 12 sampled prompts flawed: 25.0% (95% interval 8.9% to 53.2%, model-labelled)" in result.stdout


def test_the_judge_samples_rows_and_leaves_out_those_with_no_verdict(bank, connect):
    def review(call):
        return {13: {"flaw": "wrong_label", "reasoning": "off by one"}, 14: error(500), 15: "Hm."}.get(crates(call), {})

    assert "up to 4 calls" in judge_file(bank, connect(offline=True), sample=4, dry_run=True)
    with ScriptedServer(composer(review=review)) as server:
        judgement = judge_file(bank, connect(server, retries=0))
        row = next(number for number, seed in enumerate(Bank.read(bank)) if "13" in seed.problem)
        assert "1 of 4 sampled" in judgement and f"row {row}: wrong_label: off by one\n" in judgement
        assert "no verdict: 1 reply_not_json, 1 request_failed." in judgement
        server.script = lambda call: "Looks fine."
        with pytest.raises(CompositionError, match=r"no verdict on any row.*6 reply_not_json"):
            judge_file(bank, connect(server), max_tokens=99)


def test_probe_records_what_training_would_see_and_build_selects_on_it(cli, bank, tmp_path):
    seen = Counter()

    def script(call):
        seen[crates(call)] += 1
        if crates(call) == 13 or seen[crates(call)] > 1:
            return "\\boxed{1}" if crates(call) == 13 else right(call)
        return {14: error(500), 15: completion(None, "length"), 16: "No box."}.get(crates(call), right(call))

    with ScriptedServer(script) as server:
        arguments = ["probe", bank, *flags(server), "-n", 4, "--retries", 0, "--concurrency", 1]
        assert "1 requests failed" in cli(*arguments).stderr
        assert server.calls[0].body["messages"][0] == {"role": "system", "content": "Be brief."}
        counts = {number: (rate.correct, rate.total, rate.cut_off) for number, (rate,) in rates(bank).items()}
        assert counts == {13: (0, 4, 0), 14: (3, 3, 0), 15: (3, 4, 1), 16: (3, 4, 0), 17: (4, 4, 0), 18: (4, 4, 0)}
        cli(*arguments)
        assert len(server.calls) == 24 + 1 and rates(bank)[14] == (PassRate("scripted", 4, 4),)
    before = bank.read_bytes()
    assert "0 calls" in cli(*arguments, "--reuse").stdout
    assert bank.read_bytes() == before

    cli("build", bank, "-o", tmp_path / "solved.parquet", "--depth", 1, "--drop-unsolved")
    assert pq.read_metadata(tmp_path / "solved.parquet").num_rows == 5


def test_a_probe_that_fails_or_is_dry_leaves_everything_as_it_was(cli, bank, tmp_path):
    before = bank.read_bytes()
    assert "up to 48 calls" in cli("probe", bank, "--model", "m", "--dry-run").stdout
    with ScriptedServer(lambda call: error(400, "maximum context length exceeded")) as server:
        assert "context_overflow" in cli("probe", bank, *flags(server), "-n", 1, code=1).stderr
        assert (
            "--base-url is missing"
            in cli("probe", bank, "--model", "m", env={"OPENAI_BASE_URL": server.url}, code=1).stderr
        )
        server.script = lambda call: error(401)
        assert cli("probe", bank, *flags(server), code=1).stderr.count("\n") == 1
    assert bank.read_bytes() == before and list(tmp_path.iterdir()) == [bank]


def test_a_probe_does_not_keep_its_rows_in_memory():
    bank = Bank(Seed.create(f"What is {number} + 1?", str(number + 1)) for number in range(1000))
    for _ in range(2):  # the first pass fills the caches
        tracemalloc.start()
        probe = Probe(bank, SamplingParams(), 8)
        assert sum(len(group.indexes) for group in probe.groups) == 8000
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < 300 * len(bank)


def test_a_probe_that_is_terminated_ends_cleanly_and_keeps_the_bank(bank):
    before, asked = bank.read_bytes(), threading.Event()
    with ScriptedServer(lambda call: asked.set() or HANG) as server:
        command = [sys.executable, "-m", "verl_compose", "probe", bank, *flags(server)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            asked.wait(timeout=120)
            process.terminate()
            assert (process.stderr.read(), process.wait()) == ("", 143)
    assert asked.is_set() and bank.read_bytes() == before


def test_recording_keeps_other_models_rates_a_users_columns_and_links(bank, tmp_path):
    table = pq.read_table(bank).append_column("note", pa.array(list("abcdef")))
    pq.write_table(table, bank)
    link = tmp_path / "link.parquet"
    link.symlink_to(bank)
    for model, n in (("old", 1), ("new", 1), ("old", 2)):
        with ScriptedServer(right, model=model) as server:
            make_app(["probe"])(["probe", str(link), "-n", str(n), *flags(server)], standalone_mode=False)
    assert set(rates(bank).values()) == {(PassRate("new", 1, 1), PassRate("old", 2, 2))}
    assert link.is_symlink()
    assert pq.read_table(bank).drop_columns("analysis") == table.drop_columns("analysis")
