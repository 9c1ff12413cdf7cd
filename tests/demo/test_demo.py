import copy
import random
import re

import pytest
import torch

from demo import run as demo
from demo.banks import draw_chain
from demo.policy import MAX_RESPONSE_TOKENS, Policy
from demo.task import prepare_banks, problems, worked_response
from demo.wrong_labels import findings, seed_rows
from verl_composition import CompositionError, compute_score


@pytest.fixture(scope="module")
def banks(tmp_path_factory):
    return prepare_banks(tmp_path_factory.mktemp("demo"))


def test_no_sum_is_in_two_splits():
    sums = [re.sub(r"^\w+ has (\d+) \w+|How.*", r"\1", row["problem"]) for rows in problems().values() for row in rows]
    assert len(set(sums)) == len(sums) == 3088


def solve(phrases):
    """The answer, from nothing but the tokens that the model is shown."""
    sizes = dict(zip(("two", "three", "four", "five", "six", "seven", "eight", "nine"), range(2, 10), strict=True))
    values, linked, solved = [], None, None
    for phrase in phrases:
        words = phrase.split()
        if words[0] == "has":
            values.append(int(words[1]))
        elif words[0] == "is":
            linked = values[-1] + (0 if words[1] == "equal" else int(words[1]) * (1 if words[2] == "more" else -1))
            solved = len(values)
        elif words[0] in (",", "then"):
            if solved == len(values):  # no `has` came, so the start is the symbol
                values.append(linked)
            values[-1] += (linked if words[2] == "$" else sizes[words[2]]) * (1 if words[1] == "finds" else -1)
    return sum(values) if "Final question" in phrases else values[-1]


@pytest.mark.parametrize("depth, answer", [(1, "tail"), (2, "tail"), (5, "tail"), (2, "bound"), (4, "bound")])
def test_the_tokens_of_a_prompt_decide_its_label_and_the_worked_response_earns_it(banks, depth, answer):
    policy, rng, seeds = Policy.untrained(), random.Random(0), list(banks.held_out)
    for _ in range(40):
        chain = draw_chain(seeds, depth, rng, answer)
        prompt, response = policy.prompt(chain), policy.response(worked_response(chain))
        assert prompt == policy.tokenizer.apply_chat_template(chain.messages, add_generation_prompt=True)["input_ids"]
        assert solve(policy.tokenizer.convert_ids_to_tokens(prompt)) == int(chain.answer)
        assert len(response) < MAX_RESPONSE_TOKENS
        text = policy.tokenizer.decode(response, skip_special_tokens=True)
        result = compute_score("miniature", text, chain.answer, {"chain": chain.record})
        assert (result["acc"], result["link_acc"], result["wrong_link"]) == (1, depth > 1, 0)


def test_a_wrong_link_in_this_format_is_noticed(banks):
    chain = draw_chain(list(banks.train), 3, random.Random(0))
    words = worked_response(chain)
    for place in (number + 1 for number, word in enumerate(words) if word.endswith("= ")):
        text = "".join([*words[:place], "77", *words[place + 1 :]])
        assert compute_score("miniature", text, chain.answer, {"chain": chain.record})["wrong_link"] == 1


def test_training_scores_a_response_as_sampling_did(banks):
    policy, rng = Policy.untrained(), random.Random(0)
    chains = [draw_chain(list(banks.train), depth, rng) for depth in (1, 3)]
    responses = [group[0] for group in policy.sample(chains, 1, torch.Generator().manual_seed(0))]
    scored = policy.log_likelihood([policy.prompt(chain) for chain in chains], [r.tokens for r in responses])
    assert scored.tolist() == pytest.approx([sum(response.log_probs) for response in responses], rel=1e-4)


def test_an_untrained_policy_gets_no_chain_right_and_a_worked_response_every_one(banks, monkeypatch):
    policy = Policy.untrained()
    assert demo.chain_accuracy(policy, banks.held_out, 2) == 0
    monkeypatch.setattr(policy, "sample", lambda chains, *_: [[worked_response(chain)] for chain in chains])
    monkeypatch.setattr(policy, "text", "".join)
    assert demo.chain_accuracy(policy, banks.held_out, 2) == 1


def test_the_demo_does_not_take_weight_decay_or_an_idle_step_for_training():
    first = Policy.untrained(1)
    decayed, good = copy.deepcopy(first), [{"composition/mixed": 0.5, "actor/grad_norm": 1.0}] * demo.BUDGET.updates
    optimiser = torch.optim.AdamW(decayed.model.parameters(), demo.BUDGET.learning_rate)
    for weight in decayed.model.parameters():
        weight.grad = torch.zeros_like(weight)
    for _ in good:
        optimiser.step()
    assert demo.moved_share(first, decayed) == 0 < demo.moved_share(first, Policy.untrained())

    demo.verify(good, 0.9)
    for steps, moved in ((good, 0), (good[1:], 0.9), ([*good[1:], {**good[0], "composition/mixed": 0}], 0.9)):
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
    with pytest.raises(CompositionError, match="none of the"):
        findings(listed(sound), planted)
