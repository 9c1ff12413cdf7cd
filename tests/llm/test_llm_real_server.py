"""The whole path against a real model. It is far too weak for the job, so these test plumbing and rejection."""

import json
import re

import pytest

from llama_server import CONTEXT, MODEL, llama_server
from stored_results import read_forecast
from verl_compose.llm.connection import Connection
from verl_compose.llm.request import Failure, Request, SamplingParams
from verl_composition.analysis import rules
from verl_composition.analysis.bank import Bank
from verl_composition.chains.types import ANSWER

pytestmark = pytest.mark.slow

KEY = "a-key-for-this-test"
KEY_FLAG = ("--api-key-env", "OPENAI_API_KEY")
SEEDS = {
    "A square has side 14. What is its area?": "196",
    "What share of a day is 21 hours?": "\\frac{7}{8}",
    "How many positive divisors does 36 have?": "9",
}


@pytest.fixture(scope="module")
def url():
    with llama_server(KEY) as url:
        yield url


@pytest.fixture(autouse=True)
def key(no_keys_and_short_waits, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def seeds(tmp_path):
    path = tmp_path / "seeds.json"
    path.write_text(json.dumps([{"problem": problem, "answer": answer} for problem, answer in SEEDS.items()]))
    return path


def test_answers_cut_offs_schemas_and_overflow(url, store):
    def request(text, max_tokens, schema=None):
        return Request(
            [{"role": "user", "content": text}], SamplingParams(temperature=0, max_tokens=max_tokens), schema
        )

    schema = {
        "type": "object",
        "properties": {"ok": {"type": "boolean"}},
        "required": ["ok"],
        "additionalProperties": False,
    }
    requests = [request("What is the capital of France?", 8), request("Hello", 30, schema), request("a " * CONTEXT, 8)]
    replies = dict(Connection(url, MODEL, api_key_env=KEY_FLAG[1]).client(store).sample(requests))
    assert "Paris" in replies[0].text and replies[0].cut_off and replies[0].tokens == 8
    assert json.loads(replies[1].text).keys() == {"ok"}
    assert replies[2].failure is Failure.CONTEXT


def test_a_wrong_model_or_key_is_refused(cli, url, seeds, tmp_path):
    prepare = [
        "prepare",
        seeds,
        "-o",
        tmp_path / "bank.parquet",
        "--analyser",
        "llm",
        *KEY_FLAG,
        "--base-url",
        url,
        "--model",
    ]
    assert MODEL in cli(*prepare, "typo", code=1).stderr
    assert "refused the key" in cli(*prepare, MODEL, env={"OPENAI_API_KEY": "another"}, code=1).stderr
    assert list(tmp_path.iterdir()) == [seeds]


def test_what_the_model_gets_wrong_is_rejected_with_a_reason(cli, url, seeds, tmp_path):
    bank = tmp_path / "bank.parquet"
    result = cli(
        "prepare",
        seeds,
        "-o",
        bank,
        "--analyser",
        "llm",
        *KEY_FLAG,
        "--base-url",
        url,
        "--model",
        MODEL,
        "--max-tokens",
        100,
    )
    assert "No reply" not in result.stdout
    analysed = Bank.read(bank)
    assert {seed.problem: seed.answer for seed in analysed} == SEEDS
    reasons = {seed.no_head for seed in analysed} - {""}
    assert reasons and all(reason.startswith("llm_") and reason in result.stdout for reason in reasons)
    for seed in analysed:
        assert bool(seed.heads) != bool(seed.no_head) and bool(seed.sites) != bool(seed.no_site)
        assert all(str(head.value) == seed.answer for head in seed.heads if head.definition == ANSWER)
        offered = [site.spans for site in rules.candidate_sites(seed.problem, seed.answer)]
        assert all(site.spans in offered for site in seed.sites)


def test_forecast_and_probe_of_sites(cli, url, seeds, tmp_path):
    bank, flags = tmp_path / "bank.parquet", [*KEY_FLAG, "--base-url", url, "--model", MODEL, "--max-tokens", 8]
    cli("prepare", seeds, "-o", bank)
    result = cli("forecast", bank, *flags, "--depths", 2, "--groups", 2, "-n", 2, "--budget", 200, "-o", tmp_path)
    forecast = read_forecast(tmp_path)
    assert [(one.depth, one.groups) for one in forecast.depths] == [(1, 2), (2, 2)]
    assert 0 < forecast.tokens <= 16 * 8 and forecast.depths[0].cut_off.value > 0
    assert forecast.depths[1].longest_prompt > forecast.depths[0].longest_prompt > 0
    assert "Too little was measured" in result.stdout
    assert "never solved" in cli("probe", bank, *flags, "--sites", "--limit", 1, "-n", 3).stdout


def test_probe_and_judge(cli, url, seeds, tmp_path):
    bank, train, flags = (
        tmp_path / "bank.parquet",
        tmp_path / "train.parquet",
        [*KEY_FLAG, "--base-url", url, "--model", MODEL],
    )
    cli("prepare", seeds, "-o", bank)
    cli("probe", bank, *flags, "-n", 2, "--max-tokens", 16)
    rates = [rate for seed in Bank.read(bank) for rate in seed.pass_rates]
    assert [(rate.model, rate.total) for rate in rates] == [(MODEL, 2)] * 3
    assert any(rate.cut_off for rate in rates)

    cli("build", bank, "-o", train, "--per-seed", 1)
    result = cli("check", train, "--judge", *flags, "--max-tokens", 100)
    assert re.search(r"finds \d of [1-3] sampled prompts flawed: .*95% interval", result.stdout)
