import json
import threading
import time
from dataclasses import replace

import pytest

from scripted_server import DROP, HANG, Raw, ScriptedServer, completion, error
from verl_compose.llm import endpoint, pool
from verl_compose.llm.connection import Connection
from verl_compose.llm.groups import GroupSampler, PromptGroup
from verl_compose.llm.request import Failure, Request, SamplingParams
from verl_composition.errors import CompositionError

KEY = "sk-test/0123456789abcdef"


def request(text="p", **sampling):
    return Request([{"role": "user", "content": text}], SamplingParams(**sampling))


def echo(call):
    return f"re {call.prompt}"


def texts(client, count):
    results = dict(client.sample(request(str(number)) for number in range(count)))
    return [results[number].text for number in range(count)]


def sample_groups(client, requests, n):
    groups = [PromptGroup({"prompt": one.messages}, one.sampling, range(n)) for one in requests]
    return [reply for _, _, reply in GroupSampler(client).sample(groups)]


def echoes(count):
    return [f"re {number}" for number in range(count)]


def one(client, question=None):
    [(_, reply)] = client.sample([question or request()])
    return reply


def test_concurrency_is_reached_never_passed_and_spread_evenly(connect):
    all_in_flight = threading.Barrier(12, timeout=60)

    def script(call):
        all_in_flight.wait()
        return echo(call)

    with ScriptedServer(script) as a, ScriptedServer(script) as b:
        assert texts(connect(a, b, concurrency=12), 48) == echoes(48)
    assert (a.most_in_flight, b.most_in_flight) == (6, 6)


def test_each_sample_is_its_own_request_with_every_sampling_field(connect):
    with ScriptedServer(lambda call: str(call.body["seed"])) as server:
        client = connect(server, extra_body='{"chat_template_kwargs": {"enable_thinking": false}}')
        replies = sample_groups(client, [request(seed=0), request(seed=1)], 4)
    assert len({reply.text for reply in replies}) == 8
    assert {**server.calls[0].body, "seed": 0} == {
        "model": "scripted",
        "messages": [{"role": "user", "content": "p"}],
        "temperature": 1,
        "top_p": 1,
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
        "max_tokens": 4096,
        "seed": 0,
        "chat_template_kwargs": {"enable_thinking": False},
    }


@pytest.mark.parametrize(
    "fault",
    [
        error(429),
        error(500),
        Raw(502, "<html>Bad gateway</html>"),
        HANG,
        DROP,
        b"not HTTP at all\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n\xff\xfe",
        Raw(200, "not compressed", {"Content-Encoding": "gzip"}),
        Raw(200, "\x00garbage"),
        Raw(200, ""),
        Raw(200, '{"choices": []}'),
        Raw(200, '{"choices": [{"message": {"content": 7}}]}'),
        completion("half a", "abort"),
    ],
)
def test_a_passing_fault_is_retried(connect, fault):
    with ScriptedServer(lambda call: fault if call.number < 2 else "fine") as server:
        assert one(connect(server, timeout=0.3 if fault is HANG else None, retries=20)).text == "fine"


def test_retry_after_is_obeyed(connect):
    times = []

    def script(call):
        times.append(time.monotonic())
        return "fine" if call.number else error(429, headers={"Retry-After": "0.4"})

    with ScriptedServer(script) as server:
        one(connect(server))
    assert times[1] - times[0] >= 0.4


def test_a_rate_limit_uses_up_no_retries_while_others_get_through(connect):
    others = threading.Semaphore(0)

    def script(call):
        if call.prompt != "0":
            others.release()
            time.sleep(0.02)
        elif sum(earlier.prompt == "0" for earlier in server.calls) <= 3:
            while others.acquire(blocking=False):
                pass
            assert others.acquire(timeout=30) and others.acquire(timeout=30)  # so one has been answered meanwhile
            return error(429)
        return echo(call)

    with ScriptedServer(script) as server:
        results = connect(server, concurrency=2, retries=0).sample(request(str(number)) for number in range(10_000))
        assert next(reply.text for position, reply in results if position == 0) == "re 0"
        results.close()


