import copy
import random

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.miniature.banks import draw_chain, prepared
from benchmarks.miniature.policy import Policy
from benchmarks.miniature.task import problems
from benchmarks.miniature.tokens import END, prompt_of, read, worked_response
from demo import run as demo
from demo.hf_policy import load_policy, save_policy
from demo.wrong_labels import findings, seed_rows
from verl_composition import CompositionError, compute_score
from verl_composition.cpu.decoding import DecodeParams, decode


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("demo"), "held_out", problems()["held_out"][:100])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    save_policy(Policy(), folder := tmp_path_factory.mktemp("model"))
    return folder


def test_transformers_samples_and_scores_the_saved_model_as_the_miniature_does(bank, saved):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(saved), AutoTokenizer.from_pretrained(saved)
    chains = [draw_chain(list(bank), depth, random.Random(0)) for depth in (1, 3, 3)]
    prompts = [tokenizer.apply_chat_template(chain.messages)["input_ids"] for chain in chains]
    responses = decode(model, prompts, DecodeParams(12, frozenset(range(0, 200, 9))), torch.Generator().manual_seed(0))
    expected = load_policy(saved).log_likelihood(list(map(prompt_of, chains)), [one.tokens for one in responses])
    assert [sum(one.log_probs) for one in responses] == pytest.approx(expected.tolist(), rel=1e-4)

    # verl's trainer scores whole sequences, padded on the right.
    batch = tokenizer.pad({"input_ids": [p + r.tokens for p, r in zip(prompts, responses, strict=True)]})
    log_probs = model(**{name: torch.tensor(rows) for name, rows in batch.items()}).logits.log_softmax(-1)
    for row, prompt, response in zip(log_probs, prompts, responses, strict=True):
        scored = [row[position, token].item() for position, token in enumerate(response.tokens, len(prompt) - 1)]
        assert scored == pytest.approx(response.log_probs, abs=1e-4)


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_a_worked_response_is_paid_after_the_tokenizer_decodes_it(bank, saved, depth):
    tokenizer, chain = AutoTokenizer.from_pretrained(saved), draw_chain(list(bank), depth, random.Random(0))
    text = tokenizer.decode(worked_response(read(prompt_of(chain))), skip_special_tokens=True)
    result = compute_score("demo", text, chain.answer, {"chain": chain.record})
    assert (result["acc"], result["wrong_link"], tokenizer.eos_token_id) == (1, 0, END)


def test_the_demo_does_not_take_weight_decay_or_an_idle_step_for_training():
    first = Policy()
    decayed, good = copy.deepcopy(first), [{"composition/mixed": 0.5, "actor/grad_norm": 1.0}] * 30
    optimiser = torch.optim.AdamW(decayed.parameters(), demo.LEARNING_RATE)
    for weight in decayed.parameters():
        weight.grad = torch.zeros_like(weight)
    for _ in good:
        optimiser.step()
    assert demo.moved_share(first, decayed, 30) == 0 < demo.moved_share(first, Policy(), 30)

    demo.verify(good, 0.9)
    for steps, moved in ((good, 0), ([*good[1:], {**good[0], "composition/mixed": 0}], 0.9)):
        with pytest.raises(CompositionError):
            demo.verify(steps, moved)


def test_the_closing_words_tell_found_missed_and_wrongly_named_labels_apart():
    rows, planted = seed_rows()
    truth = {row["problem"]: row["answer"] for row in problems()["train"]}
    assert {row["problem"]: truth[row["problem"]] for row in rows if row["answer"] != truth[row["problem"]]} == planted

    def listed(*named):
        return [row | {"suspect": row["problem"] in named, "suggested_answer": "77"} for row in rows]

    first, *others = planted
    sound = next(row["problem"] for row in rows if row["problem"] not in planted)
    text = findings(listed(first, sound), planted)
    assert f"named 1 of the {len(planted)} wrong labels, and 1 of the {len(rows) - len(planted)} sound" in text
    assert (text.count("not named"), text.count("rollouts gave 77")) == (len(others), 2)
    assert f"named 0 of the {len(planted)} wrong labels" in findings(listed(sound), planted)
