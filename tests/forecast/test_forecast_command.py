"""`forecast` against a scripted model whose rates are known."""

import json
import signal
import subprocess
import sys
import threading

import pytest

from known_model import TOKENS_A_PROBLEM, KnownModel
from scripted_server import HANG, ScriptedServer, completion, error
from stored_results import read_forecast
from user_rows import HASHES, SYSTEM, sums, write
from verl_compose.cli.app import make_app
from verl_composition import Bank

SMALL = ("--depths", "2,3", "--groups", 6, "-n", 4, "--max-tokens", 500)
CALLS = 6 * (3 * 4 + 2 * 4)


def arguments(source, server, folder, *flags):
    return ["forecast", source, "--base-url", server.url, "--model", server.model, "-o", folder, *flags]


def test_intervals_cover_the_known_rates(cli, seeds, bank, tmp_path):
    model = KnownModel(seeds, rate=0.95, cut_off=0.02, alone=lambda *_: 0.3)
    flags = ("--depths", "2,4", "--groups", 40, "--max-tokens", 900, "--steps", 10, "--batch-size", 7)
    with ScriptedServer(model) as server:
        printed = cli(*arguments(bank, server, tmp_path, *flags)).stdout
    forecast = read_forecast(tmp_path)
    assert [(one.depth, one.groups) for one in forecast.depths] == [(1, 40), (2, 40), (4, 40)]
    covered = []
    for one in forecast.depths:
        rate, tokens = 0.98 * 0.95**one.depth, 0.98 * TOKENS_A_PROBLEM * one.depth + 0.02 * 900
        mixed = 1 - rate**8 - (1 - rate) ** 8
        known = {"all_right": rate**8, "mixed": mixed, "all_wrong": (1 - rate) ** 8, "pass_rate": rate, "cut_off": 0.02}
        known |= {"response_tokens": tokens, "kept_group_tokens": 8 * tokens / mixed}
        known |= {"run_tokens": 70 * 8 * tokens / mixed} | ({"skipping": 0.98 * 0.3} if one.depth > 1 else {})
        for name, truth in known.items():
            low, high = getattr(one, name).low, getattr(one, name).high
            assert low - (high - low) / 2 <= truth <= high + (high - low) / 2, (one.depth, name)
            covered.append(low <= truth <= high)
    # These are 95% intervals, so one run of 26 of them is expected to miss about one.
    assert covered.count(False) <= 3
    served = [json.loads(model(call).text) for call in server.calls if "Problem 4." in call.prompt]
    mean = sum(reply["usage"]["completion_tokens"] for reply in served) / len(served)
    assert forecast.depths[-1].response_tokens.value == pytest.approx(mean)
    assert printed.endswith("  +composition=adaptive\n")


def test_hard_seeds_in_a_raw_file_are_not_yet_easy(cli, seeds, tmp_path):
    raw = tmp_path / "seeds.json"
    raw.write_text(json.dumps([{"problem": one.problem, "answer": one.answer} for one in seeds]))
    with ScriptedServer(lambda call: r"\boxed{-1}") as server:
        result = cli(*arguments(raw, server, tmp_path, "--depths", 2, "--groups", 16, "-n", 2))
        assert "--save writes into one bank" in cli(*arguments(raw, server, tmp_path, "--save"), code=1).stderr
    assert "Composing will not help" in result.stdout and "+composition" not in result.stdout


def in_process(*arguments):
    """verl's scorers take seconds to import."""
    make_app(["forecast"])(list(map(str, arguments)), standalone_mode=False)


def test_a_verl_file_is_asked_and_scored_in_its_own_format_beside_a_plain_table(seeds, tmp_path):
    write(own := tmp_path / "train.parquet", sums())
    (plain := tmp_path / "seeds.json").write_text(
        json.dumps([{"problem": s.problem, "answer": s.answer} for s in seeds])
    )
    with ScriptedServer(lambda call: "#### 17") as server:
        in_process(*arguments(own, server, tmp_path / "own", "--depths", 2, "--groups", 24, "-n", 2))
        assert all(call.prompt.endswith(HASHES) and call.body["messages"][0] == SYSTEM for call in server.calls)
        assert any("Every answer counts" in call.prompt for call in server.calls)
        first = len(server.calls)
        in_process(*arguments(own, server, tmp_path / "both", "--depths", 2, "--groups", 16, "-n", 2), plain)
    assert {call.prompt.endswith(HASHES) for call in server.calls[first:]} == {True, False}
    forecast = read_forecast(tmp_path / "own")
    assert [(one.pass_rate.value, one.no_answer.value) for one in forecast.depths] == [(0.5, 0), (0, 1)]
    assert forecast.advice.verdict == "unreadable" and "--answer tail" in forecast.advice.sentences[-1]