def test_a_request_that_keeps_failing_is_a_failure_and_is_asked_again_next_time(connect):
    with ScriptedServer(lambda call: error(500, "boom") if call.prompt == "1" else echo(call)) as server:
        client = connect(server, retries=2)
        results = dict(client.sample([request("0"), request("1")]))
        assert results[1].failure is Failure.UNANSWERED
        assert "1 request_failed" in str(client.usage) and "boom" in str(client.usage)
        assert len(server.calls) == 1 + 3
        server.script = echo
        assert texts(connect(server), 2) == echoes(2)
        assert len(server.calls) == 5


@pytest.mark.parametrize("fault", [error(500, "no luck"), error(400, "no luck")])
@pytest.mark.parametrize("count, message", [(2, "Every request failed"), (5000, "failed in a row")])
def test_a_server_that_fails_everything_stops_the_run(connect, store, fault, count, message):
    with ScriptedServer(lambda call: fault) as server, pytest.raises(CompositionError, match=f"{message}.*no luck"):
        texts(connect(server, retries=1, concurrency=4), count)
    assert len(server.calls) < 100
    assert not store.exists()


def test_prompts_that_are_always_refused_do_not_stop_a_rerun(connect):
    with ScriptedServer(lambda call: error(400) if int(call.prompt) % 2 else echo(call)) as server:
        first = texts(connect(server, concurrency=2), 50)
        assert texts(connect(server, concurrency=2), 50) == first
    assert first.count("") == 25


def test_one_of_two_endpoints_dies_and_nothing_is_lost(connect):
    def dying(call):
        if call.number == 5:
            a.stop()
        return echo(call) if call.number < 5 else HANG

    with ScriptedServer(dying) as a, ScriptedServer(echo, latency=0.01) as b:
        assert texts(connect(a, b, concurrency=4, retries=0), 60) == echoes(60)
    assert len(a.calls) > 5 and len(b.calls) >= 55


