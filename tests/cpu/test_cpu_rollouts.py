import asyncio
import threading
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

from tiny_policy import make_tiny_policy
from verl_composition import Bank, Curriculum, compute_score
from verl_composition.cpu.decoding import DecodeParams, decode, stop_tokens
from verl_composition.cpu.server import CpuServer

PROMPTS = [[3, 4, 5, 6, 7], [5], [3, 4, 5, 6, 7], [2, 2, 7], [5]]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=8, max_position_embeddings=12, initializer_range=0.4, eos_token_id=1, **sizes)
    return LlamaForCausalLM(config).eval()


def generator():
    return torch.Generator().manual_seed(0)


def log_probs(model, prompt, tokens, temperature=1.0):
    with torch.no_grad():
        return (model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1] / temperature).log_softmax(-1)


def test_a_batch_has_the_probabilities_of_each_sequence_alone(model):
    prompts = PROMPTS * 8
    responses = decode(model, prompts, DecodeParams(6, frozenset([1, 2]), temperature=1.5), generator())
    assert len({len(response.tokens) for response in responses}) > 3
    for prompt, response in zip(prompts, responses, strict=True):
        *earlier, last = response.tokens
        assert not {1, 2} & set(earlier) and (last in (1, 2) or len(response.tokens) == 6)
        expected = log_probs(model, prompt, response.tokens, 1.5)[range(len(response.tokens)), response.tokens]
        assert response.log_probs == pytest.approx(expected.tolist(), abs=1e-4)


def test_tokens_come_as_often_as_the_model_says(model):
    counts = Counter(r.tokens[0] for r in decode(model, [[5]] * 20_000, DecodeParams(1, frozenset()), generator()))
    expected = log_probs(model, [5], [0])[0].exp().tolist()
    assert [counts[token] / 20_000 for token in range(8)] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("narrow", [{"temperature": 0}, {"top_k": 1}, {"top_p": 0.01}])
def test_narrow_sampling_is_greedy(model, narrow):
    responses = decode(model, PROMPTS, DecodeParams(5, frozenset(), **narrow), generator())
    for prompt, response in zip(PROMPTS, responses, strict=True):
        assert response.tokens == log_probs(model, prompt, response.tokens).argmax(-1).tolist()


def test_stop_tokens_come_from_the_tokenizer_and_every_config():
    sources = [SimpleNamespace(eos_token_id=ids) for ids in (0, [7, 9], None)]
    assert stop_tokens(*sources, None) == {0, 7, 9}


def serve(model, scenario, stops=None):
    config = SimpleNamespace(max_model_len=None, seed=0, prompt_length=8, response_length=4, ignore_eos=False)
    config.max_num_seqs, config.engine_kwargs = 1000, {"hf_cpu": {"max_num_seqs": 3}}
    model_config = SimpleNamespace(
        hf_config=model.config,
        trust_remote_code=False,
        tokenizer=None,
        generation_config=SimpleNamespace(eos_token_id=stops),
    )

    async def run():
        server = CpuServer(config, model_config)
        await server.set_weights(model.state_dict(), 7)
        return await asyncio.wait_for(scenario(server), 120)

    return asyncio.run(run())


def test_server_answers_each_request_by_its_own_settings_with_the_weights_it_was_sent(model):
    greedy = {"temperature": 0, "ignore_eos": True, "logprobs": True}
    requests = [(prompt, greedy) for prompt in PROMPTS]
    requests += [([5], {**greedy, "max_tokens": 2}), ([5] * 9, {**greedy, "max_tokens": 99}), ([5], {})]

    def scenario(server):
        return asyncio.gather(*(server.generate(prompt, params, request_id="r") for prompt, params in requests))

    outputs = serve(model, scenario, stops=list(range(8)))
    assert [len(output.token_ids) for output in outputs] == [4, 4, 4, 4, 4, 2, 3, 1]
    assert {(output.stop_reason, output.extra_fields["global_steps"]) for output in outputs} == {("completed", 7)}
    assert outputs[-1].log_probs is None
    for (prompt, _), output in zip(requests[:-1], outputs, strict=False):
        best = log_probs(model, prompt, output.token_ids).max(-1)
        assert output.token_ids == best.indices.tolist()
        assert output.log_probs == pytest.approx(best.values.tolist(), abs=1e-4)


def test_server_reports_failures_and_goes_on(model):
    async def scenario(server):
        with pytest.raises(ValueError, match="12 tokens leaves no room"):
            await server.generate([5] * 12, {})
        with pytest.raises(IndexError):
            await server.generate([999], {})
        return await server.generate([5], {})

    assert serve(model, scenario).token_ids


