import copy
import random
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import pytest
import torch

from benchmarks.miniature import choosers, summary, task
from benchmarks.miniature.__main__ import main
from benchmarks.miniature.banks import draw_chain, prepare_banks, with_variants
from benchmarks.miniature.grpo import Grpo, roll_out
from benchmarks.miniature.plot import plot
from benchmarks.miniature.policy import Policy
from benchmarks.miniature.protocol import ARMS, FRESH_SEEDS, Budget
from benchmarks.miniature.runs import Experiment
from benchmarks.miniature.tokens import END, WORD_IDS, prompt_of, read, skip_to, skips, worked_response, write
from benchmarks.miniature.warm_start import Teacher
from verl_composition import Bank, CompositionError, Curriculum, compute_score
from verl_composition.chains.composer import Composer

ROOT = Path(__file__).resolve().parents[2]
SMALL = Budget(tokens=600, batch=2, rollouts=4, hard_prompts=4, chain_prompts=4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("miniature")


@pytest.fixture(scope="module")
def problems():
    return task.problems()


@pytest.fixture(scope="module")
def banks(folder, problems):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task, "problems", lambda: {name: rows[:256] for name, rows in problems.items()})
        return prepare_banks(folder)


@pytest.fixture(scope="module")
def guesser(banks):
    """A policy that boxes 7 or 9 at random, whatever it is asked."""
    torch.manual_seed(0)
    policy, rng, seeds = Policy(), random.Random(0), list(banks.train)
    optimiser = torch.optim.Adam(policy.parameters(), 3e-3)
    responses = [[WORD_IDS["answer", guess], END] for guess in (7, 9)] * 3
    for _ in range(60):
        prompts = [prompt_of(draw_chain(seeds, depth, rng)) for depth in (1, 2, 5)]
        (-policy.log_likelihood([prompt for prompt in prompts for _ in range(2)], responses).mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    return policy


def graded(chain, response):
    return compute_score("miniature", write(response), chain.answer, {"chain": chain.record})


def solved(chain):
    return graded(chain, worked_response(read(prompt_of(chain))))["acc"]


def test_no_problem_is_in_two_sets(problems):
    sums = Counter(tuple(read(row["problem"])) for rows in problems.values() for row in rows)
    assert max(sums.values()) == 1


def test_only_training_labels_are_wrong(banks):
    wrong = {name: sum(not solved(Composer().plain(seed)) for seed in bank) for name, bank in vars(banks).items()}
    assert wrong == {"train": 13, "held_out": 0, "hard": 0, "warm_short": 0, "warm_long": 0}


@pytest.mark.parametrize("arm", [ARMS["plain-fresh"], ARMS["adaptive-fresh"]])
def test_fresh_numbers_give_new_problems_with_right_labels(banks, arm):
    chooser = choosers.make_chooser(with_variants(banks), arm, 4, 0)
    changed = [seed for _ in range(100) for seed in chooser.draw().seeds if seed.change]
    known = {tuple(read(seed.problem)) for bank in vars(banks).values() for seed in bank}
    assert len(changed) > 40 and known.isdisjoint(tuple(read(seed.problem)) for seed in changed)
    assert all(solved(Composer().plain(seed)) for seed in changed)


@pytest.mark.parametrize("shape", ["line", "tree"])
@pytest.mark.parametrize("answer", ["tail", "all"])
def test_the_tokens_of_any_chain_hold_all_that_its_answer_needs(banks, answer, shape):
    seeds, rng = list(banks.held_out), random.Random(0)
    assert all(solved(draw_chain(seeds, depth, rng, answer, shape)) for depth in (2, 3, 5) for _ in range(40))


@pytest.mark.parametrize("answer, paid", [("tail", 1), ("all", 0)])
def test_a_link_into_a_swap_can_be_skipped_unless_every_answer_counts(banks, answer, paid):
    seeds, rng = list(banks.held_out), random.Random(0)
    chains = [draw_chain(seeds, 2, rng, answer) for _ in range(40)]
    chains = [chain for chain in chains if chain.links and task.SWAP in chain.seeds[1].problem]
    assert len(chains) > 4
    for chain in chains:
        tokens = read(prompt_of(chain))
        response = worked_response(tokens, 2)
        assert skips(response) and not skips(worked_response(tokens))
        assert graded(chain, response)["acc"] == paid and skip_to(tokens) == 1 + paid


def test_the_teacher_fails_most_hard_problems_and_fewer_short_ones(banks):
    teacher = Teacher(random.Random(0))

    def accuracy(bank):
        chains = [Composer().plain(seed) for seed in bank]
        return sum(graded(chain, teacher.respond(prompt_of(chain)))["acc"] for chain in chains) / len(chains)

    assert 0.1 < accuracy(banks.hard) < 0.5 < accuracy(banks.held_out) < 0.9


def test_the_policy_samples_with_the_probabilities_that_it_is_trained_on(banks, guesser):
    prompts = [prompt_of(draw_chain(list(banks.train), depth, random.Random(0))) for depth in (1, 4)]
    for prompt, responses in zip(prompts, guesser.sample(prompts, 2000, torch.Generator().manual_seed(0)), strict=True):
        for response, times in Counter(responses).most_common(2):
            chance = guesser.log_likelihood([prompt], [response]).exp().item()
            assert times / 2000 == pytest.approx(chance, abs=0.05)


def test_grpo_learns_the_rewarded_answer_and_stops_when_its_tokens_are_spent(banks, guesser):
    bank, policy = Bank(seed for seed in banks.train if seed.answer == "7"), copy.deepcopy(guesser)
    curriculum = Curriculum(bank, {"mode": "static"})
    chains = [curriculum.draw() for _ in range(50)]

    def accuracy():
        return sum(group.correct for group in roll_out(policy, chains, 4, torch.Generator().manual_seed(0))) / 200

    budget = replace(SMALL, batch=4, learning_rate=1e-3)
    before, trainer, steps = accuracy(), Grpo(policy, curriculum, budget, 0), []
    while trainer.tokens < budget.tokens:
        steps.append(trainer.step())
    assert accuracy() > before + 0.2
    assert budget.tokens <= sum(step["tokens"] for step in steps) == trainer.tokens < budget.tokens + 50
    assert all(step["kept_groups"] == 4 <= step["mixed"] for step in steps[:-1])
    assert all(step["kept_tokens"] <= step["tokens"] for step in steps)


def test_thompson_sampling_prefers_seeds_that_are_half_solved(banks):
    chooser = choosers.make_chooser(banks.train, ARMS["thompson"], 16, 0)
    half_solved = []
    for _ in range(2000):
        chain = chooser.draw()
        half_solved.append(int(chain.answer) % 4 == 0)
        chooser.observe(chain.key, 4 if half_solved[-1] else 8, 8)
    assert sum(half_solved[1000:]) > 600


def test_every_arm_is_run_kept_and_reported_and_another_budget_is_refused(folder, banks, guesser, capsys):
    torch.save(guesser.state_dict(), folder / "warm_start.pt")
    experiment = Experiment(folder, SMALL)
    runs = {name: [experiment.run(name, arm, 1)] * 2 for name, arm in ARMS.items()}
    assert all(SMALL.tokens <= summary.total(run, "tokens") < SMALL.tokens + 50 for run, _ in runs.values())
    assert [summary.ratio("problems", "groups")(runs[name][0]) for name in ("plain", "depth-2")] == [1, 2]

    capsys.readouterr()
    assert Experiment(folder, SMALL).run("plain", ARMS["plain"], 1) == runs["plain"][0]
    assert not capsys.readouterr().out
    with pytest.raises(CompositionError, match="another --output"):
        Experiment(folder, replace(SMALL, batch=3)).run("plain", ARMS["plain"], 1)

    start = experiment.start()
    for table in summary.tables(runs, start).values():
        assert all(name in table for name in ARMS) and "nan" not in table
    plot(runs, start, folder / "plot.png")
    assert (folder / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "differences, counts",
    [
        ([0.03, 0.02, 0.04, 0.02, 0.03], True),
        ([-0.03, -0.02, -0.04, -0.02, -0.03], True),
        ([0.005] * 5, False),
        ([0.10, 0.10, -0.05, 0.0, 0.01], False),
    ],
)
def test_a_difference_needs_the_margin_and_an_interval_without_zero(differences, counts):
    assert summary.counts(differences, 0.01) == counts


def test_the_published_runs_are_those_of_todays_arms_and_budget():
    runs, _ = summary.read(ROOT / "benchmarks/miniature/results.jsonl")
    conditions = {name: [run["conditions"] for run in results] for name, results in runs.items()}
    assert conditions == {name: [{**arm, **asdict(Budget())}] * len(FRESH_SEEDS) for name, arm in ARMS.items()}


def test_the_published_runs_are_printed_and_compared_with_the_default(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["miniature", "--recorded", "-o", str(tmp_path / "runs")])
    main()
    printed = capsys.readouterr().out
    assert "| `adaptive-fresh` less |" in printed
    assert not (tmp_path / "runs").exists()