def test_an_endpoint_that_fails_fast_does_not_attract_the_requests(connect, monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_BACK_OFF_SECONDS", 5)
    with ScriptedServer(lambda call: error(500)) as bad, ScriptedServer(echo, latency=0.01) as good:
        assert texts(connect(bad, good, concurrency=4), 60) == echoes(60)
    assert len(bad.calls) < 10


def test_requests_are_taken_back_from_a_frozen_endpoint(connect, monkeypatch):
    def freezing(call):
        frozen.frozen = True
        monkeypatch.setattr(endpoint, "HEARTBEAT_SECONDS", 0.2)
        return HANG

    monkeypatch.setattr(endpoint, "HEARTBEAT_SECONDS", 2)
    with ScriptedServer(freezing) as frozen, ScriptedServer(echo) as good:
        assert texts(connect(frozen, good, concurrency=4), 8) == echoes(8)
    assert frozen.calls


def test_a_lone_server_that_is_too_busy_for_the_heartbeat_keeps_its_requests(connect, monkeypatch):
    def busy(call):
        server.frozen = True
        monkeypatch.setattr(endpoint, "HEARTBEAT_SECONDS", 0.05)
        time.sleep(2.5)
        return "worth the wait"

    monkeypatch.setattr(endpoint, "HEARTBEAT_SECONDS", 2)
    with ScriptedServer(busy) as server:
        assert one(connect(server, retries=0)).text == "worth the wait"


def test_an_endpoint_that_starts_late_is_used_and_checked(connect, caplog, monkeypatch):
    monkeypatch.setattr(endpoint, "HEARTBEAT_SECONDS", 2)
    late = ScriptedServer(echo)
    late.stop()
    with ScriptedServer(echo, latency=0.05) as early:
        results = connect(early, late, concurrency=2).sample(request(str(number)) for number in range(10_000))
        next(results)
        assert f"{late.url} is down" in caplog.text
        with ScriptedServer(echo, port=late.port) as revived:
            assert any(revived.calls for _ in results)
        with ScriptedServer(echo, port=late.port, model="other"), pytest.raises(CompositionError, match="other"):
            list(results)


def test_a_restart_is_waited_for_and_a_long_outage_ends_the_run(connect, monkeypatch):
    server = ScriptedServer(echo)
    results = connect(server, concurrency=1).sample(request(str(number)) for number in range(100))
    next(results)
    server.stop()
    time.sleep(0.2)
    with ScriptedServer(echo, port=server.port):
        assert all(next(results)[1].text for _ in range(10))
        monkeypatch.setattr(pool, "OUTAGE_SECONDS", 0.2)
    with pytest.raises(CompositionError, match="run the same command again"):
        list(results)


def test_a_wrong_model_key_or_address_is_refused_before_any_request(connect, store, monkeypatch):
    with ScriptedServer(echo, key=KEY) as server:
        with pytest.raises(CompositionError, match=r"wants a key.*--api-key-env"):
            one(connect(server))
        monkeypatch.setenv("OPENAI_API_KEY", "sk-the-wrong-one")
        with pytest.raises(CompositionError, match="refused the key") as refusal:
            one(connect(server, api_key_env="OPENAI_API_KEY"))
        assert "wrong-one" not in str(refusal.value)
        monkeypatch.setenv("MY_KEY", f"{KEY}\n")
        with pytest.raises(CompositionError, match=r"does not serve the model 'typo'.*one of: scripted"):
            one(connect(server, model="typo", api_key_env="MY_KEY"))
        with pytest.raises(CompositionError, match="usually ends in /v1"):
            one(Connection(f"{server.url}/more", "scripted", api_key_env="MY_KEY").client(store))
        assert not server.calls
        assert one(connect(server, api_key_env="MY_KEY")).text == "re p"
    with pytest.raises(CompositionError, match="Cannot reach"):
        one(connect(server), request("new"))


def test_a_key_that_the_server_echoes_reaches_no_message_or_file(connect, store, monkeypatch, caplog):
    def script(call):
        said = f"{'x' * 250} you sent {call.headers['authorization']}"
        slashed = Raw(400, json.dumps(said).replace("/", "\\/"))
        return [said, error(500, said), error(400, said), Raw(200, said[90:]), slashed][int(call.prompt)]

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedServer(script, key=KEY) as server:
        client = connect(server, retries=0, api_key_env="OPENAI_API_KEY")
        results = list(client.sample(request(str(number)) for number in range(5)))
    seen = f"{results} {client.usage} {caplog.text} {[path.read_text() for path in store.iterdir()]}"
    assert "sk-test" not in seen and "[key]" in seen


def test_only_the_given_address_is_contacted(connect, store, monkeypatch):
    with ScriptedServer(echo) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        with pytest.raises(CompositionError, match="--base-url is missing"):
            Connection(None, "scripted").client(store)
        with pytest.raises(CompositionError, match="Give --base-url"):
            one(connect(other, offline=True))
        redirect = Raw(307, "", {"Location": f"{other.url}/chat/completions"})
        with ScriptedServer(lambda call: redirect) as server, pytest.raises(CompositionError, match="HTTP 307"):
            one(connect(server))
    assert not other.calls


@pytest.mark.parametrize(
    "response, text, reasoning, cut_off",
    [
        (completion(None, "length", reasoning="hmm"), "", "hmm", True),
        (completion("4", reasoning_content="hmm"), "4", "hmm", False),
        (completion(None), "", "", False),
        (completion("<think>hmm</think>4"), "4", "hmm", False),
        (completion("hmm</think>4"), "4", "hmm", False),
        (completion("<think>is it \\boxed{4}", "length"), "", "is it \\boxed{4}", True),
        (completion("4 4 4", "repetition"), "4 4 4", "", True),
        (completion("a\ud83d"), "a?", "", False),
        (Raw(200, '{"choices": [{"message": {"content": "4"}}], "usage": null}'), "4", "", False),
    ],
)
def test_replies_are_read_and_stored_alike(connect, response, text, reasoning, cut_off):
    with ScriptedServer(lambda call: response) as server:
        reply = one(connect(server))
    assert (reply.text, reply.reasoning, reply.cut_off, reply.failure) == (text, reasoning, cut_off, None)
    assert one(connect(offline=True)) == reply


@pytest.mark.parametrize(
    "overflow",
    [
        error(400, "request exceeds the available context size", type="exceed_context_size_error"),
        error(400, "too long", param="input_tokens"),
        Raw(400, '{"detail": "The prompt has 9000 tokens"}'),
    ],
)
def test_a_prompt_beyond_the_context_is_not_retried(connect, overflow):
    with ScriptedServer(lambda call: overflow) as server:
        assert one(connect(server)).failure is Failure.CONTEXT
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    "listed, message",
    [
        (100, "context length exceeded"),
        (None, "This model's maximum context length is 100 tokens. However, you requested more."),
        (None, "max_tokens=4096 cannot be greater than max_model_len=max_total_tokens=100."),
    ],
)
def test_output_is_shortened_to_what_the_context_has_room_for(connect, listed, message):
    def script(call):
        if int(call.prompt) + call.body["max_tokens"] > 100:
            return error(400, message)
        return completion(str(call.body["max_tokens"]), prompt_tokens=int(call.prompt))

    with ScriptedServer(script, max_model_len=listed) as server:
        assert one(connect(server), request("30")).text == "70"
        assert one(connect(server), request("130")).failure is Failure.CONTEXT