def test_paused_server_holds_requests_until_it_resumes(model):
    async def scenario(server):
        await server.abort_all_requests()
        request = asyncio.create_task(server.generate([5], {}))
        await asyncio.sleep(0.3)
        assert not request.done()
        await server.resume_generation()
        return await request

    assert serve(model, scenario).token_ids


def test_an_abort_returns_the_tokens_so_far_and_they_can_be_continued(model):
    greedy = {"temperature": 0, "ignore_eos": True, "logprobs": True}

    async def scenario(server):
        whole = await server.generate([5], greedy)
        passes, midway, aborted = [], threading.Event(), threading.Event()

        def hold_the_second_token(*_):
            passes.append(None)
            if len(passes) == 2:
                midway.set()
                aborted.wait(60)

        server._model.register_forward_hook(hold_the_second_token)
        requests = asyncio.gather(*(server.generate([5], greedy) for _ in range(4)))
        await asyncio.to_thread(midway.wait, 60)
        asyncio.get_running_loop().call_soon(aborted.set)
        await server.abort_all_requests()
        parts = await requests
        await server.resume_generation()
        return whole, parts, await server.generate([5, *parts[0].token_ids], greedy | {"max_tokens": 2})

    whole, parts, rest = serve(model, scenario)
    # The fourth request did not fit into the batch.
    assert [(len(part.token_ids), part.stop_reason) for part in parts] == [(2, "aborted")] * 3 + [(0, "aborted")]
    assert (parts[0].token_ids + rest.token_ids, rest.stop_reason) == (whole.token_ids, "completed")
    assert parts[0].log_probs + rest.log_probs == pytest.approx(whole.log_probs, abs=1e-4)


def test_a_server_that_is_taken_for_training_sends_its_requests_elsewhere(model):
    async def scenario(server):
        waiting = asyncio.create_task(server.generate([5], {}))
        await asyncio.sleep(0)
        await server.abort_all_requests(reject_request=True)
        outputs = [await waiting, await server.generate([5], {})]
        await server.resume_generation()
        return [*outputs, await server.generate([5], {})]

    assert [output.stop_reason for output in serve(model, scenario)] == ["aborted", "aborted", "completed"]


def test_every_receiver_gets_the_weights_of_this_transfer_and_no_file_is_left(tmp_path):
    from verl_composition.cpu.transfer import FileTransfer

    master, other, *receivers = engines = [FileTransfer(str(tmp_path), is_master=not rank) for rank in range(4)]

    async def receive(engine):
        return {name: tensor.item() async for name, tensor in engine.receive_weights()}

    async def transfer(value):
        senders, servers = FileTransfer.build_topology(2, 2, [engine.prepare() for engine in engines])
        for engine, name in zip(engines, senders["name"] + servers["name"], strict=True):
            engine.init_process_group(name)
        sending = other.send_weights([("w", torch.tensor(-1))]), master.send_weights([("w", torch.tensor(value))])
        received = await asyncio.wait_for(asyncio.gather(*map(receive, receivers), *sending), 60)
        for engine in engines:
            engine.finalize()
        return received[:2]

    assert [asyncio.run(transfer(value)) for value in (1, 2)] == [[{"w": 1}] * 2, [{"w": 2}] * 2]
    assert not list(tmp_path.iterdir())


def test_tiny_policy_has_mixed_groups_at_every_depth(tmp_path, cli):
    policy = make_tiny_policy(tmp_path)
    cli("prepare", policy.seeds, "-o", tmp_path / "bank.parquet")
    model, tokenizer = AutoModelForCausalLM.from_pretrained(policy.model), AutoTokenizer.from_pretrained(policy.model)
    for depth in (1, 2, 3):
        chain = Curriculum(Bank.read(tmp_path / "bank.parquet"), {"mode": "stages", "stage_depths": [depth]}).draw()
        prompt = tokenizer.apply_chat_template(chain.messages, add_generation_prompt=True)["input_ids"]
        responses = decode(model, [prompt] * 64, DecodeParams(4, stop_tokens(tokenizer)), generator())
        texts = [tokenizer.decode(response.tokens, skip_special_tokens=True) for response in responses]
        assert {len(response.tokens) for response in responses} == {2}
        assert 16 < sum(compute_score("any", text, chain.answer)["acc"] for text in texts) < 48
