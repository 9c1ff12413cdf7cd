import copy
import random
import re
from dataclasses import replace

import pytest
import torch

from benchmarks.miniature import summary
from benchmarks.miniature.grpo import Grpo, roll_out
from benchmarks.miniature.plot import plot
from benchmarks.miniature.policy import MAX_RESPONSE_TOKENS, Policy
from benchmarks.miniature.protocol import ARMS, Budget
from benchmarks.miniature.runs import Experiment
from benchmarks.miniature.task import draw_chain, prepare_banks, problems, worked_response
from demo import run as demo
from verl_composition import Bank, CompositionError, Curriculum, compute_score

SMALL = Budget(updates=2, tokens=100, batch=1, rollouts=2, held_out_prompts=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("miniature")


@pytest.fixture(scope="module")
def banks(folder):
    return prepare_banks(folder)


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


@pytest.fixture(scope="module")
def guesser(banks):
    """A policy that boxes 7 or 9 at random, whatever it is asked."""
    policy, rng, seeds = Policy.untrained(), random.Random(0), list(banks.train)
    optimiser = torch.optim.Adam(policy.model.parameters(), 5e-3)
    responses = [policy.response(["; then \\boxed{", guess, "}"]) for guess in "79"] * 3
    for _ in range(60):
        prompts = [policy.prompt(draw_chain(seeds, depth, rng)) for depth in (1, 2, 5)]
        (-policy.log_likelihood([prompt for prompt in prompts for _ in "79"], responses).mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    return policy


def test_grpo_learns_the_rewarded_answer_and_accounts_for_every_group(banks, guesser):
    bank, policy = Bank(seed for seed in banks.train if seed.answer == "7"), copy.deepcopy(guesser)
    curriculum = Curriculum(bank, {"mode": "static"})
    chains = [curriculum.draw() for _ in range(50)]

    def accuracy():
        return sum(group.correct for group in roll_out(policy, chains, 4, torch.Generator().manual_seed(0))) / 200

    before, trainer = accuracy(), Grpo(policy, curriculum, batch=4, rollouts=4, learning_rate=1e-3, rng_seed=0)
    steps = [trainer.step() for _ in range(5)]
    assert accuracy() > before + 0.2
    for step in steps:
        assert step["kept_groups"] == 4 <= round(step["mixed"] * step["groups"])
        assert step["tokens_per_kept_group"] == step["tokens"] / 4 and step["kept_tokens"] <= step["tokens"]


def test_finished_runs_are_kept_and_reported_and_another_budget_is_refused(folder, banks, guesser, capsys):
    guesser.save(folder / "warm_start")
    experiment = Experiment(folder, SMALL)
    run, start = experiment.run("adaptive", 1), experiment.start()
    assert run["equal_updates"]["updates"] == 2 and run["equal_tokens"]["tokens"] >= 100
    capsys.readouterr()
    assert Experiment(folder, SMALL).run("adaptive", 1) == run and not capsys.readouterr().out
    with pytest.raises(CompositionError, match="another --output"):
        Experiment(folder, replace(SMALL, batch=2)).run("adaptive", 1)

    runs = {arm: [run, run] for arm in ARMS}
    assert summary.differences_table(runs).count("no difference") == 3 * (len(ARMS) - 1)
    assert summary.accuracy_table(runs, start, "equal_tokens").count("\n") == len(ARMS) + 2
    plot(runs, start, folder / "plot.png")
    assert (folder / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "ours, outcome",
    [
        ([0.53, 0.52, 0.54], "higher"),
        ([0.51, 0.51, 0.51], "no difference"),
        ([0.60, 0.60, 0.49], "no difference"),
        ([0.47, 0.48, 0.46], "lower"),
    ],
)
def test_a_difference_needs_the_margin_and_every_seed(ours, outcome):
    assert summary.compare(ours, [0.5] * 3, 0.02) == outcome


def test_the_demo_does_not_take_weight_decay_or_an_idle_step_for_training(guesser):
    decayed, good = copy.deepcopy(guesser), [{"composition/mixed": 0.5, "actor/grad_norm": 1.0}] * demo.BUDGET.updates
    optimiser = torch.optim.AdamW(decayed.model.parameters(), demo.BUDGET.learning_rate)
    for weight in decayed.model.parameters():
        weight.grad = torch.zeros_like(weight)
    for _ in good:
        optimiser.step()
    assert demo.moved_share(guesser, decayed) == 0 < demo.moved_share(guesser, Policy.untrained())

    demo.verify(good, 0.9)
    for steps, moved in ((good, 0), (good[1:], 0.9), ([*good[1:], {**good[0], "composition/mixed": 0}], 0.9)):
        with pytest.raises(CompositionError):
            demo.verify(steps, moved)
