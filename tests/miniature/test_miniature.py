import copy
import random
from dataclasses import replace

import pytest
import torch

from benchmarks.miniature import summary
from benchmarks.miniature.grpo import Grpo, roll_out
from benchmarks.miniature.plot import plot
from benchmarks.miniature.protocol import ARMS, Budget
from benchmarks.miniature.runs import Experiment
from demo.banks import draw_chain
from demo.policy import Policy
from demo.task import prepare_banks
from verl_composition import Bank, CompositionError, Curriculum

SMALL = Budget(updates=2, tokens=100, batch=1, rollouts=2, held_out_prompts=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("miniature")


@pytest.fixture(scope="module")
def banks(folder):
    return prepare_banks(folder)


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