def test_a_field_that_the_server_lacks_is_dropped_only_if_that_changes_nothing(connect):
    def script(call):
        unknown = [name for name in ("top_k", "min_p", "response_format") if name in call.body]
        return error(422, f"Unexpected field: {unknown[0]}") if unknown else "fine"

    with ScriptedServer(script) as server:
        client = connect(server, concurrency=1)
        results = dict(client.sample([replace(request(), schema={"type": "object"}), request(top_k=20)]))
    assert results[0].text == "fine"
    assert results[1].failure is Failure.REFUSED and "top_k" in results[1].detail


def reasoning_model(call):
    """Refuses what OpenAI's reasoning models refuse, one field at a time and in their words."""
    body = call.body
    if "max_tokens" in body:
        advice = "Use 'max_completion_tokens' instead."
        return error(400, f"Unsupported parameter: 'max_tokens' is not supported with this model. {advice}")
    if unknown := sorted({"top_k", "min_p", "repetition_penalty"} & body.keys()):
        return error(400, f"Unknown parameter: '{unknown[0]}'.")
    if body.get("temperature", 1) != 1:
        return error(400, f"Unsupported value: 'temperature' does not support {body['temperature']} with this model.")
    if "top_p" in body:
        return error(400, "Unsupported parameter: 'top_p' is not supported with this model.")
    if body["max_completion_tokens"] < 10:
        return error(400, "Could not finish the message because max_tokens or model output limit was reached.")
    return echo(call)


def test_a_reasoning_model_gets_its_limit_under_the_other_name_and_shares_the_store(connect):
    with ScriptedServer(echo) as server:
        texts(connect(server), 2)
        server.script = reasoning_model
        client = connect(server, concurrency=3)
        assert texts(client, 8) == echoes(8) and (client.usage.stored, client.usage.calls) == (2, 6)
        assert server.calls[-1].body["max_completion_tokens"] == 4096
        assert one(client, request(max_tokens=9)).cut_off
    assert texts(connect(offline=True), 8) == echoes(8)


def test_a_fixed_temperature_is_accepted_for_a_question_but_not_for_a_measurement(connect):
    measurement = request(temperature=0.1, top_p=0.7)
    with ScriptedServer(reasoning_model) as server:
        client = connect(server)
        assert one(client, replace(measurement, schema={"type": "object"})).text == "re p"
        assert "response_format" in server.calls[-1].body
        with pytest.raises(CompositionError, match="--temperature 1 --top-p 1"):
            one(client, measurement)
    assert client.stored(measurement) is None


