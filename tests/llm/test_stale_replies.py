"""Stored replies resume unfinished work, and never stand in for those of other weights."""

import json

import pytest

from scripted_server import ScriptedServer, completion, error
from verl_compose import prepare
from verl_compose.llm.connection import Connection
from verl_compose.llm.request import Request
from verl_composition import Bank, CompositionError

SEEDS = [
    {"problem": f"A crate holds {n} jars and {46 - n} are added. How many are there?", "answer": 46}
    for n in range(11, 19)
]
RIGHT, WRONG = (lambda _: r"\boxed{46}"), (lambda _: r"\boxed{1}")


@pytest.fixture
def bank(tmp_path):
    prepare(SEEDS, output=tmp_path / "bank.parquet")
    return tmp_path / "bank.parquet"


@pytest.fixture
def ask(cli):
    """Run a command against a new server, and return the number of calls that it made."""

    def run(script, *arguments, code=0, weights=None):
        with ScriptedServer(script, weights=weights) as server:
            cli(*arguments, "--base-url", server.url, "--model", "scripted", "--retries", 0, code=code)
        return len(server.calls)

    return run


def rates(bank):
    return {seed.pass_rates[-1].rate for seed in Bank.read(bank)}


def test_probe_measures_new_weights_under_the_old_name(ask, bank):
    assert ask(WRONG, "probe", bank, "-n", 2) == 16 and rates(bank) == {0}
    assert ask(RIGHT, "probe", bank, "-n", 2) == 16 and rates(bank) == {1}
    assert ask(WRONG, "probe", bank, "-n", 4, "--reuse") == 16 and rates(bank) == {0.5}


@pytest.mark.parametrize("weights, calls, expected", [("step_1", 2, {0, 1}), ("step_2", 16, {1})])
def test_unfinished_work_resumes_unless_the_server_names_other_weights(ask, bank, weights, calls, expected):
    ask(lambda call: error(500) if "11 jars" in call.prompt else WRONG(call), "probe", bank, "-n", 2, weights="step_1")
    assert ask(RIGHT, "probe", bank, "-n", 2, weights=weights) == calls
    assert rates(bank) == expected


def test_eval_measures_again_and_loses_neither_result(ask, cli, bank, tmp_path):
    def score(name="result.json"):
        [file] = tmp_path.glob(f"out/{name}")
        return json.loads(file.read_text())["summary"]["benchmarks"]["bank"]["avg"]["value"]

    command = ("eval", bank, "-n", 1, "-o", tmp_path / "out")
    ask(WRONG, *command)
    ask(lambda call: RIGHT(call) if call.number < 4 else error(401), *command, "--concurrency", 1, code=1)
    cli("eval", "--regrade", "-o", tmp_path / "out")
    assert score() == 0
    assert ask(RIGHT, *command) == 4 and score() > 0.99
    assert {
        json.loads(file.read_text())["summary"]["benchmarks"]["bank"]["avg"]["value"]
        for file in tmp_path.glob("out/result.*.json")
    } == {0}
    cli("eval", "--regrade", "-o", tmp_path / "out")
    assert score() > 0.99


@pytest.mark.parametrize("first_has_a_gap", [False, True])
def test_a_measurement_with_a_gap_is_never_graded_with_the_earlier_replies(ask, cli, bank, tmp_path, first_has_a_gap):
    def failing(jars, script):
        return lambda call: error(500) if f"holds {jars} jars" in call.prompt else script(call)

    command = ("eval", bank, "-n", 1, "-o", tmp_path / "out")
    ask(failing(12, WRONG) if first_has_a_gap else WRONG, *command, weights="step_1", code=int(first_has_a_gap))
    ask(failing(11, RIGHT), *command, weights="step_2", code=1)
    measured = json.loads((tmp_path / "out/result.json").read_text())["summary"]
    assert (measured["benchmarks"]["bank"]["avg"]["value"], measured["benchmarks"]["bank"]["missing"]) == (1, 1)
    cli("eval", "--regrade", "-o", tmp_path / "out", code=1)
    assert json.loads((tmp_path / "out/result.json").read_text())["summary"] == measured
    assert ask(RIGHT, *command, weights="step_2") == 1


def test_forecast_measures_again(ask, bank, tmp_path):
    prepare(
        [{"problem": f"A crate holds {n} jars. How many are in 17 crates?", "answer": 17 * n} for n in range(23, 35)],
        output=bank,
    )
    command = ("forecast", bank, "-o", tmp_path / "out", "--depths", 2, "--groups", 2, "-n", 2)
    calls = ask(WRONG, *command)
    assert ask(lambda _: completion("?", "length"), *command) == calls > 0
    assert json.loads((tmp_path / "out/forecast.json").read_text())["depths"][0]["cut_off"]["value"] == 1
    assert len(list(tmp_path.glob("out/forecast.*.json"))) == 1


@pytest.mark.parametrize("named", [None, "OPENAI_API_KEY"])
def test_openais_key_goes_to_another_server_only_if_it_is_named(monkeypatch, tmp_path, named):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    with ScriptedServer(RIGHT) as server:
        client = Connection(server.url, "scripted", api_key_env=named).client(tmp_path)
        list(client.sample([Request([{"role": "user", "content": "?"}])]))
    assert ("secret" in str(server.calls[0].headers)) == bool(named)


@pytest.mark.parametrize(
    "url, is_read",
    [
        ("https://api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com/v1,http://127.0.0.1:1/v1", False),
    ],
)
def test_openais_key_is_read_by_default_only_for_openai(monkeypatch, tmp_path, url, is_read):
    """A key that cannot be sent is refused when it is read, so no connection is needed to see that."""
    monkeypatch.setenv("OPENAI_API_KEY", "two\nlines")
    if is_read:
        with pytest.raises(CompositionError, match="line break"):
            Connection(url, "model").client(tmp_path)
    else:
        assert Connection(url, "model").client(tmp_path).model == "model"


def test_an_output_limit_that_the_model_refuses_stops_at_once(cli, bank):
    message = "max_tokens is too large: 16384. This model supports at most 4096 completion tokens."
    with ScriptedServer(lambda _: error(400, message)) as server:
        result = cli("probe", bank, "--base-url", server.url, "--model", "scripted", "--concurrency", 1, code=1)
    assert "Lower --max-tokens" in result.stderr and len(server.calls) <= 2