@pytest.mark.parametrize("own_reward", [False, True])
def test_a_model_that_ignores_the_format_is_not_called_too_weak(tmp_path, own_reward):
    write(own := tmp_path / "train.parquet", sums())
    (reward := tmp_path / "reward.py").write_text(
        "def compute_score(solution_str, ground_truth, **_):\n    return float(f'#### {ground_truth}' in solution_str)"
    )
    flags = ("--depths", 2, "--groups", 16, "-n", 2, "--reward", reward if own_reward else "auto")
    with ScriptedServer(lambda call: "It is 17, I think.") as server:
        in_process(*arguments(own, server, tmp_path / "out", *flags))
    assert read_forecast(tmp_path / "out").advice.verdict == "unreadable"


def test_the_budget_holds_over_launches_and_nothing_is_paid_twice(cli, bank, tmp_path):
    folder = tmp_path / "forecast"
    with ScriptedServer(lambda call: completion("?", "length", tokens=call.body["max_tokens"])) as server:
        command = arguments(bank, server, folder, *SMALL)
        assert f"up to {CALLS} calls" in cli(*command, "--dry-run").stdout
        assert "--max-tokens (500)" in cli(*command, "--budget", 499, code=1).stderr
        assert not server.calls and not folder.exists()
        for _ in range(2):
            assert "ended after 2 of 6 groups" in cli(*command, "--budget", 25_400).stdout
            assert len(server.calls) == 50
        assert [one.groups for one in read_forecast(folder).depths] == [2, 2, 2]
        cli(*command)
    assert len(server.calls) == len({call.body["seed"] for call in server.calls}) == CALLS
    assert read_forecast(folder).tokens == CALLS * 500


def test_a_server_that_counts_no_tokens_cannot_pass_the_budget(cli, bank, tmp_path):
    with ScriptedServer(lambda call: completion("x" * 35, tokens=0)) as server:
        result = cli(*arguments(bank, server, tmp_path, *SMALL, "--budget", 10_000))
    assert len(server.calls) == 20 and "counts no tokens" in result.stdout
    assert read_forecast(tmp_path).depths[0].response_tokens.value == 10


def test_a_stopped_forecast_reports_whole_rounds_and_resumes(cli, seeds, bank, tmp_path):
    model, waiting = KnownModel(seeds), threading.Event()

    def script(call):
        if call.number == 50:
            waiting.set()
            return HANG
        return model(call)

    with ScriptedServer(script) as server:
        command = arguments(bank, server, tmp_path, *SMALL, "--concurrency", 1)
        launch = [sys.executable, "-m", "verl_compose", *map(str, command)]
        with subprocess.Popen(launch, stdout=subprocess.PIPE, text=True) as process:
            waiting.wait(60)
            process.terminate()
            assert "stopped after 2 of 6 groups" in process.communicate(timeout=60)[0]
        assert process.returncode == 128 + signal.SIGTERM
        assert [one.groups for one in read_forecast(tmp_path).depths] == [2, 2, 2]
        cli(*command)
    assert len(server.calls) == CALLS + 1
    stored = cli("forecast", bank, "--model", server.model, "-o", tmp_path, *SMALL, "--budget", 0)
    assert f"{CALLS} replies from the store" in stored.stdout and read_forecast(tmp_path).depths[0].groups == 6


def test_a_failed_request_is_no_wrong_answer_and_a_repeated_prompt_gets_new_samples(cli, seeds, tmp_path):
    Bank(seeds[:3]).write(bank := tmp_path / "bank.parquet")
    model = KnownModel(seeds, rate=1)

    def script(call):
        return error(400, "maximum context length") if "Solve these 3" in call.prompt else model(call)

    with ScriptedServer(script) as server:
        result = cli(*arguments(bank, server, tmp_path, *SMALL, "--depths", "2,3,4", "--save"))
    assert "Depth 4 is left out" in result.stdout and "6 groups, of depth 3, are left out" in result.stdout
    assert [(one.depth, one.all_right.value) for one in read_forecast(tmp_path).depths] == [(1, 1), (2, 1)]
    assert len({call.body["seed"] for call in server.calls}) == CALLS
    assert [(rate.correct, rate.total) for seed in Bank.read(bank) for rate in seed.pass_rates] == [(8, 8)] * 3


def test_save_records_the_sites_that_were_not_needed(cli, seeds, bank, tmp_path):
    with ScriptedServer(KnownModel(seeds, alone=lambda seed, hidden: hidden % 2)) as server:
        cli(*arguments(bank, server, tmp_path, *SMALL, "--save"))
    leaks = [leak for seed in Bank.read(bank) for leak in seed.leaks]
    assert leaks and all(leak.value % 2 and leak.model == server.model for leak in leaks)


@pytest.mark.parametrize("flag, value", [("--depths", "1"), ("--depths", "2,25"), ("--answer", "some")])
def test_bad_flags_are_refused(cli, bank, flag, value):
    assert flag[2:] in cli("forecast", bank, "--model", "m", "--dry-run", flag, value, code=1).stderr