def test_a_complaint_that_quotes_the_request_costs_no_sampling_setting(connect):
    def script(call):
        return error(422, f"Unexpected field min_p in {list(call.body)}") if "min_p" in call.body else "fine"

    with ScriptedServer(script) as server:
        assert one(connect(server)).text == "fine"
    assert {"temperature", "top_p", "max_tokens"} <= server.calls[-1].body.keys()


def test_a_parser_that_takes_whole_answers_for_thinking_is_pointed_out(connect, caplog):
    with ScriptedServer(lambda call: completion(None, call.prompt, reasoning="It is 4.")) as server:
        one(connect(server), request("length"))
        assert not caplog.text
        one(connect(server), request("stop"))
    assert "REASONING_PARSER=none" in caplog.text


def test_the_store_serves_only_the_same_request_whatever_the_endpoint_or_key(connect, monkeypatch):
    with ScriptedServer(echo) as server:
        sample_groups(connect(server), [request(), request()], 2)
        assert len(server.calls) == 2
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedServer(echo) as server:
        sample_groups(connect(server, api_key_env="OPENAI_API_KEY"), [request(temperature=1)], 3)
        assert len(server.calls) == 1
        changed = [request("q"), request(temperature=0.5), request(top_p=0.5), request(top_k=5), request(seed=1)]
        changed += [request(max_tokens=9), replace(request(), schema={"type": "object"})]
        estimate = connect(offline=True).estimate((asked, 0) for asked in (request(), *changed))
        list(connect(server).sample([request(), *changed]))
        assert (estimate.stored, estimate.calls, len(server.calls)) == (1, 7, 8)
        one(connect(server, extra_body='{"a": 1}'))
        server.model = "newer"
        one(connect(server, model="newer"))
        assert len(server.calls) == 10


def test_an_error_in_the_caller_ends_the_run_with_requests_in_flight(connect):
    async def work(number):
        await client.ask(request(str(number)))
        raise ZeroDivisionError

    with ScriptedServer(lambda call: "fine" if call.prompt == "3" else HANG) as server:
        client = connect(server)
        with pytest.raises(ZeroDivisionError):
            list(client.run(work, range(8)))
        server.script = echo
        assert one(client).text == "re p"


@pytest.mark.parametrize(
    "flags, message",
    [
        ({"base_url": ["localhost:8000"]}, "not an address"),
        ({"base_url": ["http://localhost:port"]}, "not an address"),
        ({"base_url": [""]}, "--base-url is missing"),
        ({"base_url": ["http://me:secret@localhost/v1"]}, "no user, password or query"),
        ({"base_url": ["http://me:secret,x@localhost/v1"]}, "no user, password or query"),
        ({"base_url": ["http://localhost/v1?key=secret"]}, "no user, password or query"),
        ({"model": None}, "--model is missing"),
        ({"model": "\udcff"}, "not UTF-8"),
        ({"timeout": float("nan")}, "--timeout"),
        ({"api_key_env": "sk-secret"}, "the name, not the key"),
        ({"api_key_env": "TWO_LINES"}, "line break"),
        ({"concurrency": -1}, "--concurrency must be greater than or equal to 1"),
        ({"extra_body": {"n": 4}}, "cannot set n"),
        ({"extra_body": "[1]"}, "JSON object"),
        ({"extra_body": '{"n": 4}'}, "cannot set n"),
        ({"store": f"{__file__}/replies"}, "is a file"),
    ],
)
def test_bad_flags_are_refused_without_repeating_a_secret(store, monkeypatch, flags, message):
    monkeypatch.setenv("TWO_LINES", "secret\nsecret")
    with pytest.raises(CompositionError, match=message) as refusal:
        Connection(**{"base_url": ["http://localhost/v1"], "model": "m", **flags}).client(store)
    assert "secret" not in str(refusal.value)


def test_addresses_may_be_joined_by_commas_and_lack_their_path(store):
    with ScriptedServer(echo, latency=0.05) as a, ScriptedServer(echo, latency=0.05) as b:
        client = Connection([f"{a.url.removesuffix('/v1')}, {b.url}/"], "scripted").client(store)
        assert texts(client, 4) == echoes(4)
    assert a.calls and b.calls
